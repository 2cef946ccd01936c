"""What a rule's code shows of itself: its docstring, its source and its keywords."""

import dis
import inspect
import linecache
import re
import textwrap
from collections.abc import Iterable, Iterator
from contextlib import suppress
from functools import partial
from itertools import pairwise
from types import FunctionType
from typing import Any

from warm_snorkel.model.data.renumbering import as_written
from warm_snorkel.model.data.sources.text import source_file
from warm_snorkel.rules.proxies.patching import nested_codes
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
    try:
        if source_file(code.co_filename).function(code) is None:
            return ""
    except (SyntaxError, ValueError):  # the file is being edited
        return ""
    lines = linecache.getlines(code.co_filename)
    last = max(end or 0 for _, end, _, _ in code.co_positions())
    return textwrap.dedent("".join(lines[code.co_firstlineno - 1 : last])).strip()


def columns_read(model: Any, lfs: Iterable[Any] | None = None) -> list[Any]:
    """The pool's columns that these rules read; by default, any of the model's."""
    pool, places = model._fitted_pool(), {name: at for at, name in model._names().items()}
    if not pool.sample.traces:
        return []
    read: set[Any] = set()
    for lf in model.lfs if lfs is None else lfs:
        read.update(pool.sample.traces[places[lf.name]].reads or _names_used(lf))
    return [name for name in pool.data.columns if name in read]


def _names_used(lf: Any) -> list[Any]:
    """The names and strings in a rule and its preprocessors, for when its trace cannot tell what it read."""
    function, found = _parts(lf)
    functions = [function] if function else []
    for preprocessor in getattr(lf, "_pre", ()):
        found += getattr(preprocessor, "field_names", {}).values()
        functions += [each for each in vars(preprocessor).values() if isinstance(each, FunctionType)]
    for function in functions:
        found += [*_values(function), *_names(function)]
    return [each for each in found if isinstance(each, str)]


def keywords(lf: Any, text: str) -> list[str]:
    """A rule's lists of words and its patterns. A lone string may be a password, unless `text` holds it."""
    function, bound = _parts(lf)
    if function is None:
        return []
    searches = SEARCHES.intersection(_names(function))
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
    lf = as_written(lf)
    function: Any = lf if Body(lf).opaque else lf._f
    bound = [*getattr(lf, "_resources", {}).values()]
    while isinstance(function, partial):
        function, bound = function.func, [*bound, *function.args, *function.keywords.values()]
    if not inspect.isroutine(function):
        function = function.__call__
    if inspect.ismethod(function) and inspect.isfunction(function.__func__):
        owner, function = function.__self__, function.__func__
        bound += [value for name, value in getattr(owner, "__dict__", {}).items() if name in _names(function)]
    function = inspect.unwrap(function)
    return function if isinstance(function, FunctionType) else None, bound


def _values(function: FunctionType) -> Iterator[Any]:
    """Its defaults, its closure, and the constants and globals that it loads."""
    yield from (*(function.__defaults__ or ()), *(function.__kwdefaults__ or {}).values())
    with suppress(ValueError):  # a cell is still empty
        yield from [cell.cell_contents for cell in function.__closure__ or ()]
    steps = (step for code in nested_codes(function.__code__) for step in dis.get_instructions(code))
    for step, following in pairwise(steps):
        if step.opname == "LOAD_GLOBAL":
            yield function.__globals__.get(step.argval)
        elif step.opname == "LOAD_CONST" and following.opname != "CALL_KW":
            yield step.argval


def _names(function: FunctionType) -> list[str]:
    return [name for code in nested_codes(function.__code__) for name in code.co_names]
