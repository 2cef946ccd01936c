"""Trace a rule on all rows at once, and trust the result only if the real body agrees."""

from typing import NamedTuple

import numpy as np

from warm_snorkel.limits import MAX_BRANCHES
from warm_snorkel.rules.frames.cells import Table
from warm_snorkel.rules.frames.fast_rows import FastRows
from warm_snorkel.rules.graph.comparisons import Formula, Score, near_ties
from warm_snorkel.rules.graph.errors import GraphBreak, TooManyBranches
from warm_snorkel.rules.graph.trace import RuleTrace, Term
from warm_snorkel.rules.lf.column import is_column_rule
from warm_snorkel.rules.lf.votes import as_class
from warm_snorkel.rules.proxies.paths import FAULT
from warm_snorkel.rules.tracing.body import Body
from warm_snorkel.rules.tracing.build import Observations, build_comparison, build_trace, merged
from warm_snorkel.rules.tracing.column_proxy import ColumnRun
from warm_snorkel.utils.arrays import Floats, Mask

_SPREAD_VALIDATION_ROWS = 12
_MAX_ODD_VALIDATION_ROWS = 64


class ColumnTrace(NamedTuple):
    trace: RuleTrace
    votes: np.ndarray  # at the initial values


def trace_by_column(body: Body, table: Table) -> ColumnTrace | None:
    """Give the rule's trace, or None if it has to be run row by row."""
    if body.pre or body.opaque:
        return None
    if is_column_rule(body.lf):
        return _trace_votes_column(body, table)
    if body.rebound.needs_real_cells:
        return None
    by_level: set[object] = set()
    keeps_nan = False
    while True:
        run = ColumnRun(table, by_level, keeps_nan)
        try:
            return _trace(body, run)
        except TooManyBranches:
            if keeps_nan or not table.gaps(run.observed.columns):
                return None
            keeps_nan = True
        except GraphBreak as graph_break:
            # A numeric code used as a key, say, works once the rows are split by its few values.
            if not graph_break.columns - by_level or not all(map(table.levels, graph_break.columns)):
                return None
            by_level |= graph_break.columns
        except Exception:  # either a proxy's doing or the body's own; real rows will tell
            return None
        finally:
            run.release()


def _trace_votes_column(body: Body, table: Table) -> ColumnTrace | None:
    """Such a rule reads one cell, so it runs once for each distinct one."""
    column = body.lf._resources["column"]
    observed = Observations(columns={column})
    try:
        for rows, cell in table.levels(column) or ():
            observed.add_path(as_class(body.name, body.call({column: cell})), frozenset(), rows)
    except Exception:  # a bad cell or a missing column; real rows will name it
        return None
    if not observed.paths:
        return None
    trace = build_trace(body, table, observed, [], set())
    return ColumnTrace(trace, trace.votes(body.initial))


def _trace(body: Body, run: ColumnRun) -> ColumnTrace | None:
    table = run.table
    # Past this many runs, going row by row is quicker.
    run.max_runs = MAX_BRANCHES + min(table.size, 4 * MAX_BRANCHES)
    if not body.symbolic:
        run.max_runs = min(MAX_BRANCHES, 16 + table.size // 100)
    function = body.with_proxies(run)
    validation = set(np.linspace(0, table.size - 1, _SPREAD_VALIDATION_ROWS, dtype=int).tolist())
    for _ in run.branches():
        vote, score = body.outcome(run, function(run.start()))
        if score:
            run.require(*score)
        run.observed.add_path(vote, frozenset(run.literals.items()), run.rows)
        validation.update(_firsts(run.rows, run.hidden_nan()))
        if run.inexact:  # arrays of objects treat NaN unlike arrays of floats
            validation.update(_spread(run.rows))
        if len(run.observed.paths) > MAX_BRANCHES:
            return None
    if body.rebound.needs_real_cells:  # a helper in another module is only read once it is called
        return None
    observed = merged(run.observed)
    comparisons = [build_comparison(body, table, test, observed.columns) for test in observed.tests]
    outcomes = [comparison.holds(body.initial) for comparison in comparisons]
    for (vote, literals), reached in observed.paths.items():
        taken = Term(reached, tuple(literals)).met(outcomes, table.size)
        if vote == FAULT and taken.any():
            return None
        validation.update(_firsts(taken, run.hidden_nan()))
    for test, comparison in zip(observed.tests, comparisons, strict=True):
        if isinstance(comparison, Formula):
            validation.update(_doubtful(comparison, body.initial, test.rows))
    if run.doubtful is not None:
        validation.update(np.flatnonzero(run.doubtful).tolist())
    for missing in run.hidden_nan():
        validation.update(_spread(missing))
    trace = build_trace(body, table, observed, comparisons, run.reached)
    votes = trace.votes(body.initial)
    rows = np.array(sorted(validation))
    real = FastRows(table, rows, {})
    agrees = [as_class(body.name, body.call(x)) for x in real] == votes[rows].tolist()
    return ColumnTrace(trace, votes) if agrees and not real.refused else None


def _doubtful(formula: Formula, values: Floats, rows: Mask) -> list[int]:
    """Pick those of the rows where arithmetic may go wrong."""
    left, right = formula.sides(values).T
    ties = np.flatnonzero(near_ties(left, right, formula.evaluator.rounding) & rows).tolist()
    no_scores = _spread(((left < 0) | (left > 1)) & rows) if isinstance(formula, Score) else []
    return ties + no_scores + _spread(~np.isfinite(left - right) & rows)


def _firsts(rows: Mask, missing_levels: list[Mask]) -> list[int]:
    """Pick the first of some rows, and the first with each missing value."""
    return [int(rows.argmax()), *(int((rows & gap).argmax()) for gap in missing_levels)]


def _spread(mask: Mask) -> list[int]:
    rows = np.flatnonzero(mask)
    return rows[:: 1 + len(rows) // _MAX_ODD_VALIDATION_ROWS].tolist()
