"""The expert's answers and skips."""

from collections.abc import Hashable, Iterable, Mapping
from dataclasses import dataclass, field, replace
from numbers import Real
from typing import Any, Self

import numpy as np
import pandas as pd

from warm_snorkel.errors import WarmError
from warm_snorkel.limits import MAX_ANSWERS, check_limit
from warm_snorkel.model.data.answers import AnswerArrays
from warm_snorkel.model.data.cell_codes import spelt
from warm_snorkel.model.data.pool import Pool
from warm_snorkel.model.resume.carried_answers import ATTRIBUTE, relabelled, stamp
from warm_snorkel.model.resume.fingerprints import MEND, RowFingerprints
from warm_snorkel.utils.arrays import Mask, Positions
from warm_snorkel.utils.serialization import saved_as


@saved_as("Ledger")
@dataclass(frozen=True)
class AnswerLog:
    """Keyed by position in the pool. Changes return a new answer log."""

    classes: dict[int, int] = field(default_factory=dict)  # in the order taught
    skips: dict[int, None] = field(default_factory=dict)
    names: dict[int, Hashable] = field(default_factory=dict)
    levels: tuple[Hashable, ...] = (None,)  # the names of the index's levels

    @property
    def answers(self) -> AnswerArrays:
        return AnswerArrays(np.fromiter(self.classes, np.intp), np.fromiter(self.classes.values(), np.intp))

    @property
    def closed(self) -> Positions:
        """The positions that are not to be asked about."""
        return np.fromiter(self.names, np.intp)

    def index(self, positions: Iterable[int]) -> pd.Index:
        names: list[Any] = [self.names[position] for position in positions]
        if len(self.levels) > 1:
            return pd.MultiIndex.from_tuples(names, names=self.levels)
        return pd.Index(names, name=self.levels[0], tupleize_cols=False)

    def with_answers(self, pool: Pool, answers: Any) -> Self:
        classes = self.classes | (new := parse_answers(pool, answers))
        _check_count(len(classes))
        skips = {position: None for position in self.skips if position not in new}
        return replace(self, classes=classes, skips=skips, names=self.names | _named(pool, list(new)))

    def replaced(self, pool: Pool, answers: Any, skips: Any) -> "AnswerLog":
        """These answers and skips, and no others."""
        skipped = self.listed(skips, pool)
        return AnswerLog(levels=self.levels).with_answers(pool, answers).with_skips(pool, skipped)

    def series(self, fingerprints: RowFingerprints | None) -> pd.Series:
        """The answers, with the digests of their rows."""
        answers = pd.Series(list(self.classes.values()), self.index(self.classes), np.int64, name="label")
        if fingerprints is not None and self.classes:
            answers.attrs[ATTRIBUTE] = stamp(self.names, self.classes, fingerprints)
        return answers

    def with_skips(self, pool: Pool, rows: Any) -> Self:
        new = [each for each in pool.locate(self.listed(rows, pool)).tolist() if each not in self.classes]
        return replace(self, skips=self.skips | dict.fromkeys(new), names=self.names | _named(pool, new))

    def without(self, pool: Pool | None, rows: Any) -> Self:
        listed = self.listed(rows, pool)
        if pool is not None:
            gone = set(pool.locate(listed).tolist())
        else:
            by_spelling = {spelt(name): position for position, name in self.names.items()}
            if unknown := [name for name in listed if spelt(name) not in by_spelling]:
                raise WarmError(f"Row {unknown[0]!r} has no answer or skip to forget.")
            gone = {by_spelling[spelt(name)] for name in listed}

        def rest(table: dict[int, Any]) -> dict[int, Any]:
            return {position: value for position, value in table.items() if position not in gone}

        return replace(self, classes=rest(self.classes), skips=rest(self.skips), names=rest(self.names))

    def moved_to(self, pool: Pool, fingerprints: RowFingerprints) -> "AnswerLog":
        """The same answers in a new pool. Raises unless each answered row is there, unchanged."""
        found = fingerprints.find(pool, self.names)
        new = {was: now for was, now in zip(self.names, found.tolist(), strict=True) if now >= 0}
        if lost := [self.names[was] for was in self.classes if was not in new]:
            raise WarmError(f"Row {lost[0]!r} has an answer, but is missing from these rows. {MEND}")
        fingerprints.check(pool, {was: new[was] for was in self.classes}, self.names)
        return AnswerLog(
            {new[was]: answer for was, answer in self.classes.items()},
            {new[was]: None for was in self.skips if was in new},
            _named(pool, list(new.values())),
            pool.levels,
        )

    def listed(self, rows: Any, pool: Pool | None) -> list[Hashable]:
        """Read one label, several, or a mask. A tuple is one label if the index is made of tuples."""
        if hasattr(rows, "compute"):
            rows = (rows[rows] if getattr(rows, "dtype", None) in ("bool", "boolean") else rows).compute()
        if is_mask := _is_mask(rows):
            if not isinstance(rows, pd.Series):
                return self._masked(pd.array(rows, "boolean").to_numpy(bool, na_value=False), pool)
            rows = rows[rows.to_numpy(bool, na_value=False)]
        if isinstance(rows, pd.DataFrame) or (
            isinstance(rows, pd.Series) and (is_mask or self._are_answers(rows))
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

    def _are_answers(self, rows: pd.Series) -> bool:
        """Whether a Series maps rows to classes, as what `teach` was given does, or lists labels."""
        taught = {(self.names[position], answer) for position, answer in self.classes.items()}
        return rows.name == "label" or (rows.dtype.kind in "iuf" and taught.issuperset(rows.items()))


def _is_mask(rows: Any) -> bool:
    is_flat = isinstance(rows, list | tuple) or getattr(rows, "ndim", 0) == 1
    return is_flat and pd.api.types.infer_dtype(rows) == "boolean"


def parse_answers(pool: Pool, answers: Any) -> dict[int, int]:
    """Check a mapping or Series of row to class, and key it by position."""
    if not isinstance(answers, Mapping | pd.Series):
        raise WarmError(f"Answers are a mapping or Series of row to class, not a {type(answers).__name__}.")
    _check_count(len(answers))
    pairs, k = list(relabelled(answers, pool).items()), pool.encoder.cardinality
    parsed: dict[int, int] = {}
    for position, (row, answer) in zip(pool.locate([row for row, _ in pairs]).tolist(), pairs, strict=True):
        if not (isinstance(answer, Real | np.bool_) and answer in range(k)):
            raise WarmError(
                f"The answer for row {row!r} is {answer!r}, but a class is a number from 0 to {k - 1}. "
                "Use `skip` for a row that cannot be answered."
            )
        if parsed.setdefault(position, round(float(answer))) != answer:
            raise WarmError(f"Row {row!r} has two different answers, so its class is ambiguous. Keep one.")
    return parsed


def _check_count(n_answers: int) -> None:
    check_limit("answers", n_answers, MAX_ANSWERS, "With so many, train a supervised model.")


def _named(pool: Pool, positions: list[int]) -> dict[int, Hashable]:
    names = pool.names(np.array(positions, np.intp)).tolist() if positions else []
    return dict(zip(positions, names, strict=True))
