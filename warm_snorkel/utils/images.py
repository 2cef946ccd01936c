"""An image as a viewer would show it."""

import os
from pathlib import Path
from typing import Any

import numpy as np

from warm_snorkel.errors import WarmError

MAX_SIDE = 1_600  # pixels, of an image that is shown
WHITES = (1, 2**8 - 1, 2**12 - 1, 2**16 - 1)  # a deep file does not say which of these its camera had


def image_path(cell: str, folder: Path) -> Path:
    """A table's paths start at its own `folder`, or else at the current one."""
    path = Path(os.path.expanduser(cell))
    return folder / path if os.path.isfile(folder / path) else path


def shown_picture(cell: Any) -> Any:
    (small := picture(cell)).thumbnail((MAX_SIDE, MAX_SIDE))
    return small


def picture(cell: Any) -> Any:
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
