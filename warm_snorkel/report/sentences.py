"""A rule in plain words: "Votes disease when peak heart rate is under 131 (was 140)."

Whatever cannot be put exactly is put vaguely ("a test on text passes"), never wrongly. Results are `Markup`,
whose `format` and `join` escape the users' text.
"""

import ast
import re
from collections.abc import Iterable, Mapping, Sequence
from datetime import timedelta
from numbers import Integral, Real
from typing import Any

import pandas as pd
from markupsafe import Markup

from warm_snorkel.report import formatting
from warm_snorkel.report.bodies import Column, Parameter, Unreadable
from warm_snorkel.report.keywords import (
    is_collection,
    keyword_search,
    keywords_among,
    library_call,
    pattern_words,
)
from warm_snorkel.rules.expressions.printing import UNNAMED

MAX_CLAUSES = 8
MAX_KEYWORDS = 40

RELATIONS: dict[type, str] = {ast.Lt: "under", ast.LtE: "at most", ast.Gt: "over", ast.GtE: "at least"}
MIRRORED: dict[type, type] = {ast.Lt: ast.Gt, ast.LtE: ast.GtE, ast.Gt: ast.Lt, ast.GtE: ast.LtE}
NEGATED_RELATIONS: dict[type, str] = {
    ast.Lt: "not under",
    ast.LtE: "over",
    ast.Gt: "not over",
    ast.GtE: "under",
}
SIGNS = {ast.Add: "+", ast.Sub: "\u2212", ast.Mult: "\u00d7", ast.Div: "\u00f7", ast.Pow: "to the power"}
STATISTICS = {
    "max": "the largest value of",
    "min": "the smallest value of",
    "mean": "the average of",
    "median": "the median of",
    "std": "the standard deviation of",
    "var": "the variance of",
    "sum": "the sum of",
    "abs": "the absolute value of",
    "log": "the logarithm of",
    "sqrt": "the square root of",
    "len": "the length of",
}
CONVERSIONS = {"lower", "upper", "casefold", "strip", "str", "float", "list", "array", "asarray"}
MISSING_TESTS = {"isna": True, "isnull": True, "isnan": True, "notna": False, "notnull": False}

Clause = tuple[list[ast.expr], int]  # conditions that must all hold, and the vote; the first match decides


def listed(items: Sequence[Markup], conjunction: str) -> Markup:
    """ "a, b and c"."""
    *first, last = items
    return Markup("{} {} {}").format(Markup(", ").join(first), conjunction, last) if first else last


def columns_in(node: ast.AST) -> list[str]:
    parts = [node] if isinstance(node, Column) else ast.iter_child_nodes(node)
    found = ([part.id] if isinstance(part, Column) else columns_in(part) for part in parts)
    return list(dict.fromkeys(name for names in found for name in names))


