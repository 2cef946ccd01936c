"""A rule's source as one expression over columns, parameters and constants. None of it is run."""

import ast
import builtins
import copy
import dis
import enum
import inspect
import linecache
import textwrap
from collections import ChainMap
from collections.abc import Iterator, Mapping, Sequence
from contextlib import suppress
from functools import lru_cache, partial
from itertools import pairwise
from types import CodeType, FunctionType, MethodType, ModuleType
from typing import Any, cast

from warm_snorkel.rules.lf.function import closure_of

MAX_BRANCHES = 40
MAX_NODES = 2_000
MAX_HELPER_DEPTH = 3

Bindings = dict[str, ast.expr]


class Row(ast.Name):
    """The rule's first argument."""


class Column(ast.Name):
    """`x.age` or `x["age"]`."""


class Parameter(ast.Name):
    """A parameter, named as in `changes()`."""


class Unreadable(Exception):
    """The source is not at hand, or does more than choose a vote."""


def expression(lf: Any) -> ast.expr:
    """The body with its branches as conditional expressions, and its names and helpers filled in."""
    parameters = {name: Parameter(name) for name in getattr(lf, "params", ())}
    function, bound, given = _function(lf)
    arguments = [*map(ast.Constant, bound), Row("row")]
    return _inlined(function, arguments, {**_constants(given), **parameters}, 0)


def source(lf: Any) -> str:
    """The rule's text, or "" if it is not at hand."""
    try:
        function = inspect.unwrap(_function(lf)[0])
        node = _definition(function)
    except Unreadable:
        return ""
    lines = linecache.getlines(function.__code__.co_filename)
    return textwrap.dedent("".join(lines[function.__code__.co_firstlineno - 1 : node.end_lineno])).strip()


def one_comparison(quantity: str, parameter: str, over: int, under: int) -> ast.expr:
    """The expression of a rule that votes `over` above its threshold, and `under` below it."""
    op, first, second = (ast.Gt(), over, under) if over > under else (ast.Lt(), under, over)
    test = ast.Compare(Column(quantity), [op], [Parameter(parameter)])
    return ast.IfExp(test, ast.Constant(first), ast.Constant(second))


def mentions(lf: Any, *, with_preprocessors: bool = False) -> list[Any]:
    """The names and values that the compiled body refers to, which needs no source."""
    found, functions = list(lf._resources.values()), []
    with suppress(Unreadable):
        function, bound, given = _function(lf)
        functions = [inspect.unwrap(function)]
        found = [*given.values(), *(v for each in bound for v in getattr(each, "__dict__", {}).values())]
    for preprocessor in lf._pre if with_preprocessors else ():
        found += getattr(preprocessor, "field_names", {}).values()
        functions += [each for each in vars(preprocessor).values() if isinstance(each, FunctionType)]
    for function in functions:
        found += [*_defaults(function).values(), *closure_of(function).values()]
        for step, following in pairwise(_steps(function.__code__)):
            if step.opname == "LOAD_GLOBAL":
                found.append(function.__globals__.get(step.argval))
            elif step.opname in ("LOAD_CONST", "LOAD_ATTR") and following.opname != "CALL_KW":
                found.append(step.argval)
    return found


def sought(lf: Any) -> list[str]:
    """The lone strings of a body that looks for something in a text, as in `"free" in x.text`."""
    with suppress(Unreadable):
        function, _, given = _function(lf)
        steps = _steps(function.__code__)
        if any(step.opname == "CONTAINS_OP" or step.argval in ("search", "has_word") for step in steps):
            literals = [step.argval for step in steps if step.opname == "LOAD_CONST"]
            own = [*literals, *given.values(), *_defaults(function).values(), *closure_of(function).values()]
            return [each for each in own if isinstance(each, str) and each.strip()]
    return []


