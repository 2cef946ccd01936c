"""Digests of what a rule does, so that `load` can tell an edited rule from the saved one.

They are made from bytecode, which exists even where the source does not, and which knows nothing of
comments, layout or the names of variables. Constants, resources and the user's own helper functions count
by their values.
"""

import dis
import hashlib
import inspect
import re
import sys
from collections.abc import Iterable, Iterator, Mapping, Sized
from dataclasses import dataclass, field
from datetime import date, time, timedelta
from decimal import Decimal
from enum import Enum
from functools import lru_cache, partial
from numbers import Real
from types import CodeType, FunctionType, MethodType, ModuleType
from typing import Any, Self

import numpy as np
import pandas as pd
import torch
from snorkel.labeling import LabelingFunction
from snorkel.map import BaseMapper, LambdaMapper

from warm_snorkel.limits import MAX_RULES
from warm_snorkel.rules.lf.param import leaves_of, numbers_in
from warm_snorkel.utils.serialization import saved_as

PYTHON = sys.implementation.cache_tag
_SILENT = {
    "NOP",
    "RESUME",
    "EXTENDED_ARG",
    "NOT_TAKEN",
    "PUSH_NULL",
    "PRECALL",
    "MAKE_CELL",
    "COPY_FREE_VARS",
}
_JUMPS = {"JUMP_FORWARD", "JUMP_BACKWARD", "JUMP_BACKWARD_NO_INTERRUPT"}
_ATTRIBUTES = {"LOAD_ATTR", "LOAD_METHOD"}
_OUTSIDE = {"LOAD_GLOBAL", "LOAD_NAME", "LOAD_DEREF"}
_WRITES = {"STORE_SUBSCR", "STORE_ATTR", "append", "add", "extend", "update", "setdefault"}
_CONTAINERS = (dict, set, frozenset, list, tuple)
_MAX_DEPTH = 12
_MAX_ITEMS = 10_000


@saved_as("RuleDigest")
@dataclass(frozen=True)
class RuleDigest:
    python: str
    steps: str  # of every instruction in order, which only the same version of Python can compare
    ingredients: str  # of the set of columns, constants and operators, which any version can

    @classmethod
    def of(cls, lf: LabelingFunction, memo: dict[bool, Any]) -> Self | None:
        """`memo` is shared between rules, so that a large resource is read once."""
        try:
            steps, ingredients = (
                _Describer(is_exact, memo.setdefault(is_exact, {})).rule(lf) for is_exact in (True, False)
            )
        except Exception:  # a resource that cannot be read must not keep the answers from being saved
            return None
        return cls(PYTHON, steps, ingredients)

    def matches(self, other: "RuleDigest") -> bool:
        return (
            self.steps == other.steps
            if self.python == other.python
            else self.ingredients == other.ingredients
        )


def strict_digest(lf: LabelingFunction, memo: dict[int, Any]) -> str | None:
    """For one process, in which an object that is large or cannot be read whole counts by its identity."""
    describer = _Describer(True, memo, by_identity=True)
    try:
        return describer.value([describer.rule(lf), lf._f, getattr(lf, "label", None), _choices(lf)])
    except Exception:
        return None


def fixed_digest(lf: LabelingFunction) -> str:
    """Of the `label` and the parameters that are not numbers."""
    return _Describer(True, {}).value([getattr(lf, "label", None), _fixed_parameters(lf), _choices(lf)])


def _choices(lf: LabelingFunction) -> dict[str, Any]:
    return {name: getattr(param, "choices", None) for name, param in getattr(lf, "declared", {}).items()}


def _fixed_parameters(lf: LabelingFunction) -> dict[str, Any]:
    """What refinement cannot change: the choices, and the other values that are not numbers."""
    choices = {name: each for name, each in _choices(lf).items() if each is not None}
    return choices | {
        name + path: leaf
        for name, value in getattr(lf, "params", {}).items()
        for path, leaf in leaves_of(value)
        if name not in choices and ((numbers := numbers_in(leaf)) is None or not np.isfinite(numbers).all())
    }


