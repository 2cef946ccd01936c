"""What each rule's source shows before there is a table to run it on."""

import ast
from collections import defaultdict
from collections.abc import Iterator
from functools import cache
from typing import NamedTuple

DEFINITIONS = ast.FunctionDef | ast.ClassDef
TIME_MAKERS = {"Timestamp", "Timedelta", "to_datetime", "datetime64"}


class RuleSource(NamedTuple):
    """`words` are attribute names and strings, calls as `name()`, keywords as `name=` and slices as `[:]`."""

    words: frozenset[str]
    columns: frozenset[str] = frozenset()  # those that it plainly takes from its row


def rule_sources(tree: ast.Module) -> list[RuleSource]:
    """One for each outermost definition, call or string, with the words of the statements that it names.

    >>> [sorted(each.words) for each in rule_sources(ast.parse("A = 'a'; lfs = [f(A), g(b.c)]"))]
    [['a'], ['a', 'f()'], ['c', 'g()']]
    """
    statements = [line for line in tree.body if not ast.unparse(line).startswith("settings = ")]
    defining = defaultdict(list)
    for line in statements:
        for node in [line] if isinstance(line, DEFINITIONS) else ast.walk(line):
            match node:
                case ast.Name(name, ast.Store()) | ast.FunctionDef(name) | ast.ClassDef(name):
                    defining[name].append(line)
    defining.pop("lfs", None)  # it names every rule

    @cache
    def own(root: ast.AST) -> tuple[set[str], set[str]]:
        return {node.id for node in ast.walk(root) if isinstance(node, ast.Name)}, set(_words(root))

    sources = []
    for rule in (rule for line in statements for rule in _outermost(line)):
        reached = [rule]
        for node in reached:
            reached += {line for name in own(node)[0] for line in defining[name]}.difference(reached)
        words = frozenset(word for node in reached for word in own(node)[1])
        sources.append(RuleSource(words, frozenset(_columns(rule))))
    return sources


def _outermost(node: ast.AST) -> list[ast.AST]:
    if isinstance(node, DEFINITIONS | ast.Call | ast.Lambda | ast.Constant):
        return [node]
    return [found for child in ast.iter_child_nodes(node) for found in _outermost(child)]


def _words(root: ast.AST) -> Iterator[str]:
    passed: set[ast.AST | None] = set()  # the walk meets a node before its parts
    for node in ast.walk(root):
        match node:
            case ast.Call(ast.Name(name) | ast.Attribute(attr=name), arguments):
                # `pd.Timestamp("2024-01-31")` is a time, and no text.
                constants = [each for each in arguments if isinstance(each, ast.Constant)]
                passed.update([node.func], constants if name in TIME_MAKERS else [])
                yield f"{name}()"
            case ast.keyword("params", ast.Dict(keys)):
                passed.update(keys)  # they name thresholds, not columns
            case ast.keyword(name):
                yield f"{name}="
            case ast.Slice():
                yield "[:]"
            case ast.Attribute(attr=word) | ast.Constant(str(word)) if node not in passed:
                yield word


def _columns(rule: ast.AST) -> Iterator[str]:
    match rule:
        case ast.FunctionDef(args=ast.arguments(args=[row, *_]), decorator_list=[first, *_]):
            if "labeling_function" not in ast.unparse(first):
                return
            for node in ast.walk(rule):
                match node:
                    case ast.Attribute(ast.Name(row.arg), name):
                        yield name
                    case ast.Subscript(ast.Name(row.arg), ast.Constant(str(name))):
                        yield name
