"""The arithmetic that parameters can pass through, with its derivatives."""

import operator
from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

import numpy as np
import torch
from scipy import special

Function = Callable[..., Any]


class Operation(NamedTuple):
    on_arrays: Function
    on_tensors: Function
    slopes: tuple[Function, ...]  # for each argument, a function of (result, *arguments)


def _one(*_: Any) -> float:
    return 1.0


def _minus_one(*_: Any) -> float:
    return -1.0


def _same(a: Any) -> Any:
    return a


def _python_min(a: Any, b: Any) -> Any:
    return np.where(b < a, b, a)  # unlike np.minimum, this ignores NaN in second place


def _python_max(a: Any, b: Any) -> Any:
    return np.where(b > a, b, a)


def _python_round(a: Any, digits: Any) -> Any:
    """Round as `round(a, digits)` does, by the exact value: scaling first can turn a near tie into a tie."""
    a, digits = np.broadcast_arrays(a, digits)
    scale = 10.0 ** np.abs(digits)
    scaled = np.where(digits < 0, a / scale, a * scale)
    rounded = np.where(digits < 0, np.rint(scaled) * scale, np.rint(scaled) / scale)
    clear = np.abs(np.abs(scaled - np.rint(scaled)) - 0.5) > 1e-14 * np.abs(scaled)
    close = np.isfinite(a) & np.isfinite(digits) & ~(clear & (np.abs(digits) < 22))
    rounded[close] = [*map(round, a[close].tolist(), digits[close].astype(int).tolist())]
    return rounded[()]


_CHOSEN = (lambda y, a, b: y == a, lambda y, a, b: y != a)

# Rounding has no useful slope, so it takes that of the unrounded value.
OPERATIONS = {
    "add": Operation(np.add, torch.add, (_one, _one)),
    "sub": Operation(np.subtract, torch.sub, (_one, _minus_one)),
    "mul": Operation(np.multiply, torch.mul, (lambda y, a, b: b, lambda y, a, b: a)),
    "truediv": Operation(np.divide, torch.div, (lambda y, a, b: 1 / b, lambda y, a, b: -y / b)),
    "floordiv": Operation(
        np.floor_divide, torch.floor_divide, (lambda y, a, b: 1 / b, lambda y, a, b: -a / b**2)
    ),
    "mod": Operation(np.remainder, torch.remainder, (_one, lambda y, a, b: -(a // b))),
    "pow": Operation(
        np.float_power, torch.pow, (lambda y, a, b: b * a ** (b - 1), lambda y, a, b: y * np.log(a))
    ),
    "min": Operation(_python_min, torch.fmin, _CHOSEN),
    "max": Operation(_python_max, torch.fmax, _CHOSEN),
    "minimum": Operation(np.minimum, torch.minimum, _CHOSEN),
    "maximum": Operation(np.maximum, torch.maximum, _CHOSEN),
    "fmin": Operation(np.fmin, torch.fmin, _CHOSEN),
    "fmax": Operation(np.fmax, torch.fmax, _CHOSEN),
    "hypot": Operation(np.hypot, torch.hypot, (lambda y, a, b: a / y, lambda y, a, b: b / y)),
    "float": Operation(_same, _same, (_one,)),
    "neg": Operation(np.negative, torch.neg, (_minus_one,)),
    "abs": Operation(np.abs, torch.abs, (lambda y, a: np.sign(a),)),
    "sqrt": Operation(np.sqrt, torch.sqrt, (lambda y, a: 0.5 / y,)),
    "square": Operation(np.square, torch.square, (lambda y, a: 2 * a,)),
    "exp": Operation(np.exp, torch.exp, (lambda y, a: y,)),
    "exp2": Operation(np.exp2, torch.exp2, (lambda y, a: y * np.log(2),)),
    "expm1": Operation(np.expm1, torch.expm1, (lambda y, a: y + 1,)),
    "log": Operation(np.log, torch.log, (lambda y, a: 1 / a,)),
    "log1p": Operation(np.log1p, torch.log1p, (lambda y, a: 1 / (1 + a),)),
    "log2": Operation(np.log2, torch.log2, (lambda y, a: 1 / (a * np.log(2)),)),
    "log10": Operation(np.log10, torch.log10, (lambda y, a: 1 / (a * np.log(10)),)),
    "sin": Operation(np.sin, torch.sin, (lambda y, a: np.cos(a),)),
    "cos": Operation(np.cos, torch.cos, (lambda y, a: -np.sin(a),)),
    "tan": Operation(np.tan, torch.tan, (lambda y, a: 1 + y * y,)),
    "atan": Operation(np.arctan, torch.atan, (lambda y, a: 1 / (1 + a * a),)),
    "tanh": Operation(np.tanh, torch.tanh, (lambda y, a: 1 - y * y,)),
    "erf": Operation(special.erf, torch.erf, (lambda y, a: 2 / np.sqrt(np.pi) * np.exp(-a * a),)),
    "radians": Operation(np.radians, torch.deg2rad, (lambda y, a: np.pi / 180,)),
    "sigmoid": Operation(special.expit, torch.sigmoid, (lambda y, a: y * special.expit(-a),)),
    "floor": Operation(np.floor, torch.floor, (_one,)),
    "ceil": Operation(np.ceil, torch.ceil, (_one,)),
    "trunc": Operation(np.trunc, torch.trunc, (_one,)),
    "round": Operation(np.rint, torch.round, (_one,)),
    "round_digits": Operation(_python_round, lambda a, n: torch.round(a * 10**n) / 10**n, (_one, _one)),
}

ARITHMETIC = {"add": "+", "sub": "-", "mul": "*", "truediv": "/", "floordiv": "//", "mod": "%", "pow": "**"}
ORDERINGS = {"lt": "<", "le": "<=", "gt": ">", "ge": ">="}
COMPARISONS = {**ORDERINGS, "eq": "==", "ne": "!="}
MIRRORED = {"lt": "gt", "le": "ge", "gt": "lt", "ge": "le", "eq": "eq", "ne": "ne"}
NEGATED = {"lt": "ge", "le": "gt", "gt": "le", "ge": "lt"}
OPERATORS: dict[str, Function] = {
    name: getattr(operator, name) for name in (*ARITHMETIC, *COMPARISONS, "neg", "abs")
}

UFUNC_NAMES: dict[Any, str] = {
    **{operation.on_arrays: name for name, operation in OPERATIONS.items()},
    np.power: "pow",
    np.fabs: "abs",
    np.deg2rad: "radians",
    np.less: "lt",
    np.less_equal: "le",
    np.greater: "gt",
    np.greater_equal: "ge",
    np.equal: "eq",
    np.not_equal: "ne",
}


def is_linear(op: str, varying: Sequence[bool]) -> bool:
    """Whether an operation is linear in those of its arguments that vary."""
    if op == "mul":
        return not all(varying)
    return not varying[1] if op == "truediv" else op in ("add", "sub", "neg", "float")
