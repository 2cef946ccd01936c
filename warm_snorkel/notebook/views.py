"""What `show(row)` returned, as an image, a page or text that the browser can show."""

import base64
import io
import re
import sys
from collections.abc import Callable
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
from IPython.core.formatters import DisplayFormatter
from PIL import Image

from warm_snorkel.sitting.display import cell
from warm_snorkel.utils.images import shown_picture

_FORMATTER = DisplayFormatter()


def view_of(show: Callable[[pd.Series], Any], row: pd.Series) -> dict[str, str]:
    """One of {"image": data URL}, {"html": ...} and {"text": ...}."""
    before = _open_figures()
    try:
        shown = show(row)
        if shown is None and (drawn := _open_figures() - before):
            shown = sys.modules["matplotlib.pyplot"].figure(max(drawn))
        return _rendered(shown, row)
    finally:
        for number in _open_figures() - before:  # or the notebook would show them a second time
            sys.modules["matplotlib.pyplot"].close(number)


def _open_figures() -> set[int]:
    return set(pyplot.get_fignums()) if (pyplot := sys.modules.get("matplotlib.pyplot")) else set()


def _rendered(shown: Any, row: pd.Series) -> dict[str, str]:
    if shown is None:
        raise TypeError("it returned None. Return the plot, image or HTML, without showing it.")
    if isinstance(shown, str):
        return {"html" if _is_markup(shown, row) else "text": shown}
    if (figure := _figure_of(shown)) is not None:
        figure.savefig(png := io.BytesIO(), format="png", bbox_inches="tight")
        return _image("image/png", png.getvalue())
    if isinstance(shown, np.ndarray) and shown.ndim in (2, 3):
        shown = Image.fromarray(_as_pixels(shown))
    elif isinstance(shown, bytes):
        shown = Image.open(io.BytesIO(shown))
    if isinstance(shown, Image.Image | Path):
        shown_picture(shown).save(png := io.BytesIO(), "png", compress_level=1)
        return _image("image/png", png.getvalue())
    formats = _FORMATTER.format(shown)[0]
    for kind in ("image/png", "image/jpeg", "image/gif"):
        if content := formats.get(kind):
            return _image(kind, base64.b64decode(content) if isinstance(content, str) else content)
    if svg := formats.get("image/svg+xml"):
        return _image("image/svg+xml", svg.encode())
    if html := formats.get("text/html"):
        return {"html": html}
    return {"text": formats.get("text/markdown") or cell(shown)}


def _is_markup(text: str, row: pd.Series) -> bool:
    """Whether it opens with a tag of the caller's own, and not with one of the row's cells."""
    if not (tag := re.match(r"<[a-z!][^>]*>", text.lstrip().casefold())):
        return False
    return not any(isinstance(each, str) and each.lstrip().casefold().startswith(tag[0]) for each in row)


def _figure_of(shown: Any) -> Any:
    """The Matplotlib figure behind a figure, an axes, or what a plotting call returns."""
    while isinstance(shown, list | tuple) or (isinstance(shown, np.ndarray) and shown.dtype == object):
        shown = shown[-1] if len(shown) else None
        if isinstance(shown, str):
            return None
    if isinstance(shown, pd.Series | pd.DataFrame):
        return None
    figure = getattr(shown, "figure", None)
    return figure if hasattr(figure, "savefig") else None


def _as_pixels(array: np.ndarray) -> np.ndarray:
    """Bytes are shown as they are; other numbers are stretched from black to white."""
    array = array[:, :, 0] if array.shape[2:] == (1,) else array
    if array.dtype == np.uint8:
        return array
    values = np.ma.masked_invalid(array.astype(float))
    return (255 * (values - values.min()) / (values.max() - values.min() or 1)).filled(0).astype(np.uint8)


def _image(kind: str, content: bytes) -> dict[str, str]:
    return {"image": f"data:{kind};base64,{base64.b64encode(content).decode()}"}
