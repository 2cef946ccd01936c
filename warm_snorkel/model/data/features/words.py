"""The words of a text, as hashes. In a script without spaces, a few neighbouring letters stand for a word."""

import re
from functools import partial

import pandas as pd
from scipy import sparse
from sklearn.feature_extraction.text import HashingVectorizer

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


def words_of(text: str, shortest: int) -> list[str]:
    """In any script."""
    return _words(re.compile(f"{_SPACED}{{{shortest},}}"), text)


def mean_gaps(texts: pd.Series) -> float:
    """How many gaps between words a text has, with a guess at those that its script does not write."""
    unwritten = [len(_UNWRITTEN_GAP.findall(text)) for text in texts]
    return float((texts.str.count(r"\s+") + unwritten).mean())


def hashed_words(texts: pd.Series, n_hashes: int, *, any_script: bool, shortest: int = 2) -> sparse.csr_array:
    """(texts, hashes): which occur. Without `any_script`, only spaces and punctuation part words."""
    pattern = re.compile((_SPACED if any_script else r"\w") + f"{{{shortest},}}")
    vectorizer = HashingVectorizer(
        tokenizer=partial(_words, pattern) if any_script else pattern.findall,
        token_pattern=None,
        n_features=n_hashes,
        binary=True,
        norm=None,
        alternate_sign=False,
    )
    return sparse.csr_array(vectorizer.transform(texts))


def _words(spaced_word: re.Pattern[str], text: str) -> list[str]:
    if text.isascii():
        return spaced_word.findall(text)
    words = []
    for pattern, lengths in _RUNS:
        for run in pattern.findall(text):
            words += [run[at : at + n] for n in lengths for at in range(max(len(run) - n, 0) + 1)]
        text = pattern.sub(" ", text)
    return words + spaced_word.findall(text)
