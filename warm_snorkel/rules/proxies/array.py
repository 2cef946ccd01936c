"""A proxy for a row's array that depends on parameters, such as the mask `x.wave > height`.

Operations on it only build a tree. A reduction turns the tree into one number, with no branch for each
element; `np.any(wave > height)` is just `wave.max() > height`.
"""

import math
from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import partial
from typing import Any, NoReturn

import numpy as np
import pandas as pd

from warm_snorkel.limits import MAX_BRANCHES
from warm_snorkel.rules.expressions.array_eval import LOGIC
from warm_snorkel.rules.expressions.expression import Kind, Vector
from warm_snorkel.rules.expressions.operations import COMPARISONS, MIRRORED, OPERATIONS, ORDERINGS
from warm_snorkel.rules.frames.cells import EXACT_INTEGERS
from warm_snorkel.rules.proxies.base import Lifted, Proxy, clip, combine, is_proxy, undeferred
from warm_snorkel.rules.proxies.count import Count
from warm_snorkel.rules.proxies.elementwise import elementwise
from warm_snorkel.rules.proxies.paths import Run, calling_site
from warm_snorkel.rules.proxies.scalar import Number, input_expression

SHORT = 16  # arithmetic on so few numbers is followed one by one, which any function can take
_SYNONYMS = {
    **{f"{kind}_{op}": op for kind in ("logical", "bitwise") for op in LOGIC},
    "invert": "not",
    "amax": "max",
    "amin": "min",
    "average": "mean",
    "trapz": "trapezoid",
}
_METHODS = {"any", "all", "sum", "mean", "max", "min", "var", "std", "median", "trapezoid", "count_nonzero"}


def _takes_axis(reduction: Callable[..., Any]) -> Callable[..., Any]:
    """Let a reduction run along one axis, as for each channel of a recording."""

    def method(self: "Array", *args: Any, axis: Any = None, **options: Any) -> Any:
        if args and reduction.__name__ != "trapezoid":
            axis, *args = args  # type: ignore[assignment]
        if axis is None or len(self.whole_shape) == 1:
            return reduction(self, *args, **options)
        if type(axis) is not int or args or self._length > MAX_BRANCHES * self.whole_shape[axis]:
            self.refuse("its array is reduced in a way that cannot be followed")
        lanes = np.moveaxis(self._positions(), axis, -1)
        results = np.empty(lanes.shape[:-1], object)
        for at in np.ndindex(results.shape):
            results[at] = undeferred(reduction(self.gathered(lanes[at]), **options))
        if any(map(is_proxy, results.flat)):
            return Array(self.run, "stack", tuple(results.flat), results.shape)
        return np.array(results.tolist())

    return method


def _bitwise(op: str) -> Any:
    return lambda array, other: array_operation(array, f"bitwise_{op}", (array, other))


