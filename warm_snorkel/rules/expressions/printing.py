"""Write expressions for people: "weight / height ** 2". What cannot be named exactly is `UNNAMED`."""

import ast
import dis
import linecache
import re
from collections.abc import Collection
from itertools import islice
from types import CodeType
from typing import Any

from warm_snorkel.rules.expressions.array_eval import REDUCTIONS
from warm_snorkel.rules.expressions.expression import Input, Step, Vector
from warm_snorkel.rules.expressions.operations import ARITHMETIC

Site = tuple[CodeType, int]  # a function, and the offset of one of its instructions

UNNAMED = "a computed value"
_LONGEST = 80
_TIGHTNESS = {"+": 1, "-": 1, "*": 2, "/": 2, "//": 2, "%": 2, "**": 4}


def number_text(value: Any, digits: int = 6) -> str:
    return f"{float(value):.{digits}g}"


def exact_text(value: Any) -> str:
    """Write a number with all the digits that it needs."""
    return repr(float(value)).removesuffix(".0")


def ordinal(rank: int) -> str:
    """Give the start of "2nd largest"; nothing for the first."""
    suffix = "th" if rank // 10 % 10 == 1 else {1: "st", 2: "nd", 3: "rd"}.get(rank % 10, "th")
    return "" if rank == 1 else f"{rank}{suffix} "


def operation_text(op: str, *args: str) -> str:
    """Join the texts of an operation's arguments, with only the brackets that are needed."""
    if UNNAMED in args:
        return UNNAMED
    if op in ARITHMETIC:
        symbol = ARITHMETIC[op]
        tightness = _TIGHTNESS[symbol]
        left = _bracketed(args[0], tightness + 1 if op == "pow" else tightness)
        text = f"{left} {symbol} {_bracketed(args[1], tightness + 1)}"
    elif op == "neg":
        text = f"-{_bracketed(args[0], 3)}"
    else:
        text = args[0] if op == "float" else f"{op.removesuffix('_digits')}({', '.join(args)})"
    return text if len(text) <= _LONGEST else UNNAMED


def _bracketed(text: str, tightness: int) -> str:
    outer, found = text, 1
    while found:
        outer, found = re.subn(r"\([^()]*\)", "", outer)
    is_loose = any(_TIGHTNESS[sign] < tightness for sign in re.findall(r"\*\*|//|[-+*/%]", outer))
    return f"({text})" if is_loose else text


def step_texts(steps: list[Step], inputs: list[Input], names: dict[int, str]) -> list[str]:
    """Write out every step but the last."""
    texts: list[str] = []
    for op, args, detail, _, _ in steps[:-1]:
        if op == "parameter":
            texts.append(names[detail])
        elif op == "input":
            entry = inputs[detail]
            is_array = entry.per_row or type(entry.values) is Vector or getattr(entry.values, "ndim", 0)
            texts.append(entry.text or (UNNAMED if is_array else exact_text(entry.values)))
        elif op in ("block", "torch", "expand", *REDUCTIONS):
            texts.append(UNNAMED)
        else:
            texts.append(operation_text(op, *(texts[at] for at in args)))
    return texts


def compared_source(
    site: Site, parameters: Collection[str], row_name: str, columns: Collection[Any], edited: bool
) -> str | None:
    """Quote what the source compares with a bare parameter, unless its names could mislead.

    A local variable may hold anything, and so may the `columns` of a row that was `edited`. A bare column
    is named elsewhere, by its values.
    """
    code, offset = site
    first, last, start, end = next(islice(code.co_positions(), offset // 2, None))
    if first is None or last is None:
        return None
    lines = [line.encode() for line in linecache.getlines(code.co_filename)[first - 1 : last]]
    if not lines:
        return None
    lines[-1] = lines[-1][:end]
    lines[0] = lines[0][start:]
    try:
        node = ast.parse(b"(" + b"".join(lines) + b")", mode="eval").body
    except SyntaxError:
        return None
    if not isinstance(node, ast.Compare):
        return None
    sides = [side for side in (node.left, *node.comparators) if not _is_limit(side, parameters)]
    if len(sides) != 1 or not isinstance(sides[0], ast.Call | ast.BinOp | ast.Attribute | ast.Subscript):
        return None
    row = _WithoutRow(row_name)
    text = ast.unparse(row.visit(sides[0]))
    edited |= any(step.opname in ("STORE_ATTR", "STORE_SUBSCR") for step in dis.get_instructions(code))
    has_locals = row.others & {*code.co_varnames, *code.co_cellvars, *code.co_freevars}
    if has_locals or text in columns or (edited and any(name in columns for name in row.read)):
        return None
    return text if len(text) <= _LONGEST else None


def _is_limit(node: ast.expr, parameters: Collection[str]) -> bool:
    """Whether this is a constant, or a parameter such as `limit` or `limits["old"]`."""
    while isinstance(node, ast.Subscript):
        node = node.value
    return isinstance(node, ast.Constant) or (isinstance(node, ast.Name) and node.id in parameters)


class _WithoutRow(ast.NodeTransformer):
    """Turns `x.age` and `x["age"]` into `age`."""

    def __init__(self, row_name: str) -> None:
        self._row_name = row_name
        self.read: set[str] = set()
        self.others: set[str] = set()  # the names that are not the row's

    def visit(self, node: ast.AST) -> Any:
        match node:
            case (
                ast.Attribute(value=ast.Name(id=row), attr=column)
                | ast.Subscript(value=ast.Name(id=row), slice=ast.Constant(value=str(column)))
            ) if row == self._row_name:
                self.read.add(column)
                return ast.Name(id=column)
            case ast.Name(id=name):
                self.others.add(name)
        return self.generic_visit(node)
