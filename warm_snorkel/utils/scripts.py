"""Words in any script. In one without spaces, a few neighbouring letters stand for a word."""

import re

# Saved models depend on the words that these give.
_SYLLABLES = (  # Chinese, Japanese and Yi
    "[\u3005-\u3007\u3041-\u30fa\u30fc-\u312f\u3400-\u4dbf\u4e00-\ua48f\uf900-\ufaff\uff66-\uff9f"
    "\U00020000-\U0003ffff]"
)
_LETTERS = "[\u0e00-\u0fff\u1000-\u109f\u1780-\u17ff]"  # Thai, Lao, Tibetan, Burmese and Khmer
_SPACED = "[\\w\u0900-\u0963\u0966-\u0dff]"  # `\w` lacks the vowel signs of India's scripts
_RUNS = ((re.compile(f"{_SYLLABLES}+"), (1, 2)), (re.compile(f"{_LETTERS}+"), (3, 4)))  # with words' lengths
UNSPACED = re.compile(f"{_SYLLABLES}|{_LETTERS}")
_UNWRITTEN_GAP = re.compile(f"{_SYLLABLES}{{3}}(?={_SYLLABLES})|{_LETTERS}{{7}}(?={_LETTERS})")


def unwritten_gaps(text: str) -> int:
    """A guess at the gaps between words that its script does not write."""
    return len(_UNWRITTEN_GAP.findall(text))


def words_of(text: str, shortest: int) -> list[str]:
    spaced_word = re.compile(f"{_SPACED}{{{shortest},}}")
    if text.isascii():
        return spaced_word.findall(text)
    words = []
    for pattern, lengths in _RUNS:
        for run in pattern.findall(text):
            words += [run[at : at + n] for n in lengths for at in range(max(len(run) - n, 0) + 1)]
        text = pattern.sub(" ", text)
    return words + spaced_word.findall(text)
