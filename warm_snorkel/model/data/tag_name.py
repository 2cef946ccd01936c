"""What a tag's name says about a row: by the meaning of its whole text, and by that of its nearest word.

A text with several tags is only faintly like any one name, but it often holds a word that is.
"""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd
from sklearn.feature_extraction.text import ENGLISH_STOP_WORDS
from sklearn.preprocessing import normalize

from warm_snorkel.model.data.features.coders import FeatureCoder, Features, as_strings
from warm_snorkel.model.data.features.embedding import Embed
from warm_snorkel.utils.arrays import Floats
from warm_snorkel.utils.scripts import words_of
from warm_snorkel.utils.serialization import saved_as

# In log-odds, from a logistic regression over many tags. Likenesses to the whole name are in deviations.
OFFSET, OF_TEXT, OF_NAME, OF_WORD = -5.0, 0.8, 0.6, 3.2
LINKING_WORDS = frozenset(["a", "an", "and", "or", "of", "the", "to", "in", "for", "on", "is", "has"])


@saved_as("TagName")
@dataclass(frozen=True)
class TagName:
    dense: Floats  # weights on the direction of the embeddings
    like_name: Floats  # for each token, weighted; a row has the most of any of its tokens
    like_word: Floats  # the same for the likest word of the name
    offset: float

    def log_odds(self, features: Features) -> Floats:
        return np.sum(self._parts(features), axis=0) + self.offset

    def _parts(self, features: Features) -> list[Floats]:
        own, tokens = self.dense != 0, features.tokens
        vectors = features.dense[:, own]
        parts = [vectors @ self.dense[own] / (np.linalg.norm(vectors, axis=1) + 1e-12)]
        starts, has_tokens = tokens.indptr[:-1], np.diff(tokens.indptr) > 0
        for likeness in (self.like_name, self.like_word):
            parts.append(most := np.zeros(len(starts), np.float32))
            most[has_tokens] = np.maximum.reduceat(likeness[tokens.indices], starts[has_tokens])
        return parts


def tag_names(
    described: Mapping[str, str],
    embeds: Mapping[str, Embed],
    coder: FeatureCoder,
    rows: pd.DataFrame,
    features: Features,
) -> list[TagName] | None:
    """From each tag's name in words, and its description. None without a text model. `rows` are a sample."""
    readers = {name: embed for name, embed in embeds.items() if embed.reads_names}
    if not any(each.column in readers for each in coder.vectors):
        return None
    texts = pd.Series(list(described.values()))
    blocks: list[Any] = [np.zeros((len(texts), len(coder.numbers)))]
    for each in coder.vectors:
        if embed := readers.get(each.column):
            # Less what any short text has, which is much of what a name has.
            common = embed.vectors(pd.Series(sorted(LINKING_WORDS)), False).mean(axis=0)
            vectors = embed.vectors(texts, False) - common
            blocks.append(normalize(vectors @ each.components))
        else:
            blocks.append(np.zeros((len(texts), each.components.shape[1])))
    like_name, like_word = np.zeros((2, len(texts), features.tokens.shape[1]), np.float32)
    start = 0
    for tokens in coder.tokens:
        embed = next((each for each in readers.values() if each.column == tokens.column), None)
        if embed and tokens.is_text:
            words, places = _vocabulary(tokens, rows[tokens.column])
            like_name[:, start + places], like_word[:, start + places] = _likenesses(described, words, embed)
        start += len(tokens.hashes)
    return [
        _scaled(TagName(*each, 0), features)
        for each in zip(np.hstack(blocks), like_name, like_word, strict=True)
    ]


def _vocabulary(coder: Any, texts: pd.Series) -> tuple[pd.Series, np.ndarray]:
    """The words that have a token, with its place. The coder itself keeps only hashes."""
    words = pd.Series(
        sorted({word for text in as_strings(texts) for word in words_of(text.lower(), 2)}), dtype=object
    )
    encoded = coder.encode(words)
    is_one = np.diff(encoded.indptr) == 1
    return words[is_one], encoded.indices[encoded.indptr[:-1][is_one]]


def _likenesses(described: Mapping[str, str], words: pd.Series, embed: Embed) -> tuple[Floats, Floats]:
    """(tags, words) cosines: to the whole description, and to the likest of its words."""
    if words.empty:
        return np.empty((len(described), 0)), np.empty((len(described), 0))
    own = [_telling_words(name, text) for name, text in described.items()]
    vectors = embed.vectors(
        pd.Series([*words, *described.values(), *(word for each in own for word in each)]), False
    )
    vectors = normalize(vectors - vectors[: len(words)].mean(axis=0))
    cosines = np.maximum(vectors[len(words) :] @ vectors[: len(words)].T, 0)
    whole, *by_word = np.split(cosines, np.cumsum([len(own), *map(len, own)])[:-1])
    return whole, np.array([each.max(axis=0) for each in by_word])


def _telling_words(name: str, description: str) -> list[str]:
    words = [word for word in words_of(name.lower(), 2) if word not in LINKING_WORDS]
    words += [word for word in words_of(description.lower(), 2) if word not in ENGLISH_STOP_WORDS]
    return list(dict.fromkeys(words)) or [name]


def _scaled(raw: TagName, features: Features) -> TagName:
    of_text, of_name, _ = raw._parts(features)
    text_weight, name_weight = OF_TEXT / (of_text.std() or 1), OF_NAME / (of_name.std() or 1)
    offset = OFFSET - text_weight * np.median(of_text) - name_weight * np.median(of_name)
    dense = (text_weight * raw.dense).astype(np.float32)
    return TagName(dense, name_weight * raw.like_name, OF_WORD * raw.like_word, float(offset))
