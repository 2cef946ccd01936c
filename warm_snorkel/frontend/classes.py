"""A job's classes: those that the rules file or the settings list, after any renaming and merging."""

import re
from dataclasses import replace
from typing import Any

from warm_snorkel.errors import WarmError
from warm_snorkel.files.rules_file import RulesFile, checked_classes, class_numbers
from warm_snorkel.files.settings import Settings, named_features
from warm_snorkel.rules import column_labeling_function
from warm_snorkel.utils.names import fold, listing

# In a flag, the classes so far. In a record, it ends classes that were found, and so may grow.
OTHERS = "..."
MERGE = re.compile(r"([^=]+)=([^=,]+)(?:,|$)")


def listed_classes(option: Any) -> dict[str, str | None]:
    """The names in the setting `classes`, each with its description if it has one."""
    if isinstance(option, str):
        option = [] if fold(option) == "none" else named_features(option)
    if isinstance(option, dict):
        return {str(name): description for name, description in option.items()}
    return dict.fromkeys(map(str, option or ()))


def as_setting(classes: dict[str, str | None]) -> list | dict:
    """Undo `listed_classes`."""
    return classes if any(classes.values()) else list(classes)


def merges(option: Any) -> dict[str, str]:
    """The setting `merge`, from each old name in its folded form to the name that is kept."""
    if option is None or fold(option) == "none":
        return {}
    if isinstance(option, str) and MERGE.sub("", option).strip():
        raise WarmError(f"Write --merge as OLD=KEPT, with commas between pairs, not as {option!r}.")
    pairs = MERGE.findall(option) if isinstance(option, str) else option.items()
    return {fold(old): str(kept).strip() for old, kept in pairs}


def added_to(flags: Settings, earlier: Settings) -> Settings:
    """`--merge`, and `--classes` with "...", add to the `earlier` settings instead of replacing them."""
    if OTHERS in (named := listed_classes(flags.classes)):
        so_far = listed_classes(earlier.classes) or {OTHERS: None}
        known = set(map(fold, so_far))
        classes = so_far | {name: None for name in named if name != OTHERS and fold(name) not in known}
        flags = replace(flags, classes=as_setting(classes))
    if new := merges(flags.merge):
        # A class may get its earlier name back.
        standing = {
            old: kept for old, kept in merges(earlier.merge).items() if fold(new.get(fold(kept))) != old
        }
        flags = replace(flags, merge=standing | new)
    return flags


def vote_columns(settings: Settings) -> list[str]:
    return [] if fold(settings.votes) == "none" else list(dict.fromkeys(named_features(settings.votes)))


def with_settings(rules: RulesFile, settings: Settings) -> RulesFile:
    """The rules file, with the settings' classes and merges, and a rule for each column of votes."""
    listed, merged = listed_classes(settings.classes), merges(settings.merge)
    if rules.has_tags and (listed or merged or vote_columns(settings)):
        raise WarmError(
            f"--classes, --merge and --votes do not go with tags. Edit {rules.file_name} instead."
        )
    if OTHERS in listed and rules.lfs:
        raise WarmError(
            f"The rules in {rules.path} vote by id, so the classes need an order. "
            "List them there, as classes = [...], or with --classes A,B."
        )
    names = [name for name in listed if name != OTHERS] or rules.classes or []
    written = (rules.classes or []) if rules.lfs else []
    if [*map(fold, names[: len(written)])] != [*map(fold, written)]:
        raise WarmError(
            f"The rules in {rules.path} vote for {listing(written)}, in this order. "
            "To add a class, give --classes ...,NEW; to rename one, --merge OLD=NEW."
        )
    if merged and not names:
        raise WarmError("--merge needs classes with names. Give --classes A,B.")
    if listed or merged:
        spelled = {fold(name): name for name in reversed([*names, *merged.values()])}
        kept = {old: spelled[_kept(old, merged)] for old in [*map(fold, names), *merged]}
        staying = {name for name in names if kept[fold(name)] == name}
        # A renamed class keeps its place.
        places = [name for name in names if name in staying or kept[fold(name)] not in staying]
        classes = checked_classes([*dict.fromkeys(kept[fold(name)] for name in places)], "--classes")
        ids = {name: at for at, name in enumerate(classes)}
        if unknown := [name for name in kept.values() if name not in ids]:
            raise WarmError(f"In --merge, {unknown[0]!r} is not a class. The classes are {listing(classes)}.")
        voted = {name: ids[kept[fold(name)]] for name in written or names}
        # An id counts the classes as they are listed. Found ones have no order that a person could rely on.
        numbers = {} if OTHERS in listed else class_numbers(names)
        aliases = {number: ids[kept[fold(names[at])]] for number, at in numbers.items()}
        descriptions = rules.descriptions | {name: text for name, text in listed.items() if text}
        rules = replace(
            rules,
            classes=classes,
            descriptions={kept[fold(name)]: descriptions[name] for name in places if name in descriptions},
            aliases=aliases | {old: ids[name] for old, name in kept.items()},
            renumbering=voted if rules.lfs and [*voted.values()] != [*ids.values()] else None,
        )
    votes = vote_columns(settings)
    lfs = [*rules.lfs, *(column_labeling_function(name, rules.classes) for name in votes)]
    return replace(rules, lfs=lfs, votes=votes)


def opening_lines(rules: RulesFile) -> str:
    """What a rules file must define before its first rules are appended."""
    if rules.own_lfs:
        return ""
    if list(listed_classes(rules.settings.classes)) == rules.classes:
        return "lfs = []\n\n"
    return f"classes = {as_setting(rules.described)!r}\nlfs = []\n\n"


def _kept(name: str, merged: dict[str, str]) -> str:
    """The folded name at the end of a chain of merges."""
    for _ in range(len(merged) + 1):
        if (following := fold(merged.get(name, name))) == name:
            return name
        name = following
    raise WarmError(f"--merge leads from {name!r} back to itself. Say which class is kept.")
