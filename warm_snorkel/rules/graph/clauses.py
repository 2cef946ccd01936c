"""A rule as the conditions that it tests, and the shortest list of clauses that gives its votes."""

import re
from typing import Any, NamedTuple

from warm_snorkel.utils.arrays import Votes


class Name(NamedTuple):
    kind: str  # "column", "parameter", "string", or "quantity" for a `RuleTrace`'s own text
    value: Any


class Condition(NamedTuple):
    """In each side, "{0}" stands for the first of the names, so that no name can be read as arithmetic."""

    left: str
    op: str  # "is" compares with a constant, and "eq" with anything else
    right: str = ""


Outcomes = dict[Condition, bool]
Clause = tuple[int, list[Outcomes]]  # a vote, and the ways to it


class Logic(NamedTuple):
    names: list[Name]
    paths: list[tuple[int, Outcomes]]  # a row takes exactly one
    votes: Votes  # that the paths give the rows


def clauses(logic: Logic) -> list[Clause]:
    """Give each class its clause. The first that a row meets decides, and with none the rule abstains."""
    conditions = list(dict.fromkeys(condition for _, path in logic.paths for condition in path))
    paths = [(vote, full) for vote, path in logic.paths if (full := _implied(path, conditions)) is not None]
    found: list[Clause] = []
    while votes := list(dict.fromkeys(vote for vote, _ in paths if vote >= 0)):
        found.append(min(((vote, _ways(vote, paths)) for vote in votes), key=_length))
        paths = [(vote, path) for vote, path in paths if vote != found[-1][0]]
    return found


def _implied(path: Outcomes, conditions: list[Condition]) -> Outcomes | None:
    """Add the outcomes that follow from a path's own; None if no row could take it."""
    full = dict(path)
    for true in filter(path.get, path):
        for other in conditions:
            if (_excludes(true, other) or _excludes(other, true)) and full.setdefault(other, False):
                return None
    return full


def _excludes(first: Condition, second: Condition) -> bool:
    if first.op == second.op:
        return first.op == "is" and first.left == second.left and first.right != second.right
    sides = f"{second.left} {second.right}"
    is_column = re.fullmatch(r"\{\d+\}", first.left) is not None
    # No test holds of a missing value, though `min` and `max` may pass over one.
    return first.op == "missing" and is_column and first.left in sides and not re.search("min|max", sides)


def _ways(vote: int, paths: list[tuple[int, Outcomes]]) -> list[Outcomes]:
    """Cut this vote's paths down to the outcomes that tell them from the other paths."""
    own = [path for each, path in paths if each == vote]
    others = [path for each, path in paths if each != vote]
    ways: list[Outcomes] = []
    for path in own:
        if not any(way.items() <= path.items() for way in ways):
            way = path
            for dropped in sorted(path, key=path.__getitem__):  # the negations first
                fewer = {each: holds for each, holds in way.items() if each != dropped}
                if all(any(other.get(each) is (not fewer[each]) for each in fewer) for other in others):
                    way = fewer
            ways.append(way)
    for way in list(ways):
        rest = [each for each in ways if each is not way]
        if all(any(each.items() <= path.items() for each in rest) for path in own):
            ways = rest
    return ways


def _length(clause: Clause) -> int:
    return sum(1 if holds else 3 for way in clause[1] for holds in way.values())
