"""Write a task's rules with their refined numbers, and start from the first guesses when they come back."""

from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any

import pandas as pd

from warm_snorkel.files import Answers, RulesFile
from warm_snorkel.files.refining.guesses import record_guesses, with_guesses
from warm_snorkel.files.refining.writing import refined_source
from warm_snorkel.model.data.first_guesses import Taught, places_in
from warm_snorkel.rules import ParameterSet
from warm_snorkel.utils.atomic import replacing


def rules_to_fit(rules: RulesFile, answers_paths: Sequence[Path], answers: Answers) -> RulesFile:
    """Numbers that `write_refined_rules` took from these answers start from their guesses."""
    if not answers.asked:
        return rules
    return replace(rules, lfs=with_guesses(rules.lfs, [*answers_paths, rules.path], _taught(answers)))


def write_refined_rules(
    model: Any,
    rules: RulesFile,
    pool: pd.DataFrame,
    answers_paths: Sequence[Path],
    answers: Answers,
    path: Path,
) -> list[str]:
    """Write the rules file with the refined numbers. Returns what the user should be told."""
    written, changes = ParameterSet(rules.lfs), model.changes().set_index(["rule", "parameter"])
    refined, guesses = ParameterSet(model.lfs).initial, written.initial.copy()
    for key, at in places_in(written).items():
        if written.shown(at, 0.5) == 0.5:  # a number, and not a choice's position
            guesses[at] = changes.at[key, "before"]
    source, values = refined_source(rules.path, written, refined, pool)
    notes = []
    if answers_paths and (values != guesses).any():
        record = record_guesses(answers_paths[-1], written, values, guesses, _taught(answers))
        notes.append(f"{record} keeps the first guesses, so that these answers will not count twice.")
    with replacing(path) as draft:
        draft.write_bytes(source)
    return notes


def _taught(answers: Answers) -> Taught:
    return [(row, label, "") for row, label in answers.known.items()]
