"""Answers that know their rows outside the model.

`model.answers` holds its rows' digests and origins in `attrs`, which pandas keeps through slicing, copying
and pickling. They are one string, so that copying is free and Parquet can store them.
"""

from collections.abc import Collection, Hashable, Mapping
from typing import Any

import numpy as np
import pandas as pd

from warm_snorkel.errors import WarmError
from warm_snorkel.model.active.classes import as_ids
from warm_snorkel.model.data.answers import ASKED
from warm_snorkel.model.data.cell_codes import spelt
from warm_snorkel.model.data.pool import Pool
from warm_snorkel.model.resume.fingerprints import RowFingerprints, renumbered
from warm_snorkel.utils.arrays import Positions
from warm_snorkel.utils.serialization import from_json, to_json

ATTRIBUTE = "warm_snorkel.rows"
_MEND = (
    "Leave out the answers of rows that are gone or changed. If you are sure that the labels name the right "
    "rows, pass `answers.to_dict()`."
)


def stamp(
    names: Mapping[int, Hashable],
    classes: dict[int, int],
    fingerprints: RowFingerprints,
    origins: dict[int, str],
    class_names: Collection[str],
) -> str:
    """The first four are by position in the pool that was answered."""
    labels = {position: names[position] for position in classes}
    return to_json((labels, classes, fingerprints, origins, list(class_names)))


def carried_classes(answers: Any, class_names: Collection[str]) -> dict[Any, int]:
    """For a model's answers: the id here of each id there, by name. Empty if the ids mean the same."""
    if not (class_names and isinstance(answers, pd.Series) and ATTRIBUTE in answers.attrs):
        return {}
    names, classes, *later = from_json(answers.attrs[ATTRIBUTE])
    theirs = list(later[2]) if len(later) > 2 else []
    if theirs == list(class_names)[: len(theirs)]:
        return {}
    old = _old_positions(answers.index.tolist(), names)
    given = {pair for pair in zip(old, answers.tolist(), strict=True) if not isinstance(pair[1], str)}
    # An id that the other model did not write may be meant for this one. Several experts may differ on a row.
    if any(was is None or (was, classes[was]) not in given for was, _ in given):
        raise WarmError(
            "These answers were edited, and come from a model with other classes, so their ids are "
            "ambiguous. Give the classes' names, or pass `answers.to_dict()` if the ids are this model's."
        )
    used = sorted(set(range(len(theirs))) & {answer for _, answer in given})
    try:
        return dict(
            zip(used, as_ids([theirs[int(each)] for each in used], class_names, "the answers"), strict=True)
        )
    except WarmError as error:
        raise WarmError(
            f"{error} `with_classes` renames or merges a model's classes, with its answers."
        ) from None


def carried_origins(answers: Any) -> list[str | None]:
    """Each answer's origin in the model that it comes from, or None."""
    if not isinstance(answers, pd.Series) or ATTRIBUTE not in answers.attrs:
        return [None] * len(answers)
    names, _, _, *later = from_json(answers.attrs[ATTRIBUTE])  # older answers have no origins
    known: dict[int, str] = later[0] if later else {}
    old = _old_positions(answers.index.tolist(), names)
    return [None if was is None else known.get(was, ASKED) for was in old]


def relabelled(answers: Any, pool: Pool, *, are_classes: bool = True) -> Any:
    """Give a model's answers the labels that their rows have in `pool`, or raise. Other input passes."""
    if not isinstance(answers, pd.Series) or ATTRIBUTE not in answers.attrs:
        return answers
    names, classes, fingerprints, *_ = from_json(answers.attrs[ATTRIBUTE])
    labels = answers.index.tolist()
    old = _old_positions(labels, names)
    known = {was: label for was, label in zip(old, labels, strict=True) if was is not None}
    if not known:
        return answers
    new = _in_place(fingerprints, pool, names | known, known)
    if new is None:
        if None in old and _were_moved_by_hand(answers, classes, fingerprints, pool):
            return answers
        # A label or class that the model did not write may be meant for the new numbering.
        if None in old or (are_classes and [classes[was] for was in old] != answers.tolist()):
            raise WarmError(f"These answers were edited, and come from rows with other labels. {_MEND}")
        new = _searched(fingerprints, pool, known)
    moved: dict[int | None, Hashable] = dict(zip(known, pool.names(new).tolist(), strict=True))
    index = pd.Index(
        [moved.get(was, label) for was, label in zip(old, labels, strict=True)], tupleize_cols=False
    )
    return pd.Series(answers.array, index, name=answers.name)


def _old_positions(labels: list[Hashable], names: dict[int, Hashable]) -> list[int | None]:
    by_name = {spelt(name): position for position, name in names.items()}
    by_name |= {name: position for position, name in names.items()}
    return [by_name.get(label, by_name.get(spelt(label))) for label in labels]


def _in_place(
    fingerprints: RowFingerprints, pool: Pool, names: dict[int, Hashable], wanted: dict[int, Hashable]
) -> Positions | None:
    """The wanted rows' positions, if they are still under their labels."""
    if fingerprints.is_matrix and pool.is_matrix and fingerprints.has_same_order(pool):
        return np.array(list(wanted))
    for some in (names, wanted):  # all of them together can also tell which column changed
        found = dict(zip(some, fingerprints.find(pool, some).tolist(), strict=True))
        if min(found.values()) < 0:
            continue
        try:
            fingerprints.check(pool, found, names)
        except WarmError:
            continue
        return np.array([found[was] for was in wanted])
    return None


def _were_moved_by_hand(
    answers: pd.Series, classes: dict[int, int], fingerprints: RowFingerprints, pool: Pool
) -> bool:
    found = pool.find(answers.index.tolist())
    if (found < 0).any() or not fingerprints.reads(pool):
        return False
    answered = {(fingerprints.rows[was], answer) for was, answer in classes.items()}
    return answered.issuperset(zip(fingerprints.digests(pool, found), answers.tolist(), strict=True))


def _searched(fingerprints: RowFingerprints, pool: Pool, wanted: dict[int, Hashable]) -> Positions:
    """Each row's new position, which only one row may fit."""
    places: dict[str, list[int]] = {}
    if fingerprints.reads(pool) and fingerprints.share_displaced(pool) != 0:
        places = fingerprints.search(pool, {fingerprints.rows[was] for was in wanted})
    elif fingerprints.reads(pool):
        # Where the other rows kept their labels, an equal row elsewhere is another row.
        found = fingerprints.find(pool, wanted)
        for was, at, digest in zip(wanted, found, fingerprints.digests(pool, found.clip(0)), strict=True):
            if at >= 0 and digest == fingerprints.rows[was]:
                places[digest] = [at]
    digests = [fingerprints.rows[was] for was in wanted]
    for name, digest in zip(wanted.values(), digests, strict=True):
        if digest not in places:
            raise WarmError(
                f"Row {name!r} has an answer from another model, but is not in the pool as it was then: "
                f"it is gone, or its values or columns differ. {_MEND}"
            )
    if len(set(digests)) < len(digests) or any(len(each) > 1 for each in places.values()):
        raise renumbered()
    return np.array([places[digest][0] for digest in digests])
