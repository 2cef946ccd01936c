"""A file's cells as text, under their header, before any value is interpreted."""

import gzip
import zlib
from collections.abc import Collection
from pathlib import Path

from warm_snorkel.errors import WarmError
from warm_snorkel.files.parsing.delimited import read_delimited
from warm_snorkel.files.parsing.formats import format_of
from warm_snorkel.files.parsing.readers import read_excel, read_json, read_parquet
from warm_snorkel.files.parsing.sheet import UNNAMED, Sheet, cell_text

__all__ = ["UNNAMED", "Sheet", "cell_text", "read_sheet"]


def read_sheet(path: Path, expected: Collection[str] = ()) -> Sheet:
    """Read any supported format. `expected` names help to tell the header from the rows above it."""
    path.open("rb").close()  # a missing file gets the same error in every format
    kind = format_of(path)
    try:
        if kind == "text":
            return read_delimited(path, expected)
        if kind == "excel":
            return read_excel(path, expected)
        return read_parquet(path) if kind == "parquet" else read_json(path)
    except UnicodeEncodeError as error:
        raise WarmError(
            f"{path} holds {error.object[error.start]!a}, half of a character such as an emoji. Delete it."
        ) from None
    except UnicodeError:
        raise WarmError(
            f'{path} is not text in a known encoding. In Excel, save it as "CSV UTF-8" or as .xlsx.'
        ) from None
    except (EOFError, gzip.BadGzipFile, zlib.error) as error:
        raise WarmError(f"{path} is damaged: {error}.") from None
