"""Solve a comparison for its one parameter."""

from typing import Any

import numpy as np

from warm_snorkel.rules.expressions.expression import Step
from warm_snorkel.rules.expressions.numpy_eval import Evaluator
from warm_snorkel.rules.expressions.operations import is_linear
from warm_snorkel.rules.expressions.printing import UNNAMED, operation_text
from warm_snorkel.rules.graph.trace import SolvedThreshold
from warm_snorkel.utils.arrays import Floats, Mask

_INVERSE = {"add": "sub", "sub": "add", "mul": "truediv", "truediv": "mul"}


def solve_threshold(
    evaluator: Evaluator, inputs: list[Any], texts: list[str], reached: Mask, values: Floats
) -> SolvedThreshold | None:
    """Solve a comparison that is linear in one parameter, and leans the same way on every row."""
    steps = evaluator.steps
    if len(evaluator.param_indices) != 1:
        return None
    for op, args, _, _, varies in steps[:-1]:
        if varies and op != "parameter" and not is_linear(op, [steps[at].varies for at in args]):
            return None
    (param_index,) = evaluator.param_indices
    at_zero = values.copy()
    at_zero[param_index] = 0.0
    with np.errstate(all="ignore"):
        left, right, gradient = evaluator.slopes(inputs, at_zero, len(reached))
        slope = gradient[:, 0] if evaluator.op in ("gt", "ge") else -gradient[:, 0]
        critical = (right - left) / gradient[:, 0] + 0.0
    flips = reached & np.isfinite(critical)
    rising, falling = (slope[flips] > 0).any(), (slope[flips] < 0).any()
    if rising and falling:
        return None
    critical = np.where(flips, critical, np.nan)
    return SolvedThreshold(param_index, critical, bool(falling), _quantity(steps, texts))


def _quantity(steps: list[Step], texts: list[str]) -> str:
    """Undo each operation around the parameter, in words."""
    at, other = sorted(steps[-1].args, key=lambda side: not steps[side].varies)
    text = texts[other]
    if steps[other].varies:
        return UNNAMED
    while steps[at].op != "parameter":
        op, args = steps[at].op, steps[at].args
        if len(args) == 1:
            at, text = args[0], operation_text(op, text)
            continue
        at, other = sorted(args, key=lambda side: not steps[side].varies)
        if steps[other].varies:
            return UNNAMED
        if op == "sub" and at == args[1]:
            text = texts[other] if text == "0" else operation_text("sub", texts[other], text)
        else:
            text = operation_text(_INVERSE[op], text, texts[other])
    return text
