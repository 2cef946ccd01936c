"""The classes' names and descriptions."""

import re
from collections import Counter
from collections.abc import Collection, Hashable, Iterable, Mapping, Sequence
from functools import lru_cache
from typing import Any

from warm_snorkel.errors import WarmError
from warm_snorkel.utils.names import did_you_mean, fold, listing
from warm_snorkel.utils.validation import checked_cardinality

Classes = Iterable[str] | Mapping[str, str | None] | None
Described = dict[str, str | None]  # each name, in the order of the ids, with its description


def checked_classes(classes: Any, noun: str = "class", least: int = 2) -> Described:
    """Empty for None. Tags are checked alike, under their own `noun`."""
    if classes is None:
        return {}
    plural = _plural(noun)
    if isinstance(classes, str | set | frozenset) or not isinstance(classes, Iterable):
        raise WarmError(
            f"{plural} is a list of names, or a dict of name to description, not a {type(classes).__name__}."
        )
    names = list(classes)
    if wrong := [name for name in names if not (isinstance(name, str) and name.strip())]:
        raise WarmError(f"A {noun} is named by text, such as 'spam', not by {wrong[0]!r}.")
    if repeated := [name for name, count in Counter(names).items() if count > 1]:
        raise WarmError(f"Several {plural} are named {repeated[0]!r}. Give each its own name.")
    if len(names) < least:
        raise WarmError(f"{plural} must name at least {'two' if least == 2 else 'one'}, but it is {names}.")
    checked_cardinality(max(len(names), 2))
    described = {str(name): classes[name] if isinstance(classes, Mapping) else None for name in names}
    for name, description in described.items():
        if not isinstance(description, str | None):
            raise WarmError(f"The description of {noun} {name!r} must be text or None, not {description!r}.")
    return described


def as_ids(given: Iterable[Any], names: Collection[str], source: str, noun: str = "class") -> list[Any]:
    """Turn names, in any letter case, into ids. Whatever is not text is left for the caller to check."""
    ids = _ids_by_spelling(tuple(names))

    def id_of(name: str) -> int:
        if (found := ids.get(name, ids.get(fold(name)))) is None:
            fix = did_you_mean(name, names) or f"The {_plural(noun)} are {listing(names)}."
            raise WarmError(f"In {source}, {str(name)!r} is not a {noun}. {fix}")
        return found

    return [id_of(each) if names and isinstance(each, str) else each for each in given]


def tag_ids(listed: Any, tags: Sequence[str], row: Hashable) -> list[int]:
    is_list = isinstance(listed, Collection) and not isinstance(listed, str | bytes | Mapping)
    if not is_list or not all(isinstance(tag, str) for tag in listed):
        example = listed if isinstance(listed, str) and listed in tags else tags[0]
        raise WarmError(
            f"The answer for row {row!r} is {listed!r:.60}, but it must list the names of all its tags, "
            f"as in [{example!r}]; or [] for none."
        )
    return sorted(set(as_ids(listed, tags, f"the answer for row {row!r}", noun="tag")))


@lru_cache(maxsize=8)
def _ids_by_spelling(names: tuple[str, ...]) -> dict[str, int]:
    ids, alike = {name: at for at, name in enumerate(names)}, Counter(map(fold, names))
    return ids | {fold(name): at for name, at in ids.items() if alike[fold(name)] == 1}


def _plural(noun: str) -> str:
    return "classes" if noun == "class" else f"{noun}s"


def by_id(given: Any, names: Collection[str], source: str, noun: str = "class") -> dict[Any, Any]:
    """A mapping or Series whose keys are classes, keyed by their ids."""
    keys = as_ids((key for key, _ in given.items()), names, source, noun)
    if len(set(keys)) < len(keys):
        raise WarmError(f"{source} must hold each {noun} once, but it holds {listing(given.keys())}.")
    return dict(zip(keys, (value for _, value in given.items()), strict=True))


def descriptions_of(classes: Described) -> tuple[str, ...] | None:
    """A class without a description has its name, as words."""
    return tuple((text or "").strip() or name_in_words(name) for name, text in classes.items()) or None


def name_in_words(name: str) -> str:
    spaced = re.sub(r"[_-]|(?<=[a-z0-9])(?=[A-Z])|(?<=[A-Z])(?=[A-Z][a-z]{2})", " ", name)
    return " ".join(spaced.split()) or name
