"""Count how many values pass one threshold, without a branch for each value.

`sum(v > t for v in values) >= 2` is the single comparison "the second largest value > t".
"""

import dis
from collections.abc import Callable
from functools import lru_cache
from types import CodeType, GeneratorType
from typing import Any

from warm_snorkel.rules.proxies.paths import Counting, counting
from warm_snorkel.rules.proxies.scalar import is_stand_in
from warm_snorkel.rules.proxies.tally import Tally

# How a generator ends in `v > t for ...`, and in `1 for ... if v > t` (Python 3.11, then later ones).
# Any other ending is traced branch by branch, which is slower and as exact.
_ENDINGS: tuple[list[Any], ...] = (
    ["YIELD_VALUE"],
    ["POP_JUMP_BACKWARD_IF_FALSE", 1, "YIELD_VALUE"],
    ["POP_JUMP_IF_TRUE", "JUMP_BACKWARD", 1, "YIELD_VALUE"],
)


@lru_cache(maxsize=256)
def _counted_offset(code: CodeType) -> int | None:
    """Find the comparison whose outcome, and nothing else, adds one to a generator's sum."""
    steps = [step for step in dis.get_instructions(code) if step.opname not in ("NOT_TAKEN", "EXTENDED_ARG")]
    last = max((at for at, step in enumerate(steps) if step.opname == "COMPARE_OP"), default=None)
    if last is None:
        return None
    ending = [
        s.argval if s.opname in ("LOAD_CONST", "LOAD_SMALL_INT") else s.opname for s in steps[last + 1 :]
    ]
    return steps[last].offset if any(ending[: len(end)] == end for end in _ENDINGS) else None


def counting_sum(items: Any, /, start: Any = 0) -> Any:
    """Stand in for `sum`."""
    offset = _counted_offset(items.gi_code) if type(items) is GeneratorType else None
    if offset is None:
        return sum(items, start)
    site, tests = postponed = Counting((items.gi_code, offset), [])
    with counting(postponed):
        total = sum(items, start)  # the postponed comparisons add nothing yet
    if not tests:
        return total
    run, form, (_, *limit) = tests[0]
    alike = all(other is form and not any(map(_differ, leaves[1:], limit)) for _, other, leaves in tests)
    values = [leaves[0] for _, _, leaves in tests]
    ranked = _ranked(values, form.op in ("gt", "ge")) if alike and not is_stand_in(total) else None
    if ranked is None:
        return sum((int(run.test(form, leaves, site)) for _, form, leaves in tests), total)
    totals = [total + count for count in range(len(tests) + 1)]
    return Tally(totals, lambda count: run.test(form, (ranked(count - 1), *limit), site))


def _ranked(values: list[Any], descending: bool) -> Callable[[int], Any] | None:
    """Give a way to pick values by rank, or None for a mix of columns and constants."""
    columns = [value for value in values if is_stand_in(value)]
    if not columns:
        return sorted(values, reverse=descending).__getitem__
    if len(columns) < len(values):
        return None
    return lambda rank: columns[0].run.ranked(columns, rank, descending)


def _differ(a: Any, b: Any) -> bool:
    if is_stand_in(a) and is_stand_in(b):
        return a.key != b.key
    return is_stand_in(a) or is_stand_in(b) or a != b
