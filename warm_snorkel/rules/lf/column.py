"""A column of class names or ids, as a rule."""

import re
from collections.abc import Hashable, Iterable, Mapping
from functools import lru_cache
from numbers import Integral
from typing import Any

import pandas as pd
from snorkel.labeling import LabelingFunction

from warm_snorkel.errors import RuleError
from warm_snorkel.rules.lf.batch_field import cell_of
from warm_snorkel.rules.lf.votes import ABSTAIN, BadResult
from warm_snorkel.utils.names import did_you_mean, fold, listing, shortened

_WHOLE_NUMBER = re.compile(r"(-?\d+)(\.0*)?")


def column_labeling_function(column: Hashable, classes: Iterable[Any] | None = None) -> LabelingFunction:
    """Make a rule of a column of class names or ids, such as a language model's labels.

    Parameters
    ----------
    column
        Its name, which the rule takes too. An empty cell abstains, as does -1.
    classes
        The names in the order of their ids, or a dict from each name to its description or its id.
        A cell may spell a name in any letter case. By default they are the label model's `classes`.

    Examples
    --------
    >>> lf = column_labeling_function("llm", classes=["ham", "spam"])
    >>> [lf({"llm": cell}) for cell in [" Spam", "ham", 1.0, None]]
    [1, 0, 1, -1]
    """
    if isinstance(classes, str | set | frozenset):
        raise RuleError(
            f"Rule {str(column)!r} has classes={classes!r}. Give a list of their names, in order."
        )
    pairs = [] if classes is None else [(name, at) for at, name in enumerate(classes)]
    if isinstance(classes, Mapping):
        if all(isinstance(each, Integral) for each in classes.values()):
            pairs = list(classes.items())
        elif all(isinstance(each, Integral) for each in classes):  # as a pretrained model lists them
            pairs = [(name, at) for at, name in classes.items()]
    ids = {_spelling(name): int(at) for name, at in pairs}
    if len(ids) < len(pairs):
        raise RuleError(
            f"Rule {str(column)!r} has classes that differ only in letter case or spaces. Rename one."
        )
    return LabelingFunction(str(column), _cell_as_vote, {"column": column, "ids": ids})


def with_class_names(lf: LabelingFunction, classes: Iterable[Any]) -> LabelingFunction:
    """Give these classes to a column's rule that has none. Any other rule stays as it is."""
    if is_column_rule(lf) and not lf._resources["ids"]:
        return column_labeling_function(lf._resources["column"], classes)
    return lf


def is_column_rule(lf: LabelingFunction) -> bool:
    return getattr(lf, "_f", None) is _cell_as_vote


def _cell_as_vote(x: Any, column: Hashable, ids: dict[str, int]) -> int:
    cell = cell_of(x, column)
    if type(cell) is not str and pd.isna(cell) is True:
        return ABSTAIN
    text = _spelling(cell)
    if text in ids:
        return ids[text]
    if text in ("", "-1"):
        return ABSTAIN
    text = {"false": "0", "true": "1"}.get(text, text) if len(ids) <= 2 else text
    if text.isdecimal() and not ids:
        return int(text)
    # Beside names that are numbers, such as 1 to 5 stars, an id would be ambiguous.
    if text.isdecimal() and int(text) in ids.values() and not any(map(str.isdecimal, ids)):
        return int(text)
    fix = did_you_mean(text, ids) or f"The classes are {listing(ids)}."
    raise BadResult(
        str(column),
        f"found {shortened(str(cell), 60)!r} in its column, which is not a class. "
        + (f"{fix} Correct the cell, or empty it." if ids else "Give the names of the classes, in order."),
    )


@lru_cache(maxsize=4_096, typed=True)
def _spelling(cell: Any) -> str:
    """A column of ids with empty cells is read as floats, so 1.0 is 1."""
    whole = _WHOLE_NUMBER.fullmatch(text := fold(cell))
    return whole[1] if whole else text
