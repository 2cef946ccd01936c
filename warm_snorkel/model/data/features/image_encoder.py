"""Runs a vision model of transformers on image files, as a viewer would show them."""

from collections.abc import Iterator
from typing import Any

import torch

from warm_snorkel.utils.arrays import Floats
from warm_snorkel.utils.images import picture

CPU_BATCH, GPU_BATCH = 4, 64


class ImageEncoder:
    def __init__(self, name: str, is_offline: bool) -> None:
        from transformers import AutoImageProcessor, AutoModel

        self._processor = AutoImageProcessor.from_pretrained(name, local_files_only=is_offline)
        model, report = AutoModel.from_pretrained(name, local_files_only=is_offline, output_loading_info=True)
        # A classifier such as ViT is saved without the pooler, which would then have random weights.
        self._has_pooler = not any("pooler" in key for key in report["missing_keys"])
        self._device = "cuda" if torch.cuda.is_available() else "cpu"
        self._model = getattr(model, "vision_model", model).float().to(self._device)  # CLIP has a text half

    def batches(self, cells: list[Any]) -> Iterator[tuple[range, Floats]]:
        """The positions and vectors of one batch after another."""
        size = CPU_BATCH if self._device == "cpu" else GPU_BATCH
        for start in range(0, len(cells), size):
            rows = range(len(cells))[start : start + size]
            pixels = [self._processor(picture(cells[row]), return_tensors="pt").pixel_values for row in rows]
            with torch.inference_mode():
                output = self._model(pixel_values=torch.cat(pixels).to(self._device))
            pooled = output.get("pooler_output") if self._has_pooler else None
            vectors = output["last_hidden_state"][:, 0] if pooled is None else pooled
            yield rows, vectors.flatten(1).cpu().numpy()
