"""The experts' answers and skips."""

from collections.abc import Collection, Hashable, Iterable, Mapping
from dataclasses import dataclass, field, replace
from statistics import mode, multimode
from typing import Any, Self

import numpy as np
import pandas as pd

from warm_snorkel.errors import WarmError
from warm_snorkel.model.active.annotators import Annotations, Annotator, Consensus, Panel, Rating
from warm_snorkel.model.data.answers import ASKED, VOLUNTEERED, AnswerArrays, Verdict
from warm_snorkel.model.data.cell_codes import spelt
from warm_snorkel.model.data.pool import Pool
from warm_snorkel.model.resume.carried_answers import ATTRIBUTE, relabelled, stamp
from warm_snorkel.model.resume.fingerprints import MEND, RowFingerprints
from warm_snorkel.model.resume.parsing import check_count, checked_annotator, parse_annotations
from warm_snorkel.utils.arrays import Mask, Positions
from warm_snorkel.utils.frames import as_plain_column
from warm_snorkel.utils.serialization import saved_as

SETTLED = 0.9  # the probability from which a class ends a dispute
CORRECTING = 0.25  # one who agrees with the model less often than this was looking for its errors
_EARLIER = " If the row has left a rolling window, pass a frame that holds it: `fit(df, earlier=rows)`."


