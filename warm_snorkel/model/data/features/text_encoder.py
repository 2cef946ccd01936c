"""What every way of running a text model shares: a text that is too long for it is read in parts."""

from abc import ABC, abstractmethod
from collections.abc import Iterator
from itertools import pairwise
from math import ceil

import numpy as np

from warm_snorkel.errors import WarmError
from warm_snorkel.utils.arrays import Floats, Positions

PART_SHARE = 0.9  # of the model's length, since equal parts of a text do not have equally many tokens
COUNTED_AT_ONCE, LONG_AT_ONCE = 1_000, 32

Batches = Iterator[tuple[Positions, Floats]]  # the positions and vectors of one batch after another


class TextEncoder(ABC):
    """A text's vector must not depend on the other texts."""

    max_tokens: float
    default_prefix = ""

    @abstractmethod
    def _count_tokens(self, texts: list[str]) -> list[int]: ...

    @abstractmethod
    def _batches(self, texts: list[str], counts: Positions, prefix: str) -> Batches:
        """Each text is read as far as the model goes. `counts` are their numbers of tokens."""

    def batches(self, texts: list[str], prefix: str, cuts: bool) -> Batches:
        """A text that is too long is read in parts, or if `cuts`, only as far as the model goes."""
        prefix = prefix or self.default_prefix
        if prefix and self._token_counts([""], prefix)[0] > self.max_tokens / 2:
            raise WarmError(
                f"Embed's prefix takes over half of the model's {self.max_tokens} tokens. Shorten it."
            )
        counts = self._token_counts(texts, prefix)
        is_long = (counts > self.max_tokens) & (not cuts)
        short, long = np.flatnonzero(~is_long), np.flatnonzero(is_long)
        for rows, vectors in self._batches([texts[row] for row in short], counts[short], prefix):
            yield short[rows], vectors
        for start in range(0, len(long), LONG_AT_ONCE):
            rows = long[start : start + LONG_AT_ONCE]
            yield rows, self._in_parts([texts[row] for row in rows], counts[rows], prefix)

    def _in_parts(self, texts: list[str], counts: Positions, prefix: str) -> Floats:
        parts = [self._parts(text, count, prefix) for text, count in zip(texts, counts, strict=True)]
        count_of = {part: count for own in parts for part, count in own}
        distinct, vector_of = list(count_of), dict[str, Floats]()
        for rows, vectors in self._batches(distinct, np.array(list(count_of.values())), prefix):
            vector_of.update(zip([distinct[row] for row in rows], vectors, strict=True))
        return np.stack(
            [_joined(np.stack([vector_of[part] for part, _ in own]), [n for _, n in own]) for own in parts]
        )

    def _parts(self, text: str, count: int, prefix: str) -> list[tuple[str, int]]:
        """Each fits the model, and comes with its number of tokens."""
        if count <= self.max_tokens or len(text) < 2:
            return [(text, count)]
        parts = _cut(text, ceil(count / (PART_SHARE * self.max_tokens)))
        counted = zip(parts, self._token_counts(parts, prefix), strict=True)
        return [each for part, its_count in counted for each in self._parts(part, its_count, prefix)]

    def _token_counts(self, texts: list[str], prefix: str) -> Positions:
        counts: list[int] = []
        for start in range(0, len(texts), COUNTED_AT_ONCE):
            counts += self._count_tokens([prefix + text for text in texts[start : start + COUNTED_AT_ONCE]])
        return np.array(counts, np.intp)


def _cut(text: str, n_parts: int) -> list[str]:
    """Into parts of about one length, each of which ends at a space if there is one near."""
    ends, near = [0], min(len(text) // n_parts // 4, 30)
    for part in range(1, n_parts):
        even = len(text) * part // n_parts
        ends.append(max(text.rfind(" ", even - near, even), 0) or even)
    return [text[start:end] for start, end in pairwise([*ends, len(text)])]


def _joined(vectors: Floats, weights: list[int]) -> Floats:
    """Their mean, made as long as they are, so that a long text is not nearer to zero."""
    mean = np.average(vectors, axis=0, weights=weights)
    length = np.average(np.linalg.norm(vectors, axis=1), weights=weights)
    return (mean * length / (np.linalg.norm(mean) or 1.0)).astype(np.float32)
