"""The model file: versioned JSON with a checksum. Reading one runs no code from it."""

import datetime
import hashlib
import json
import os
from collections.abc import Callable, Iterable
from dataclasses import fields, is_dataclass
from decimal import Decimal
from pathlib import Path
from typing import Any
from uuid import UUID

import numpy as np
import pandas as pd

from warm_snorkel.atomic import replacing
from warm_snorkel.errors import WarmError

FORMAT = "warm-snorkel model"
VERSION = 1
_LABEL_READERS: dict[str, Callable[[str], Any]] = {
    "time": pd.Timestamp,
    "date": datetime.date.fromisoformat,
    "uuid": UUID,
    "decimal": Decimal,
    "bytes": bytes.fromhex,
}


def write_model(path: str | os.PathLike[str], content: Any) -> None:
    """Write dataclasses, arrays, dicts, sequences and scalars. A class's name is part of the format."""
    plain = _to_plain(content)
    text = json.dumps({"format": FORMAT, "version": VERSION, "sha256": _checksum(plain), "model": plain})
    with replacing(path) as draft:
        draft.write_text(text, encoding="utf-8")


def read_model(path: str | os.PathLike[str], classes: Iterable[type]) -> Any:
    """Read what `write_model` wrote, building no dataclasses but `classes`."""
    raw = Path(path).read_bytes()
    damaged = WarmError(f"The model file {path} is damaged. Restore a copy, or fit and teach again.")
    try:
        file = json.loads(raw)
    except (ValueError, RecursionError):
        if FORMAT.encode() in raw[:100]:
            raise damaged from None
        file = None
    if not isinstance(file, dict) or file.get("format") != FORMAT:
        raise WarmError(
            f"{path} is not a warm-snorkel model file. If Snorkel's LabelModel saved it, fit this model on "
            "the same votes instead: pickles are never opened, because they can run code."
        )
    if isinstance(file.get("version"), int) and file["version"] > VERSION:
        raise WarmError(
            f"{path} has format version {file['version']}, which is newer than this release's {VERSION}. "
            "Upgrade warm-snorkel."
        )
    if file.get("version") != VERSION or file.get("sha256") != _checksum(file.get("model")):
        raise damaged
    try:
        return _from_plain(file["model"], {each.__name__: each for each in classes})
    except LookupError as error:
        raise WarmError(f"{path} holds a {error} record, so another class of model saved it.") from None
    except (TypeError, ValueError, ArithmeticError):
        raise damaged from None


def _checksum(plain: Any) -> str:
    return hashlib.sha256(json.dumps(plain, sort_keys=True).encode()).hexdigest()


def _to_plain(value: Any) -> Any:
    if is_dataclass(value):
        inside = {field.name: _to_plain(getattr(value, field.name)) for field in fields(value)}
        return {"is": type(value).__name__, **inside}
    match value:
        case np.ndarray():
            return {
                "is": "array",
                "dtype": value.dtype.name,
                "shape": value.shape,
                "of": value.ravel().tolist(),
            }
        case np.number() | np.bool_():
            return value.item()
        case None | bool() | int() | float() | str():
            return value
        case dict():
            return {"is": "dict", "of": _to_plain(list(value.items()))}
        case list() | tuple():
            return [_to_plain(each) for each in value]
        case datetime.datetime() if value is not pd.NaT:
            return {"is": "time", "of": value.isoformat()}
        case datetime.date() if value is not pd.NaT:
            return {"is": "date", "of": value.isoformat()}
        case UUID() | Decimal():
            return {"is": "uuid" if isinstance(value, UUID) else "decimal", "of": str(value)}
        case bytes():
            return {"is": "bytes", "of": value.hex()}
    return str(value)  # an unusual index label, which is matched by its text on resuming


def _from_plain(plain: Any, classes: dict[str, type]) -> Any:
    if isinstance(plain, list):
        return tuple(_from_plain(each, classes) for each in plain)
    if not isinstance(plain, dict):
        return plain
    match plain["is"]:
        case "array":
            return np.array(plain["of"], dtype=plain["dtype"]).reshape(plain["shape"])
        case "dict":
            return dict(_from_plain(plain["of"], classes))
        case kind if kind in _LABEL_READERS:
            return _LABEL_READERS[kind](plain["of"])
    return classes[plain["is"]](
        **{name: _from_plain(each, classes) for name, each in plain.items() if name != "is"}
    )
