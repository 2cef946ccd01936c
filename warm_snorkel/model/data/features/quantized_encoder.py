"""Runs the 8-bit copy of the default text model in ONNX Runtime, which suits an ordinary processor."""

from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import numpy as np
import torch

from warm_snorkel.model.data.features.text_encoder import Batches, TextEncoder
from warm_snorkel.utils.arrays import Floats, Positions

HUB_NAME = "Xenova/all-MiniLM-L6-v2"
TOKENIZER, NETWORK = "tokenizer.json", "onnx/model_quantized.onnx"
TEXTS_AT_ONCE = 256


class QuantizedEncoder(TextEncoder):
    max_tokens = 256

    def __init__(self, tokenizer: Path, network: Path) -> None:
        import onnxruntime
        from tokenizers import Tokenizer

        self._tokenizer = Tokenizer.from_file(str(tokenizer))
        self._tokenizer.no_padding()
        self._tokenizer.no_truncation()
        onnxruntime.disable_telemetry_events()
        options = onnxruntime.SessionOptions()
        options.intra_op_num_threads = 1  # each thread takes whole texts
        self._session = onnxruntime.InferenceSession(network, options, ["CPUExecutionProvider"])

    def _count_tokens(self, texts: list[str]) -> list[int]:
        return [len(self._tokenizer.encode(text)) for text in texts]

    def _batches(self, texts: list[str], counts: Positions, prefix: str) -> Batches:
        with ThreadPoolExecutor(torch.get_num_threads()) as threads:
            for start in range(0, len(texts), TEXTS_AT_ONCE):
                some = [prefix + text for text in texts[start : start + TEXTS_AT_ONCE]]
                yield start + np.arange(len(some)), np.stack(list(threads.map(self._vector, some)))

    def _vector(self, text: str) -> Floats:
        """One text at a time, since the network rounds by the largest number in a whole batch."""
        ids = np.array([self._tokenizer.encode(text).ids[: self.max_tokens]], np.int64)
        inputs = {"input_ids": ids, "attention_mask": np.ones_like(ids), "token_type_ids": np.zeros_like(ids)}
        mean = self._session.run(None, inputs)[0][0].mean(axis=0)
        return mean / np.linalg.norm(mean)
