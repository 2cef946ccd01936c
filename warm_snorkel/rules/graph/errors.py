"""Graph breaks: how a proxy says that it cannot imitate something."""

from collections.abc import Iterable
from typing import Any

from warm_snorkel.errors import RuleError
from warm_snorkel.utils.names import listing


class GraphBreak(BaseException):
    """Not an `Exception`, so that a body's own handlers let it through."""

    def __init__(self, why: str = "", param_indices: Iterable[int] = (), columns: Iterable[Any] = ()) -> None:
        super().__init__(why)
        self.why = why
        self.param_indices = frozenset(param_indices)
        self.columns = frozenset(columns)


class TooManyBranches(GraphBreak):
    """The body has more branches than the limit."""


class NeedsSeries(GraphBreak):
    """The body does more with its row than read cells."""


class Unrefinable(RuleError):
    """A parameter is used in a way that refinement cannot follow."""

    param_indices: frozenset[int] = frozenset()  # empty if it is not known which


def unrefinable(rule: str, names: Iterable[str], why: str, fix: str) -> Unrefinable:
    """Build the error for some parameters of a rule, given by name."""
    listed = listing(dict.fromkeys(names), 6)
    return Unrefinable(
        f"Rule {rule!r} cannot refine {listed or 'its score'}: {why}. {fix}. "
        "A value that should stay fixed belongs in resources."
    )
