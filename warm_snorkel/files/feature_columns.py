"""Turn the `--features` option into column names."""

from collections.abc import Iterable
from typing import Any

from warm_snorkel.errors import WarmError
from warm_snorkel.files.gold import GOLD_NAMES
from warm_snorkel.files.parsing.sheet import UNNAMED
from warm_snorkel.utils.names import find_column, fold
from warm_snorkel.utils.validation import column_of


def named_features(option: str | list[Any] | None) -> list[str]:
    """The names in a comma-separated option, or in the list that a rules file gives for it."""
    if isinstance(option, list):
        return [column_of(each) for each in option]
    return [name.strip() for name in (option or "").split(",") if name.strip()]


def choose_features(
    option: str | list[Any] | None, columns: Iterable[str], *, exclude: Iterable[str | None]
) -> list[str] | None:
    """The columns that `--features A,B` or `--features all` means; None for `none` or no option.

    `exclude` holds the id and the gold labels, which may not be features. `all` also leaves out
    columns that are named like gold labels or have no name.

    >>> choose_features("all", ["id", "age", "chol", "label"], exclude=["id"])
    ['age', 'chol']
    >>> choose_features("Chol, age", ["id", "age", "chol"], exclude=["id"])
    ['chol', 'age']
    """
    columns = list(columns)
    if option in (None, []) or (option == "none" and option not in columns):
        return None
    barred = {fold(name) for name in exclude if name is not None}
    if fold(option) == "all":
        left_out = barred | GOLD_NAMES
        chosen = [name for name in columns if fold(name) not in left_out and not name.startswith(UNNAMED)]
    else:
        names = [option] if isinstance(option, str) and option in columns else named_features(option)
        chosen = list(dict.fromkeys(find_column(name, columns, "for --features") for name in names))
    for name in chosen:
        if fold(name) in barred:
            raise WarmError(f"Column {name!r} holds the ids or the gold labels, so it cannot be a feature.")
    if not chosen:
        raise WarmError(f"--features {option!r} leaves no column. Name some, as in --features age,chol.")
    return chosen
