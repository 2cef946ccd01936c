"""What a rule's code shows of itself: its docstring, its source and its keywords."""

import ast
import dis
import inspect
import linecache
import re
import textwrap
from collections.abc import Iterator
from contextlib import suppress
from functools import lru_cache, partial
from itertools import pairwise
from types import CodeType, FunctionType
from typing import Any

from warm_snorkel.rules.lf.function import closure_of
from warm_snorkel.rules.tracing.body import Body

SEARCHES = {"search", "match", "fullmatch", "findall", "finditer"}


def description(lf: Any) -> str:
    """The first paragraph of the docstring."""
    function, _ = _parts(lf)
    return inspect.cleandoc(function.__doc__ or "").partition("\n\n")[0] if function else ""


def source(lf: Any) -> str:
    """The rule's text, or "" if it is not at hand, or was edited since it ran."""
    if (function := _parts(lf)[0]) is None:
        return ""
    code = function.__code__
    lines = linecache.getlines(code.co_filename, function.__globals__)
    if _outline(code) not in _outlines("".join(lines)):
        return ""
    last = max(end or 0 for _, end, _, _ in code.co_positions())
    return textwrap.dedent("".join(lines[code.co_firstlineno - 1 : last])).strip()


def names_used(lf: Any) -> list[Any]:
    """The names and strings in a rule and its preprocessors, for when its trace cannot tell what it read."""
    function, found = _parts(lf)
    functions = [function] if function else []
    for preprocessor in getattr(lf, "_pre", ()):
        found += getattr(preprocessor, "field_names", {}).values()
        functions += [each for each in vars(preprocessor).values() if isinstance(each, FunctionType)]
    for function in functions:
        found += [
            *_values(function),
            *(name for code in _nested(function.__code__) for name in code.co_names),
        ]
    return [each for each in found if isinstance(each, str)]


def keywords(lf: Any, text: str) -> list[str]:
    """A rule's lists of words and its patterns. A lone string may be a password, unless `text` holds it."""
    function, bound = _parts(lf)
    if function is None:
        return []
    searches = any(SEARCHES.intersection(code.co_names) for code in _nested(function.__code__))
    found = []
    for value in (*bound, *_values(function)):
        if isinstance(value, re.Pattern):
            found.append(str(value.pattern))
        elif isinstance(value, list | tuple | set | frozenset) and all(isinstance(w, str) for w in value):
            found += sorted(value) if isinstance(value, set | frozenset) else value
        elif isinstance(value, str) and value.strip():
            with suppress(re.error):
                if value.lower() in text.lower() or (searches and re.search(value, text, re.I | re.M)):
                    found.append(value)
    return list(dict.fromkeys(found))


def _parts(lf: Any) -> tuple[FunctionType | None, list[Any]]:
    """The function that votes, and the values that are bound to it. Snorkel has no public names for them."""
    function: Any = lf if Body(lf).opaque else lf._f
    bound = [*getattr(lf, "_resources", {}).values()]
    while isinstance(function, partial):
        function, bound = function.func, [*bound, *function.args, *function.keywords.values()]
    if not inspect.isroutine(function):
        function = function.__call__
    if inspect.ismethod(function) and inspect.isfunction(function.__func__):
        owner, function = function.__self__, function.__func__
        named = {name for code in _nested(function.__code__) for name in code.co_names}
        bound += [value for name, value in getattr(owner, "__dict__", {}).items() if name in named]
    function = inspect.unwrap(function)
    return function if isinstance(function, FunctionType) else None, bound


def _values(function: FunctionType) -> Iterator[Any]:
    """Its defaults, its closure, and the constants and globals that it loads."""
    yield from (*(function.__defaults__ or ()), *(function.__kwdefaults__ or {}).values())
    yield from closure_of(function).values()
    for step, following in pairwise(_steps(function.__code__)):
        if step.opname == "LOAD_GLOBAL":
            yield function.__globals__.get(step.argval)
        elif step.opname == "LOAD_CONST" and following.opname != "CALL_KW":
            yield step.argval


@lru_cache(maxsize=8)
def _outlines(text: str) -> list[list[Any]]:
    try:
        module = compile(text, "", "exec", ast.PyCF_ALLOW_TOP_LEVEL_AWAIT, dont_inherit=True)
    except (SyntaxError, ValueError):
        return []
    return [_outline(code) for code in _nested(module)]


def _outline(code: CodeType) -> list[Any]:
    """What an edit would change. The bytecode itself also depends on how the file was run."""
    operands = (
        step.argval for step in _steps(code) if isinstance(step.argval, str) or "CONST" in step.opname
    )
    return [code.co_firstlineno, *(each for each in operands if not isinstance(each, CodeType))]


def _steps(code: CodeType) -> list[dis.Instruction]:
    return [step for each in _nested(code) for step in dis.get_instructions(each)]


def _nested(code: CodeType) -> Iterator[CodeType]:
    yield code
    for constant in code.co_consts:
        if isinstance(constant, CodeType):
            yield from _nested(constant)