class Wording:
    """Words one rule. `changes` holds its rows of `changes()` by parameter; `names` renames columns."""

    def __init__(self, classes: Sequence[str], names: Mapping[str, str], changes: Mapping[str, Any]) -> None:
        self._classes, self._names, self._changes = classes, names, changes
        self._items: dict[str, Markup] = {}  # what each loop variable stands for
        self._compared: dict[str, set[Markup]] = {}  # with each parameter, in the sentence so far

    def rule(self, body: ast.expr) -> Markup:
        """The whole rule. Raises `Unreadable` unless each branch ends in a fixed vote."""
        clauses = self._clauses(body)
        while clauses and clauses[-1][1] < 0:
            clauses.pop()
        if not clauses or len(clauses) > MAX_CLAUSES:
            raise Unreadable
        guards = []
        while clauses[0][1] < 0:
            guards.append(_joined(ast.And(), clauses.pop(0)[0]))
        text = Markup()
        for conditions, vote in clauses:
            action = Markup("votes {}").format(self.vote(vote)) if vote >= 0 else Markup("does not vote")
            if conditions:
                action += " when " + self._condition(_joined(ast.And(), conditions))
            elif not text:
                action += "" if guards else " on every row"
            text += Markup(" Otherwise it {}.").format(action) if text else "V" + action[1:] + "."
        if guards:
            exceptions = self._condition(_joined(ast.Or(), guards))
            if not clauses[0][0]:
                return text[:-1] + " unless " + exceptions + "."
            text += " It does not vote when " + exceptions + "."
        return text

    def score(self, label: int, columns: Sequence[str]) -> Markup:
        """A rule with `label=`."""
        return Markup("Votes {} when a score{} reaches one half.").format(
            self.vote(label), self._from(" computed from", columns)
        )

    def outline(self, votes: Sequence[int], columns: Sequence[str], keywords: Sequence[Any]) -> Markup:
        """What can be said of a rule whose body cannot be read."""
        action = " " + listed([self.vote(vote) for vote in votes], "or") if votes else ""
        text = Markup("Votes{}{}.").format(action, self._from(" on the basis of", columns))
        if keywords:
            text += " Its keywords: " + self._keywords(keywords, "and") + "."
        return text if votes or columns or keywords else Markup()

    def compared_with(self, parameter: str, formula: str) -> Markup | None:
        """A threshold's quantity as the sentence put it, or else the model's `formula` for it."""
        worded = self._compared.get(parameter, set())
        if len(worded) == 1:
            return next(iter(worded))
        return None if formula == UNNAMED else self.column(formula)

    def vote(self, class_id: int) -> Markup:
        return Markup('<span class="vote c{}"><bdi>{}</bdi></span>').format(
            class_id % 8, self._classes[class_id]
        )

    def column(self, name: str) -> Markup:
        return Markup('<bdi class="column">{}</bdi>').format(formatting.column_name(name, self._names))

    def _clauses(self, node: ast.expr) -> list[Clause]:
        match node:
            case ast.IfExp(test, body, orelse):
                first = [([test, *conditions], vote) for conditions, vote in self._clauses(body)]
                return first + self._clauses(orelse)
            case ast.Constant(vote) if isinstance(vote, Integral) and -1 <= vote < len(self._classes):
                return [([], int(vote))]
            case ast.Call(ast.Constant(convert), [inner]) if convert is int or convert is bool:
                return self._clauses(inner)
        if _is_test(node):
            return [([node], 1), ([], 0)]
        raise Unreadable

    def _condition(self, node: ast.expr, holds: bool = True, within: bool | None = None) -> Markup:
        """`within` tells whether the enclosing list is joined by "and"."""
        match node:
            case ast.UnaryOp(ast.Not(), inner):
                return self._condition(inner, not holds, within)
            case ast.BinOp(left, ast.BitAnd() | ast.BitOr() as op, right) if _is_test(node):
                both = _joined(ast.And() if isinstance(op, ast.BitAnd) else ast.Or(), [left, right])
                return self._condition(both, holds, within)
            case ast.BoolOp(op, parts):
                every = isinstance(op, ast.And) == holds
                text = Markup(" and " if every else " or ").join(
                    self._condition(p, holds, every) for p in parts
                )
                return text if within in (None, every) else "(" + text + ")"
            case ast.Compare(low, [ast.Lt() | ast.LtE(), ast.Lt() | ast.LtE()], [middle, high]):
                sides = self._sides(middle, low, high)
                return Markup("{1} {0} between {2} and {3}").format(_verb("is", holds), *sides)
            case ast.Compare(left, [op], [right]):
                if words := self._comparison(left, type(op), right, holds):
                    return words
            case Column():
                return self._quantity(node) + (" is true" if holds else " is false")
        return self._called_test(node, holds) or Markup("a test{} {}").format(
            self._from(" on", columns_in(node)) + self._with_keywords(node), "passes" if holds else "fails"
        )

    def _comparison(self, left: ast.expr, op: type, right: ast.expr, holds: bool) -> Markup | None:
        if op in (ast.NotEq, ast.NotIn, ast.IsNot):
            op, holds = {ast.NotEq: ast.Eq, ast.NotIn: ast.In, ast.IsNot: ast.Is}[op], not holds
        if op is ast.In:
            if isinstance(left, ast.Constant):
                return self._contains(right, [left.value], holds)
            if isinstance(right, ast.Constant) and is_collection(right.value):
                options = self._keywords(right.value, "or")
                return Markup("{} {} {}").format(self._quantity(left), _verb("is", holds), options)
            return None
        if columns_in(right) and not columns_in(left):
            left, op, right = right, MIRRORED.get(op, op), left
        if isinstance(right, ast.Constant) and right.value is None:
            return self._called_test(left, not holds) or self._missing(left, holds)
        if op is ast.Eq and isinstance(left, Column) and isinstance(right, Column) and left.id == right.id:
            return self._missing(left, not holds)
        relation = (RELATIONS if holds else NEGATED_RELATIONS).get(op)
        verb = f"is {relation}" if relation else _verb("is", holds)
        return Markup("{1} {0} {2}").format(verb, *self._sides(left, right))

    def _sides(self, subject: ast.expr, *limits: ast.expr) -> list[Markup]:
        quantity = self._quantity(subject)
        for limit in limits:
            if isinstance(limit, Parameter) and not self._items:
                self._compared.setdefault(limit.id, set()).add(quantity)
        return [quantity, *map(self._quantity, limits)]

    def _called_test(self, node: ast.expr, holds: bool) -> Markup | None:
        match library_call(node):
            case "bool", [inner]:
                return self._condition(inner, holds)
            case name, [inner] if name in MISSING_TESTS:
                return self._missing(inner, MISSING_TESTS[name] == holds)
            case "has_word", [text, ast.Constant(str(word))]:
                return self._contains(text, [word], holds)
            case "startswith" | "endswith" as name, [text, ast.Constant(ends)]:
                verb = _verb(name.removesuffix("with"), holds)
                options = self._keywords(ends if is_collection(ends) else [ends], "or")
                return Markup("{} {} with {}").format(self._quantity(text), verb, options)
            case "search" | "findall" | "match" | "fullmatch" as name, [ast.Constant(pattern), text, *_]:
                if (words := pattern_words(pattern)) and name in ("search", "findall"):
                    return self._contains(text, words, holds)
                if isinstance(pattern, str | re.Pattern):
                    return Markup("{} {} the pattern <code><bdi>{}</bdi></code>").format(
                        self._quantity(text), _verb("fits", holds), getattr(pattern, "pattern", pattern)
                    )
            case "any" | "all" as name, [ast.GeneratorExp() | ast.ListComp() as loop]:
                if (search := keyword_search(loop)) and (name == "any" or (holds and search[2])):
                    return self._contains(search[0], search[1], holds, "or" if name == "any" else "and")
                if holds and (test := self._for_each(loop, "some" if name == "any" else "every")):
                    return test
            case "any" | "all" as name, [test] if holds:
                return self._elementwise(test, "some" if name == "any" else "every")
            case "between", [value, low, high]:
                return self._condition(ast.Compare(low, [ast.LtE(), ast.LtE()], [value, high]), holds)
        return None

    def _elementwise(self, test: ast.expr, quantifier: str) -> Markup | None:
        """A test of a column whose cells are arrays."""
        columns = columns_in(test)
        if not _is_test(test) or len(columns) != 1:
            return None
        self._items[columns[0]] = Markup("{} value of {}").format(quantifier, self.column(columns[0]))
        match test:
            case ast.Compare():
                words = self._condition(test)
            case ast.BinOp(ast.Compare(Column(), [ast.Gt() | ast.GtE()], [low]), ast.BitAnd(), upper) if (
                isinstance(upper, ast.Compare)
                and isinstance(upper.ops[0], ast.Lt | ast.LtE)
                and isinstance(upper.left, Column)
            ):
                words = self._condition(
                    ast.Compare(low, [ast.Lt(), ast.Lt()], [upper.left, upper.comparators[0]])
                )
            case _:
                words = Markup()
        del self._items[columns[0]]
        return words or None

    def _for_each(self, loop: ast.GeneratorExp | ast.ListComp, quantifier: str) -> Markup | None:
        match loop.elt, loop.generators:
            case ast.Compare(_, [_], _), [ast.comprehension(ast.Name(item), items, [])] if columns_in(items):
                self._items[item] = Markup("{} value of {}").format(quantifier, self._quantity(items))
                words = self._condition(loop.elt)
                del self._items[item]
                return words
        return None

    def _contains(self, text: ast.expr, words: Iterable[Any], holds: bool, conjunction: str = "or") -> Markup:
        while (inner := library_call(text))[0] in ("split", "set") and inner[1]:
            text = inner[1][0]
        return Markup("{} {} {}").format(
            self._quantity(text), _verb("contains", holds), self._keywords(words, conjunction)
        )

    def _missing(self, node: ast.expr, holds: bool) -> Markup:
        return Markup("{} {} missing").format(self._quantity(node), _verb("is", holds))

    def _quantity(self, node: ast.expr) -> Markup:
        match node:
            case Column(name):
                return self._items.get(name) or self.column(name)
            case ast.Subscript(Column(name), ast.Constant(int(at))):
                return self.column(f"{name}[{at}]")
            case ast.Compare():
                return "(1 if " + self._condition(node) + ")"
            case ast.Call(ast.Constant(kind), [], [ast.keyword(unit, amount)]) if (
                kind is timedelta or kind is pd.Timedelta
            ):
                return Markup("{} {}").format(self._quantity(amount), unit)
            case Parameter(name) if name in self._changes:
                change = self._changes[name]
                now = Markup('<b class="value">{}</b>').format(formatting.after(change))
                was = Markup(' <span class="was">(was {})</span>').format(formatting.before(change))
                return now if change.after == change.before else now + was
            case ast.Name(name) if name in self._items:
                return self._items[name]
            case ast.Constant(str() | Real() as value):
                return _literal(value)
            case ast.BinOp(left, op, right) if type(op) in SIGNS:
                sides = [self._operand(side, op) for side in (left, right)]
                return Markup("{1} {0} {2}").format(SIGNS[type(op)], *sides)
            case ast.UnaryOp(ast.USub() as sign, inner):
                return "\u2212" + self._operand(inner, sign)
            case ast.Attribute(ast.BinOp(end, ast.Sub(), start), "days"):
                return Markup("the number of days from {} to {}").format(*map(self._quantity, (start, end)))
        match library_call(node):
            case name, [inner] if name in CONVERSIONS:
                return self._quantity(inner)
            case "len", [inner] if (split := library_call(inner))[0] == "split" and len(split[1]) == 1:
                return "the number of words in " + self._quantity(split[1][0])
            case "count", [text, ast.Constant(str(word))]:
                return Markup("the number of {} in {}").format(_literal(word), self._quantity(text))
            case "sum", [ast.GeneratorExp() | ast.ListComp() as loop]:
                if search := keyword_search(loop):
                    words = self._keywords(search[1], "and")
                    return Markup("the number of keywords ({}) in {}").format(
                        words, self._quantity(search[0])
                    )
                if test := self._for_each(loop, "a"):
                    return "the number of times that " + test + ","
            case "sum" | "count_nonzero" | "mean" as name, [inner] if _is_test(inner):
                if test := self._elementwise(inner, "a"):
                    return f"the {'share' if name == 'mean' else 'number'} of times that " + test + ","
            case "round", [inner, *_]:
                return self._operand(inner, ast.Pow()) + " (rounded)"
            case name, [inner] if name in STATISTICS and not isinstance(
                inner, ast.GeneratorExp | ast.ListComp
            ):
                return Markup("{} {}").format(STATISTICS[name], self._operand(inner, ast.Pow()))
        return "a value" + self._from(" computed from", columns_in(node)) + self._with_keywords(node)

    def _operand(self, node: ast.expr, outer: ast.AST) -> Markup:
        """A quantity, in brackets unless it is clear where it ends."""
        text = self._quantity(node)
        if isinstance(node, ast.BinOp):
            binds_tighter = isinstance(node.op, ast.Mult | ast.Div | ast.Pow)
            is_clear = isinstance(outer, ast.Add) or (isinstance(outer, ast.Sub) and binds_tighter)
        else:
            is_clear = not (text.startswith(("the ", "a value ")) and isinstance(outer, ast.Mult | ast.Div))
        return text if is_clear else "(" + text + ")"

    def _from(self, lead: str, columns: Sequence[str]) -> Markup:
        return lead + " " + listed([self.column(name) for name in columns], "and") if columns else Markup()

    def _with_keywords(self, node: ast.expr) -> Markup:
        words = keywords_among(part.value for part in ast.walk(node) if isinstance(part, ast.Constant))
        return " (keywords: " + self._keywords(words, "and") + ")" if words else Markup()

    def _keywords(self, words: Any, conjunction: str) -> Markup:
        ordered = sorted(words, key=str) if isinstance(words, set | frozenset) else list(words)
        shown = [_literal(word) for word in ordered[:MAX_KEYWORDS]]
        if len(ordered) > len(shown):
            shown.append(Markup("{:,} more").format(len(ordered) - len(shown)))
        return listed(shown, conjunction)


def _literal(value: Any) -> Markup:
    if isinstance(value, Real) and not isinstance(value, bool):
        return Markup('<b class="value">{}</b>').format(f"{float(value):.12g}")
    return Markup('<span class="keyword">\u201c<bdi>{}</bdi>\u201d</span>').format(value)


def _verb(verb: str, holds: bool) -> str:
    return verb if holds else "is not" if verb == "is" else f"does not {verb.removesuffix('s')}"


def _joined(op: ast.boolop, parts: list[ast.expr]) -> ast.expr:
    return ast.BoolOp(op, parts) if parts[1:] else parts[0]


def _is_test(node: ast.expr) -> bool:
    """Whether this gives true or false, so that as a vote it is class 1 or class 0."""
    match node:
        case ast.BoolOp(_, parts):
            return all(map(_is_test, parts))
        case ast.BinOp(left, ast.BitAnd() | ast.BitOr(), right):
            return _is_test(left) and _is_test(right)
        case ast.Compare() | ast.UnaryOp(ast.Not()):
            return True
    return library_call(node)[0] in (
        "any",
        "all",
        "bool",
        "startswith",
        "endswith",
        "has_word",
        "between",
        *MISSING_TESTS,
    )
