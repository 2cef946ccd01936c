"""Source text, less what does not matter: comments, layout, names of variables and the version of Python."""

import ast
import hashlib
import linecache
import os
from collections import defaultdict
from collections.abc import Iterator, Sequence
from functools import lru_cache
from types import CodeType
from typing import Any, NamedTuple

from warm_snorkel.rules.proxies.patching import nested_codes

Reference = tuple[Any, ...]  # a name, then attributes and (key,)s: `a.b[0]` is ("a", "b", (0,))

_FUNCTIONS = (ast.FunctionDef, ast.Lambda)
_IGNORED = {"ctx", "kind", "type_comment", "annotation", "returns", "decorator_list", "type_params"}
_MUTATORS = {"append", "add", "extend", "insert", "update", "setdefault", "remove", "discard", "pop", "fit"}


class Text(NamedTuple):
    digest: str
    references: list[Reference]  # what it reads from outside itself


def digest_of(text: str) -> str:
    return hashlib.blake2b(text.encode(errors="surrogatepass"), digest_size=8).hexdigest()


def source_file(filename: str) -> "SourceFile":
    """A file or a notebook's cell. It is empty if Python has not kept the source."""
    linecache.checkcache(filename)
    return _parsed("".join(linecache.getlines(filename)), os.path.isfile(filename))


class SourceFile:
    def __init__(self, text: str, is_on_disk: bool) -> None:
        tree = ast.parse(text)
        # The file may have been edited since it ran. Its functions then compile to something else.
        self._codes = set(nested_codes(compile(tree, "", "exec", dont_inherit=True))) if is_on_disk else None
        self._functions: dict[int, list[Any]] = defaultdict(list)  # by first line
        self._texts: dict[CodeType, Text | None] = {}
        self.filled = set[str]()  # names of caches, logs and counters, whose values are no part of a rule
        for node in ast.walk(tree):
            if isinstance(node, _FUNCTIONS):
                self._functions[[*getattr(node, "decorator_list", ()), node][0].lineno].append(node)
                self.filled |= _filled_by(node)
        self._statements: dict[str, list[ast.AST]] = defaultdict(list)
        for statement, targets in _statements(tree):
            for name in {each for target in targets for each in _holders(target)[:1]}:
                self._statements[name].append(statement)
        self.imports = {
            alias.asname or alias.name: (node.module, alias.name)
            for node in tree.body
            if isinstance(node, ast.ImportFrom) and not node.level
            for alias in node.names
        }

    def function(self, code: CodeType) -> Text | None:
        """Its body, and the names of the arguments that may be passed by name."""
        if code not in self._texts:
            is_current = self._codes is None or code in self._codes
            nodes = self._functions.get(code.co_firstlineno, ()) if is_current else ()
            nodes = [each for each in nodes if getattr(each, "name", "<lambda>") == code.co_name]
            self._texts[code] = _function_text(_compiled_to(code, nodes), code) if nodes else None
        return self._texts[code]

    def statements(self, name: str) -> Text | None:
        """The module-level statements that make or change this variable."""
        return _text(self._statements[name]) if name in self._statements else None


_parsed = lru_cache(maxsize=32)(SourceFile)


def _compiled_to(code: CodeType, nodes: list[Any]) -> Any:
    """Of several lambdas on one line, the innermost one whose body holds the code's instructions."""
    starts = [(line, column) for line, _, column, _ in code.co_positions() if line and column]

    def count(node: Any) -> int:
        body = node.body
        return sum(
            (body.lineno, body.col_offset) <= at < (body.end_lineno, body.end_col_offset) for at in starts
        )

    return nodes[0] if len(nodes) == 1 else max(reversed(nodes), key=count)


def _function_text(node: Any, code: CodeType) -> Text:
    body = [ast.Return(node.body)] if isinstance(node, ast.Lambda) else node.body
    arguments = [each.arg for each in ast.iter_child_nodes(node.args) if isinstance(each, ast.arg)]
    return _text([*code.co_varnames[1 : code.co_argcount + code.co_kwonlyargcount], *body], arguments)


