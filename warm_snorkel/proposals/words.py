"""What a word is, for keyword rules."""

import re
from functools import lru_cache
from itertools import pairwise

from warm_snorkel.utils.scripts import UNSPACED, words_of

_WORD = re.compile(r"\w+")


def has_word(text: object, *words: str) -> bool:
    """Whether `text` holds any of these whole words or phrases, in any letter case.

    >>> has_word("Check it out!", "check"), has_word("checked", "check"), has_word(None, "none")
    (True, False, False)
    >>> has_word("My card: lost?", "stolen", "card lost"), has_word("我的卡丢了", "丢了")
    (True, True)
    """
    return isinstance(text, str) and _pattern(words).search(text.lower()) is not None


@lru_cache(maxsize=4_096)
def _pattern(words: tuple[str, ...]) -> re.Pattern[str]:
    phrases = [r"\W+".join(map(re.escape, word.lower().split())) for word in words if word.strip()]
    options = [each for each in phrases if UNSPACED.search(each)]
    if whole := "|".join(each for each in phrases if not UNSPACED.search(each)):
        options.insert(0, rf"(?<!\w)(?:{whole})(?!\w)")
    return re.compile("|".join(options) or "(?!)")  # with no words, it never matches


def words_in(text: object, *, with_pairs: bool = False) -> set[str]:
    """What `has_word` would find, with the pairs of neighbouring words on request."""
    if not isinstance(text, str):
        return set()
    text = text.lower()
    words = _WORD.findall(text) if text.isascii() else words_of(text, 1)
    found = set(words)
    if with_pairs and not UNSPACED.search(text):
        found.update(map(" ".join, pairwise(words)))
    return found