@dataclass
class _Describer:
    is_exact: bool
    done: dict[int, tuple[Any, str]]  # the object is kept, so that its id is not used again
    open: list[int] = field(default_factory=list)
    by_identity: bool = False

    def rule(self, lf: LabelingFunction) -> str:
        own = [] if _is_library(type(lf)) else [type(lf).__call__]
        written = _written_names(lf._f)
        resources = {name: each for name, each in lf._resources.items() if name not in written}
        body = lf._f
        if isinstance(body, FunctionType):  # read even if installed, unless it is one of our own suggestions
            body = None if str(body.__module__).startswith("warm_snorkel.") else self._function(body)
        return self.value([body, resources, list(lf._pre), _fixed_parameters(lf), *own])

    def value(self, value: Any) -> str:
        if isinstance(value, Enum):
            value = value.value
        if isinstance(value, np.number | np.bool_ | np.str_):
            value = value.item()
        if isinstance(value, float) and value.is_integer():
            value = int(value)
        if value is None or isinstance(value, str | bytes | Real | Decimal | date | time | timedelta | range):
            return str(value) if isinstance(value, date | timedelta) else ascii(value)
        if id(value) in self.open or len(self.open) > _MAX_DEPTH:
            return "..."
        if (key := id(value)) not in self.done:
            self.open.append(id(value))
            identity = [str(key)] if self.by_identity and _is_opaque(value) else []
            self.done[key] = value, _digest([*self._parts(value), *identity])
            self.open.pop()
        return self.done[key][1]

    def _parts(self, value: Any) -> Iterable[str]:
        inner = self.value
        if self.by_identity and _is_large(value):
            return [str(id(value)), str(len(value) if isinstance(value, Sized) else "")]
        match value:
            case Mapping():
                return sorted(f"{inner(key)}: {inner(item)}" for key, item in value.items())
            case set() | frozenset():
                return sorted(map(inner, value))
            case list() | tuple():
                return map(inner, value)
            case re.Pattern():
                return [ascii(value.pattern), str(value.flags)]
            case torch.Tensor():
                return [inner(value.detach().cpu().to_dense().double().numpy())]
            case np.ndarray() if value.dtype.kind in "biuf":
                return [hashlib.sha256(value.astype("<f8").tobytes()).hexdigest()]
            case np.ndarray() | pd.Index():
                return [inner(value.tolist())]
            case pd.Series():
                return [inner(value.index), inner(value.to_numpy())]
            case pd.DataFrame():
                return [inner(dict(value.items()))]
            case torch.nn.Module():
                return [inner(value.state_dict()), inner(type(value).forward)]
            case partial():
                return map(inner, (value.func, value.args, value.keywords))
            case MethodType():
                return map(inner, (value.__func__, value.__self__))
            case FunctionType() if not _is_library(value):
                return self._function(value)
            case ModuleType():
                return [value.__name__]
            case BaseMapper():
                return map(inner, (getattr(value, "_f", None), value._pre, getattr(type(value), "run", None)))
        if hasattr(type(value), "cache_info") or isinstance(value, FunctionType):
            if (wrapped := inspect.unwrap(value)) is not value and not _is_library(wrapped):
                return [inner(wrapped)]
            return [value.__name__]
        if isinstance(value, LabelingFunction):
            return [inner([value._f, value._resources, getattr(value, "params", None)])]
        if inspect.isbuiltin(value):
            owner = value.__self__
            return [value.__name__, "" if isinstance(owner, ModuleType) else inner(owner)]
        if isinstance(value, type | np.ufunc):
            return [value.__name__]
        attributes = getattr(value, "__dict__", {})
        if _is_library(type(value)) and type(value).__name__ != "SimpleNamespace":
            # A library's other attributes change with its version; these are what scikit-learn has fitted.
            fitted = {k: v for k, v in attributes.items() if k.endswith("_") and isinstance(v, np.ndarray)}
            return [type(value).__name__, inner(fitted)]
        methods = {name: each for name, each in vars(type(value)).items() if isinstance(each, FunctionType)}
        if any(
            "self" in _written_names(each)
            for name, each in methods.items()
            if name not in ("__init__", "__setstate__")
        ):
            attributes = {}
        public = {name: each for name, each in attributes.items() if not name.startswith("_")}
        return [inner(public), inner({k: v for k, v in methods.items() if k == "__call__" or k[0] != "_"})]

    def _function(self, function: FunctionType) -> list[str]:
        outside = dict(function.__globals__)
        for name, cell in zip(function.__code__.co_freevars, function.__closure__ or (), strict=True):
            outside[name] = next(iter(_contents(cell)), None)
        code = function.__code__
        for name in (*code.co_varnames, *code.co_cellvars):
            outside.pop(name, None)
        written = _written_names(function)
        steps = list(self._steps(code, {name: each for name, each in outside.items() if name not in written}))
        arguments = inspect.signature(function, follow_wrapped=False).parameters.values()
        defaults = self.value(
            [
                each.default
                for each in arguments
                if each.name not in written and each.default is not each.empty
            ]
        )
        return [defaults, *(steps if self.is_exact else sorted(set(steps)))]

    def _steps(self, code: CodeType, outside: dict[str, Any]) -> Iterator[str]:
        everything = [each for each in _instructions(code) if each.opname not in _SILENT]
        variables: dict[str, int] = {}
        for at, each in enumerate(everything):
            name, argument = each.opname, each.argval
            if isinstance(argument, CodeType):
                yield from self._steps(argument, outside)
            elif each.opcode in dis.hasconst or name in ("LOAD_SMALL_INT", "KW_NAMES"):
                constant = argument if name == "LOAD_SMALL_INT" else code.co_consts[each.arg or 0]
                if self.is_exact:
                    yield self.value(constant)
                    yield from ["RETURN_VALUE"] * (name == "RETURN_CONST")
                else:
                    yield from map(self.value, _flattened(constant))
            elif name in _OUTSIDE and argument in outside:
                value = outside[argument]
                if self.is_exact or not isinstance(value, tuple | frozenset):
                    yield self.value(value)
                else:
                    yield from map(self.value, _flattened(value))
                following = everything[at + 1]
                is_holder = isinstance(value, type | ModuleType) and not _is_library(value)
                if is_holder and following.opname in _ATTRIBUTES:  # as in `settings.LIMIT`
                    yield self.value(getattr(value, following.argval, None))
            elif name in _ATTRIBUTES or name == "LOAD_GLOBAL":
                yield ascii(argument)  # so `x.age` and `x["age"]` have the same ingredients
            elif name in ("COMPARE_OP", "BINARY_OP") and each.argrepr != "[]":
                yield each.argrepr.removeprefix("bool(").removesuffix(")")
            elif name == "CONTAINS_OP":
                yield f"in {each.arg}"
            elif not self.is_exact or name in _JUMPS:
                continue
            elif each.opcode in dis.hasjrel:
                yield f"{name} {_landing(everything, argument)}"
            elif each.opcode in dis.haslocal or each.opcode in dis.hasfree:
                names = argument if isinstance(argument, tuple) else (argument,)
                for verb, variable in zip(
                    re.findall("LOAD|STORE|DELETE", name) or [name], names, strict=False
                ):
                    # Parameters are passed by name; the row and the local variables may be renamed.
                    is_named = variable in code.co_varnames[1 : code.co_argcount + code.co_kwonlyargcount]
                    yield f"{verb} {variable if is_named else variables.setdefault(variable, len(variables))}"
            else:
                yield name if each.arg is None else f"{name} {argument}"


