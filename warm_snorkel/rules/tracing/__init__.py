"""Trace every rule over a frame."""

from collections.abc import Sequence
from dataclasses import replace
from typing import Any

import pandas as pd

from warm_snorkel.rules.frames.cells import Table
from warm_snorkel.rules.graph.errors import unrefinable
from warm_snorkel.rules.graph.trace import RuleTrace
from warm_snorkel.rules.lf.parameter_set import ParameterSet
from warm_snorkel.rules.tracing.attempts import Attempt, plan_grids
from warm_snorkel.rules.tracing.batches import after_batches
from warm_snorkel.rules.tracing.body import Body
from warm_snorkel.rules.tracing.row_loop import TITLE, run_on_rows
from warm_snorkel.utils.progress import bar


def trace_rules(parameters: ParameterSet, df: pd.DataFrame, *, progress_bar: bool = False) -> list[RuleTrace]:
    """Run the rules over a frame once, so that their bodies need never run again.

    Raises `RuleError` if a rule fails at its current values, or uses a parameter in a way that
    cannot be refined. A parameter that no row reaches is left to `check_refinable`.
    """
    bodies = [Body(lf, parameters, at) for at, lf in enumerate(parameters.refined(parameters.initial))]
    for body in bodies:
        body.check_parameters()
    traces: dict[int, RuleTrace] = {}
    with Table(df, len(bodies)) as table, after_batches(bodies, table, progress_bar) as (bodies, tables):
        if not table.size:
            none: frozenset[Any] = frozenset()
            return [RuleTrace(0, (), {}, body.label is not None, None, none, reads=none) for body in bodies]
        while True:  # a graph break gives its rule another try, with less of it traced
            grids = plan_grids(parameters, bodies, table.size)
            pending = [at for at, grid in enumerate(grids) if at not in traces or traces[at].grid != grid]
            if not pending:
                return [traces[at] for at in range(len(bodies))]
            shown = bar(pending, TITLE, "rule", progress_bar)
            attempts = {at: Attempt(bodies[at], tables[at], grids[at]) for at in shown}
            run_on_rows([each for each in attempts.values() if each.tracers], progress_bar)
            for at in pending:
                attempt = attempts.pop(at)
                if trace := attempt.trace():
                    sources = tables[at].sources
                    reads = trace.reads and frozenset(sources.get(name, name) for name in trace.reads)
                    traces[at] = replace(trace, reads=reads)
                else:
                    bodies[at] = attempt.body
                    traces.pop(at, None)


def check_refinable(parameters: ParameterSet, traces: Sequence[RuleTrace]) -> None:
    """Raise `RuleError` for a parameter that takes part in no comparison, on any row."""
    for at, (lf, trace) in enumerate(zip(parameters.lfs, traces, strict=True)):
        if unused := [name for name, param_index in parameters.named(at) if param_index not in trace.reached]:
            fix = "Compare it with <, <=, > or >=, or remove it"
            raise unrefinable(lf.name, unused, "the body never compares it with a value, on any row", fix)
