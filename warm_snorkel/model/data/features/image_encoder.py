"""Runs a vision model of transformers on image files, as a viewer would show them."""

import os
from collections.abc import Iterator
from typing import Any

import numpy as np
import torch

from warm_snorkel.errors import WarmError
from warm_snorkel.utils.arrays import Floats

CPU_BATCH, GPU_BATCH = 4, 64
WHITES = (1, 2**8 - 1, 2**12 - 1, 2**16 - 1)  # a deep file does not say which of these its camera had


class ImageEncoder:
    def __init__(self, name: str, is_offline: bool) -> None:
        from transformers import AutoImageProcessor, AutoModel

        self.checked_runs: set[str] = set()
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
            pixels = [self._processor(_picture(cells[row]), return_tensors="pt").pixel_values for row in rows]
            with torch.inference_mode():
                output = self._model(pixel_values=torch.cat(pixels).to(self._device))
            pooled = output.get("pooler_output") if self._has_pooler else None
            vectors = output["last_hidden_state"][:, 0] if pooled is None else pooled
            yield rows, vectors.flatten(1).cpu().numpy()


def _picture(cell: Any) -> Any:
    """Upright and in RGB, from a path, or from an image or its array."""
    from PIL import Image, ImageOps

    is_path = isinstance(cell, os.PathLike)
    try:
        if not is_path:
            return _in_rgb(
                ImageOps.exif_transpose(cell if isinstance(cell, Image.Image) else Image.fromarray(cell))
            )
        with Image.open(cell) as image:
            return _in_rgb(ImageOps.exif_transpose(image))
    except Exception as error:  # each of Pillow's decoders has errors of its own
        what = f"the image {os.fspath(cell)[:300]!r}" if is_path else f"a {type(cell).__name__} as an image"
        reason = getattr(error, "strerror", None) or error
        where = f", from the folder {os.getcwd()}" if is_path and not os.path.isabs(cell) else ""
        raise WarmError(
            f"Cannot read {what}{where}: {reason}. Give the path of an image file, or empty that cell."
        ) from error


def _in_rgb(image: Any) -> Any:
    from PIL import Image

    if image.mode[0] in "IF":  # 16 bits or more, which `convert` would cut off at 255
        values = np.nan_to_num(np.asarray(image, float), posinf=0, neginf=0)
        values -= values.min(initial=0)
        white = next((white for white in WHITES if values.max() <= white), values.max())
        image = Image.fromarray(np.round(values * 255 / white).astype(np.uint8))
    if image.has_transparency_data:
        image = Image.alpha_composite(Image.new("RGBA", image.size, "white"), image.convert("RGBA"))
    return image.convert("RGB")
