"""How a stand-in says that it cannot imitate something."""

from collections.abc import Iterable
from typing import Any

from warm_snorkel.errors import RuleError


class Refusal(BaseException):
    """Not an `Exception`, so that a body's own handlers let it through."""

    def __init__(self, why: str, *, param_indices: Iterable[int] = (), columns: Iterable[Any] = ()) -> None:
        super().__init__(why)
        self.why = why
        self.param_indices = frozenset(param_indices)
        self.columns = frozenset(columns)


class TooManyBranches(Refusal):
    """The body has more branches than the limit."""


class NeedsSeries(Refusal):
    """The body does more with its row than read cells."""


class Unrefinable(RuleError):
    """A parameter is used in a way that refinement cannot follow."""


def unrefinable(rule: str, names: Iterable[str], why: str) -> Unrefinable:
    """Build the error for some parameters of a rule, given by name."""
    quoted = [repr(name) for name in dict.fromkeys(names)]
    listed = ", ".join(quoted[:6]) + (f" and {len(quoted) - 6:,} more" if len(quoted) > 6 else "")
    return Unrefinable(
        f"Rule {rule!r} cannot refine {listed or 'its score'}: {why}. Use a parameter in arithmetic and "
        "compare it with <, <=, > or >=; move a fixed value from params to resources."
    )
