"""Trace every rule over a frame."""

from collections.abc import Sequence

import pandas as pd

from warm_snorkel.rules.frames.cells import Table
from warm_snorkel.rules.graph.errors import unrefinable
from warm_snorkel.rules.graph.trace import RuleTrace
from warm_snorkel.rules.lf.parameter_set import ParameterSet
from warm_snorkel.rules.tracing.body import Body
from warm_snorkel.rules.tracing.row_loop import TITLE, run_on_rows
from warm_snorkel.rules.tracing.rowwise import PlainTracer, RowTracer
from warm_snorkel.rules.tracing.shadowed import check_shadowed_columns
from warm_snorkel.rules.tracing.vectorized import trace_by_column
from warm_snorkel.utils.progress import bar


def trace_rules(parameters: ParameterSet, df: pd.DataFrame, *, progress_bar: bool = False) -> list[RuleTrace]:
    """Run the rules over a frame once, so that their bodies need never run again.

    Raises `RuleError` if a rule fails at its current values, or uses a parameter in a way that
    cannot be refined. A parameter that no row reaches is left to `check_refinable`.
    """
    bodies = [Body(lf, parameters, at) for at, lf in enumerate(parameters.refined(parameters.initial))]
    for body in bodies:
        body.check_parameters()
    with Table(df, len(bodies)) as table:
        check_shadowed_columns(parameters.lfs, table.names)
        return _traces(bodies, table, progress_bar)


def _traces(bodies: list[Body], table: Table, progress_bar: bool) -> list[RuleTrace]:
    if not table.size:
        return [RuleTrace(0, (), {}, body.label is not None, None, frozenset()) for body in bodies]
    traces: dict[int, RuleTrace] = {}
    tracers: dict[int, PlainTracer] = {}
    for at, body in enumerate(bar(bodies, TITLE, "rule", progress_bar)):
        if traced := trace_by_column(body, table):
            traces[at] = traced.trace
        else:
            tracers[at] = (RowTracer if body.symbolic else PlainTracer)(body, table)
    run_on_rows(table, list(tracers.values()), progress_bar)
    return [traces[at] if at in traces else tracers.pop(at).trace() for at in range(len(bodies))]


def check_refinable(parameters: ParameterSet, traces: Sequence[RuleTrace]) -> None:
    """Raise `RuleError` for a parameter that takes part in no comparison, on any row."""
    for at, (lf, trace) in enumerate(zip(parameters.lfs, traces, strict=True)):
        if unused := [name for name, param_index in parameters.named(at) if param_index not in trace.reached]:
            raise unrefinable(lf.name, unused, "the body never compares it with a value, on any row")
