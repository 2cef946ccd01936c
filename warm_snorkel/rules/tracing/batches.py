"""Run the batch preprocessors before the rules, and give their fields as columns where that is exact."""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from functools import reduce
from typing import Any

import pandas as pd

from warm_snorkel.rules.frames.cells import Table
from warm_snorkel.rules.lf.batch_field import RUN, BatchError, BatchField
from warm_snorkel.rules.tracing.body import Body


@contextmanager
def after_batches(
    bodies: Sequence[Body], table: Table, progress_bar: bool
) -> Iterator[tuple[list[Body], list[Table]]]:
    """Give the bodies, with only the preprocessors that are left to run, and the table that each sees."""
    tables: dict[Any, Table] = {}
    fetched: set[Any] = set()
    token = RUN.set({})
    try:
        left, seen = [], []
        for body in bodies:
            own, pre = table, list(body.pre)
            while pre and isinstance(pre[0], BatchField) and own.takes_field(pre[0].column):
                step = pre.pop(0)
                if (own, step) not in tables:
                    results = step.results(own.cells(step.column, slice(None)), progress_bar)
                    tables[own, step] = own.with_field(step.name, step.column, results)
                own = tables[own, step]
            for *earlier, step in _chains(getattr(body.lf, "_pre", ()) if body.opaque else pre):
                key = (own, *map(id, earlier), step)
                if key not in fetched:
                    step.results(_cells_after(earlier, own.df, step), progress_bar)
                    fetched.add(key)
            left.append(body if own is table else body.changed(pre=pre))
            seen.append(own)
        yield left, seen
    finally:
        RUN.reset(token)
        for own in tables.values():
            own.__exit__()


def _chains(pre: Sequence[Any], earlier: Sequence[Any] = ()) -> Iterator[list[Any]]:
    """Each batch preprocessor, after the steps that run before it. A step may have steps of its own."""
    for at, step in enumerate(pre):
        yield from _chains(getattr(step, "_pre", ()), [*earlier, *pre[:at]])
        if isinstance(step, BatchField):
            yield [*earlier, *pre[: at + 1]]


def _cells_after(steps: Sequence[Any], df: pd.DataFrame, last: BatchField) -> list[Any]:
    """The steps may edit the column. A row on which they fail is reported when the rule runs."""
    cells = []

    def visit(row: pd.Series) -> None:
        try:
            cells.append(last.cell(reduce(lambda x, step: step(x), steps, row)))
        except BatchError:
            raise
        except Exception:
            return

    if df.size:
        df.copy().apply(visit, axis=1)
    return cells
