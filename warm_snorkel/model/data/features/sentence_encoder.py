"""Runs a sentence-transformers model quickly: with no padding, in bfloat16 if that pays."""

import copy
import threading
from math import inf
from typing import Any

import numpy as np
import pandas as pd
import torch

from warm_snorkel.model.data.features.known_vectors import TEXTS
from warm_snorkel.model.data.features.text_encoder import Batches, TextEncoder
from warm_snorkel.utils.arrays import Floats, Positions

CPU_BATCH_TOKENS = 1_024  # so that a batch's activations stay in the processor's cache
GPU_BATCH_TOKENS = 16_384
MIN_COSINE = 0.999  # between a probe's vectors in bfloat16 and in full precision

_LOCK = threading.Lock()  # a tokenizer cannot be used by two threads at once


class SentenceEncoder(TextEncoder):
    def __init__(self, name: str, is_offline: bool) -> None:
        from sentence_transformers import SentenceTransformer

        model: Any = SentenceTransformer(name, local_files_only=is_offline)
        self.model, is_cpu = model, model.device.type == "cpu"
        self.batch_tokens = CPU_BATCH_TOKENS if is_cpu else GPU_BATCH_TOKENS
        self.max_tokens = model.max_seq_length or inf
        self.default_prefix = model.prompts.get(model.default_prompt_name) or ""
        if is_cpu and has_native_bfloat16() and hasattr(model[0], "auto_model"):
            self.model = _in_bfloat16(model)

    def _count_tokens(self, texts: list[str]) -> list[int]:
        if not hasattr(self.model[0], "auto_model"):  # static embeddings, which need no padding
            return [1] * len(texts)
        with _LOCK:
            return [*map(len, self.model.tokenizer(texts, truncation=False, verbose=False)["input_ids"])]

    def _batches(self, texts: list[str], counts: Positions, prefix: str) -> Batches:
        """A batch's texts have the same number of tokens: padding costs time, and changes the rounding."""
        lengths = np.minimum(counts, self.max_tokens).astype(int)
        for length, rows in pd.Series(lengths).groupby(lengths).indices.items():
            size = max(self.batch_tokens // max(int(str(length)), 1), 1)
            for batch in np.split(rows, range(size, len(rows), size)):
                with _LOCK:
                    vectors = _encoded(self.model, [texts[row] for row in batch], prefix)
                yield batch, vectors


def has_native_bfloat16() -> bool:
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
