"""Recognises the answered rows in another pool, from digests, without holding the rows."""

from collections.abc import Hashable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import partial
from typing import Any, Self

import numpy as np
import pandas as pd

from warm_snorkel.errors import WarmError
from warm_snorkel.model.data.cell_codes import Codes, cell_codes, column_codes, short_digest, spelt
from warm_snorkel.model.data.pool import Pool, find_labels
from warm_snorkel.utils.arrays import Positions, Votes
from warm_snorkel.utils.hashing import systematic_sample
from warm_snorkel.utils.serialization import saved_as

MEND = (
    "Fit on the same rows, or withdraw the answer with `forget`. "
    "If the rows were renumbered, teach `answers` to a new model, which finds them."
)
_TRIAL_ROWS = 256
_SURE_MATCHES = 8
_MAX_EDITED = 0.25  # if more of the validation rows have changed, the rows were renumbered


@saved_as("Seal", validation_rows="witnesses")
@dataclass(frozen=True)
class RowFingerprints:
    """There is no digest of a single cell, because trying the few likely values would give it away."""

    is_matrix: bool
    n_rows: int
    rows: dict[int, str]  # by position, over all the columns
    columns: dict[str, str]  # by name, over all the answered rows
    votes: dict[int, str]  # by position: all that a frame and a matrix have in common
    rules: tuple[str, ...] | None = None  # the order of the votes; None for a matrix's own
    # By position: label and digest. They show whether a frame was renumbered.
    validation_rows: dict[int, tuple[Hashable, str]] = field(default_factory=dict)
    patterns: tuple[tuple[str, str], ...] = ()  # of a matrix's columns: their counts, and votes in order

    @classmethod
    def of(cls, pool: Pool, answered: Sequence[int]) -> Self:
        rules = pool.rule_names and tuple(pool.rule_names[at] for at in pool.order)
        empty = cls(pool.is_matrix, pool.n_rows, {}, {}, {}, rules)
        if not (positions := sorted(answered)):
            return empty
        frame = pool.source(np.r_[positions, pool.validation_rows])
        cells, n = cell_codes(frame), len(positions)
        digests = _row_digests(cells, list(cells), len(frame))
        validation_rows = zip(frame.index[n:].tolist(), digests[n:], strict=True)
        return replace(
            empty,
            rows=dict(zip(positions, digests, strict=False)),
            columns={name: short_digest(codes[:n]) for name, codes in cells.items()},
            votes=dict(zip(positions, empty.vote_digests(pool, np.array(positions)), strict=True)),
            validation_rows=dict(zip(pool.validation_rows.tolist(), validation_rows, strict=True)),
            patterns=_patterns(pool, pool.n_rows, positions) if pool.is_matrix else (),
        )

    def find(self, pool: Pool, names: Mapping[int, Hashable]) -> Positions:
        """Where rows would be in `pool`, by their old positions and labels; -1 if nowhere."""
        if pool.is_matrix or self.is_matrix:  # a matrix knows its rows by position alone
            old = np.fromiter(names, np.intp)
            return np.where(old < pool.n_rows, old, -1)
        labels = list(names.values())
        if ((found := pool.find(labels)) < 0).any():
            # A file keeps an unusual label only as text.
            lost = {spelt(name) for name, position in zip(labels, found, strict=True) if position < 0}
            real = {k: v for some in pool.scan(partial(_labels_spelt, lost)) for k, v in some.items()}
            found = np.where(found < 0, pool.find([real.get(spelt(name), name) for name in labels]), found)
        return found

    def reads(self, pool: Pool) -> bool:
        """Whether `pool` has all that a row's digest covers."""
        return pool.is_matrix == self.is_matrix and self.columns.keys() <= set(map(str, pool.data.columns))

    def digests(self, pool: Pool, positions: Positions) -> list[str]:
        return self.digests_of(self._frame(pool, positions))

    def digests_of(self, frame: pd.DataFrame) -> list[str]:
        return _row_digests(cell_codes(frame), list(self.columns), len(frame))

    def vote_digests(self, pool: Pool, positions: Positions) -> list[str]:
        return [short_digest(row) for row in self._votes(pool, positions)]

    def recognised(self, frame: pd.DataFrame, names: Mapping[int, Hashable]) -> dict[int, int]:
        """Where the answered rows, by their positions in the pool, are in a frame that may hold other rows.

        A row needs its label and all its values, and these must not be likely to agree by chance.
        """
        if self.is_matrix or not self.columns.keys() <= set(map(str, frame.columns)):
            return {}
        known = self.validation_rows | {
            was: (names[was], self.rows[was]) for was in self.rows if was in names
        }
        found = find_labels(frame.index, [label for label, _ in known.values()]).tolist()
        present = {was: now for was, now in zip(known, found, strict=True) if now >= 0}
        digests = self.digests_of(frame.iloc[list(present.values())])
        same = {
            was: now
            for (was, now), digest in zip(present.items(), digests, strict=True)
            if digest == known[was][1]
        }
        are_distinct = len({digest for _, digest in known.values()}) >= 0.9 * len(known)
        is_sure = len(same) >= (1 - _MAX_EDITED) * len(present) and (
            are_distinct or len(same) >= _SURE_MATCHES
        )
        return same if is_sure else {}

    def is_renumbered(self, pool: Pool) -> bool | None:
        return None if (share := self.share_displaced(pool)) is None else share > _MAX_EDITED

    def share_displaced(self, pool: Pool) -> float | None:
        """The share of the validation rows whose labels now name other rows; None if that cannot be told."""
        if not self.validation_rows or not self.reads(pool):
            return None
        found = self.find(pool, {position: label for position, (label, _) in self.validation_rows.items()})
        if (found < 0).all():
            return None
        expected = np.array([digest for _, digest in self.validation_rows.values()])[found >= 0]
        return float(np.mean(expected != np.array(self.digests(pool, found[found >= 0]))))

    def search(self, pool: Pool, wanted: set[str]) -> dict[str, list[int]]:
        """The positions of all the rows that have these digests."""
        look = partial(_rows_with, wanted, list(self.columns))
        partitions = [look(self._frame(pool, np.arange(pool.n_rows)))] if pool.is_matrix else pool.scan(look)
        places: dict[str, list[int]] = {}
        start = 0
        for size, found in partitions:
            for position, digest in found:
                places.setdefault(digest, []).append(start + position)
            start += size
        return places

    def has_same_order(self, pool: Pool) -> bool:
        """Whether a matrix has the same rows, though some of its columns were moved, added or replaced."""
        if pool.n_rows < self.n_rows or not self.patterns:
            return False
        now, before = _patterns(pool, self.n_rows, sorted(self.rows)), self.patterns
        orders, kept = {order for _, order in before}, {order for _, order in now}
        counts = {count for count, order in before if order not in kept}
        if any(count in counts and order not in orders for count, order in now):
            return False  # the same votes in another order
        return 2 * sum(order in orders for _, order in now) > min(len(now), len(before))

    def _votes(self, pool: Pool, positions: Positions) -> Votes:
        order: Any = pool.order
        if self.rules and pool.rule_names and set(self.rules) == set(pool.rule_names):
            order = pd.Index(pool.rule_names).get_indexer(pd.Index(self.rules))
        return pool.take(positions).votes[:, order]

    def _frame(self, pool: Pool, positions: Positions) -> pd.DataFrame:
        return pd.DataFrame(self._votes(pool, positions)) if pool.is_matrix else pool.source(positions)

    def check(self, pool: Pool, moves: Mapping[int, int], names: Mapping[int, Hashable]) -> None:
        """Raise unless the row at each old position is the one at its new position."""
        if not (old := sorted(moves)):
            return
        new = np.array([moves[position] for position in old])
        cells = cell_codes(self._frame(pool, new))
        shared = [name for name in self.columns if name in cells]
        if pool.is_matrix != self.is_matrix:
            expected, found = self.votes, self.vote_digests(pool, new)
        else:
            expected, found = self.rows, _row_digests(cells, shared, len(new))
        differing = [names[was] for was, digest in zip(old, found, strict=True) if expected[was] != digest]
        if not differing:
            if self.is_renumbered(pool):
                places = self.search(pool, {self.rows[was] for was in old})
                if any(len(each) > 1 for each in places.values()):
                    raise renumbered()
            return
        why = ""
        # The digests of the columns are no use once some of their rows have been forgotten.
        if pool.is_matrix == self.is_matrix and shared and len(old) == len(self.rows):
            if not (changed := [name for name in shared if self.columns[name] != short_digest(cells[name])]):
                return
            kept = [name for name in shared if name not in changed]
            why = f": the column {changed[0]!r} differs"
            if not pool.is_matrix and kept and _are_unread(pool, new, changed):
                if pool.n_rows >= self.n_rows and _have_no_twins(pool, cells, kept, changed):
                    return
                why += (
                    ", and the other columns cannot show that no other row took its place. If the rows are "
                    f"the same, fit on `df.drop(columns={changed})`"
                )
        is_known = len(shared) == len(self.columns) or len(old) == 1
        row = f"Row {differing[0]!r} has an answer, but" if is_known else "An answered row"
        raise WarmError(f"{row} is no longer the same row{why}. {MEND}")


