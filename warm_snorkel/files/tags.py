"""A row's tags in one cell, and a rules file's rules by tag."""

import ast
import copy
import json
import re
from collections import Counter
from collections.abc import Mapping, Sequence
from contextlib import suppress
from typing import Any

from warm_snorkel.errors import WarmError
from warm_snorkel.utils.names import NO_TAGS, did_you_mean, fold, listing

NONE_OF_THESE = frozenset({NO_TAGS, "none", "none of these", "no tags", "no tag"})
DELIMITERS = (";", "\n", "|", ",", " + ")


def tags_in(cell: str, tags: Sequence[str]) -> tuple[str, ...]:
    """The tags in a list or a delimited cell, in the order of `tags`.

    >>> [tags_in(cell, ["a", "b, c"]) for cell in ("B, c; a", '["a"]', "b, c", "none")]
    [('a', 'b, c'), ('a',), ('b, c',), ()]
    """
    known = set(map(fold, tags))
    readings = [[cell], *(cell.split(each) for each in DELIMITERS), re.split(r"[;|,\n]", cell)]
    if cell.startswith(("[", "(")):
        with suppress(ValueError, SyntaxError, TypeError):
            readings.append([*ast.literal_eval(re.sub(r"'\s+'", "', '", cell))])  # NumPy prints no commas
    named = [[fold(name) for name in names if fold(name)] for names in readings]
    best = min(reversed(named), key=lambda names: sum(name not in known for name in names))
    if unknown := [name for name in best if name not in known]:
        if len(best) == 1 and best[0] in NONE_OF_THESE:
            return ()
        fix = did_you_mean(unknown[0], tags) or f"The tags are {listing(tags)}."
        raise WarmError(
            f"{unknown[0][:60]!r} is not a tag. {fix} Put ; between tags, and write {NO_TAGS} for none."
        )
    if not best and cell.strip() not in ("[]", "()"):
        raise WarmError(f"{cell[:60]!r} names no tag. Write {NO_TAGS} if the row has none.")
    return tuple(tag for tag in tags if fold(tag) in best)


def tags_cell(tags: Sequence[str]) -> str:
    """Undo `tags_in`."""
    if any(";" in tag or fold(tag) == NO_TAGS for tag in tags):
        return json.dumps(list(tags), ensure_ascii=False)
    return "; ".join(tags) or NO_TAGS


def flat_rules(by_tag: Any, tags: Sequence[str]) -> list[tuple[str, Any]]:
    """Each rule with its tag, in the order of the tags. Rules of one name get their tags into it."""
    if not isinstance(by_tag, Mapping) or not all(isinstance(own, list | tuple) for own in by_tag.values()):
        raise WarmError(f"with tags, lfs gives each tag's rules, as in: lfs = {{{tags[0]!r}: [first_rule]}}")
    if unknown := [tag for tag in by_tag if fold(tag) not in map(fold, tags)]:
        raise WarmError(
            f"lfs has rules for {unknown[0]!r}, which is not among the tags. {did_you_mean(unknown[0], tags)}"
        )
    pairs = [(tag, lf) for tag in tags for key, own in by_tag.items() if fold(key) == fold(tag) for lf in own]
    uses = Counter(getattr(lf, "name", None) for _, lf in pairs)
    for at, (tag, lf) in enumerate(pairs):
        if hasattr(lf, "name") and uses[lf.name] > 1:
            renamed = copy.copy(lf)
            renamed.name = f"{lf.name} ({tag})"
            pairs[at] = tag, renamed
    return pairs
