"""The words of a text, as hashes."""

import re
from functools import partial

import pandas as pd
from scipy import sparse
from sklearn.feature_extraction.text import HashingVectorizer

from warm_snorkel.utils.scripts import unwritten_gaps, words_of


def mean_gaps(texts: pd.Series) -> float:
    """How many gaps between words a text has, with a guess at those that its script does not write."""
    unwritten = [*map(unwritten_gaps, texts)]
    return float((texts.str.count(r"\s+") + unwritten).mean())


def hashed_words(texts: pd.Series, n_hashes: int, *, any_script: bool, shortest: int = 2) -> sparse.csr_array:
    """(texts, hashes): which occur. Without `any_script`, only spaces and punctuation part words."""
    spaced = re.compile(rf"\w{{{shortest},}}").findall
    vectorizer = HashingVectorizer(
        tokenizer=partial(words_of, shortest=shortest) if any_script else spaced,
        token_pattern=None,
        n_features=n_hashes,
        binary=True,
        norm=None,
        alternate_sign=False,
    )
    return sparse.csr_array(vectorizer.transform(texts))
