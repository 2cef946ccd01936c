"""What Active WeaSuL and Nashaat's method have in common: votes alone, and declared dependencies."""

from collections.abc import Iterable, Mapping
from numbers import Integral
from typing import Any, Self

import numpy as np
from snorkel.labeling import LabelingFunction

from warm_snorkel.errors import WarmError
from warm_snorkel.model import ActiveLabelModel
from warm_snorkel.model.active.classes import Classes
from warm_snorkel.model.data.pool import Pool
from warm_snorkel.utils.arrays import Positions

Dependencies = Iterable[Iterable[LabelingFunction | str | int]]


class CovarianceLabelModel(ActiveLabelModel):
    _settings = (*ActiveLabelModel._settings, "dependencies", "normalize")

    def __init__(
        self, cardinality: int = 2, *, dependencies: Dependencies = (), normalize: bool = True, **others: Any
    ) -> None:
        super().__init__(cardinality, **others)
        if self.features:
            raise WarmError(
                f"{self._kind()} learns from the rules alone. "
                "Drop the features, or use the default method or ASTRA."
            )
        self.normalize = bool(normalize)
        self._check_cardinality()
        names = None if self.lfs is None else [lf.name for lf in self.lfs]
        self.dependencies = _declared(dependencies, names)

    def with_classes(self, classes: Classes, merged: Mapping[Any, str] | None = None) -> Self:
        """`ActiveLabelModel.with_classes`, if the formula allows so many."""
        model = super().with_classes(classes, merged)
        model._check_cardinality()
        return model

    def _check_cardinality(self) -> None:
        if not self.normalize and self.cardinality != 2:
            raise WarmError("normalize=False is the published formula, which is for two classes only.")

    def _cliques(self, pool: Pool) -> list[Positions]:
        """The declared groups by position. The posterior needs them disjoint, so overlapping ones join."""
        names = None if self._reader.given is None else [lf.name for lf in self._reader.given.lfs]
        cliques: list[set[int]] = []
        for group in self.dependencies:
            rules = {int(pool.order[_position(rule, names, len(pool.order))]) for rule in group}
            rules = rules.union(*(other for other in cliques if other & rules))
            cliques = [*(other for other in cliques if not other & rules), rules]
        return [np.array(rules, np.intp) for rules in sorted(map(sorted, cliques)) if len(rules) > 1]

    def _warn_of_matrix(self) -> None:
        """A frame would tell these methods no more."""


def _declared(dependencies: Any, names: list[str] | None) -> tuple[tuple[str | int, ...], ...]:
    """By name where the rules have names, since a loaded model may list them in another order."""
    groups = list(dependencies) if isinstance(dependencies, Iterable) else [dependencies]
    if any(isinstance(group, str) or not isinstance(group, Iterable) for group in groups):
        raise WarmError(
            f"dependencies is a list of groups of rules, such as [('first', 'second')], not {dependencies!r}."
        )
    if names is None:
        return tuple(tuple(_position(rule, None, None) for rule in group) for group in groups)
    return tuple(tuple(names[_position(rule, names, len(names))] for rule in group) for group in groups)


def _position(rule: Any, names: list[str] | None, n_rules: int | None) -> int:
    rule = rule.name if isinstance(rule, LabelingFunction) else rule
    if isinstance(rule, str) and names is not None and rule in names:
        return names.index(rule)
    if isinstance(rule, Integral) and int(rule) >= 0 and (n_rules is None or int(rule) < n_rules):
        return int(rule)
    expected = "its column in the vote matrix" if names is None else "its name or its position in `lfs`"
    raise WarmError(f"dependencies lists {rule!r}, which is not one of the rules. Give {expected}.")
