"""Trace a rule on all rows at once, and trust the result only if the real body agrees."""

from typing import NamedTuple

import numpy as np

from warm_snorkel.limits import MAX_BRANCHES
from warm_snorkel.rules.frames.cells import Table
from warm_snorkel.rules.frames.fast_rows import LightRows
from warm_snorkel.rules.graph.comparisons import Formula, Score, near_ties
from warm_snorkel.rules.graph.errors import Refusal, TooManyBranches
from warm_snorkel.rules.graph.trace import Comparison, Floats, Mask, RuleTrace, Term
from warm_snorkel.rules.lf.votes import as_class
from warm_snorkel.rules.proxies.paths import FAULT
from warm_snorkel.rules.tracing.body import Body
from warm_snorkel.rules.tracing.build import Findings, build_comparison, build_trace, merged
from warm_snorkel.rules.tracing.column_proxy import ColumnRun

_SPREAD_WITNESSES = 12
_MAX_ODD_WITNESSES = 64


class ColumnTrace(NamedTuple):
    trace: RuleTrace
    votes: np.ndarray  # at the initial values


def trace_by_column(body: Body, table: Table) -> ColumnTrace | None:
    """Give the rule's trace, or None if it has to be run row by row."""
    if body.pre or body.opaque or body.rebound.needs_real_cells:
        return None
    by_level: set[object] = set()
    lumps_gaps = False
    while True:
        run = ColumnRun(table, by_level, lumps_gaps)
        try:
            return _trace(body, run)
        except TooManyBranches:
            if lumps_gaps or all(table.missing(name) is None for name in run.findings.columns):
                return None
            lumps_gaps = True
        except Refusal as refusal:
            # A numeric code used as a key, say, works once the rows are split by its few values.
            if not refusal.columns - by_level or not all(map(table.levels, refusal.columns)):
                return None
            by_level |= refusal.columns
        except Exception:  # either a stand-in's doing or the body's own; real rows will tell
            return None
        finally:
            run.release()


def _trace(body: Body, run: ColumnRun) -> ColumnTrace | None:
    table = run.table
    # Past this many runs, going row by row is quicker.
    run.most_runs = MAX_BRANCHES + min(table.size, 4 * MAX_BRANCHES)
    if not body.symbolic:
        run.most_runs = min(MAX_BRANCHES, 16 + table.size // 100)
    function = body.with_stand_ins(run)
    witnesses = set(np.linspace(0, table.size - 1, _SPREAD_WITNESSES, dtype=int).tolist())
    for _ in run.branches():
        vote, score = body.outcome(run, function(run.start()))
        if score:
            run.require(*score)
        run.findings.add_path(vote, frozenset(run.literals.items()), run.rows)
        witnesses.update(_firsts(run.rows, run.lumped()))
        if run.inexact:  # arrays of objects treat NaN unlike arrays of floats
            witnesses.update(_spread(run.rows))
        if len(run.findings.paths) > MAX_BRANCHES:
            return None
    if body.rebound.needs_real_cells:  # a helper in another module is only read once it is called
        return None
    findings = merged(run.findings)
    comparisons = [build_comparison(body, table, test, findings.columns) for test in findings.tests]
    if not _add_witnesses(witnesses, findings, comparisons, body.initial, run):
        return None
    if run.doubtful is not None:
        witnesses.update(np.flatnonzero(run.doubtful).tolist())
    for missing in run.lumped():
        witnesses.update(_spread(missing))
    trace = build_trace(body, table, findings, comparisons, run.reached)
    votes = trace.votes(body.initial)
    rows = np.array(sorted(witnesses))
    real = LightRows(table, rows)
    agrees = [as_class(body.name, body.call(x)) for x in real] == votes[rows].tolist()
    return ColumnTrace(trace, votes) if agrees and not real.refused else None


def _add_witnesses(
    witnesses: set[int], findings: Findings, comparisons: list[Comparison], values: Floats, run: ColumnRun
) -> bool:
    """Add rows that take each path now, or where arithmetic may go wrong. False if some row faults."""
    outcomes = [comparison.holds(values) for comparison in comparisons]
    for (vote, literals), rows in findings.paths.items():
        taken = Term(rows, tuple(literals)).met(outcomes, len(rows))
        if vote == FAULT and taken.any():
            return False
        witnesses.update(_firsts(taken, run.lumped()))
    for test, comparison in zip(findings.tests, comparisons, strict=True):
        if isinstance(comparison, Formula):
            left, right = comparison.sides(values).T
            ties = near_ties(left, right, comparison.program.rounding)
            witnesses.update(np.flatnonzero(ties & test.rows).tolist())
            witnesses.update(_spread(~np.isfinite(left - right) & test.rows))
            if isinstance(comparison, Score):
                witnesses.update(_spread(((left < 0) | (left > 1)) & test.rows))
    return True


def _firsts(rows: Mask, gaps: list[Mask]) -> list[int]:
    """Pick the first of some rows, and the first with each gap."""
    return [int(rows.argmax()), *(int((rows & gap).argmax()) for gap in gaps)]


def _spread(mask: Mask) -> list[int]:
    rows = np.flatnonzero(mask)
    return rows[:: 1 + len(rows) // _MAX_ODD_WITNESSES].tolist()
