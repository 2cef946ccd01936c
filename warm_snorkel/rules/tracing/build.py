"""Build a `RuleTrace` from the tests and paths that either tracer found."""

from collections import defaultdict
from collections.abc import Iterable
from dataclasses import dataclass, field
from functools import reduce
from typing import Any

import numpy as np
import torch

from warm_snorkel.rules.expressions.array_eval import REDUCTIONS, ArrayEvaluator
from warm_snorkel.rules.expressions.expression import Expression, Input, Step, Vector, flatten
from warm_snorkel.rules.expressions.numpy_eval import Evaluator, ObjectEvaluator
from warm_snorkel.rules.expressions.printing import UNNAMED, Site, compared_source, step_texts
from warm_snorkel.rules.expressions.torch_eval import TorchEvaluator
from warm_snorkel.rules.frames.cells import Table
from warm_snorkel.rules.graph.comparisons import Formula, Score, Threshold, without_sigmoid
from warm_snorkel.rules.graph.dnf import Literals, prime_terms
from warm_snorkel.rules.graph.solve import solve_threshold
from warm_snorkel.rules.graph.trace import Comparison, RuleTrace, SolvedThreshold, Term
from warm_snorkel.rules.tracing.body import Body, given_numbers
from warm_snorkel.utils.arrays import Mask

_MERGE_CANDIDATES = 16


@dataclass
class Test:
    """A comparison as a tracer met it, and the rows that can reach it."""

    expr: Expression
    site: Site | None
    inputs: list[Input]
    rows: Mask


@dataclass
class Observations:
    """A rule's tests, and the rows on which each set of outcomes leads to each vote."""

    tests: list[Test] = field(default_factory=list)
    paths: dict[tuple[int, Literals], Mask] = field(default_factory=dict)
    columns: set[Any] = field(default_factory=set)

    def add_path(self, vote: int, literals: Literals, rows: Mask) -> None:
        earlier = self.paths.get((vote, literals))
        self.paths[vote, literals] = rows if earlier is None else earlier | rows


def merged(observed: Observations) -> Observations:
    """Join tests that are one comparison: the same place on different rows, or the same numbers twice."""
    result = Observations(columns=observed.columns)
    by_expr: dict[Expression, list[int]] = defaultdict(list)
    positions = []
    for test in observed.tests:
        for position in by_expr[test.expr][-_MERGE_CANDIDATES:]:
            if joined := _joined(result.tests[position], test):
                result.tests[position] = joined
                break
        else:
            position = len(result.tests)
            by_expr[test.expr].append(position)
            result.tests.append(test)
        positions.append(position)
    for (vote, literals), rows in observed.paths.items():
        result.add_path(vote, frozenset((positions[at], outcome) for at, outcome in literals), rows)
    return result


def _joined(first: Test, second: Test) -> Test | None:
    overlap = first.rows & second.rows
    overlapping = overlap.any()
    if not overlapping and first.site != second.site:
        return None
    inputs = []
    for old, new in zip(first.inputs, second.inputs, strict=True):
        if old.values is new.values:
            inputs.append(old)
        elif _is_tensor(old) or _is_tensor(new) or (overlapping and _differ(old, new, overlap)):
            return None
        elif not (old.per_row or new.per_row) and old.values == new.values:
            inputs.append(old)
        else:
            values = np.where(second.rows, new.values, old.values)
            inputs.append(Input(values, old.text if old.text == new.text else None))
    return Test(first.expr, first.site, inputs, first.rows | second.rows)


def _is_tensor(entry: Input) -> bool:
    values = entry.values
    if isinstance(values, torch.Tensor | Vector):
        return True
    return np.ndim(values) > 1 or values.dtype not in (float, object)


def _differ(old: Input, new: Input, rows: Mask) -> bool:
    return old.text != new.text or bool((rows & (old.values != new.values)).any())


def build_trace(
    body: Body, table: Table, observed: Observations, comparisons: list[Comparison], reached: set[Expression]
) -> RuleTrace:
    """Simplify the paths, and keep the comparisons that can sway a vote."""
    paths: dict[int, list[tuple[Literals, Mask]]] = defaultdict(list)
    for (vote, literals), rows in observed.paths.items():
        if vote >= 0:
            paths[vote].append((literals, rows))
    terms = {vote: prime_terms(paths[vote], table.size) for vote in sorted(paths)}
    used = sorted({at for found in terms.values() for term in found for at, _ in term.literals})
    renumbered = {at: position for position, at in enumerate(used)}

    def renumber(term: Term) -> Term:
        return Term(term.rows, tuple((renumbered[at], outcome) for at, outcome in term.literals))

    compared = reached.union(test.expr for test in observed.tests)
    return RuleTrace(
        table.size,
        tuple(comparisons[at] for at in used),
        {vote: tuple(map(renumber, found)) for vote, found in terms.items() if found},
        body.label is not None,
        missing_rows(table, observed.columns),
        frozenset().union(*(expr.param_indices for expr in compared)),
        reads=frozenset(observed.columns),
    )


