"""Takes whatever the user passes as rows, and runs the model's rules on it."""

from collections.abc import Hashable, Iterable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import Any, Self

import numpy as np
from snorkel.labeling import LabelingFunction

from warm_snorkel.errors import WarmError
from warm_snorkel.model.data.encoding import Traced, as_matrix
from warm_snorkel.model.data.first_guesses import (
    FirstGuess,
    Taught,
    at_guesses,
    declared_guesses,
    taught_again,
)
from warm_snorkel.model.data.pool import SAMPLE_ROWS, MemoryPool, Pool, no_rows
from warm_snorkel.model.data.renumbering import GONE, RenumberedRule, Renumbering, as_written
from warm_snorkel.model.data.row_hashes import column_order
from warm_snorkel.model.data.sources.digests import Digest, digests_of
from warm_snorkel.model.data.tracer import Tracer
from warm_snorkel.rules import ParameterSet, with_class_names
from warm_snorkel.rules.lf.parameter_set import checked_rules
from warm_snorkel.utils.arrays import Positions
from warm_snorkel.utils.frames import as_pandas, is_dask_frame, is_frame


@dataclass(frozen=True)
class Reader:
    given: ParameterSet | None  # the caller's rules
    parameters: ParameterSet | None  # the same in the model's own order, at the values that it starts from
    order: Positions | None = None  # where each of the caller's rules is in the model's order
    progress_bar: bool = True
    first_guesses: tuple[FirstGuess, ...] = ()  # of the given values that were refined before
    before_restart: ParameterSet | None = None  # `parameters`, while they are back at such values' guesses
    starts_afresh: bool = False  # whether the next fit drops a loaded file's guesses for the given ones
    digests: Mapping[str, Digest | None] = field(default_factory=dict)  # of the rules when they last ran
    unchecked: tuple[str, ...] = ()  # the rules that `load` could not compare with the file's
    classes: tuple[str, ...] = ()  # the model's names, which a column's rule reads
    renumberings: Mapping[str, Renumbering] = field(default_factory=dict)  # of rules for earlier classes

    def __deepcopy__(self, _: Any) -> Self:
        return self  # it never changes, and the rules' resources may be huge or impossible to copy

    @classmethod
    def of(
        cls,
        lfs: Sequence[LabelingFunction] | None,
        features: Sequence[Hashable] = (),
        classes: Iterable[str] = (),
    ) -> Self:
        if lfs is None:
            return cls(None, None, classes=tuple(classes))
        if not (rules := checked_rules(lfs)) and not features:
            raise WarmError("Without features, lfs must be a list of at least one labeling function.")
        parameters = ParameterSet(map(as_written, rules))
        return cls(
            parameters,
            parameters,
            first_guesses=declared_guesses(parameters),
            classes=tuple(classes),
            renumberings={lf.name: lf.renumbering for lf in rules if isinstance(lf, RenumberedRule)},
        ).by_name()

    def by_name(self) -> Self:
        """Sort the rules, so that the order in which they were given cannot matter."""
        if self.parameters is None:
            return self
        rules = self.parameters.snapshots
        ordered = sorted(rules, key=lambda lf: str(lf.name))
        if ordered == list(rules) and self.order is not None:
            return self
        return self.reordered(self.parameters if ordered == list(rules) else ParameterSet(ordered))

    def for_fit(self, data: Any, cardinality: int) -> Self:
        """Order the rules by name or, if they are only a matrix's columns, by content."""
        if self.starts_afresh:
            return replace(self.reordered(self.given), starts_afresh=False).for_fit(data, cardinality)
        if self.parameters is not None or is_frame(data):
            return self.by_name()
        votes = Traced.of_matrix(data, cardinality, data.shape[1]).votes
        return replace(self, order=np.argsort(column_order(votes, cardinality)))

    def about_to_run(self) -> Self:
        """The rules' digests are taken now: by the time of `save`, their file may have been edited."""
        lfs = list(map(self._with_names, self.given.snapshots if self.given else []))
        return replace(
            self, digests=dict(zip([lf.name for lf in lfs], digests_of(lfs), strict=True)), unchecked=()
        )

    def reordered(self, parameters: ParameterSet | None) -> Self:
        if parameters is None or self.given is None:
            return self
        place = {lf.name: rule for rule, lf in enumerate(parameters.lfs)}
        order = np.array([place[lf.name] for lf in self.given.lfs], np.intp)
        return replace(self, parameters=parameters, order=order, before_restart=None)

    def for_answers(self, taught: Taught) -> Self:
        """Start from the old guess of each value that came from these answers. Itself, if nothing changes."""
        now, written = self._rules(), self.before_restart or self._rules()
        start = at_guesses(written, taught_again(self.first_guesses, taught))
        if np.array_equal(start, now.initial):
            return self
        return replace(self, parameters=ParameterSet(written.refined(start)), before_restart=written)

    def for_classes(self, old: list[str], ids: list[int], new: Iterable[str], vectors: set[str]) -> Self:
        """`ids` has the new id of each `old` class. The rules in `vectors` give a probability for each."""
        classes, renumberings = tuple(new), {}
        has_moved, are_renamed = ids != list(range(len(ids))), tuple(old) != classes[: len(old)]
        for lf in self.given.snapshots if self.given else ():
            if before := self.renumberings.get(lf.name):
                renumberings[lf.name] = {name: GONE if at == GONE else ids[at] for name, at in before.items()}
            elif (
                has_moved
                or (lf.name in vectors and len(classes) > len(old))
                or (are_renamed and self._with_names(lf) is not lf)
            ):
                renumberings[lf.name] = dict(zip(old, ids, strict=True))
        return replace(self, classes=classes, renumberings=renumberings).about_to_run()

    def for_appliers(self, lf: LabelingFunction) -> LabelingFunction:
        """One of the rules, made to vote outside the model as it does in it."""
        lf, renumbering = self._with_names(lf), self.renumberings.get(lf.name)
        return RenumberedRule(lf, renumbering) if renumbering else lf

    def _with_names(self, lf: LabelingFunction) -> LabelingFunction:
        names = list(self.renumberings.get(lf.name, self.classes))
        return with_class_names(lf, names) if names and hasattr(lf, "_f") else lf

    def outward(self, by_rule: np.ndarray) -> np.ndarray:
        """Put an array's first axis in the caller's order of rules."""
        return by_rule if self.order is None else by_rule[self.order]

    def inward(self, by_rule: np.ndarray) -> np.ndarray:
        return by_rule if self.order is None else by_rule[np.argsort(self.order)]

    def count_rules(self, data: Any) -> int:
        if self.parameters is None and not is_frame(data):
            return data.shape[1]
        return len(self._rules().lfs)

    def checked(self, data: Any) -> Any:
        """A pandas or Dask frame, or else a matrix."""
        return data if is_frame(data := as_pandas(data)) else as_matrix(data)

    def tracer(self, features: Sequence[Hashable], cardinality: int) -> Tracer:
        parameters = self._rules()
        if (named := list(map(self._with_names, parameters.snapshots))) != parameters.snapshots:
            parameters = ParameterSet(named)
        return Tracer(parameters, features, cardinality, self.renumberings)

    def pool(
        self, data: Any, features: Sequence[Hashable], cardinality: int, before: Pool | None = None
    ) -> Pool:
        """`before` is the pool of the same frame under other rules."""
        order = self.outward(np.arange(self.count_rules(data)))
        if is_dask_frame(data):
            from warm_snorkel.model.data.dask.pool import DaskPool

            return DaskPool(data, self.tracer(features, cardinality), order, self.progress_bar, before)
        if not len(data):
            raise no_rows()
        if is_frame(data):
            tracer = self.tracer(features, cardinality)
            traced = tracer(
                data, before.traced if before else None, self.progress_bar, len(data) > SAMPLE_ROWS
            )
            pool = MemoryPool(traced, data, self.parameters, order, cardinality, self.progress_bar)
            pool.tracer = tracer
            return pool
        given = Traced.of_matrix(data, cardinality, len(order))
        return MemoryPool(self._in_own_order(given), given.votes, self.parameters, order, cardinality)

    def of_matrix(self, L: Any, cardinality: int, n_rules: int) -> Traced:
        return self._in_own_order(Traced.of_matrix(L, cardinality, n_rules))

    def _in_own_order(self, traced: Traced) -> Traced:
        if self.order is None or (np.diff(self.order) > 0).all():
            return traced
        return replace(traced, votes=traced.votes.take(np.argsort(self.order), axis=1))

    def _rules(self) -> ParameterSet:
        if self.parameters is None:
            raise WarmError(
                "This model has no rules to apply to a frame. Build it with `lfs=[...]` or `features=[...]`; "
                "if the frame holds votes, pass `df.to_numpy()`."
            )
        return self.parameters
