"""Pass real rows to rules, running each shared preprocessor once for each row."""

import copy
from collections.abc import Callable, Sequence
from contextlib import suppress
from typing import Any

import numpy as np
import pandas as pd

from warm_snorkel.errors import RuleError
from warm_snorkel.rules.frames.cells import Table
from warm_snorkel.rules.frames.fast_rows import FastRows
from warm_snorkel.rules.frames.series_rows import Reading, each_series, watched
from warm_snorkel.rules.graph.errors import NeedsSeries
from warm_snorkel.rules.lf.batch_field import BatchError
from warm_snorkel.rules.lf.votes import row_error
from warm_snorkel.rules.tracing.body import Body
from warm_snorkel.utils.arrays import Positions
from warm_snorkel.utils.progress import bar

TITLE = "Applying rules"
_CHUNK_ROWS, _MIN_CHUNK_ROWS = 2_048, 32


class RowTask:
    """One rule's work on real rows."""

    def __init__(self, body: Body, table: Table) -> None:
        self.body = body
        self.table = table
        self.needs_series = bool(body.pre) or body.opaque
        self.columns: set[Any] = set()  # those that it has read by name
        self.had_series = False  # and so may have read any other
        self.runs_per_row = 1
        self.stopped = False  # whether it wants no more rows

    def run(self, x: Any) -> Any:
        """Work on one row, changing nothing: the row may be tried again."""
        raise NotImplementedError

    def fail(self, position: int, error: Exception) -> Any:
        """Raise for a row that breaks the rule, or give a result to use in its place."""
        df = self.table.df
        raise row_error(self.body.name, df.index[position], error, df.columns) from error

    def store(self, rows: Positions, results: list[Any]) -> None:
        raise NotImplementedError


def run_on_rows(jobs: Sequence[RowTask], progress_bar: bool) -> None:
    """Run every job on every row of its table."""
    for table in dict.fromkeys(job.table for job in jobs):
        _run_on_table(table, [job for job in jobs if job.table is table], progress_bar)


def _run_on_table(table: Table, jobs: Sequence[RowTask], progress_bar: bool) -> None:
    progress: Any = bar((), TITLE, "row", progress_bar, table.size)
    with progress:
        step = max(_MIN_CHUNK_ROWS, _CHUNK_ROWS // max(job.runs_per_row for job in jobs))
        for start in range(0, table.size, step):
            jobs = [job for job in jobs if not job.stopped]
            if not jobs:
                return
            rows = np.arange(start, min(start + step, table.size))
            fetched: dict[Any, list[Any]] = {}
            unfinished = []
            for job in jobs:
                results = [] if job.needs_series else _on_fast_rows(job, FastRows(table, rows, fetched))
                if len(results) == len(rows):
                    job.store(rows, results)
                else:
                    unfinished.append((job, results))
            if unfinished:
                _on_series(table, rows, unfinished, progress.update)
            else:
                progress.update(len(rows))


def _on_fast_rows(job: RowTask, fast: FastRows) -> list[Any]:
    """Give the results up to the first failure, which a real Series must confirm."""
    results: list[Any] = []
    with suppress(Exception, NeedsSeries):
        results.extend(map(job.run, fast))
    job.columns |= fast.read
    job.needs_series |= fast.refused
    return [] if fast.refused else results


def _on_series(
    table: Table, rows: Positions, unfinished: list[tuple[RowTask, list[Any]]], advance: Callable[[], Any]
) -> None:
    work = [(job, results, len(results), tuple(map(id, job.body.pre))) for job, results in unfinished]
    offsets, reading = iter(range(len(rows))), Reading(table.df.columns)

    def visit(row: pd.Series) -> None:
        offset = next(offsets)
        prepared: dict[tuple[int, ...], Any] = {(): row}
        is_probe = not offset and table.attributes != table.names  # a remembered result would hide `x.size`
        for job, results, done, chain in work:
            if offset < done or job.stopped:
                continue
            try:
                x = _preprocessed(prepared, chain, _afresh(job.body.pre) if is_probe else job.body.pre)
                reading.keys.clear()
                results.append(job.run(x))
            except BatchError:
                raise
            except Exception as error:
                results.append(job.fail(int(rows[offset]), error))
            finally:
                _check_attributes(job.body.name, reading)  # the cause of any other error
            job.columns |= reading.keys & table.names
            job.had_series = True
        advance()

    each_series(table.df.take(rows).copy(), visit, reading)
    for job, results in unfinished:
        if not job.stopped:
            job.store(rows, results)


def _check_attributes(rule: str, reading: Reading) -> None:
    if reading.mistaken:
        name, place = min(reading.mistaken)
        raise RuleError(
            f"{place}: pandas has its own meaning for .{name}, so rule {rule!r} "
            f'does not get the column. Write ["{name}"] instead.'
        ) from None


def _afresh(pre: list[Any]) -> list[Any]:
    """The preprocessors, without their memory."""
    steps = list(pre)
    for at, step in enumerate(pre):
        if getattr(step, "memoize", False):
            steps[at] = copy.copy(step)
            steps[at].memoize = False
    return steps


def _preprocessed(prepared: dict[tuple[int, ...], Any], chain: tuple[int, ...], pre: list[Any]) -> Any:
    """Give the row after a chain of preprocessors, reusing any first steps that another rule ran."""
    if chain not in prepared:
        x = _preprocessed(prepared, chain[:-1], pre)
        try:
            x = watched(pre[len(chain) - 1](x), x)
        except Exception as error:
            x = error
        prepared[chain] = ValueError("Preprocessor should not return None") if x is None else x
    x = prepared[chain]
    if isinstance(x, Exception):
        raise x
    return x
