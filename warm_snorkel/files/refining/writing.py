"""A copy of the rules file that votes as the refined rules do, and differs only in its numbers."""

import ast
import math
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from warm_snorkel.errors import WarmError
from warm_snorkel.files.parsing.sheet import warn
from warm_snorkel.files.refining.literals import Literal, find_literals, with_numbers
from warm_snorkel.files.rules_file import rules_in, run_rules
from warm_snorkel.rules import ColumnarLFApplier, ParameterSet
from warm_snorkel.utils.arrays import Floats
from warm_snorkel.utils.names import listing

MIN_DIGITS, MAX_DIGITS = 2, 12
MAX_ROUNDED = 200  # more numbers than this are a network's weights, which nobody reads


def refined_source(
    path: Path, written: ParameterSet, refined: Floats, table: pd.DataFrame
) -> tuple[bytes, Floats]:
    """The new source, and the values that it holds. A warning names each number that it could not change."""
    source, literals = path.read_bytes(), find_literals(path, written)
    users: dict[Literal | None, list[int]] = {}
    for at in range(len(refined)):
        users.setdefault(literals.get(at), []).append(at)
    wanted = refined.copy()
    for at in np.flatnonzero(refined != written.initial)[:MAX_ROUNDED]:
        wanted[at] = _roundest(written, wanted, at, table)
    moved = wanted != written.initial
    edits = {
        literal: float(wanted[own[0]])
        for literal, own in users.items()
        if literal and moved[own].all() and not np.ptp(wanted[own])
    }

    def values_with(some: dict[Literal, float]) -> Floats:
        values = written.initial.copy()
        for literal, number in some.items():
            values[users[literal]] = number
        return values

    def is_faithful(some: dict[Literal, float]) -> bool:
        """A constant may also feed another number, or a rule's body."""
        try:
            new = ParameterSet(rules_in(path, run_rules(path, ast.parse(with_numbers(source, some)), {})))
            values = values_with(some)
            return (
                new.initial.shape == values.shape
                and np.allclose(new.initial, values, rtol=1e-6, atol=0)
                and np.array_equal([new.lower, new.upper], [written.lower, written.upper])
                and np.array_equal(_votes(new.lfs, table), _votes(written.refined(values), table))
            )
        except WarmError:
            return False

    if edits and not is_faithful(edits):
        tried, edits = edits, {}
        for literal, number in tried.items():
            if is_faithful(edits | {literal: number}):
                edits[literal] = number
    values = values_with(edits)
    _name_unreached(path, written, wanted, values, literals)
    return with_numbers(source, edits), values


def _name_unreached(
    path: Path, written: ParameterSet, wanted: Floats, values: Floats, literals: dict[int, Literal]
) -> None:
    for rule, lf in enumerate(written.lfs):
        if left := [(name, at) for name, at in written.named(rule) if values[at] != wanted[at]]:
            literal = literals.get(left[0][1])
            cause = (
                f"the number on line {literal.line} of {path} is used elsewhere too"
                if literal
                else f"it is computed, or comes from outside {path}"
            )
            numbers = listing(f"{name} = {written.shown(at, float(wanted[at]))}" for name, at in left)
            warn(f"Rule {lf.name!r} is not rewritten with {numbers}, since {cause}. Put that in by hand.")


def _roundest(written: ParameterSet, values: Floats, at: int, table: pd.DataFrame) -> float:
    """The value as written, or else the one with the fewest digits, that changes no vote on `table`."""
    readers = [rule for rule in range(len(written.lfs)) if any(at == own for _, own in written.named(rule))]
    for rule in readers:
        declared = written.lfs[rule].declared
        names = [name for name, own in written.indices(rule).items() if at in own]
        if any(name in declared and declared[name].choices for name in names):
            return values[at]

    def votes(value: float, rows: pd.DataFrame) -> np.ndarray:
        rules = written.refined(np.where(np.arange(len(values)) == at, value, values))
        return _votes([rules[rule] for rule in readers], rows)

    exact, telling = votes(values[at], table), np.arange(0)
    for candidate in _roundings(float(written.initial[at]), float(values[at])):
        if candidate == values[at]:
            break
        if not written.lower[at] <= candidate <= written.upper[at]:
            continue
        # The rows that ruled out the earlier candidates rule out most later ones, and are few.
        if len(telling) and (votes(candidate, table.iloc[telling]) != exact[telling]).any():
            continue
        changed = np.flatnonzero((votes(candidate, table) != exact).any(axis=1))
        if not len(changed):
            return candidate
        telling = np.union1d(telling, changed)
    return values[at]


def _roundings(as_written: float, value: float) -> Iterator[float]:
    """The candidates, the best first.

    >>> list(_roundings(5, 3.47))[:4]
    [5, 3.0, 4.0, 3.5]
    >>> list(_roundings(140, 131.57))[:7]
    [140, 130.0, 140.0, 132.0, 131.0, 131.6, 131.5]
    """
    yield as_written
    if not value:
        return
    is_count = as_written % 1 == 0 and 1 <= abs(value) < 10
    for digits in range(1 if is_count else MIN_DIGITS, MAX_DIGITS + 1):
        places = digits - 1 - math.floor(math.log10(abs(value)))
        nearest = round(value, places)
        yield nearest
        yield round(nearest + math.copysign(10.0**-places, value - nearest), places)


def _votes(lfs: Sequence[Any], rows: pd.DataFrame) -> np.ndarray:
    return ColumnarLFApplier(list(lfs)).apply(rows, progress_bar=False, fault_tolerant=True)
