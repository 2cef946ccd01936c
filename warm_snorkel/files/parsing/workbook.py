"""Read the first table of an Excel or OpenDocument workbook."""

import posixpath
import re
from collections.abc import Callable, Collection, Iterator
from dataclasses import replace
from pathlib import Path
from xml.etree import ElementTree
from zipfile import BadZipFile, ZipFile

import pyarrow.compute as pc

from warm_snorkel.errors import WarmError
from warm_snorkel.files.parsing.formats import format_of, optional
from warm_snorkel.files.parsing.sheet import Sheet, sheet_of_rows, split_at_header, unmistakable, warn
from warm_snorkel.utils.names import listing

UNCALCULATED = "=(a formula that was never calculated)"  # in place of such a cell
CALCULATE = "Open the workbook in Excel or LibreOffice, recalculate it and save it"
FORMULA = re.compile(r'<c r="([A-Z]+)(\d+)"([^>]*)><f[^>]*(?:/>|>[^<]*</f>)(?:<v ?/>|<v>([^<]*)</v>)?</c>')


def read_workbook(path: Path, expected: Collection[str]) -> Sheet:
    calamine = optional("python_calamine", path)
    try:
        with path.open("rb") as file:
            book = calamine.CalamineWorkbook.from_filelike(file)
        pages = [
            book.get_sheet_by_name(page.name, load_merged_cells=False)
            for page in book.sheets_metadata
            if page.visible == calamine.SheetVisibleEnum.Visible
            and page.typ == calamine.SheetTypeEnum.WorkSheet
        ]
    except calamine.CalamineError as error:
        raise WarmError(f"{path} is damaged, locked with a password or not a workbook: {error}.") from None
    pages = [page for page in pages if page.height]
    pages = [page for page in pages if page.height > 1 and page.width > 1] or pages
    if len(pages) > 1:
        warn(
            f"{path}: read the sheet {pages[0].name!r}, not {listing(page.name for page in pages[1:])}. "
            "To read another sheet, move it to the front."
        )
    if not pages:
        return sheet_of_rows(path, [], iter(()), None)
    rows = pages[0].to_python(skip_empty_area=False)
    for row, column in _uncalculated(path, pages[0].name):
        if row >= len(rows) or not any(cell != "" for cell in rows[row]):
            raise WarmError(
                f"{path}, row {row + 1} holds only formulas that were never calculated. {CALCULATE}."
            )
        if column < len(rows[row]):
            rows[row][column] = UNCALCULATED
    numbered = enumerate(([*map(unmistakable, row)] for row in rows), 1)
    return sheet_of_rows(path, *split_at_header(path, numbered, expected), None)


def without_uncalculated(sheet: Sheet, matters: Callable[[str], bool]) -> Sheet:
    """Raise for a formula without a result in a column that `matters`. In any other it is a gap."""
    if format_of(sheet.path) != "excel":
        return sheet
    columns = dict(sheet.columns)
    for name, cells in columns.items():
        if (row := pc.index(cells, UNCALCULATED).as_py()) >= 0:
            problem = f"{sheet.place(row)}: column {name!r} holds formulas that were never calculated."
            if matters(name):
                raise WarmError(f"{problem} {CALCULATE}.")
            warn(f"{problem} No rule names this column, so they are read as missing.")
            columns[name] = pc.replace_substring(cells, UNCALCULATED, "")
    return replace(sheet, columns=columns)


def _uncalculated(path: Path, sheet: str) -> Iterator[tuple[int, int]]:
    """The row and column of each formula that a program wrote without its result, from 0."""
    try:
        with ZipFile(path) as book:
            index = ElementTree.fromstring(book.read("xl/workbook.xml"))
            links = ElementTree.fromstring(book.read("xl/_rels/workbook.xml.rels"))
            page = next(each for each in index.iterfind(".//{*}sheet") if each.get("name") == sheet)
            link = next(value for key, value in page.items() if key.endswith("}id"))
            target = next(each.attrib["Target"] for each in links if each.get("Id") == link)
            cells = book.read(posixpath.join("/xl", target)[1:]).decode()
    except (BadZipFile, KeyError):  # the other formats come from spreadsheets, which calculate
        return
    formulas = [*FORMULA.finditer(cells.replace("<x:", "<").replace("</x:", "</"))]
    # XlsxWriter stores 0 for every result, and asks the spreadsheet to calculate them on opening.
    results = {found[4] for found in formulas}
    zeros_are_blank = results == {"0"} and index.find("{*}calcPr[@fullCalcOnLoad]") is not None
    for found in formulas:
        if zeros_are_blank or not (found[4] or 't="str"' in found[3]):
            column = sum((ord(letter) - 64) * 26**at for at, letter in enumerate(found[1][::-1]))
            yield int(found[2]) - 1, column - 1
