"""Catch `x.size` beside a column `size`: pandas gives the row's length, not the cell."""

import dis
import inspect
from collections.abc import Iterable, Iterator
from functools import partial
from types import CodeType, FunctionType, MethodType
from typing import Any

from snorkel.labeling import LabelingFunction

from warm_snorkel.errors import RuleError
from warm_snorkel.rules.frames.cells import SERIES_NAMES
from warm_snorkel.rules.lf.function import closure_of

Use = tuple[str, str]  # an attribute of the row, and where the code reads it

_ROW = object()


def check_shadowed_columns(lfs: Iterable[LabelingFunction], columns: Iterable[Any]) -> None:
    """Raise if a rule, its preprocessors or its helpers read a column by a name that pandas has taken."""
    shadowed = SERIES_NAMES.intersection(columns)
    for lf in lfs if shadowed else ():
        if not hasattr(lf, "_f"):
            continue
        for function in (lf._f, *(getattr(step, "_f", step) for step in lf._pre)):
            for name, place in _uses_in_call(function, 0, lf._resources, set()):
                if name in shadowed:
                    raise RuleError(
                        f"{place}: pandas has its own meaning for .{name}, so rule {lf.name!r} "
                        f'does not get the column. Write ["{name}"] instead.'
                    )


def _uses_in_call(function: Any, position: int, given: Any, seen: set[Any]) -> Iterator[Use]:
    """What `function` reads from its argument at `position`, given some keyword arguments."""
    if isinstance(function, partial):
        yield from _uses_in_call(function.func, position + len(function.args), function.keywords, seen)
    elif isinstance(function, MethodType):
        owner = {"self": function.__self__}
        yield from _uses_in_call(function.__func__, position + 1, {**given, **owner}, seen)
    elif isinstance(function, FunctionType):
        code = function.__code__
        if (function, position) in seen:
            return
        seen.add((function, position))
        if position < code.co_argcount:
            scope = {**function.__globals__, **closure_of(function), **given}
            yield from _uses_in_code(code, {code.co_varnames[position]}, scope, seen)
        yield from _uses_in_call(vars(function).get("__wrapped__"), position, given, seen)
    elif isinstance(inspect.getattr_static(type(function), "__call__", None), FunctionType):
        inner = function._f if isinstance(function, LabelingFunction) else function.__call__
        yield from _uses_in_call(inner, position, given, seen)


def _uses_in_code(code: CodeType, rows: set[str], scope: dict[str, Any], seen: set[Any]) -> Iterator[Use]:
    """Follow the variables named in `rows` through bytecode, since a notebook's rule may have no source."""
    loaded: list[Any] = []  # the latest run of values put on the stack
    for step in dis.get_instructions(code):
        if step.opname in ("LOAD_ATTR", "LOAD_METHOD") and loaded:
            is_call = step.opname == "LOAD_METHOD" or "NULL" in step.argrepr
            if loaded[-1] is _ROW and not is_call:  # `x.count()` does mean the method
                yield step.argval, f"{code.co_filename}, line {step.positions and step.positions.lineno}"
            member = inspect.getattr_static(loaded[-1], step.argval, None)
            is_method = isinstance(member, FunctionType) and hasattr(type(loaded[-1]), step.argval)
            loaded[-1] = MethodType(member, loaded[-1]) if is_method else member
        elif step.opname.startswith(("LOAD_FAST", "LOAD_DEREF", "LOAD_GLOBAL", "STORE_FAST_LOAD")):
            names = step.argval if isinstance(step.argval, tuple) else (step.argval,)
            for name in names[step.opname.startswith("STORE") :]:
                if name in rows:
                    helper = max((at for at, value in enumerate(loaded) if callable(value)), default=None)
                    if helper is not None and not _is_read_next(code, step):
                        yield from _uses_in_call(loaded[helper], len(loaded) - helper - 1, {}, seen)
                loaded.append(_ROW if name in rows else scope.get(name))
        elif step.opname in ("LOAD_CONST", "LOAD_SMALL_INT"):
            loaded.append(None)
            if isinstance(step.argval, CodeType):
                yield from _uses_in_code(step.argval, rows & set(step.argval.co_freevars), scope, seen)
        elif step.opname not in ("PUSH_NULL", "EXTENDED_ARG"):
            if step.opname in ("STORE_FAST", "STORE_DEREF") and loaded and loaded[-1] is _ROW:
                rows = rows | {step.argval}
            loaded = []


def _is_read_next(code: CodeType, load: dis.Instruction) -> bool:
    """Whether the row is loaded only for a cell, as in `helper(x.a)` or `helper(x["a"])`."""
    after = [step.opname for step in dis.get_instructions(code) if step.offset > load.offset][:2]
    return after[0] in ("LOAD_ATTR", "LOAD_METHOD") or after[-1] in ("BINARY_SUBSCR", "BINARY_OP")
