"""Rules that were written for other classes than the model now has. Their votes are translated."""

from dataclasses import replace
from typing import Any

import numpy as np
from snorkel.labeling import LabelingFunction
from snorkel.types import DataPoint

from warm_snorkel.errors import RuleError
from warm_snorkel.rules import RuleTrace
from warm_snorkel.rules.graph.trace import Term
from warm_snorkel.rules.lf.votes import ABSTAIN, as_class
from warm_snorkel.utils.arrays import Floats

GONE = -1
Renumbering = dict[str, int]  # the classes that a rule was written for, in order, each with its id now


class RenumberedRule(LabelingFunction):
    """Such a rule outside the model, for any applier. A model takes it apart again, to trace `rule`."""

    def __init__(self, rule: LabelingFunction, renumbering: Renumbering) -> None:
        self.__dict__.update(vars(rule))
        self.rule, self.renumbering, self._ids = rule, renumbering, list(renumbering.values())
        if getattr(rule, "label", None) is not None:
            self.label = self._ids[rule.label]

    def __call__(self, x: DataPoint) -> int:
        vote = as_class(self.name, self.rule(x))
        return ABSTAIN if vote == ABSTAIN else _translated(self.name, vote, self.renumbering, self._ids)

    def __reduce__(self) -> tuple[Any, ...]:
        return RenumberedRule, (self.rule, self.renumbering)


def as_written(lf: LabelingFunction) -> LabelingFunction:
    return lf.rule if isinstance(lf, RenumberedRule) else lf


def renumbered_trace(name: str, trace: RuleTrace, renumbering: Renumbering, cardinality: int) -> RuleTrace:
    ids, terms = list(renumbering.values()), dict[int, tuple[Term, ...]]()
    for vote, own in trace.terms.items():
        now = _translated(name, vote, renumbering, ids)
        terms[now] = terms.get(now, ()) + own
    shares = trace.probabilities
    if shares is not None:
        if shares.shape[1] != len(ids):
            raise RuleError(
                f"Rule {name!r} returned {shares.shape[1]} probabilities, but was written for {len(ids)} "
                "classes. Return one for each of those."
            )
        shares = _regrouped(shares, np.array(ids), cardinality)
    return replace(trace, terms=dict(sorted(terms.items())), probabilities=shares)


def _translated(name: str, vote: int, renumbering: Renumbering, ids: list[int]) -> int:
    if vote >= len(ids):
        raise RuleError(f"Rule {name!r} votes {vote}, but was written for the classes 0 to {len(ids) - 1}.")
    if ids[vote] == GONE:
        raise RuleError(
            f"Rule {name!r} votes for {list(renumbering)[vote]!r}, which is no longer a class. "
            "Keep or merge that class, or mend the rule."
        )
    return ids[vote]


def _regrouped(shares: Floats, ids: np.ndarray, cardinality: int) -> Floats:
    """Merged classes add up. The rule knows nothing of an added class, which gets an even share."""
    goes_to = (ids[:, None] == np.arange(cardinality)).astype(np.float32)
    is_added, kept = ~goes_to.any(axis=0), shares @ goes_to
    kept *= (1 - is_added.mean()) / kept.sum(axis=1, keepdims=True)
    return kept + (is_added / cardinality).astype(np.float32)
