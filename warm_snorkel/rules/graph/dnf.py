"""Turn the paths to one vote into prime implicants, for every row at once.

Min over a path and max over paths is not Zadeh's logic: `a or b` has the paths `a` and `not a, b`.
Consensus (Tison's method) removes the `not a`. Each term carries the rows that it applies to.
"""

import numpy as np

from warm_snorkel.limits import MAX_BRANCHES
from warm_snorkel.rules.graph.errors import TooManyBranches
from warm_snorkel.rules.graph.trace import Term
from warm_snorkel.utils.arrays import Mask

Literals = frozenset[tuple[int, bool]]
Cube = tuple[int, int]  # the comparisons that must hold and must fail, as bits

_MAX_CUBES = 4 * MAX_BRANCHES


def prime_terms(paths: list[tuple[Literals, Mask]], size: int) -> list[Term]:
    """Give all the prime implicants of a union of paths."""
    if len(paths) == 1 and len(dict(paths[0][0])) == len(paths[0][0]):
        literals, mask = paths[0]
        return [Term(None if mask.all() else mask, tuple(sorted(literals)))]
    cubes: dict[Cube, int] = {}  # rows as the bits of an integer, where set operations are cheapest
    packed: dict[int, int] = {}
    for literals, mask in paths:
        true = sum(1 << at for at, outcome in literals if outcome)
        false = sum(1 << at for at, outcome in literals if not outcome)
        if id(mask) not in packed:
            packed[id(mask)] = int.from_bytes(np.packbits(mask, bitorder="little").tobytes(), "little")
        if not true & false:
            cubes[true, false] = _union(cubes.get((true, false), 0), packed[id(mask)])
    count = max(((true | false).bit_length() for true, false in cubes), default=0)
    cubes = _absorbed(cubes)
    for at in reversed(range(count)):
        if found := _consensus(cubes, 1 << at):
            for cube, rows in found.items():
                cubes[cube] = _union(cubes.get(cube, 0), rows)
            cubes = _absorbed(cubes)
    masks = {rows: _mask(rows, size) for rows in set(cubes.values())}
    terms = []
    for (true, false), rows in cubes.items():
        tested = [at for at in range(count) if (true | false) >> at & 1]
        terms.append(Term(masks[rows], tuple((at, bool(true >> at & 1)) for at in tested)))
    return sorted(terms, key=lambda term: term.literals)


def _union(rows: int, more: int) -> int:
    return more if not rows or rows is more else rows | more


def _consensus(cubes: dict[Cube, int], bit: int) -> dict[Cube, int]:
    holding = [(true ^ bit, false, rows) for (true, false), rows in cubes.items() if true & bit]
    failing = [(true, false ^ bit, rows) for (true, false), rows in cubes.items() if false & bit]
    found: dict[Cube, int] = {}
    for true, false, rows in holding:
        for other_true, other_false, other_rows in failing:
            if true & other_false or false & other_true:
                continue
            if both := rows if rows is other_rows else rows & other_rows:
                cube = (true | other_true, false | other_false)
                found[cube] = _union(found.get(cube, 0), both)
        if len(found) > 16 * _MAX_CUBES:
            raise TooManyBranches
    return found


def _absorbed(cubes: dict[Cube, int]) -> dict[Cube, int]:
    """Take from each term the rows that a shorter term already covers."""
    kept: dict[Cube, int] = {}
    for true, false in sorted(cubes, key=lambda cube: (cube[0] | cube[1]).bit_count()):
        rows = cubes[true, false]
        for (other_true, other_false), covered in kept.items():
            if other_true | true == true and other_false | false == false:
                rows = 0 if rows is covered else rows ^ (rows & covered)
                if not rows:
                    break
        if rows:
            kept[true, false] = rows
        if len(kept) > _MAX_CUBES:
            raise TooManyBranches
    return kept


def _mask(rows: int, size: int) -> Mask | None:
    if rows.bit_count() == size:
        return None
    packed = np.frombuffer(rows.to_bytes((size + 7) // 8, "little"), dtype=np.uint8)
    return np.unpackbits(packed, count=size, bitorder="little").view(bool)
