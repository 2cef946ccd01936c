"""Remember the guesses that written numbers were refined from, so that the same answers count only once.

The rules file may differ only in its numbers, so the record is a file beside the answers.
"""

import hashlib
import json
from collections.abc import Hashable, Iterable, Mapping, Sequence
from pathlib import Path
from typing import Any

import numpy as np

from warm_snorkel.errors import WarmError
from warm_snorkel.rules import ParameterSet
from warm_snorkel.utils.arrays import Floats
from warm_snorkel.utils.atomic import replacing

SUFFIX = ".guesses.json"
FORMAT = "warm-snorkel guesses"
ANSWERS_KEPT = 15  # enough to know a set of answers again after some were added or withdrawn


def record_guesses(
    answers_path: Path, rules: ParameterSet, values: Floats, guesses: Floats, rows: Iterable[Hashable]
) -> Path:
    """Note that the answers about `rows` took each of the `rules`' numbers from its guess to its value."""
    path = answers_path.with_suffix(SUFFIX)
    numbers = [
        {"rule": lf.name, "parameter": name, "value": values[at], "guess": guesses[at]}
        for rule, lf in enumerate(rules.lfs)
        for name, at in rules.named(rule)
        if values[at] != guesses[at]
    ]
    entry = {"answers": sorted(_digests(rows))[:ANSWERS_KEPT], "numbers": numbers}
    # Earlier entries stay, for the rules files that were written then.
    entries = [*(each for each in _entries(path) if each != entry), entry]
    with replacing(path) as draft:
        draft.write_text(json.dumps({"format": FORMAT, "written": entries}) + "\n", encoding="utf-8")
    return path


def with_guesses(lfs: list[Any], near: Sequence[Path], rows: Iterable[Hashable] | None) -> list[Any]:
    """The rules, with their guesses back wherever a number came from the answers about `rows`.

    The records are those in the folders of the paths `near`. With None for `rows`, any answers will do.
    """
    paths = sorted({found for path in near for found in path.resolve().parent.glob(f"*{SUFFIX}")})
    if not paths:
        return lfs
    digests = None if rows is None else _digests(rows)
    origins: dict[tuple[str, str], list[Mapping[str, Any]]] = {}
    for entry in (entry for path in paths for entry in _entries(path)):
        if digests is None or 2 * len(digests.intersection(entry["answers"])) > len(entry["answers"]):
            for number in entry["numbers"]:
                origins.setdefault((number["rule"], number["parameter"]), []).append(number)
    rules = ParameterSet(lfs)
    values = rules.initial.copy()
    for rule, lf in enumerate(lfs):
        for name, at in rules.named(rule):
            for number in origins.get((lf.name, name), ()):
                if np.isclose(number["value"], rules.initial[at], rtol=1e-6, atol=0):
                    values[at] = np.clip(number["guess"], rules.lower[at], rules.upper[at])
    return lfs if np.array_equal(values, rules.initial) else rules.refined(values)


def _entries(path: Path) -> list[dict[str, Any]]:
    try:
        saved: Any = json.loads(path.read_bytes()) if path.exists() else {"format": FORMAT, "written": []}
        if saved["format"] == FORMAT:
            return [{"answers": each["answers"], "numbers": each["numbers"]} for each in saved["written"]]
    except (ValueError, LookupError, TypeError):
        pass
    raise WarmError(f"{path} is damaged, or was not written by --write-rules. Restore it, or move it away.")


def _digests(rows: Iterable[Hashable]) -> set[str]:
    return {hashlib.sha256(str(row).encode(errors="replace")).hexdigest()[:8] for row in rows}
