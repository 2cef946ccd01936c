"""Write expressions for people: "weight / height ** 2"."""

import ast
import linecache
from collections.abc import Collection
from itertools import islice
from types import CodeType
from typing import Any

from warm_snorkel.rules.expressions.array_eval import REDUCTIONS
from warm_snorkel.rules.expressions.expression import Input, Step, Vector
from warm_snorkel.rules.expressions.operations import ARITHMETIC, COMPARISONS

Site = tuple[CodeType, int]  # a function, and the offset of one of its instructions

UNNAMED = "value"
_LONGEST = 80
_INFIX = {**COMPARISONS, "and": "and", "or": "or"}
_TIGHTNESS = {"+": 1, "-": 1, "*": 2, "/": 2, "//": 2, "%": 2, "**": 4}


def number_text(value: Any) -> str:
    return f"{float(value):.6g}"


def ordinal(rank: int) -> str:
    """Give the start of "2nd largest"; nothing for the first."""
    suffix = "th" if rank // 10 % 10 == 1 else {1: "st", 2: "nd", 3: "rd"}.get(rank % 10, "th")
    return "" if rank == 1 else f"{rank}{suffix} "


def operation_text(op: str, *args: str) -> str:
    """Join the texts of an operation's arguments, with only the brackets that are needed."""
    if op in ARITHMETIC:
        symbol = ARITHMETIC[op]
        tightness = _TIGHTNESS[symbol]
        text = (
            f"{_bracketed(args[0], tightness + (op == 'pow'))} {symbol} {_bracketed(args[1], tightness + 1)}"
        )
    elif op in _INFIX:
        text = f"({args[0]} {_INFIX[op]} {args[1]})"
    elif op in REDUCTIONS:  # the mask says more than the nameless arrays do
        text = f"{op} where {args[0]}" if args[0] != UNNAMED else f"{op}({args[-1]})"
    elif op == "neg":
        text = f"-{_bracketed(args[0], 3)}"
    else:
        text = args[0] if op in ("float", "expand") else f"{op.removesuffix('_digits')}({', '.join(args)})"
    return text if len(text) <= _LONGEST else UNNAMED


def _bracketed(text: str, tightness: int) -> str:
    depth = 0
    for word in text.split(" "):
        if depth == 0 and _TIGHTNESS.get(word, tightness) < tightness:
            return f"({text})"
        depth += word.count("(") - word.count(")")
    return text


def step_texts(steps: list[Step], inputs: list[Input], names: dict[int, str]) -> list[str]:
    """Write out every step but the last."""
    texts: list[str] = []
    for op, args, detail, _, _ in steps[:-1]:
        if op == "parameter":
            texts.append(names[detail])
        elif op == "input":
            entry = inputs[detail]
            is_array = entry.per_row or type(entry.values) is Vector or getattr(entry.values, "ndim", 0)
            texts.append(entry.text or (UNNAMED if is_array else number_text(entry.values)))
        elif op in ("block", "torch"):
            texts.append(UNNAMED)
        else:
            texts.append(operation_text(op, *(texts[at] for at in args)))
    return texts


def compared_source(site: Site, parameters: Collection[str], row_name: str) -> str | None:
    """Quote the one side of a comparison that names no parameter, if the source is at hand."""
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
    sides = [
        side
        for side in (node.left, *node.comparators)
        if not isinstance(side, ast.Constant) and not _mentions(side, parameters)
    ]
    if len(sides) > 1:  # the other side holds a parameter under a local name
        sides = [side for side in sides if _mentions(side, [row_name])]
    return ast.unparse(_WithoutRow(row_name).visit(sides[0]))[:_LONGEST] if len(sides) == 1 else None


def _mentions(node: ast.AST, names: Collection[str]) -> bool:
    return any(isinstance(part, ast.Name) and part.id in names for part in ast.walk(node))


class _WithoutRow(ast.NodeTransformer):
    """Turns `x.age` and `x["age"]` into `age`."""

    def __init__(self, row_name: str) -> None:
        self._row_name = row_name

    def visit(self, node: ast.AST) -> Any:
        match node:
            case (
                ast.Attribute(value=ast.Name(id=row), attr=column)
                | ast.Subscript(value=ast.Name(id=row), slice=ast.Constant(value=str(column)))
            ) if row == self._row_name:
                return ast.Name(id=column)
        return self.generic_visit(node)
