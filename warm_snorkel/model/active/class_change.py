"""From a model's classes to added, renamed, reordered or merged ones."""

from collections.abc import Iterable, Mapping
from typing import Any

import numpy as np

from warm_snorkel.errors import WarmError
from warm_snorkel.model.active.classes import Classes, Described, as_ids, by_id, checked_classes
from warm_snorkel.model.active.decisions import Costs
from warm_snorkel.model.data.renumbering import GONE
from warm_snorkel.utils.names import did_you_mean


class ClassChange:
    """`ids` has each old class's new id, or `GONE`. Classes without names keep their ids, unless merged."""

    def __init__(self, old: Described, cardinality: int, classes: Classes, merged: Any) -> None:
        new = checked_classes(() if classes is None else classes)
        places = {name: at for at, name in enumerate(new)}
        self.old_names = list(old) or [str(at) for at in range(cardinality)]
        kept = [places.get(name, GONE) for name in old] or [*range(len(new)), *[GONE] * cardinality]
        moves = _checked_moves({} if merged is None else merged, old, cardinality, new)
        self.ids = [moves.get(was, kept[was]) for was in range(cardinality)]
        # Whose cost and description a class has: its own, or else those of the first that went into it.
        heirs = sorted(range(cardinality), key=lambda was: self.ids[was] != kept[was])[::-1]
        self._sources = {self.ids[was]: was for was in heirs if self.ids[was] != GONE}
        if old and not isinstance(classes, Mapping):
            inherited = {now: old[self.old_names[was]] for now, was in self._sources.items()}
            new = {name: inherited.get(now) for name, now in places.items()}
        self.classes = new

    def check_kept(self, used: Iterable[int], what: str) -> None:
        if lost := [self.old_names[was] for was in used if self.ids[was] == GONE]:
            raise WarmError(
                f"The class {lost[0]!r} has {what}, but is not among the new classes. Keep it, or say what "
                f"it becomes: merged={{{lost[0]!r}: ...}}. {did_you_mean(lost[0], self.classes)}".strip()
            )

    def costs(self, costs: Costs) -> Costs:
        """Checked ones. In a matrix, an added class's errors cost as much as the mildest."""
        if isinstance(costs, Mapping):
            return {now: costs[was] for now, was in sorted(self._sources.items()) if was in costs}
        if not isinstance(costs, np.ndarray):
            return costs
        costs, now, was = costs - np.diag(costs)[:, None], list(self._sources), list(self._sources.values())
        matrix = costs[costs > 0].min() * (1 - np.eye(len(self.classes)))
        matrix[np.ix_(now, now)] = costs[np.ix_(was, was)]
        return matrix

    def options(self, stated: dict[str, Any]) -> dict[str, Any]:
        """Those of `fit`. Merged classes' shares add up, and an added class has the mean of the others'."""
        if "class_balance" not in stated:
            return stated
        shares = np.bincount(np.add(self.ids, 1), stated["class_balance"], len(self.classes) + 1)[1:]
        shares[shares == 0] = shares[shares > 0].mean() if shares.any() else 1
        return stated | {"class_balance": tuple(shares.tolist())}


def _checked_moves(merged: Any, old: Described, cardinality: int, new: Described) -> dict[int, int]:
    if not isinstance(merged, Mapping):
        raise WarmError(f"merged maps old classes to new ones, as in {{'old': 'kept'}}; it is {merged!r}.")
    moves = by_id(merged, old or [str(at) for at in range(cardinality)], "merged")
    moves = dict(zip(moves, as_ids(moves.values(), new, "merged"), strict=True))
    for was, now in moves.items():
        if was not in range(cardinality) or now not in range(len(new)):
            raise WarmError(f"merged holds {was!r}: {now!r}, which is not an old class and a new one.")
    return {int(was): int(now) for was, now in moves.items()}
