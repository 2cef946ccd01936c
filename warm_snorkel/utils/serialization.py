"""The model file: versioned JSON with a checksum. Reading one runs no code from it."""

import datetime
import hashlib
import json
import os
from collections.abc import Callable
from dataclasses import fields, is_dataclass
from decimal import Decimal
from pathlib import Path
from typing import Any, TypeVar
from uuid import UUID

import numpy as np
import pandas as pd
from scipy import sparse

from warm_snorkel.errors import WarmError
from warm_snorkel.utils.atomic import replacing

FORMAT = "warm-snorkel model"
VERSION = 4  # earlier versions lack some fields, which have defaults
_LABEL_READERS: dict[str, Callable[[str], Any]] = {
    "time": pd.Timestamp,
    "date": datetime.date.fromisoformat,
    "uuid": UUID,
    "decimal": Decimal,
    "bytes": bytes.fromhex,
}


T = TypeVar("T", bound=type)

_TAGS: dict[type, tuple[str, dict[str, str]]] = {}
_CLASSES: dict[str, type] = {}


def saved_as(tag: str, **keys: str) -> Callable[[T], T]:
    """Let a dataclass be saved. The tag is part of the format, so it stays when the class is renamed.

    So do the fields' keys: a renamed field is listed as `new_name="key in the file"`. A new field needs a
    default, for the files that lack it. A removed one is listed as `dropped="key in the file"`.
    """

    def register(cls: T) -> T:
        _TAGS[cls], _CLASSES[tag] = (tag, keys), cls
        return cls

    return register


def to_json(content: Any) -> str:
    return json.dumps(_to_plain(content))


def from_json(text: str) -> Any:
    return _from_plain(json.loads(text))


def write_model(path: str | os.PathLike[str], content: Any) -> None:
    """Write arrays, dicts, sequences, scalars, and dataclasses marked with `saved_as`."""
    plain = _to_plain(content)
    text = json.dumps({"format": FORMAT, "version": VERSION, "sha256": _checksum(plain), "model": plain})
    with replacing(path) as draft:
        draft.write_text(text, encoding="utf-8")


def read_model(path: str | os.PathLike[str]) -> Any:
    """Read what `write_model` wrote, building no dataclasses but those marked with `saved_as`."""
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
    if file.get("version") not in range(1, VERSION + 1) or file.get("sha256") != _checksum(file.get("model")):
        raise damaged
    try:
        return _from_plain(file["model"])
    except LookupError as error:
        raise WarmError(f"{path} holds a {error} record, so another class of model saved it.") from None
    except (TypeError, ValueError, ArithmeticError):
        raise damaged from None


def _checksum(plain: Any) -> str:
    return hashlib.sha256(json.dumps(plain, sort_keys=True).encode()).hexdigest()


def _to_plain(value: Any) -> Any:
    if type(value) in _TAGS:
        tag, keys = _TAGS[type(value)]
        names = [field.name for field in fields(value)]
        return {"is": tag, **{keys.get(name, name): _to_plain(getattr(value, name)) for name in names}}
    if is_dataclass(value) and type(value).__module__.startswith("warm_snorkel."):
        raise TypeError(f"{type(value).__name__} cannot be saved until it is marked with `saved_as`.")
    match value:
        case np.ndarray():
            return {
                "is": "array",
                "dtype": value.dtype.name,
                "shape": value.shape,
                "of": value.ravel().tolist(),
            }
        case sparse.csr_array():
            return {"is": "sparse", "shape": value.shape, "of": _to_plain(sparse.find(value))}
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


def _from_plain(plain: Any) -> Any:
    if isinstance(plain, list):
        return tuple(_from_plain(each) for each in plain)
    if not isinstance(plain, dict):
        return plain
    match plain["is"]:
        case "array":
            return np.array(plain["of"], dtype=plain["dtype"]).reshape(plain["shape"])
        case "sparse":
            rows, columns, values = _from_plain(plain["of"])
            return sparse.csr_array((values, (rows, columns)), shape=tuple(plain["shape"]))
        case "dict":
            return dict(_from_plain(plain["of"]))
        case "RuleDigest":  # of bytecode, in earlier files; it cannot be compared with anything
            return None
        case kind if kind in _LABEL_READERS:
            return _LABEL_READERS[kind](plain["of"])
    cls = _CLASSES[plain["is"]]
    names = {key: name for name, key in _TAGS[cls][1].items()}
    given = {str(names.get(key, key)): each for key, each in plain.items()}
    return cls(**{name: _from_plain(each) for name, each in given.items() if name not in ("is", "dropped")})
