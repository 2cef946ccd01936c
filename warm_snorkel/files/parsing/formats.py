"""Which format a file's name stands for, and the optional package that it needs."""

from importlib import import_module
from pathlib import Path
from types import ModuleType

from warm_snorkel.errors import WarmError

FORMATS = {
    **dict.fromkeys([".csv", ".tsv", ".tab", ".txt"], "text"),
    **dict.fromkeys([".xlsx", ".xlsm", ".xlsb", ".xls", ".ods"], "excel"),
    **dict.fromkeys([".parquet", ".pq"], "parquet"),
    **dict.fromkeys([".jsonl", ".ndjson", ".json"], "json"),
}


def format_of(path: Path) -> str:
    """One of "text", "excel", "parquet" and "json"."""
    kind = FORMATS.get(Path(path.name.lower().removesuffix(".gz")).suffix)
    if kind is None:
        raise WarmError(
            f"Cannot tell the format of {path}. End its name in .csv, .tsv, .xlsx, .parquet or .jsonl."
        )
    return kind


def optional(module: str, path: Path) -> ModuleType:
    """Import a package of the `files` extra."""
    try:
        return import_module(module)
    except ImportError:
        raise WarmError(
            f"{path.name} needs the package {module}. Install it with: pip install 'warm-snorkel[files]'"
        ) from None
