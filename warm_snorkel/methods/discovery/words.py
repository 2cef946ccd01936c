"""What a word is, for keyword rules."""

import re


def has_word(text: object, word: str) -> bool:
    """Whether `text` holds `word` as a whole word, in any letter case. A missing value holds none.

    >>> has_word("Check it out!", "check"), has_word("checked", "check"), has_word(None, "none")
    (True, False, False)
    """
    word = word.lower()
    # The substring search spares nearly all texts the slower split.
    return isinstance(text, str) and word in text.lower() and word in words_in(text)


def words_in(text: object) -> set[str]:
    return set(re.findall(r"\w+", text.lower())) if isinstance(text, str) else set()