def _landing(instructions: list[dis.Instruction], offset: int) -> int:
    """How many jumps and returns precede the place where a jump ends up, which layout does not change."""
    for _ in instructions:
        target = next((each for each in instructions if each.offset >= offset), None)
        if target is None or target.opname not in _JUMPS:
            break
        offset = target.argval
    earlier = (each for each in instructions if each.offset < offset and each.opname not in _JUMPS)
    return sum(each.opcode in dis.hasjrel or each.opname.startswith("RETURN") for each in earlier)


def _flattened(constant: Any) -> list[Any]:
    """Versions of Python pack constants in different ways."""
    if isinstance(constant, slice):
        constant = constant.start, constant.stop, constant.step
    if isinstance(constant, tuple | frozenset):
        return [each for item in constant for each in _flattened(item)]
    return [] if constant is None else [constant]


@lru_cache(maxsize=MAX_RULES)
def _instructions(code: CodeType) -> tuple[dis.Instruction, ...]:
    return tuple(dis.get_instructions(code))


def _all_instructions(code: CodeType) -> Iterator[dis.Instruction]:
    for each in _instructions(code):
        yield from _all_instructions(each.argval) if isinstance(each.argval, CodeType) else [each]


def _written_names(function: Any) -> set[str]:
    """The variables that a function fills, as a cache or a log. What they hold is no part of the rule."""
    names: set[str] = set()
    loaded: list[tuple[str, dis.Positions]] = []
    for each in _all_instructions(function.__code__) if isinstance(function, FunctionType) else ():
        if each.opname in ("STORE_GLOBAL", "STORE_DEREF"):
            names.add(each.argval)
        if (place := each.positions) is None:
            continue
        if each.opname in _OUTSIDE or each.opname.startswith("LOAD_FAST"):
            loaded.append((each.argval[-1] if isinstance(each.argval, tuple) else each.argval, place))
        elif each.opname in _WRITES or (each.opname in _ATTRIBUTES and each.argval in _WRITES):
            # In `cache[key] = value` and `log.append(x)`, the variable starts where the write does.
            start = place.lineno, place.col_offset
            names |= {name for name, at in loaded if (at.lineno, at.col_offset) == start}
    return names


def _contents(cell: Any) -> list[Any]:
    try:
        return [cell.cell_contents]
    except ValueError:  # not assigned yet
        return []


def _is_large(value: Any) -> bool:
    if isinstance(value, np.ndarray | pd.Series | pd.DataFrame):
        return value.size > _MAX_ITEMS
    return isinstance(value, torch.nn.Module) or (isinstance(value, _CONTAINERS) and len(value) > _MAX_ITEMS)


def _is_opaque(value: Any) -> bool:
    """Whether two such objects may differ where their descriptions do not."""
    if isinstance(value, FunctionType):
        return _is_library(value)
    is_read = isinstance(value, (*_CONTAINERS, re.Pattern, np.ndarray, partial, MethodType, LambdaMapper))
    return not is_read


def _is_library(thing: Any) -> bool:
    """Whether it is installed code, whose insides change with its version and not with the user's edits."""
    name = thing.__name__ if isinstance(thing, ModuleType) else getattr(thing, "__module__", None) or ""
    file = getattr(sys.modules.get(name), "__file__", None) or ""
    is_installed = "site-packages" in file or "dist-packages" in file
    return is_installed or name.partition(".")[0] in (*sys.stdlib_module_names, "warm_snorkel")


def _digest(texts: Iterable[str]) -> str:
    return hashlib.blake2b("\n".join(texts).encode(), digest_size=8).hexdigest()