def missing_rows(table: Table, columns: Iterable[Any]) -> Mask | None:
    masks = table.gaps(columns)
    return reduce(np.logical_or, masks) if masks else None


def build_comparison(body: Body, table: Table, test: Test, columns: set[Any]) -> Comparison:
    """Choose the simplest kind of comparison that is exact for a test."""
    steps, inputs = flatten(test.expr, test.inputs)
    param_indices = tuple(sorted(test.expr.param_indices))
    left, right = (steps[at] for at in steps[-1].args)
    scored = test.expr.detail == "score"
    direct = left.detail if left.op == "input" and not scored else None
    for at, entry in enumerate(inputs):
        if at == direct and not entry.per_row and not test.expr.exotic:
            entry = Input(np.full(table.size, entry.values), entry.text)
        inputs[at] = _settled_input(entry, table, test.rows, columns)
    if direct is not None and not inputs[direct].text and test.site:
        edited = bool(body.pre) or body.opaque
        quoted = compared_source(test.site, body.lf.params, body.row_name, table.names, edited)
        inputs[direct] = Input(inputs[direct].values, quoted or UNNAMED)
    texts = step_texts(steps, inputs, body.names)
    arrays = [entry.values for entry in inputs]
    evaluator = _evaluator(body, steps, arrays, param_indices, test.expr.exotic)
    needs_rows = isinstance(evaluator, TorchEvaluator | ArrayEvaluator) and not test.rows.all()
    reached = test.rows if needs_rows else None
    if scored:
        squashed, sides = without_sigmoid(evaluator, arrays), ("score", "0.5")
        return Score(param_indices, None, evaluator, arrays, sides, table.size, reached, squashed=squashed)
    sides = texts[steps[-1].args[0]], texts[steps[-1].args[1]]
    bare = direct is not None and right.op == "parameter" and not (test.expr.exotic or steps[-1].single)
    if bare and not np.isinf(arrays[0]).any():
        cut = SolvedThreshold(param_indices[0], arrays[0], evaluator.op in ("gt", "ge"), sides[0])
        return Threshold(param_indices, cut, evaluator.op, sides[1])
    found = solve_threshold(evaluator, arrays, texts, test.rows, body.initial)
    return Formula(param_indices, found, evaluator, arrays, sides, table.size, reached)


def _evaluator(
    body: Body, steps: list[Step], inputs: list[Any], param_indices: tuple[int, ...], exotic: bool
) -> Evaluator:
    needs_torch = any(step.op in ("torch", "block") for step in steps)
    if any(step.op in REDUCTIONS for step in steps):
        if needs_torch or exotic:
            raise body.unrefinable("what it selects from an array goes into torch", param_indices)
        widths = (
            len(each.array) if type(each) is Vector else np.size(each[:1])
            for each in inputs
            if isinstance(each, Vector | np.ndarray)
        )
        return ArrayEvaluator(steps, param_indices, max(widths, default=1))
    if needs_torch:
        return TorchEvaluator(steps, param_indices)
    if not exotic:
        return Evaluator(steps, param_indices)
    given = {
        param_index: number
        for leaf in body.leaves
        for param_index, number in zip(leaf.param_indices or (), given_numbers(leaf.value), strict=False)
    }
    return ObjectEvaluator(steps, param_indices, given)


def _settled_input(entry: Input, table: Table, rows: Mask, columns: set[Any]) -> Input:
    """Share the frame's column if the input is one; otherwise blank the rows that never reach it."""
    values = entry.values
    if not entry.per_row or _is_tensor(entry):
        return entry
    first = rows.argmax()
    for name in sorted(columns, key=str):
        numbers = table.numbers(name) if entry.text in (None, str(name)) else None
        if numbers is None or numbers.values[first] != values[first]:
            continue
        column = table.owned(name)
        if column is values or np.array_equal(column[rows], values[rows].astype(float), equal_nan=True):
            return Input(values if values.dtype == object else column, str(name))
    return entry if rows.all() else Input(np.where(rows, values, np.nan), entry.text)