def _text(nodes: Sequence[Any], arguments: Sequence[str] = ()) -> Text:
    """`ast.dump` will not do: what it prints depends on the version of Python."""
    own = {*arguments, *(name for node in nodes if isinstance(node, ast.AST) for name in _bound_in(node))}
    numbers = {name: at for at, name in enumerate(arguments)}
    references: dict[Reference, None] = {}

    def dump(node: Any, path: Reference = ()) -> str:
        match node:
            case ast.Name(name) | ast.arg(name):
                if name not in own and not name.startswith("__"):
                    references[name, *path] = None
                return f"${numbers.setdefault(name, len(numbers))}"
            case ast.Attribute(holder, attribute):
                return f"{dump(holder, (attribute, *path))}.{attribute}"
            case ast.Subscript(holder, ast.Constant(key)):
                return f"{dump(holder, ((key,), *path))}[{key!a}]"
            case ast.Expr(ast.Constant()):  # a docstring
                return ""
            case ast.Constant(value):
                return ascii(value)
            case ast.AnnAssign(target, value=value):
                return dump(ast.Assign([target], value)) if value else ""
            case ast.Set(items):
                return f"Set({sorted(map(dump, items))})"
            case ast.JoinedStr(items):  # some versions put empty strings between the fields
                return f"JoinedStr({[each for each in map(dump, items) if each != ascii('')]})"
            case ast.AST():
                fields = [(key, each) for key, each in ast.iter_fields(node) if key not in _IGNORED]
                return (
                    f"{type(node).__name__}({dump([pair for pair in fields if pair[1] not in (None, [])])})"
                )
            case list() | tuple():
                return f"[{','.join(filter(None, map(dump, node)))}]"
        return ascii(node)

    return Text(digest_of(dump(nodes)), list(references))


def _bound_in(node: ast.AST) -> Iterator[str]:
    for each in ast.walk(node):
        match each:
            case ast.Name(name, ast.Store()) | ast.arg(name) | ast.FunctionDef(name):
                yield name


def _statements(node: ast.AST) -> Iterator[tuple[ast.AST, list[ast.expr]]]:
    """The simple statements and the heads of loops outside any function, with what each of them changes."""
    for child in ast.iter_child_nodes(node):
        match child:
            case ast.Assign(targets):
                yield child, _unpacked(targets)
            case ast.AugAssign(target) | ast.AnnAssign(target):
                yield child, [target]
            case ast.For(target, value) | ast.withitem(value, ast.expr() as target):
                yield ast.Assign([target], value), _unpacked([target])
            case ast.Expr(ast.Call(ast.Attribute(target, method))) if method in _MUTATORS:
                yield child, [target]
        if not isinstance(child, ast.expr | ast.FunctionDef | ast.AsyncFunctionDef | ast.ClassDef):
            yield from _statements(child)


def _unpacked(targets: list[ast.expr]) -> list[ast.expr]:
    return [
        each
        for target in targets
        for each in (_unpacked(target.elts) if hasattr(target, "elts") else [target])
    ]


def _holders(node: ast.AST) -> list[str]:
    """The names in `a.b[key].c`."""
    match node:
        case ast.Attribute(holder, name):
            return [*_holders(holder), name]
        case ast.Subscript(holder) | ast.Starred(holder):
            return _holders(holder)
    return [node.id] if isinstance(node, ast.Name) else []


def _filled_by(function: ast.FunctionDef | ast.Lambda) -> set[str]:
    names, made = set[str](), set[str]()
    for node in ast.walk(function) if getattr(function, "name", "") != "__init__" else ():
        match node:
            case ast.Subscript(ctx=ast.Store()) | ast.Attribute(ctx=ast.Store()):
                names.update(_holders(node))
            case ast.Call(ast.Attribute(holder, method)) if method in _MUTATORS:
                names.update(_holders(holder))
            case ast.Name(name, ast.Store()):
                made.add(name)
    shared = (node.names for node in ast.walk(function) if isinstance(node, ast.Global | ast.Nonlocal))
    return (names - made).union(*shared)