@dataclass(eq=False, repr=False)
class Array(Proxy):
    """`op` of `args` (proxies, numbers or flat arrays), at the elements where `mask` holds."""

    run: Run
    op: str
    args: tuple[Any, ...]
    whole_shape: tuple[int, ...]
    index: pd.Index | None = None
    mask: "Array | None" = None

    rank = 4
    __pandas_priority__ = 5_000
    __and__ = __rand__ = _bitwise("and")
    __or__ = __ror__ = _bitwise("or")
    __xor__ = __rxor__ = _bitwise("xor")
    abs, clip = Proxy.__abs__, clip  # type: ignore[attr-defined]

    def __post_init__(self) -> None:
        self.site = calling_site() if self.op in ORDERINGS else None
        self.run.longest_array = max(self.run.longest_array, self._length)

    @property
    def _length(self) -> int:
        return math.prod(self.whole_shape)

    @property
    def is_mask(self) -> bool:
        return self.op in COMPARISONS or self.op in LOGIC

    def _parameters(self) -> frozenset[int]:
        proxies: list[Any] = [arg for arg in (*self.args, self.mask) if is_proxy(arg)]
        return frozenset().union(
            *(a._parameters() if type(a) is Array else a.expr.param_indices for a in proxies)
        )

    def _truth(self) -> "Array":
        return self if self.is_mask else array_operation(self, "ne", (self, 0))

    def __invert__(self) -> "Array":
        return array_operation(self, "invert", (self,))

    def refuse(self, why: str) -> NoReturn:
        self.run.refuse(why, param_indices=self._parameters())

    def compute(self, op: str, operands: tuple[Any, ...], func: Any) -> Any:
        return array_operation(self, op, operands)

    def lifted(self, op: str = "") -> Lifted:
        exprs, inputs = zip(*(_lifted(self.run, arg) for arg in self.args), strict=True)
        if self.op in ("same", "positions"):
            return exprs[0], inputs[0]
        numbers = exprs[1:] if self.op == "where" else exprs  # its condition has no say in the type
        kind = Kind.PYTHON if self.op in LOGIC else max(each.kind for each in numbers)
        return self.run.graph.combine(self.op, exprs, kind), sum(inputs, ())

    def _reduce(self, name: str, *arrays: Any) -> Any:
        """Reduce some arrays over the elements that this proxy selects."""
        mask, inputs = _lifted(self.run, np.ones(self._length, bool) if self.mask is None else self.mask)
        lifted = [_lifted(self.run, array) for array in arrays]
        exprs = (mask, input_expression(self.run, 1.0, name), *(expr for expr, _ in lifted))
        kind = Kind.FLOAT32 if lifted and all(expr.kind is Kind.FLOAT32 for expr, _ in lifted) else Kind.NUMPY
        inputs = (*inputs, float(self._length), *(each for _, own in lifted for each in own))
        return Number(self.run, self.run.graph.combine(name, exprs, kind), inputs)

    def _positions(self) -> np.ndarray:
        return np.arange(self._length).reshape(self.whole_shape)

    def gathered(self, positions: np.ndarray) -> "Array":
        """Give the elements at some flat positions, in their shape."""
        if self.op == "stack" and self.mask is None:
            return Array(self.run, self.op, tuple(self.args[at] for at in positions.flat), positions.shape)
        *args, mask = (_gathered(arg, positions) for arg in (*self.args, self.mask))
        return Array(self.run, self.op, tuple(args), positions.shape, None, mask)

    def broadcast(self, shape: tuple[int, ...]) -> "Array":
        return self if shape == self.whole_shape else self.gathered(np.broadcast_to(self._positions(), shape))

    def selected(self, values: Any, index: pd.Index | None = None) -> "Array":
        """Give `values[self]`, for flat values."""
        return Array(self.run, "same", (values,), self.whole_shape, index, self._within())

    def _within(self) -> "Array":
        """Give a mask of a selection as one of the whole array."""
        bare = Array(self.run, self.op, self.args, self.whole_shape, self.index)
        bare.site = self.site
        return bare if self.mask is None else Array(self.run, "and", (self.mask, bare), self.whole_shape)

    def _threshold(self) -> tuple[str, np.ndarray, Number] | None:
        """Read a plain mask as `values op threshold`."""
        if self.op in ORDERINGS and self.mask is None:
            for op, (values, threshold) in ((self.op, self.args), (MIRRORED[self.op], self.args[::-1])):
                if type(values) is np.ndarray and type(threshold) is Number:
                    return op, values, threshold
        return None

    def _decide(self, every: bool) -> bool:
        """`all` or `any`."""
        if not self.is_mask:
            return self._truth()._decide(every)
        if self.mask is None and self.op == "not":
            return not _decide(self.args[0], not every)
        if self.mask is None and self.op == ("and" if every else "or"):
            return (all if every else any)(_decide(arg, every) for arg in self.args)
        if plain := self._threshold():
            op, values, threshold = plain
            # NaN fails every comparison: it decides `all`, and `any` passes over it.
            if_above, if_below = (np.minimum, np.maximum) if every else (np.fmax, np.fmin)
            extreme = if_above if op[0] == "g" else if_below
            return bool(threshold.against(op, extreme.reduce(values), self.site))
        return not (~self).count_nonzero() if every else bool(self.count_nonzero())

    @_takes_axis
    def any(self) -> Any:
        return np.bool_(self._decide(every=False))

    @_takes_axis
    def all(self) -> Any:
        return np.bool_(self._decide(every=True))

    @_takes_axis
    def count_nonzero(self) -> Any:
        if not self.is_mask:
            return self._truth().count_nonzero()
        if self.op == "not" and self.mask is None and type(self.args[0]) is Array:
            return self._length - self.args[0].count_nonzero()
        counts, site = np.arange(self._length + 1), self.site or calling_site()
        number = partial(self.selected(self)._reduce, "count")
        if plain := self._threshold():
            op, values, threshold = plain
            ranked = -np.sort(-values) if op[0] == "g" else np.sort(values)  # NaN comes last
            return Count(counts, lambda count: bool(threshold.against(op, ranked[count - 1], site)), number)
        return Count(counts, lambda count: bool(number().against("lt", count - 0.5, site)), number)

    @property
    def size(self) -> Any:
        return self._length if self.mask is None else self.mask.count_nonzero()

    @property
    def shape(self) -> tuple[Any, ...]:
        return self.whole_shape if self.mask is None else (self.size,)

    @_takes_axis
    def sum(self) -> Any:
        return self.count_nonzero() if self.is_mask else self._present()._reduce("sum", self)

    @_takes_axis
    def mean(self) -> Any:
        return self.sum() / self._present().size

    @_takes_axis
    def var(self, ddof: int | None = None) -> Any:
        ddof = int(self.index is not None) if ddof is None else ddof
        size = self._present()._reduce("count")
        return np.square(self - self.sum() / size).sum() / np.maximum(size - ddof, 0)

    @_takes_axis
    def std(self, ddof: int | None = None) -> Any:
        return np.sqrt(self.var(ddof=ddof))

    @_takes_axis
    def median(self) -> Any:
        return self._present()._reduce("median", self)

    def _extreme(self, name: str) -> Any:
        if not self._present().size:
            return np.nan if self.index is not None else np.max([])  # which raises, as the body would
        return self._present()._reduce(name, self)

    @_takes_axis
    def max(self) -> Any:
        return self.any() if self.is_mask else self._extreme("largest")

    @_takes_axis
    def min(self) -> Any:
        return self.all() if self.is_mask else self._extreme("smallest")

    @_takes_axis
    def trapezoid(self, x: Any = None, dx: Any = 1.0) -> Any:
        if len(self.whole_shape) > 1 or not (x is None or (type(x) is Array and _same(x.mask, self.mask))):
            self.refuse("it is integrated over points that are selected in another way")
        if x is not None:
            return self._reduce("trapezoid", self, x)
        return self._reduce("trapezoid", self) * dx

    def _present(self) -> "Array":
        """Leave out the missing values of a Series, as its reductions do."""
        return self if self.index is None else self._without_nan()

    def _without_nan(self) -> "Array":
        if not _has_nan(self):
            return self
        return Array(self.run, "eq", (self, self), self.whole_shape, mask=self.mask).selected(self)

    def astype(self, dtype: Any) -> Any:
        kind = np.dtype(dtype).kind
        if kind == "b":
            return self._truth()
        if kind not in "if":
            self.refuse(f"its array is converted to {np.dtype(dtype)}")
        op = "trunc" if kind == "i" and not self.is_mask else "float"
        return array_operation(self, op, (self,))

    def between(self, low: Any, high: Any) -> Any:
        return (self >= low) & (self <= high)

    def nonzero(self) -> tuple["Array"]:
        if self.mask is not None or len(self.whole_shape) > 1:
            self.refuse("the positions in its array are used")
        positions = self._truth().selected(np.arange(self._length))
        positions.op = "positions"
        return (positions,)

    def __getitem__(self, key: Any) -> Any:
        is_mask = type(key) is Array and key.is_mask and key.whole_shape == self.whole_shape
        if is_mask and _same(key.mask, self.mask):
            return Array(self.run, self.op, self.args, self.whole_shape, self.index, key._within())
        if self.mask is not None or self.index is not None:
            self.refuse("single elements of its array are picked")
        positions = self._positions()[key]
        if not positions.size:
            return np.zeros(positions.shape, bool if self.is_mask else float)
        return self.gathered(positions) if positions.ndim else self.gathered(positions[None]).max()

    def __len__(self) -> int:
        return int(self.shape[0])

    def __bool__(self) -> bool:
        self.refuse("its array is tested for truth")

    def __iter__(self) -> NoReturn:
        self.refuse("the elements of its array are used one by one")

    def __array__(self, dtype: Any = None, copy: Any = None) -> NoReturn:
        self.refuse("its array goes into code that cannot be followed")

    def __array_function__(self, func: Any, types: Any, args: Any, kwargs: Any) -> Any:
        name = _SYNONYMS.get(func.__name__, func.__name__)
        if name == "where" and len(args) == 3:
            return array_operation(self, "where", args)
        if name == "clip":
            return clip(*args, **kwargs)
        if name in ("where", "nonzero", "flatnonzero"):
            return self.nonzero()[0] if name == "flatnonzero" else self.nonzero()
        if name == "diff" and len(args) == 1 and not kwargs:
            return self[1:] ^ self[:-1] if self.is_mask else self[1:] - self[:-1]
        method = name.removeprefix("nan")
        if method not in _METHODS or args[0] is not self or (name == "median" and self.index is not None):
            self.refuse(f"its array goes into numpy.{func.__name__}, which cannot be followed")
        if method in ("var", "std"):
            kwargs = {"ddof": 0, **kwargs}
        array = self if method == name else self._without_nan()
        if func is np.average and not self.is_mask:  # unlike `np.mean`, it skips no NaN of a Series
            array = replace(self, index=None)
        return getattr(array, method)(*args[1:], **kwargs)

    def __getattr__(self, name: str) -> Any:
        if name.startswith("_"):
            raise AttributeError(name)
        if name == "ndim":
            return len(self.shape)
        if name == "empty":
            return not self.size
        if name in ("values", "to_numpy") and self.mask is None:
            bare = self._within()
            bare.index = None
            return bare if name == "values" else lambda: bare
        return self.refuse(f"its array goes into .{name}, which cannot be followed")