def renumbered() -> WarmError:
    return WarmError(
        "The rows were renumbered, and some answered rows equal others in every column, so they cannot be "
        "told apart. Fit on the rows with their earlier index."
    )


def _labels_spelt(spellings: set[Hashable], frame: pd.DataFrame) -> dict[Hashable, Hashable]:
    return {spelling: label for label in frame.index if (spelling := spelt(label)) in spellings}


def _rows_with(
    wanted: set[str], columns: list[str], frame: pd.DataFrame
) -> tuple[int, list[tuple[int, str]]]:
    digests = _row_digests(cell_codes(frame), columns, len(frame))
    return len(frame), [(position, digest) for position, digest in enumerate(digests) if digest in wanted]


def _patterns(pool: Pool, n_rows: int, answered: list[int]) -> tuple[tuple[str, str], ...]:
    votes = pool.take(np.union1d(answered, systematic_sample(n_rows, _TRIAL_ROWS))).votes
    columns = zip(pool.counts, votes.T, strict=True)
    return tuple((short_digest(counts), short_digest(column)) for counts, column in columns if np.ptp(column))


def _are_unread(pool: Pool, answered: Positions, columns: list[str]) -> bool:
    """Try the rules without these columns. Other rows join in, to reach the other branches."""
    positions = np.union1d(answered, pool.sample_positions[systematic_sample(len(pool.sample), _TRIAL_ROWS)])
    frame = pool.source(positions)
    try:
        votes = pool.tracer(frame.loc[:, [str(name) not in columns for name in frame.columns]]).votes
    except WarmError:
        return False
    return np.array_equal(votes, pool.take(positions).votes)


