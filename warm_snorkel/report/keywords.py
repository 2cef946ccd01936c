"""Recognise library calls and keyword searches in a rule's expression, and list the keywords."""

import ast
import re
from collections.abc import Iterable
from typing import Any

LIBRARIES = ("builtins", "math", "re", "statistics", "numpy", "pandas", "torch", "warm_snorkel")


def is_collection(value: Any) -> bool:
    return isinstance(value, list | tuple | set | frozenset | dict) and bool(value)


def keywords_among(values: Iterable[Any]) -> list[str]:
    """The words in lists and patterns. A lone string is left out, since it may be a path or a password."""
    found: list[str] = []
    for value in values:
        if isinstance(value, re.Pattern):
            found += pattern_words(value) or [str(value.pattern)]
        elif is_collection(value) and not isinstance(value, dict) and all(isinstance(w, str) for w in value):
            found += sorted(value) if isinstance(value, set | frozenset) else value
    return list(dict.fromkeys(found))


def library_call(node: ast.expr) -> tuple[str, list[ast.expr]]:
    """A call's name and arguments, so that `np.max(a)` and `a.max()` are alike. Nothing for a user's own."""
    match node:
        case ast.Call(ast.Attribute(owner, name), arguments):
            return name, [owner, *arguments]
        case ast.Call(ast.Constant(function), arguments):
            package = str(getattr(function, "__module__", "numpy")).partition(".")[0]
            if package in LIBRARIES:
                return getattr(function, "__name__", ""), arguments
    return "", []


def keyword_search(loop: ast.GeneratorExp | ast.ListComp) -> tuple[ast.expr, Any, bool] | None:
    """The text and the keywords of a loop that searches it, and whether the loop is over the keywords."""
    match loop.elt, loop.generators:
        case (ast.Constant(1), [ast.comprehension(ast.Name(item), items, [test])]) | (
            test,
            [ast.comprehension(ast.Name(item), items, [])],
        ):
            match test, items:
                case ast.Compare(ast.Name(name), [ast.In()], [text]), ast.Constant(words):
                    return (text, words, True) if name == item and is_collection(words) else None
                case ast.Compare(ast.Name(name), [ast.In()], [ast.Constant(words)]), split if name == item:
                    called, arguments = library_call(split)
                    return (
                        (arguments[0], words, False) if called == "split" and is_collection(words) else None
                    )
    return None


def pattern_words(pattern: Any) -> list[str]:
    """The words of a pattern that only lists some, such as "free|win.*prize"; none for any other."""
    if not isinstance(pattern, str | re.Pattern):
        return []
    text = re.sub(r"\\b|^\(\?i\)", "", str(getattr(pattern, "pattern", pattern)))
    text = re.sub(r"^\((?:\?:)?([^()]*)\)$", r"\1", text).replace(".*", " \u2026 ")
    words = text.split("|")
    is_plain = all(re.fullmatch(r"(?:[^\\.^$*+?()\[\]{}]|\\\W)+", word) for word in words)
    return [re.sub(r"\\(\W)", r"\1", word).strip(" \u2026") for word in words] if is_plain else []
