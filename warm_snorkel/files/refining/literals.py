"""Find the literal in a rules file that each parameter's number comes from, and replace it.

The file is run with each likely literal as a number that knows its place in the source. That follows it
through constants, dicts, loops and helper functions, wherever Python hands it on unchanged.
"""

import ast
import io
import tokenize
from collections.abc import Callable, Collection, Mapping
from itertools import accumulate
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from warm_snorkel.errors import WarmError
from warm_snorkel.files.rules_file import rules_in, run_rules
from warm_snorkel.rules import ParameterSet
from warm_snorkel.rules.lf.param import leaves_of, numbers_in

CONVERTERS = frozenset(
    {"array", "asarray", "tensor", "as_tensor", "Tensor", "float", "float32", "float64", "int"}
)


class Literal(NamedTuple):
    """A number in the source, with its sign. Lines count from 1, and columns in bytes of UTF-8."""

    line: int
    column: int
    end_line: int
    end_column: int
    is_whole: bool


def find_literals(path: Path, parameters: ParameterSet) -> dict[int, Literal]:
    """By parameter index, for the numbers that are written out in the file."""
    places: dict[int, tuple[Any, Any]] = {}  # by the id of an object, which is kept so that the id lasts

    def mark(value: float, place: tuple[int, int, int, int]) -> float:
        marked = _Whole(value) if isinstance(value, int) else _Real(value)
        places[id(marked)] = marked, Literal(*place, isinstance(value, int))
        return marked

    def place_of(value: Any) -> list[Literal | None]:
        if isinstance(value, list | tuple):
            return [place for item in value for place in place_of(item)]
        found = places.get(id(value), (None, None))[1]
        return found if isinstance(found, list) else [found]

    def convert(function: Callable[..., Any], value: Any, *arguments: Any, **keywords: Any) -> Any:
        result = function(value, *arguments, **keywords)
        if type(result) is int:  # small ones are shared
            result = _Whole(result)
        places[id(result)] = result, place_of(value)
        return result

    tree = ast.fix_missing_locations(_Marker(parameters.initial).visit(ast.parse(path.read_bytes())))
    try:
        marked = ParameterSet(rules_in(path, run_rules(path, tree, {"_mark": mark, "_convert": convert})))
    except WarmError:
        return {}
    if not np.array_equal(marked.initial, parameters.initial):
        return {}
    found: dict[int, Literal] = {}
    for rule, lf in enumerate(marked.lfs):
        for name, own in marked.indices(rule).items():
            leaves = [leaf for _, leaf in leaves_of(lf.params[name]) if _is_refinable(leaf)]
            literals = place_of(leaves)
            if len(literals) == len(own) and not (name in lf.declared and lf.declared[name].by_position):
                found |= {at: each for at, each in zip(own, literals, strict=True) if each}
    return found


def with_numbers(source: bytes, numbers: Mapping[Literal, float]) -> bytes:
    """The source with these literals replaced, and every other byte as it was."""
    encoding = tokenize.detect_encoding(io.BytesIO(source).readline)[0]
    text = source.decode(encoding).encode()
    starts = [0, 0, *accumulate(map(len, text.splitlines(keepends=True)))]
    for literal, number in sorted(numbers.items(), reverse=True):
        spelled = repr(int(number) if literal.is_whole and number.is_integer() else number).encode()
        start, end = starts[literal.line] + literal.column, starts[literal.end_line] + literal.end_column
        text = text[:start] + spelled + text[end:]
    return text.decode().encode(encoding)


def _is_refinable(leaf: Any) -> bool:
    numbers = numbers_in(leaf)
    return numbers is not None and bool(np.isfinite(numbers).all())


class _Whole(int):
    pass


class _Real(float):
    pass


class _Marker(ast.NodeTransformer):
    def __init__(self, values: Collection[float]) -> None:
        self.values = np.unique(np.asarray(values))

    def visit(self, node: ast.AST) -> Any:
        match node:
            case ast.pattern():
                return node
            case ast.Constant(int() | float()) | ast.UnaryOp(
                ast.USub() | ast.UAdd(), ast.Constant(int() | float())
            ):
                value = ast.literal_eval(node)
                # A float32 tensor holds its literal only roughly.
                is_near = np.isclose(self.values, float(value), rtol=1e-6, atol=0).any()
                if isinstance(value, bool) or not is_near:
                    return node
                place: Any = node.lineno, node.col_offset, node.end_lineno, node.end_col_offset
                return ast.Call(ast.Name("_mark", ast.Load()), [node, ast.Constant(place)], [])
            case ast.Call(ast.Name(name) | ast.Attribute(attr=name), [_, *_]) if name in CONVERTERS:
                self.generic_visit(node)
                return ast.Call(ast.Name("_convert", ast.Load()), [node.func, *node.args], node.keywords)
        return self.generic_visit(node)