def _function(lf: Any) -> tuple[FunctionType, list[Any], dict[str, Any]]:
    """The body, and what it gets before the row and by keyword. Snorkel has no public names for them."""
    function, bound, given = lf._f, [], dict(lf._resources)
    if isinstance(function, partial):
        bound, given, function = list(function.args), function.keywords | given, function.func
    if not isinstance(function, FunctionType | MethodType):
        function = function.__call__
    if isinstance(function, MethodType):
        bound, function = [function.__self__, *bound], function.__func__
    if not isinstance(function, FunctionType):
        raise Unreadable
    return function, bound, given


def _constants(values: Mapping[str, Any]) -> Bindings:
    return {name: ast.Constant(value) for name, value in values.items()}


def _defaults(function: FunctionType) -> dict[str, Any]:
    arguments = inspect.signature(function, follow_wrapped=False).parameters.values()
    return {each.name: each.default for each in arguments if each.default is not each.empty}


def _inlined(
    function: FunctionType, arguments: Sequence[ast.expr], keywords: Bindings, depth: int
) -> ast.expr:
    node = _definition(function)
    if node.args.vararg or node.args.kwarg:
        raise Unreadable
    names = [each.arg for each in (*node.args.posonlyargs, *node.args.args)]
    bindings = {**_constants(_defaults(function)), **dict(zip(names, arguments, strict=False)), **keywords}
    body = [ast.Return(node.body)] if isinstance(node, ast.Lambda) else node.body
    return _Reader(function, depth).block(list(body), bindings)


def _definition(function: FunctionType) -> ast.FunctionDef | ast.Lambda:
    code = function.__code__
    return _definition_in("".join(linecache.getlines(code.co_filename, function.__globals__)), code)


@lru_cache(maxsize=64)
def _definition_in(text: str, code: CodeType) -> ast.FunctionDef | ast.Lambda:
    # The file may have been edited since it ran, and one line may hold several lambdas.
    nodes, compiled = _parsed(text)
    line = code.co_firstlineno
    if _outline(code) not in map(_outline, compiled.get(line, ())):
        raise Unreadable
    starts = [(at, column) for at, _, column, end in code.co_positions() if at and column is not None and end]
    for node in reversed(nodes.get(line, ())):  # the innermost first
        if isinstance(node, ast.FunctionDef):
            if node.name == code.co_name:
                return node
        elif code.co_name == "<lambda>" and all(
            (node.lineno, node.col_offset) <= at < (node.end_lineno, node.end_col_offset) for at in starts
        ):
            return node
    raise Unreadable


@lru_cache(maxsize=8)
def _parsed(text: str) -> tuple[dict[int, list[Any]], dict[int, list[CodeType]]]:
    """A file's function definitions and their compiled code, by first line."""
    nodes: dict[int, list[Any]] = {}
    compiled: dict[int, list[CodeType]] = {}
    try:
        tree = ast.parse(text)
        module = compile(tree, "", "exec", ast.PyCF_ALLOW_TOP_LEVEL_AWAIT, dont_inherit=True)
    except (SyntaxError, ValueError):
        return nodes, compiled
    for node in ast.walk(tree):
        if isinstance(node, ast.FunctionDef | ast.Lambda):
            nodes.setdefault([*getattr(node, "decorator_list", ()), node][0].lineno, []).append(node)
    for code in _codes(module):
        compiled.setdefault(code.co_firstlineno, []).append(code)
    return nodes, compiled


def _codes(code: CodeType) -> Iterator[CodeType]:
    yield code
    for constant in code.co_consts:
        if isinstance(constant, CodeType):
            yield from _codes(constant)


def _steps(code: CodeType) -> list[dis.Instruction]:
    return [step for each in _codes(code) for step in dis.get_instructions(each)]


def _outline(code: CodeType) -> list[Any]:
    """What an edit would change. The bytecode itself also depends on how the file was run."""
    operands = [
        step.argval for step in _steps(code) if isinstance(step.argval, str) or "CONST" in step.opname
    ]
    return [each for each in operands if not isinstance(each, CodeType)]