def _have_no_twins(pool: Pool, cells: dict[str, Codes], kept: list[str], changed: list[str]) -> bool:
    """Whether all rows that equal an answered row in the kept columns equal it in the changed ones too."""
    answered = pd.DataFrame(cells)[kept + changed]
    alike = pd.concat([answered, *pool.scan(partial(_rows_alike, answered[kept].drop_duplicates(), changed))])
    return not alike.drop_duplicates().duplicated(kept).any()


def _rows_alike(wanted: pd.DataFrame, others: list[str], frame: pd.DataFrame) -> pd.DataFrame:
    """The distinct codes of the rows that have one of the wanted rows' codes."""
    columns = {str(name): column for name, column in frame.items()}
    rows = np.arange(len(frame))
    quickest_first = sorted(wanted.columns, key=lambda name: columns[name].dtype.kind not in "iuf")
    for name in quickest_first:
        rows = rows[np.isin(column_codes(columns[name].iloc[rows]), wanted[name])]
    return pd.DataFrame(cell_codes(frame.iloc[rows]))[[*wanted, *others]].drop_duplicates().merge(wanted)


def _row_digests(cells: dict[str, Codes], columns: list[str], n_rows: int) -> list[str]:
    table = np.array([cells[name] for name in columns], np.uint64).reshape(len(columns), n_rows)
    return [short_digest(row) for row in table.T]