@saved_as("Ledger", dropped="accuracies")
@dataclass(frozen=True)
class AnswerLog:
    """Keyed by position in the pool. Changes return a new answer log."""

    classes: dict[int, int] = field(default_factory=dict)  # in the order taught
    skips: dict[int, None] = field(default_factory=dict)
    names: dict[int, Hashable] = field(default_factory=dict)
    levels: tuple[Hashable, ...] = (None,)  # the names of the index's levels

    # Of the rows that a named expert answered. For those, `classes` holds the consensus.
    annotations: dict[int, Annotations] = field(default_factory=dict)
    noise: dict[int, float] = field(default_factory=dict)
    n_rows: int | None = None  # of the pool; the positions from here on are rows that have left it
    origins: dict[int, str] = field(default_factory=dict)  # of the answers that were not asked for
    ratings: dict[Annotator, Rating] = field(default_factory=dict)
    # Where experts disagree and there is no ground truth: the probability of each class that they gave.
    contested: dict[int, dict[int, float]] = field(default_factory=dict)

    @property
    def answers(self) -> AnswerArrays:
        positions, classes = np.fromiter(self.classes, np.intp), np.fromiter(self.classes.values(), np.intp)
        noise = [self.noise.get(position, 0.0) for position in self.classes] if self.noise else []
        is_volunteered = [self.origins.get(at) == VOLUNTEERED for at in self.classes] if self.origins else []
        return AnswerArrays(positions, classes, np.array(noise), np.array(is_volunteered, bool))

    @property
    def origins_by_name(self) -> dict[Hashable, str]:
        return {self.names[position]: self.origins.get(position, ASKED) for position in self.classes}

    @property
    def closed(self) -> Positions:
        """The positions that are not to be asked about."""
        positions = np.fromiter(self.names, np.intp)
        return positions if self.n_rows is None else positions[positions < self.n_rows]

    def index(self, positions: Iterable[int]) -> pd.Index:
        names: list[Any] = [self.names[position] for position in positions]
        if len(self.levels) > 1:
            return pd.MultiIndex.from_tuples(names, names=self.levels)
        return pd.Index(names, name=self.levels[0], tupleize_cols=False)

    def given(self) -> list[Annotations]:
        """What was said of each answered row, and by whom."""
        return [self.annotations.get(position) or {None: answer} for position, answer in self.classes.items()]

    def has_same_answers(self, other: "AnswerLog") -> bool:
        if list(self.classes) != list(other.classes) or self.origins != other.origins:
            return False
        return self.given() == other.given()

    def panel(self, cardinality: int) -> Panel:
        return Panel.of(self.given(), cardinality)

    @property
    def needs_weighing(self) -> bool:
        """Whether the answers come from several sources. One expert alone is taken at their word."""
        return bool(self.annotations) and len({name for row in self.given() for name in row}) > 1

    def are_corrections(self, predicted: Positions) -> Mask:
        """For each answer, whether its row seems to be chosen because the model is wrong about it."""
        answers = self.answers
        alone = [repr(*row) if len(row) == 1 else None for row in self.given()]
        volunteers = pd.Series(alone, dtype=object).where(answers.is_volunteered)
        agreement = pd.Series(predicted == answers.classes, dtype=float).groupby(volunteers).transform("mean")
        return (agreement < CORRECTING).to_numpy()

    def with_consensus(self, consensus: Consensus) -> Self:
        classes = dict(zip(self.classes, consensus.classes.tolist(), strict=True))
        noise = dict(zip(self.classes, consensus.noise.tolist(), strict=True))
        contested = {
            position: {answer: float(probabilities[answer]) for answer in sorted(set(row.values()))}
            for position, row, probabilities in zip(
                classes, self.given(), consensus.probabilities, strict=True
            )
            if None not in row and len(set(row.values())) > 1
        }
        return replace(self, classes=classes, noise=noise, ratings=consensus.ratings, contested=contested)

    @property
    def disputed(self) -> list[int]:
        """Contested rows whose class is neither clearly likely nor the commonest answer; least sure first."""
        sure = {position: chances[self.classes[position]] for position, chances in self.contested.items()}
        return [
            position
            for position in sorted(sure, key=lambda position: (sure[position], position))
            if sure[position] < SETTLED
            and multimode(self.annotations[position].values()) != [self.classes[position]]
        ]

    def disputes(self) -> pd.DataFrame:
        disputed = self.disputed
        columns = {
            "label": np.array([self.classes[at] for at in disputed], np.int64),
            "probability": np.array([self.contested[at][self.classes[at]] for at in disputed], float),
            "answers": np.array([dict(self.annotations[at]) for at in disputed], object),
        }
        return pd.DataFrame(columns, self.index(disputed))

    def verdicts(self) -> dict[int, Verdict]:
        """What overrides the model on each answered row."""
        disputed = set(self.disputed)
        return {
            at: Verdict(label, self.contested.get(at), at in disputed) for at, label in self.classes.items()
        }

    def with_answers(
        self,
        pool: Pool,
        answers: Any,
        by: Any,
        known: Mapping[Hashable, str],
        class_names: Collection[str] = (),
    ) -> Self:
        """A row that has an answer keeps its origin. Another has the one stated, or else that in `known`."""
        new, stated = parse_annotations(pool, answers, class_names, by)
        classes, annotations = dict(self.classes), dict(self.annotations)
        for (position, name), answer in new.items():
            if name is not None or position in annotations:
                unnamed: Annotations = {None: classes[position]} if position in classes else {}
                annotations[position] = {**annotations.get(position, unnamed), name: answer}
            classes[position] = answer
        check_count(len(classes), len({name for row in annotations.values() for name in row} - {None}))
        skips = {position: None for position in self.skips if position not in classes}
        names = self.names | _named(pool, [position for position, _ in new if position not in self.names])
        fresh = (position for position, _ in new if position not in self.classes)
        added = {at: stated.get(at) or known.get(names[at], VOLUNTEERED) for at in fresh}
        origins = self.origins | {at: origin for at, origin in added.items() if origin != ASKED}
        return replace(self, skips=skips, names=names, origins=origins)._unweighed(classes, annotations)

    def _unweighed(self, classes: dict[int, int], annotations: dict[int, Annotations]) -> Self:
        """Until the answers are weighed again, ground truth or else the commonest answer stands for a row."""
        stand_ins = {at: row[None] if None in row else mode(row.values()) for at, row in annotations.items()}
        named = {position: row for position, row in annotations.items() if row.keys() - {None}}
        return replace(
            self, classes=classes | stand_ins, annotations=named, noise={}, ratings={}, contested={}
        )

    def renumbered(self, ids: list[int]) -> Self:
        """The same answers, with each class's new id."""
        named: dict[int, Annotations] = {
            at: {name: ids[each] for name, each in row.items()} for at, row in self.annotations.items()
        }
        return self._unweighed({at: ids[each] for at, each in self.classes.items()}, named)

    def replaced(
        self,
        pool: Pool,
        answers: Any,
        skips: Any,
        known: Mapping[Hashable, str],
        class_names: Collection[str],
    ) -> "AnswerLog":
        """These answers and skips, and no others."""
        skipped = self.listed(skips, pool)
        return (
            AnswerLog(levels=self.levels, n_rows=self.n_rows)
            .with_answers(pool, answers, None, {**known, **self.origins_by_name}, class_names)
            .with_skips(pool, skipped)
        )

    def series(self, fingerprints: RowFingerprints | None, class_names: Collection[str] = ()) -> pd.Series:
        """The answers, with the digests of their rows."""
        answers = pd.Series(list(self.classes.values()), self.index(self.classes), np.int64, name="label")
        if fingerprints is not None and self.classes:
            answers.attrs[ATTRIBUTE] = stamp(
                self.names, self.classes, fingerprints, self.origins, class_names
            )
        return answers

    def table(self) -> pd.DataFrame:
        """Each expert's answers."""
        given = zip(self.classes, self.given(), strict=True)
        cells = [(position, name, answer) for position, row in given for name, answer in row.items()]
        columns = {
            "annotator": pd.Series([name for _, name, _ in cells], dtype=object),
            "label": np.array([answer for _, _, answer in cells], np.int64),
        }
        return pd.DataFrame(columns).set_axis(self.index(position for position, _, _ in cells))

    def with_skips(self, pool: Pool, rows: Any) -> Self:
        new = [each for each in pool.locate(self.listed(rows, pool)).tolist() if each not in self.classes]
        return replace(self, skips=self.skips | dict.fromkeys(new), names=self.names | _named(pool, new))

    def without(self, pool: Pool | None, rows: Any, by: Any = None) -> Self:
        listed = self.listed(rows, pool)
        if pool is not None:
            gone = set(pool.locate(listed).tolist())
        else:
            by_spelling = {spelt(name): position for position, name in self.names.items()}
            if unknown := [name for name in listed if spelt(name) not in by_spelling]:
                raise WarmError(f"Row {unknown[0]!r} has no answer or skip to forget.")
            gone = {by_spelling[spelt(name)] for name in listed}

        annotations = self.annotations
        if by is not None:
            if not any((by := checked_annotator(by)) in row for row in annotations.values()):
                raise WarmError(f"There is no answer by {by!r}. `annotators()` lists the experts.")
            annotations = {
                position: {name: answer for name, answer in row.items() if name != by or position not in gone}
                for position, row in annotations.items()
            }
            gone = {position for position, row in annotations.items() if not row}

        def rest(table: dict[int, Any]) -> dict[int, Any]:
            return {position: value for position, value in table.items() if position not in gone}

        log = replace(self, skips=rest(self.skips), names=rest(self.names), origins=rest(self.origins))
        return log._unweighed(rest(self.classes), rest(annotations))

    def moved_to(self, pool: Pool, fingerprints: RowFingerprints) -> "AnswerLog":
        """The same answers in a new pool. Raises unless each answered row is there, unchanged."""
        found = fingerprints.find(pool, self.names)
        new = {was: now for was, now in zip(self.names, found.tolist(), strict=True) if now >= 0}
        if lost := [self.names[was] for was in self.classes if was not in new]:
            raise WarmError(
                f"Row {lost[0]!r} has an answer, but is missing from these rows. {MEND}"
                + ("" if pool.is_matrix else _EARLIER)
            )
        fingerprints.check(pool, {was: new[was] for was in self.classes}, self.names)
        return AnswerLog(
            {new[was]: answer for was, answer in self.classes.items()},
            {new[was]: None for was in self.skips if was in new},
            _named(pool, list(new.values())),
            pool.levels,
            {new[was]: row for was, row in self.annotations.items()},
            n_rows=pool.n_rows,
            origins={new[was]: origin for was, origin in self.origins.items()},
        )

    def listed(self, rows: Any, pool: Pool | None) -> list[Hashable]:
        """Read one label, several, or a mask. A tuple is one label if the index is made of tuples."""
        if hasattr(rows := as_plain_column(rows), "compute"):
            rows = (rows[rows] if getattr(rows, "dtype", None) in ("bool", "boolean") else rows).compute()
        if is_mask := _is_mask(rows):
            if not isinstance(rows, pd.Series):
                return self._masked(pd.array(rows, "boolean").to_numpy(bool, na_value=False), pool)
            rows = rows[rows.to_numpy(bool, na_value=False)]
        if isinstance(rows, pd.DataFrame) or (
            isinstance(rows, pd.Series) and (is_mask or self._are_answers(rows, pool))
        ):
            # Some rows, or their answers: the values are not labels.
            return list((rows if pool is None else relabelled(rows, pool, are_classes=False)).index)
        if isinstance(rows, tuple) and rows and not isinstance(rows[0], tuple) and len(self.levels) > 1:
            return [rows]
        return list(rows) if pd.api.types.is_list_like(rows) else [rows]

    def _masked(self, mask: Mask, pool: Pool | None) -> list[Hashable]:
        """A mask with no index runs along the pool or along the answers, whichever is as long."""
        answered = np.fromiter(self.classes, np.intp)
        of_answers = answered[mask] if len(mask) == len(answered) else None
        if pool is not None and len(mask) == pool.n_rows:
            if of_answers is not None and set(of_answers) != set(np.flatnonzero(mask)):
                raise WarmError(
                    "This mask fits both the pool and the answers. Pass a Series, whose index tells."
                )
            return pool.names(np.flatnonzero(mask)).tolist()
        if of_answers is None:
            raise WarmError(
                f"A mask of {len(mask):,} values fits neither the pool nor the {len(answered):,} answers. "
                "Pass a boolean Series, or the rows' labels."
            )
        return [self.names[position] for position in of_answers.tolist()]

    def _are_answers(self, rows: pd.Series, pool: Pool | None) -> bool:
        """Whether a Series maps rows to classes, as what `teach` was given does, or lists labels."""
        if ATTRIBUTE in rows.attrs or rows.empty:
            return True
        classes = range(pool.counts.shape[1]) if pool else {0, 1, *self.classes.values()}
        if rows.dtype.kind not in "iuf" or not rows.isin(classes).all():
            return False
        taught = {(self.names[position], answer) for position, answer in self.classes.items()}
        is_list = rows.is_unique and rows.index.equals(pd.RangeIndex(len(rows)))
        if taught.issuperset(rows.items()) == is_list and set(rows) != set(rows.index):
            raise WarmError(
                "This Series could hold rows, or their classes. Pass its `.tolist()` or `.index`."
            )
        return not is_list


def _is_mask(rows: Any) -> bool:
    is_flat = isinstance(rows, list | tuple) or getattr(rows, "ndim", 0) == 1
    return is_flat and pd.api.types.infer_dtype(rows) == "boolean"


def parse_answers(pool: Pool, answers: Any, class_names: Collection[str]) -> dict[int, int]:
    """Check a mapping or Series of row to class, and key it by position."""
    if isinstance(answers, pd.DataFrame):
        raise WarmError("Pass a mapping or Series of row to class, not a DataFrame.")
    parsed, _ = parse_annotations(pool, answers, class_names)
    return {position: answer for (position, _), answer in parsed.items()}


def _named(pool: Pool, positions: list[int]) -> dict[int, Hashable]:
    names = pool.names(np.array(positions, np.intp)).tolist() if positions else []
    return dict(zip(positions, names, strict=True))
