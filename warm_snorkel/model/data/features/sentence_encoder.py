"""Loads a sentence-transformers model, and runs it quickly: with no padding, in bfloat16 if that pays."""

import copy
import threading
from collections.abc import Iterator
from functools import lru_cache
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
import torch

from warm_snorkel.errors import WarmError
from warm_snorkel.model.data.features.known_vectors import TEXTS
from warm_snorkel.utils.arrays import Floats, Positions
from warm_snorkel.utils.concurrency.random_state import global_generators_restored

CPU_BATCH_TOKENS = 1_024  # so that a batch's activations stay in the processor's cache
GPU_BATCH_TOKENS = 16_384
MIN_COSINE = 0.999  # between a probe's vectors in bfloat16 and in full precision
_COUNTED_AT_ONCE = 1_000

_LOCK = threading.Lock()  # a tokenizer cannot be used by two threads at once


class SentenceEncoder:
    def __init__(self, model: Any) -> None:
        self.model, is_cpu = model, model.device.type == "cpu"
        self.batch_tokens = CPU_BATCH_TOKENS if is_cpu else GPU_BATCH_TOKENS
        if is_cpu and _has_native_bfloat16() and hasattr(model[0], "auto_model"):
            self.model = _in_bfloat16(model)

    def batches(self, texts: list[str]) -> Iterator[tuple[Positions, Floats]]:
        """The positions and vectors of one batch after another.

        A batch's texts have the same number of tokens: padding costs time, and changes the rounding.
        """
        lengths = self._token_counts(texts)
        for length, rows in pd.Series(lengths).groupby(lengths).indices.items():
            size = max(self.batch_tokens // max(int(str(length)), 1), 1)
            for batch in np.split(rows, range(size, len(rows), size)):
                with _LOCK:
                    vectors = _encoded(self.model, [texts[row] for row in batch])
                yield batch, vectors

    def _token_counts(self, texts: list[str]) -> Positions:
        if not hasattr(self.model[0], "auto_model"):  # static embeddings, which need no padding
            return np.ones(len(texts), np.intp)
        counts: list[int] = []
        options = {"truncation": True, "max_length": self.model.max_seq_length}
        for start in range(0, len(texts), _COUNTED_AT_ONCE):
            with _LOCK:
                tokens = self.model.tokenizer(texts[start : start + _COUNTED_AT_ONCE], **options)
            counts += map(len, tokens["input_ids"])
        return np.array(counts)


def model_key(name: str) -> tuple[str, int]:
    """What tells one model from another. A folder holds another once it is written to."""
    if (folder := Path(name).expanduser()).is_dir():
        written = (path.stat().st_mtime_ns for path in folder.glob("**/*") if path.is_file())
        return str(folder.resolve()), max(written, default=0)
    if folder.is_absolute() or name.startswith(".") or folder.exists():
        raise WarmError(f"Embed's model {name!r} is not a folder. Give a model's folder, or its hub name.")
    return name, 0


def load_encoder(name: str, progress_bar: bool) -> SentenceEncoder:
    try:
        import sentence_transformers  # noqa: F401
        from transformers.utils import logging
    except ImportError as error:
        raise WarmError(
            "Embed needs sentence-transformers. Install it with: pip install 'warm-snorkel[embed]'"
        ) from error
    with _LOCK, global_generators_restored():
        if must_hide := not progress_bar and logging.is_progress_bar_enabled():
            logging.disable_progress_bar()
        try:
            return _loaded(*model_key(name))
        finally:
            if must_hide:
                logging.enable_progress_bar()


@lru_cache(maxsize=2)
def _loaded(name: str, written: int) -> SentenceEncoder:
    from sentence_transformers import SentenceTransformer

    for is_offline in (True, False):  # a model that was downloaded before needs no network
        try:
            model = SentenceTransformer(name, local_files_only=is_offline)
        except Exception as error:
            failure = error
        else:
            return SentenceEncoder(model)
    raise WarmError(
        f"Cannot load the embedding model {name!r}. Check its name and the network, or give a folder that "
        f"holds it. {type(failure).__name__}: {str(failure).strip().partition(chr(10))[0]}"
    ) from failure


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


def _encoded(model: Any, texts: list[str]) -> Floats:
    return np.asarray(model.encode(texts, batch_size=len(texts), show_progress_bar=False), np.float32)
