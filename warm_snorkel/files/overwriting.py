"""A command's output may replace only what a command wrote, and nobody has changed since."""

import hashlib
import os
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from pathlib import Path

import numpy as np
import pandas as pd

from warm_snorkel.errors import WarmError
from warm_snorkel.files.outputs import from_text
from warm_snorkel.files.parsing.readers import read_sheet
from warm_snorkel.utils.atomic import replacing
from warm_snorkel.utils.serialization import read_model


@contextmanager
def writing(
    outputs: Iterable[Path | None], inputs: Iterable[Path | None], *, model: Path | None = None
) -> Iterator[None]:
    """Check the outputs before a command's work, and afterwards note what it wrote.

    None stands for an option that was not given. Only the output `model` may replace a model.
    """
    paths = [path for path in outputs if path is not None]
    check_writable([*paths, model], inputs)
    before = {path: _digest(path) for path in paths}
    for path, digest in before.items():
        if digest:
            _check_unchanged(path, digest)
    if model and _digest(model) and not _is_label_model(model):
        raise _foreign(model)
    try:
        yield
    finally:
        for path in paths:
            digest = _digest(path)
            if digest and (digest != before[path] or not _note_of(path).exists()):
                with replacing(_note_of(path)) as draft:
                    draft.write_text(digest)


def check_writable(outputs: Iterable[Path | None], inputs: Iterable[Path | None]) -> None:
    """Refuse outputs that are inputs or each other, or that cannot be written."""
    taken = {path: "an input" for path in inputs if path is not None}
    for output in filter(None, outputs):
        for other, role in taken.items():
            linked = output.exists() and other.exists() and output.samefile(other)
            if linked or output.resolve() == other.resolve():
                raise WarmError(f"Writing {output} would overwrite {role} ({other}). Choose another name.")
        folder = output.resolve().parent
        if output.exists() and not output.is_file():
            raise WarmError(f"{output} is a folder or a device. Give the name of a file.")
        if not folder.is_dir():
            raise WarmError(f"Cannot write {output}: the folder {output.parent} does not exist.")
        if not os.access(folder, os.W_OK) or (output.exists() and not os.access(output, os.W_OK)):
            raise WarmError(f"Cannot write {output}: it or its folder is read-only.")
        taken[output] = "another output"


def _check_unchanged(path: Path, digest: str) -> None:
    if not _note_of(path).exists():
        if not (_is_report(path) or _are_unedited_labels(path)):
            raise _foreign(path)
    elif _note_of(path).read_text() != digest:
        raise WarmError(f"{path} was changed since it was written. Choose another name, or delete it.")


def _foreign(path: Path) -> WarmError:
    return WarmError(
        f"Writing {path} would overwrite somebody's work in it. Choose another name, or delete it."
    )


def _note_of(path: Path) -> Path:
    return path.resolve().with_name(f".{path.resolve().name}.sha256")


def _digest(path: Path) -> str:
    """Empty if the file holds nothing."""
    if not path.exists() or not path.stat().st_size:
        return ""
    with path.open("rb") as file:
        return hashlib.file_digest(file, "sha256").hexdigest()


def _is_label_model(path: Path) -> bool:
    try:
        return type(read_model(path)).__name__ == "Record"
    except WarmError:
        return False


def _is_report(path: Path) -> bool:
    with path.open("rb") as file:
        return b"<title>Labelling report" in file.read(1000)


def _are_unedited_labels(path: Path) -> bool:
    """Whether a file has just the columns of `write_labels`, and its labels follow from the rest."""
    try:
        sheet = read_sheet(path, ["label"])
        _, label, *chances, source = sheet.columns
        logs = pd.DataFrame({name: np.log(np.array(sheet.text(name), float) + 1e-12) for name in chances})
    except ValueError:
        return False
    if label != "label" or source not in ("source", "label_source") or {n[:2] for n in chances} != {"p_"}:
        return False
    given = pd.Series([f"p_{from_text(cell)}" for cell in sheet.text(label).tolist()])
    # Whatever the costs, the rows of one class favour it over another more than that one's rows do.
    least = pd.DataFrame(
        {name: rows.rsub(rows[name], axis=0).min() for name, rows in logs.groupby(given) if name in logs}
    )
    return {*given} <= {*chances, "p_", "p_-1"} and not (least + least.T < -1e-6).any(axis=None)
