"""Find the table in a sheet: its separator and its header, and tell a footnote from a row."""

import csv
import re
from collections import Counter
from collections.abc import Collection, Sequence

from warm_snorkel.utils.names import fold

# On a tie the earlier one wins: commas are the likeliest to be part of a value.
SEPARATORS = "\t;|,"
NUMBER = re.compile(r"[-+]?[\d.,]*\d([eE][-+]?\d+)?")
NOTE = re.compile(
    r"(data )?(sources?|(foot)?notes?|n\.?b\.?|key|quellen?|anmerkung(en)?|hinweis|stand"
    r"|fuente|notas?|fonte|bron|källa|источник|примечание|出典|資料|注|来源)( \w{1,2})? ?[:\uff1a]"
    r"|[*†‡©¹²³]+ ?\w|[(\[]\w{1,2}[)\]] \w|copyright ",
    re.IGNORECASE,
)
MAX_NOTES = 50


def find_separator(lines: Sequence[str]) -> str:
    """The separator that cuts the most lines into the same number of cells.

    `csv.Sniffer` is misled by titles and by decimal commas.

    >>> find_separator(["Ward 3, May", "age;dip", "63;2,3", "41;1,4"])
    ';'
    """

    def agreement(separator: str) -> int:
        rows = csv.reader(lines, delimiter=separator, skipinitialspace=True)
        widths = Counter(len(row) for row in rows if "".join(row).strip())
        single = widths.pop(1, 0)
        # Text in a one-column file may hold any separator, but seldom in most lines.
        if separator != "," and single > 2 * widths.total():
            return 0
        return max(widths.values(), default=0)

    best = max(SEPARATORS, key=agreement)
    return best if agreement(best) > 1 or (agreement(best) and not agreement(",")) else ","


def find_header(rows: Sequence[Sequence[str]], expected: Collection[str] = ()) -> int | None:
    """The position of the header among non-empty `rows`, or None if the data starts without one.

    Titles and export details fill fewer cells than the header does, and data holds numbers.
    The fullest row with one of the `expected` names is preferred.

    >>> find_header([["Ward 3", "", ""], ["id", "age", "dip"], ["1", "63", ""]])
    1
    """
    filled = [[cell.strip() for cell in row if cell.strip()] for row in rows]
    # pandas and R leave the first name blank.
    sizes = [
        len(cells) + 1 if len(cells) > 1 and not row[0].strip() else len(cells)
        for row, cells in zip(rows, filled, strict=True)
    ]
    wanted = {fold(name) for name in expected}
    named = [row for row, cells in enumerate(filled) if len(cells) > 1 and wanted & set(map(fold, cells))]
    if named:
        return max(named, key=sizes.__getitem__)

    # One overlong row is a fault to report, not the header.
    usual = Counter(len(row) for row in rows if len(row) > 1).most_common(1)
    if usual and len(rows[0]) == usual[0][0]:
        sizes = [size if len(row) <= len(rows[0]) else 0 for size, row in zip(sizes, rows, strict=True)]
    fullest = sizes.index(max(sizes))
    numbers = [sum(bool(NUMBER.fullmatch(cell)) for cell in cells) for cells in filled[: fullest + 1]]
    if not numbers[fullest]:
        return fullest
    worded = [row for row in range(fullest) if not numbers[row] and 2 * sizes[row] >= sizes[fullest]]
    if worded:
        return max(worded, key=sizes.__getitem__)
    return None if numbers[fullest] == len(filled[fullest]) else fullest


def is_note(text: str, examples: Sequence[str]) -> bool:
    """Whether a line's first cell reads as a footnote, unlike the `examples` in the column above it.

    >>> [is_note(text, ["North", "South East"]) for text in ("Note: a", "All of them are rounded.", "West")]
    [True, True, False]
    """
    most_words = max((len(example.split()) for example in examples), default=0)
    if not most_words or not any(map(str.isalpha, text)):
        return False
    if NOTE.match(text):
        return not any(map(NOTE.match, examples))
    words = len(text.split())
    if not any(letter.isalpha() for example in examples for letter in example):
        # "12 yes" is a row that lacks its separator.
        return words > most_words + (2 if text[0].isdigit() else 0)
    return words > most_words + 1 and most_words < 6 and (words > 2 * most_words or text.endswith("."))
