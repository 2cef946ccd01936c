"""The lines of an answers file as text, and how several processes edit them safely."""

import codecs
import csv
import io
import re
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from functools import lru_cache
from pathlib import Path

import numpy as np
from filelock import FileLock

from warm_snorkel.errors import WarmError
from warm_snorkel.files.outputs import as_text, from_text, separator_for
from warm_snorkel.files.parsing.formats import format_of
from warm_snorkel.files.parsing.readers import read_sheet
from warm_snorkel.files.parsing.sheet import Sheet, warn
from warm_snorkel.files.settings import Settings
from warm_snorkel.utils.atomic import replacing
from warm_snorkel.utils.names import counted, fold, matching

LABEL, KIND, CHECK, SETTINGS = OWN_COLUMNS = "label", "asked", "row_check", "asked_with"
REJECTIONS = ("reject", "rejected", "ignore", "ignored")
UNSURE = re.compile(
    r"(i('m| am)? )?(not (sure|certain|clear)|un(sure|certain|clear|known|decided)|no idea|idk|dk|maybe|n/?a"
    r"|(do not|don'?t) know|(can ?not|can'?t) (tell|say|decide)|skip(ped)?|pass|abstain(ed)?)[.?!]*"
    r"|\?+|-1(\.0)?|-"
)


@dataclass(eq=False)
class Line:
    """Cells by heading, in any letter case. A missing one is empty."""

    header: list[str]
    cells: dict[str, str]
    place: str = ""

    def __getitem__(self, name: str) -> str:
        return from_text(self.cells.get(self._heading(name), ""))

    def __setitem__(self, name: str, text: str) -> None:
        name = self._heading(name)
        if text and name not in self.header:
            self.header.append(name)
        self.cells[name] = as_text(text)

    def _heading(self, name: str) -> str:
        return name if name in self.cells else _heading_in(tuple(self.header), name)


@lru_cache(256)
def _heading_in(header: tuple[str, ...], name: str) -> str:
    return (matching(name, header) or [name])[0]


def is_unsure(label: str) -> bool:
    """Whether a label that names no class is a skip.

    >>> is_unsure("Not_sure"), is_unsure("??"), is_unsure("sick")
    (True, True, False)
    """
    return bool(UNSURE.fullmatch(re.sub(r"(?<=\w)[-_]", " ", fold(label)).replace("\u2019", "'")))


def read_lines(path: Path, encoding: str | None = None) -> tuple[list[str], list[Line]]:
    """The header, which is empty for an empty file, and the lines under it that nobody rejected."""
    header, lines = _lines_of(read_sheet(path, [LABEL], encoding, as_answers=True))
    if rejected := sum(map(_is_rejected, lines)):
        warn(f"{path}: left out {counted(rejected, 'line')} whose 'answer' is to reject or ignore the label.")
    return header, [line for line in lines if not _is_rejected(line)]


def _is_rejected(line: Line) -> bool:
    """Prodigy and its like keep the label that was offered, beside what the annotator said to it."""
    return fold(line["answer"]) in REJECTIONS and fold(line["answer"]) != fold(line[LABEL])


def _lines_of(sheet: Sheet) -> tuple[list[str], list[Line]]:
    header = list(sheet.columns)
    rows = enumerate(zip(*(sheet.text(name).tolist() for name in header), strict=True))
    return header, [Line(header, dict(zip(header, row, strict=True)), sheet.place(at)) for at, row in rows]


@contextmanager
def editing(path: Path, encoding: str | None = None) -> Iterator[tuple[list[str], list[Line]]]:
    """Read afresh under a lock, to keep what an editor or another terminal has added, then save."""
    check_appendable(path)
    with lock_beside(path):
        saved = path.read_bytes() if path.exists() else b""
        sheet = read_sheet(path, [LABEL], encoding) if saved else Sheet(path, {}, np.arange(0))
        header, found = _lines_of(sheet)
        separator = (sheet.separator if header else None) or separator_for(path)
        lines = [line for line in found if not _is_rejected(line)]
        rejected = [*filter(_is_rejected, found)]
        yield header, lines
        writer = csv.writer(text := io.StringIO(), delimiter=separator)
        writer.writerows([*sheet.titles, [as_text(from_text(name)) for name in header]])
        writer.writerows([line.cells.get(name, "") for name in header] for line in rejected + lines)
        # Without the mark, Excel would garble the accents in a file that it saved itself.
        is_plain = saved.decode(errors="ignore").encode() == saved and not saved.startswith(codecs.BOM_UTF8)
        try:
            # A stated encoding may be the wrong one. Writing in it again keeps the bytes as they were.
            data = text.getvalue().encode(sheet.encoding or ("utf-8" if is_plain else "utf-8-sig"))
        except UnicodeEncodeError as error:
            raise WarmError(
                f"{path} is in {sheet.encoding}, which has no {error.object[error.start]!r}. "
                'Nothing was added. Save the file as "CSV UTF-8".'
            ) from None
        with replacing(path) as draft:
            draft.write_bytes(data)


def recorded_settings(path: Path, encoding: str | None = None) -> Settings:
    """The settings with which `warm ask` last added to a file; none for a file that was made by hand."""
    for line in reversed(read_lines(path, encoding)[1]):
        if line[SETTINGS]:
            try:
                return Settings.from_text(line[SETTINGS])
            except WarmError as error:
                raise WarmError(f"{line.place}: in the column {SETTINGS!r}, {error}") from None
    return Settings()


def lock_beside(path: Path, purpose: str = "lock") -> FileLock:
    """A lock that every process shares, under whichever name it opened the file."""
    target = path.resolve()
    return FileLock(target.with_name(f".{target.name}.{purpose}"), timeout=10)


def check_appendable(path: Path) -> None:
    """Raise unless answers can be added to this file without harm to the rest of it."""
    if format_of(path) != "text" or path.suffix.lower() == ".gz":
        raise WarmError(f"New answers are saved as .csv or .tsv, so {path} will not do. Save it as CSV.")
