"""Match the names that people type, whatever their letter case, and word names and counts for messages."""

import difflib
import unicodedata
from collections.abc import Iterable, Sequence
from typing import Any

from warm_snorkel.errors import WarmError

Label = int | tuple[str, ...]  # a class id, or all the tags of a row
NO_TAGS = "(none)"


def as_label(answer: Any) -> Any:
    """A model's answer as a `Label`, which can be compared and counted."""
    return tuple(answer) if isinstance(answer, list) else answer


def label_text(label: Label | list[str], classes: Sequence[str]) -> str:
    return (", ".join(label) or NO_TAGS) if isinstance(label, tuple | list) else classes[label]


def fold(name: object) -> str:
    """The form in which two spellings of one name are equal."""
    return " ".join(unicodedata.normalize("NFKC", str(name)).casefold().split())


def listing(names: Iterable[object], most: int = 12) -> str:
    """Names for a message, cut short if there are many."""
    shown = [repr(str(name)[:60]) for name in names]
    return ", ".join(shown[:most]) + (f" and {len(shown) - most:,} more" if len(shown) > most else "")


def counted(number: int, noun: str) -> str:
    """A number with its noun, as in "1 row" and "1,200 rows"."""
    return f"{number:,} {noun}{'' if number == 1 else 's'}"


def shortened(text: str, length: int) -> str:
    return text if len(text) <= length else f"{text[:length]}\u2026"


def did_you_mean(name: object, choices: Iterable[object]) -> str:
    """A hint at the nearest choice, or "" if none is near."""
    near = difflib.get_close_matches(str(name), [str(choice) for choice in choices], n=1)
    return f"Did you mean {near[0]!r}?" if near else ""


def matching(name: str, columns: Iterable[str]) -> list[str]:
    """The column spelled exactly `name`, or else those that differ from it only in letter case."""
    alike = [column for column in columns if fold(column) == fold(name)]
    return [name] if name in alike else alike


def find_column(name: str, columns: Iterable[str], purpose: str) -> str:
    """The one column that `name` means; `purpose` completes the error, as in "for the ids"."""
    columns = list(columns)
    found = matching(name, columns)
    if len(found) > 1:
        raise WarmError(f"{name!r} could mean any of the columns {listing(found)}. Spell it exactly.")
    if not found:
        hint = did_you_mean(name, columns) or f"The columns are {listing(columns)}."
        raise WarmError(f"The table has no column {name!r} {purpose}. {hint}")
    return found[0]
