"""The column names in an option such as `--features`."""

from typing import Any

from warm_snorkel.utils.validation import column_of


def named_features(option: str | list[Any] | None) -> list[str]:
    """The names in a comma-separated option, or in the list that a rules file gives for it."""
    if isinstance(option, list):
        return [column_of(each) for each in option]
    return [name.strip() for name in (option or "").split(",") if name.strip()]