def array_operation(leader: Proxy, name: str, operands: tuple[Any, ...]) -> Array:
    """Note an elementwise operation on arrays, Series and numbers, of which `leader` is a proxy."""
    op = _SYNONYMS.get(name, name)
    if not (op in OPERATIONS or op in COMPARISONS or op in LOGIC or op == "where"):
        leader.refuse(f"its array goes through {op}(), which cannot be followed")
    args, shapes, masks, index = [], set(), [], None
    for operand in map(undeferred, operands):
        if type(operand) in (Array, pd.Series) and operand.index is not None:
            if index is not None and not index.equals(operand.index):
                leader.refuse("it is combined with Series whose indexes differ")
            index = operand.index
        if type(operand) is Array:
            shapes.add(operand.whole_shape)
            masks.append(operand.mask)
        elif type(operand) is not Number:
            array = None if is_proxy(operand) else real_array(operand)
            if array is None:
                leader.refuse(f"its array is combined with a {type(operand).__name__} of other than numbers")
            if array.ndim:
                shapes.add(array.shape)
                masks.append(None)
                operand = array
        args.append(operand)
    shape = np.broadcast_shapes(*shapes)
    is_stretched = len(shapes) > 1 and (index is not None or any(mask is not None for mask in masks))
    if is_stretched or not all(_same(mask, masks[0]) for mask in masks[1:]):
        leader.refuse("it is combined with arrays of several shapes")
    for at, arg in enumerate(args):
        if type(arg) is Array:
            args[at] = arg.broadcast(shape)
        elif _is_array(arg):
            args[at] = (arg if arg.shape == shape else np.broadcast_to(arg, shape)).ravel()
    is_logical = all(
        a.is_mask if type(a) is Array else not is_proxy(a) and np.asarray(a).dtype == bool for a in args
    )
    if op in LOGIC and not is_logical and not name.startswith("logical"):
        leader.refuse("its bits are used")
    if op in ("eq", "ne") and not is_logical and not any(type(a) is Array and _is_whole(a) for a in args):
        leader.refuse(f"it is compared with {COMPARISONS[op]}, which changes at one value only")
    op = {"add": "or", "mul": "and"}.get(op, op) if is_logical else op
    return Array(leader.run, op, tuple(args), shape, index, masks[0])


