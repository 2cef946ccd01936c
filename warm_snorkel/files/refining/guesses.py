"""Remember the guesses that written numbers were refined from, so that the same answers count only once.

The rules file may differ only in its numbers, so the record is a file beside the answers.
"""

import json
from collections.abc import Hashable, Mapping, Sequence
from pathlib import Path
from typing import Any

import numpy as np

from warm_snorkel.errors import WarmError
from warm_snorkel.model.data.first_guesses import (
    FirstGuess,
    answer_marks,
    at_guesses,
    places_in,
    taught_again,
)
from warm_snorkel.rules import ParameterSet
from warm_snorkel.utils.arrays import Floats
from warm_snorkel.utils.atomic import replacing

SUFFIX = ".guesses.json"
FORMAT = "warm-snorkel guesses"
ANSWERS_KEPT = 15  # enough to know a set of answers again after some were added or withdrawn


def record_guesses(
    answers_path: Path, rules: ParameterSet, values: Floats, guesses: Floats, answers: Mapping[Hashable, Any]
) -> Path:
    """Note that these answers took each of the `rules`' numbers from its guess to its value."""
    path = answers_path.with_suffix(SUFFIX)
    numbers = [
        {"rule": rule, "parameter": name, "value": values[at], "guess": guesses[at]}
        for (rule, name), at in places_in(rules).items()
        if values[at] != guesses[at]
    ]
    taught = [(row, label, "") for row, label in answers.items()]
    entry = {"answers": sorted(answer_marks(taught))[:ANSWERS_KEPT], "numbers": numbers}
    # Earlier entries stay, for the rules files that were written then.
    entries = [*(each for each in _entries(path) if each != entry), entry]
    with replacing(path) as draft:
        draft.write_text(json.dumps({"format": FORMAT, "written": entries}) + "\n", encoding="utf-8")
    return path


def with_guesses(lfs: list[Any], near: Sequence[Path], answers: Mapping[Hashable, Any] | None) -> list[Any]:
    """The rules, with their first guesses back wherever a number came from these answers.

    The records are those in the folders of the paths `near`. With None for `answers`, any will do.
    """
    paths = sorted({found for path in near for found in path.resolve().parent.glob(f"*{SUFFIX}")})
    if not paths or answers == {}:
        return lfs
    rules = ParameterSet(lfs)
    held = {key: rules.initial[at] for key, at in places_in(rules).items()}
    guesses = [
        FirstGuess(each["rule"], each["parameter"], each["guess"], tuple(entry["answers"]))
        for path in paths
        for entry in _entries(path)
        for each in entry["numbers"]
        if np.isclose(each["value"], held.get((each["rule"], each["parameter"]), np.nan), rtol=1e-6, atol=0)
    ]
    if answers is not None:
        guesses = taught_again(guesses, [(row, label, "") for row, label in answers.items()])
    values = at_guesses(rules, guesses)
    return lfs if np.array_equal(values, rules.initial) else rules.refined(values)


def _entries(path: Path) -> list[dict[str, Any]]:
    try:
        saved: Any = json.loads(path.read_bytes()) if path.exists() else {"format": FORMAT, "written": []}
        if saved["format"] == FORMAT:
            return [{"answers": each["answers"], "numbers": each["numbers"]} for each in saved["written"]]
    except (ValueError, LookupError, TypeError):
        pass
    raise WarmError(f"{path} is damaged, or was not written by --write-rules. Restore it, or move it away.")