class _Reader(ast.NodeTransformer):
    def __init__(self, function: FunctionType, depth: int) -> None:
        self._function, self._depth, self._branches = function, depth, 0
        self._outer = ChainMap(closure_of(function), function.__globals__, vars(builtins))
        self._bindings: Bindings = {}

    def block(self, statements: list[ast.stmt], bindings: Bindings) -> ast.expr:
        """What these statements return."""
        for at, statement in enumerate(statements):
            rest = statements[at + 1 :]
            match statement:
                case ast.Return(value) if value:
                    return self._filled(value, bindings)
                case ast.Expr(ast.Constant()) | ast.Pass():
                    continue
                case ast.Assign([ast.Name(name)], value) | ast.AnnAssign(ast.Name(name), _, value) if value:
                    bindings = bindings | {name: self._filled(value, bindings)}
                    continue
                case ast.If(test, body, orelse):
                    pass
                case ast.For(
                    ast.Name(name) as target, items, [ast.If(found, [ast.Return() as vote], [])], []
                ):
                    if any(isinstance(part, ast.Name) and part.id == name for part in ast.walk(vote)):
                        break
                    search = ast.GeneratorExp(found, [ast.comprehension(target, items, [], 0)])
                    test, body, orelse = ast.Call(ast.Constant(any), [search], []), [vote], []  # type: ignore[arg-type]
                case _:
                    break
            self._branches += 1
            if self._branches > MAX_BRANCHES:
                break
            arms = (self.block(arm + rest, bindings) for arm in (body, orelse))
            return ast.IfExp(self._filled(test, bindings), *arms)
        raise Unreadable

    def _filled(self, node: ast.expr, bindings: Bindings) -> ast.expr:
        loops = [part.target for part in ast.walk(node) if isinstance(part, ast.comprehension)]
        own = {part.id: part for target in loops for part in ast.walk(target) if isinstance(part, ast.Name)}
        self._bindings = {**bindings, **own}
        filled = self.visit(copy.deepcopy(node))
        if any(count > MAX_NODES for count, _ in enumerate(ast.walk(filled))):
            raise Unreadable
        return filled

    def _is_helper(self, called: Any) -> bool:
        is_own = isinstance(called, FunctionType) and called.__globals__ is self._function.__globals__
        return is_own and self._depth < MAX_HELPER_DEPTH

    def visit_Name(self, node: ast.Name) -> ast.expr:
        if node.id in self._bindings:
            return self._bindings[node.id]
        return ast.Constant(self._outer[node.id]) if node.id in self._outer else node

    def generic_visit(self, node: ast.AST) -> ast.AST:
        match node := super().generic_visit(node):
            case (
                ast.Attribute(Row(), name)
                | ast.Subscript(Row(), ast.Constant(name))
                | ast.Call(ast.Constant(builtins.getattr), [Row(), ast.Constant(name)])
                | ast.Call(Column("get"), [ast.Constant(name)])
            ):
                return Column(str(name))
            case ast.Subscript(Parameter(name), ast.Constant(key)):
                return Parameter(f"{name}[{key!r}]")
            case ast.Attribute(ast.Constant(ModuleType() | type() | enum.Enum() as owner), name):
                return ast.Constant(getattr(owner, name, None))
            case ast.Attribute(ast.Constant(instance), name) if name in getattr(instance, "__dict__", ()):
                return ast.Constant(vars(instance)[name])
            case ast.Subscript(ast.Constant(table), ast.Constant(str() | int() as key)):
                if isinstance(table, dict) and key in table:
                    return ast.Constant(table[key])
            case ast.UnaryOp(ast.USub(), ast.Constant(int() | float() as number)):
                return ast.Constant(-number)
            case ast.List(items) | ast.Tuple(items) | ast.Set(items) if all(
                isinstance(item, ast.Constant) for item in items
            ):
                return ast.Constant([item.value for item in items])  # type: ignore[arg-type, attr-defined]
            case ast.Call(ast.Constant(helper), arguments, keywords) if self._is_helper(helper):
                with suppress(Unreadable):
                    named = {str(each.arg): each.value for each in keywords}
                    return _inlined(cast(FunctionType, helper), arguments, named, self._depth + 1)
        return node
