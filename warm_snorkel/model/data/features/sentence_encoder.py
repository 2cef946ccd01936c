"""Runs a sentence-transformers model quickly: with no padding, in bfloat16 if that pays."""

import copy
import threading
from collections.abc import Iterator
from itertools import pairwise
from math import ceil, inf
from typing import Any

import numpy as np
import pandas as pd
import torch

from warm_snorkel.errors import WarmError
from warm_snorkel.model.data.features.known_vectors import TEXTS
from warm_snorkel.utils.arrays import Floats, Positions

CPU_BATCH_TOKENS = 1_024  # so that a batch's activations stay in the processor's cache
GPU_BATCH_TOKENS = 16_384
MIN_COSINE = 0.999  # between a probe's vectors in bfloat16 and in full precision
PART_SHARE = 0.9  # of the model's length, since equal parts of a text do not have equally many tokens
_COUNTED_AT_ONCE, _LONG_AT_ONCE = 1_000, 32

_LOCK = threading.Lock()  # a tokenizer cannot be used by two threads at once


class SentenceEncoder:
    def __init__(self, name: str, is_offline: bool) -> None:
        from sentence_transformers import SentenceTransformer

        model: Any = SentenceTransformer(name, local_files_only=is_offline)
        self.checked_runs: set[str] = set()
        self.model, is_cpu = model, model.device.type == "cpu"
        self.batch_tokens = CPU_BATCH_TOKENS if is_cpu else GPU_BATCH_TOKENS
        self.max_tokens = model.max_seq_length or inf
        if is_cpu and _has_native_bfloat16() and hasattr(model[0], "auto_model"):
            self.model = _in_bfloat16(model)

    def batches(self, texts: list[str], prefix: str, cuts: bool) -> Iterator[tuple[Positions, Floats]]:
        """The positions and vectors of one batch after another.

        A text that is too long for the model is read in parts, or if `cuts`, only as far as the model goes.
        """
        prefix = prefix or self.model.prompts.get(self.model.default_prompt_name) or ""
        if prefix and self._token_counts([""], prefix)[0] > self.max_tokens / 2:
            raise WarmError(
                f"Embed's prefix takes over half of the model's {self.max_tokens} tokens. Shorten it."
            )
        counts = self._token_counts(texts, prefix)
        is_long = (counts > self.max_tokens) & (not cuts)
        short, long = np.flatnonzero(~is_long), np.flatnonzero(is_long)
        for rows, vectors in self._batches([texts[row] for row in short], counts[short], prefix):
            yield short[rows], vectors
        for start in range(0, len(long), _LONG_AT_ONCE):
            rows = long[start : start + _LONG_AT_ONCE]
            yield rows, self._in_parts([texts[row] for row in rows], counts[rows], prefix)

    def _batches(self, texts: list[str], counts: Any, prefix: str) -> Iterator[tuple[Positions, Floats]]:
        """A batch's texts have the same number of tokens: padding costs time, and changes the rounding."""
        lengths = np.minimum(counts, self.max_tokens).astype(int)
        for length, rows in pd.Series(lengths).groupby(lengths).indices.items():
            size = max(self.batch_tokens // max(int(str(length)), 1), 1)
            for batch in np.split(rows, range(size, len(rows), size)):
                with _LOCK:
                    vectors = _encoded(self.model, [texts[row] for row in batch], prefix)
                yield batch, vectors

    def _in_parts(self, texts: list[str], counts: Positions, prefix: str) -> Floats:
        parts = [self._parts(text, count, prefix) for text, count in zip(texts, counts, strict=True)]
        count_of = {part: count for own in parts for part, count in own}
        distinct, vector_of = list(count_of), dict[str, Floats]()
        for rows, vectors in self._batches(distinct, list(count_of.values()), prefix):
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
        if not hasattr(self.model[0], "auto_model"):  # static embeddings, which need no padding
            return np.ones(len(texts), np.intp)
        counts: list[int] = []
        for start in range(0, len(texts), _COUNTED_AT_ONCE):
            some = [prefix + text for text in texts[start : start + _COUNTED_AT_ONCE]]
            with _LOCK:
                counts += map(len, self.model.tokenizer(some, truncation=False, verbose=False)["input_ids"])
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


def _has_native_bfloat16() -> bool:
    """Elsewhere bfloat16 is emulated, and slower than single precision."""
    return getattr(torch.cpu, "_is_avx512_bf16_supported", bool)()


def _in_bfloat16(model: Any) -> Any:
    """A copy whose transformer runs in bfloat16; or the model itself, if that would change its vectors."""
    fast = copy.deepcopy(model)
    fast[0].to(torch.bfloat16).register_forward_hook(_pool_in_float32)
    try:
        exact, rough = (torch.from_numpy(_encoded(each, list(TEXTS))) for each in (model, fast))
    except RuntimeError:
        return model
    return fast if torch.cosine_similarity(exact, rough).min() >= MIN_COSINE else model


def _pool_in_float32(module: Any, inputs: Any, features: dict[str, Any]) -> None:
    if "token_embeddings" in features:
        features["token_embeddings"] = features["token_embeddings"].float()


def _encoded(model: Any, texts: list[str], prefix: str = "") -> Floats:
    vectors = model.encode(texts, prompt=prefix or None, batch_size=len(texts), show_progress_bar=False)
    return np.asarray(vectors, np.float32)