def real_array(value: Any) -> np.ndarray | None:
    """Give numbers as an array; None for anything that float64 cannot imitate."""
    if type(value) is pd.Series:
        value = value.infer_objects() if value.dtype == object else value
        if not isinstance(value.dtype, np.dtype):  # pd.NA has a logic of its own
            value = None if value.hasnans else value.to_numpy()
    if isinstance(value, np.ndarray) and type(value) is not np.ndarray:
        return None
    array = np.asarray(value)
    if array.dtype.kind in "iu":
        is_exact = not array.size or -EXACT_INTEGERS < array.min() <= array.max() < EXACT_INTEGERS
        return array if is_exact else None
    return array if array.dtype in (bool, np.float32, np.float64) else None


def _is_array(arg: Any) -> bool:
    return type(arg) is np.ndarray and arg.ndim > 0


def _gathered(arg: Any, positions: np.ndarray) -> Any:
    if type(arg) is Array:
        return arg.gathered(positions)
    return arg[positions.ravel()] if _is_array(arg) else arg


def _is_whole(array: Array) -> bool:
    """Whether it is made of masks alone, so that `==` means something."""
    return array.is_mask or all(_is_whole(a) if type(a) is Array else not is_proxy(a) for a in array.args)


def _has_nan(arg: Any) -> bool:
    if type(arg) is Array:
        return not arg.is_mask and any(map(_has_nan, arg.args))
    return not is_proxy(arg) and bool(np.any(arg != arg))


