"""Checks the answers that a caller passes, and finds their rows in the pool."""

from collections.abc import Collection, Mapping
from numbers import Real
from typing import Any

import numpy as np
import pandas as pd

from warm_snorkel.errors import WarmError
from warm_snorkel.limits import MAX_ANNOTATORS, MAX_ANSWERS, check_limit
from warm_snorkel.model.active.annotators import Annotator
from warm_snorkel.model.active.classes import as_ids
from warm_snorkel.model.data.answers import ORIGINS
from warm_snorkel.model.data.pool import Pool
from warm_snorkel.model.resume.carried_answers import carried_classes, carried_origins, relabelled
from warm_snorkel.utils.frames import as_pandas


def parse_annotations(
    pool: Pool, answers: Any, class_names: Collection[str], by: Any = None
) -> tuple[dict[tuple[int, Annotator | None], int], dict[int, str]]:
    """Key a mapping, a Series, or a frame like `model.annotations`, by position and annotator.

    Also gives the origins that the answers state or carry, by position. A row's first one counts.
    """
    if isinstance(answers, pd.DataFrame) and {"annotator", "label"} <= set(answers.columns):
        if by is not None:
            raise WarmError("This frame names the annotator of each answer. Leave out `by`.")
        names = [None if pd.isna(name) else checked_annotator(name) for name in answers["annotator"].tolist()]
        origins = _stated_origins(answers) if "origin" in answers else carried_origins(answers["label"])
        ids = carried_classes(answers["label"], class_names)
        answers = relabelled(answers["label"], pool, are_classes=False)
    elif isinstance(answers, Mapping | pd.Series):
        check_count(len(answers))
        names = [None if by is None else checked_annotator(by)] * len(answers)
        ids = carried_classes(answers, class_names)
        origins, answers = carried_origins(answers), relabelled(answers, pool)
    elif as_pandas(answers) is not answers:
        raise WarmError("A Polars or Arrow column has no index to name rows by. Pass a dict of row to class.")
    else:
        raise WarmError(
            f"Answers are a mapping or Series of row to class, not a {type(answers).__name__}; or a pandas "
            "frame with the columns `annotator` and `label`, indexed by row."
        )
    rows, k = [row for row, _ in answers.items()], pool.encoder.cardinality
    given = as_ids(
        (ids.get(each, each) if ids else each for _, each in answers.items()), class_names, "the answers"
    )
    positions = pool.locate(rows).tolist()
    parsed: dict[tuple[int, Annotator | None], int] = {}
    for position, name, row, answer in zip(positions, names, rows, given, strict=True):
        if not (isinstance(answer, Real | np.bool_) and answer in range(k)):
            raise WarmError(
                f"The answer for row {row!r} is {answer!r}, but a class is a number from 0 to {k - 1}. "
                "Use `skip` for a row that cannot be answered."
            )
        if parsed.setdefault((position, name), round(float(answer))) != answer:
            whose = "" if name is None else f" by {name!r}"
            raise WarmError(
                f"Row {row!r} has two different answers{whose}, so its class is ambiguous. "
                "Keep one, or teach each with its expert's name in `by`."
            )
    return parsed, {at: origin for at, origin in zip(positions[::-1], origins[::-1], strict=True) if origin}


def _stated_origins(answers: pd.DataFrame) -> list[str | None]:
    origins = [None if pd.isna(origin) else origin for origin in answers["origin"].tolist()]
    if unknown := [origin for origin in origins if origin is not None and origin not in ORIGINS]:
        raise WarmError(f"An answer's origin is one of {list(ORIGINS)}, or missing; not {unknown[0]!r}.")
    return origins


def checked_annotator(name: Any) -> Annotator:
    if isinstance(name, str) and name.strip():
        return str(name)
    if isinstance(name, Real) and not isinstance(name, bool) and float(name).is_integer():
        return int(name)  # type: ignore[call-overload]
    raise WarmError(f"An annotator is named by text or a whole number, such as by='ann', not by {name!r}.")


def check_count(n_answers: int, n_annotators: int = 0) -> None:
    check_limit("answers", n_answers, MAX_ANSWERS, "With so many, train a supervised model.")
    check_limit("annotators", n_annotators, MAX_ANNOTATORS, "Give those with few answers one name.")
