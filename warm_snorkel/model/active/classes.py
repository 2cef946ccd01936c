"""The classes' names and descriptions."""

import re
from collections import Counter
from collections.abc import Iterable, Mapping
from typing import Any

from warm_snorkel.errors import WarmError
from warm_snorkel.utils.validation import checked_cardinality

Classes = Iterable[str] | Mapping[str, str | None] | None
Described = dict[str, str | None]  # each name, in the order of the ids, with its description


def checked_classes(classes: Any) -> Described:
    """Empty for None."""
    if classes is None:
        return {}
    if isinstance(classes, str | set | frozenset) or not isinstance(classes, Iterable):
        raise WarmError(
            f"classes is a list of names, or a dict of name to description, not a {type(classes).__name__}."
        )
    names = list(classes)
    if wrong := [name for name in names if not (isinstance(name, str) and name.strip())]:
        raise WarmError(f"A class is named by text, such as 'spam', not by {wrong[0]!r}.")
    if repeated := [name for name, count in Counter(names).items() if count > 1]:
        raise WarmError(f"Several classes are named {repeated[0]!r}. Give each its own name.")
    if len(names) < 2:
        raise WarmError(f"classes must name at least two, but it is {names}.")
    checked_cardinality(len(names))
    described = {str(name): classes[name] if isinstance(classes, Mapping) else None for name in names}
    for name, description in described.items():
        if not isinstance(description, str | None):
            raise WarmError(f"The description of class {name!r} must be text or None, not {description!r}.")
    return described


def descriptions_of(classes: Described) -> tuple[str, ...] | None:
    """A class without a description has its name, as words."""
    return tuple((text or "").strip() or _words(name) for name, text in classes.items()) or None


def _words(name: str) -> str:
    spaced = re.sub(r"[_-]|(?<=[a-z0-9])(?=[A-Z])|(?<=[A-Z])(?=[A-Z][a-z]{2})", " ", name)
    return " ".join(spaced.split()) or name