def _decide(arg: Any, every: bool) -> bool:
    return arg._decide(every) if type(arg) is Array else bool((np.all if every else np.any)(arg))


def _same(a: Array | None, b: Array | None) -> bool:
    return a is b or (a is not None and b is not None and a.lifted() == b.lifted())


def _lifted(run: Run, arg: Any) -> Lifted:
    if type(arg) is Array:
        return arg.lifted()
    if _is_array(arg):
        kind = {"b": Kind.PYTHON, "f": Kind.FLOAT32 if arg.itemsize == 4 else Kind.NUMPY}.get(arg.dtype.kind)
        return run.graph.source("input", "vector", Kind.NUMPY if kind is None else kind), (Vector.of(arg),)
    expr, inputs = arg.lifted("") if is_proxy(arg) else (input_expression(run, arg, "ge"), (float(arg),))
    return run.graph.combine("expand", (expr,)), inputs


@combine.register(np.ndarray | list | tuple | pd.Series | pd.Index)
def _with_array(other: Any, leader: Any, op: str, operands: tuple[Any, ...], func: Any) -> Any:
    if isinstance(other, list | tuple) and type(func) is not np.ufunc:
        return combine.dispatch(object)(other, leader, op, operands, func)
    if leader.run.whole_arrays and type(leader) is Number and not leader.expr.exotic:
        has_proxies = isinstance(other, list | tuple) and any(map(is_proxy, other))
        array: Any = None if has_proxies else real_array(other)
        has_elements = array is not None and array.ndim and array.size
        if has_elements and (op in ORDERINGS or array.size > SHORT or array.shape[1:] == (1,)):
            return array_operation(leader, op, operands)
    if getattr(other, "size", 0) > leader.run.max_elements:
        leader.refuse("it is combined with a long array")
    return elementwise(other, op, operands, func)


def on_arrays(real: Callable[..., Any], method: str) -> Callable[..., Any]:
    """Replace a function, such as the built-in `any`, by the method of a one-dimensional proxy."""

    def call(*args: Any, **options: Any) -> Any:
        is_flat = args and type(args[0]) is Array and len(args[0].shape) == 1
        if is_flat and (len(args) == 1 or method == "trapezoid"):
            return getattr(args[0], method)(*args[1:], **options)
        return real(*args, **options)

    return call
