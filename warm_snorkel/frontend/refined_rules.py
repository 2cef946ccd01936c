"""Write a task's rules with their refined numbers."""

from collections.abc import Hashable, Mapping
from itertools import chain
from pathlib import Path
from typing import Any

from warm_snorkel.errors import WarmError
from warm_snorkel.files.refining.guesses import record_guesses
from warm_snorkel.files.refining.writing import refined_source
from warm_snorkel.frontend.task import Task
from warm_snorkel.model.data.first_guesses import places_in
from warm_snorkel.model.data.renumbering import as_written
from warm_snorkel.rules import ParameterSet
from warm_snorkel.utils.atomic import replacing


def source_of(task: Task) -> Path:
    """The rules file to copy."""
    if not (task.rules.path and task.rules.own_lfs):
        raise WarmError("--write-rules needs --rules, with rules to refine.")
    return task.rules.path


def write_refined_rules(task: Task, model: Any, known: Mapping[Hashable, Any], path: Path) -> list[str]:
    """Write the rules file with the refined numbers. Returns what the user should be told."""
    written, changes = ParameterSet(task.rules.own_lfs), model.changes().set_index(["rule", "parameter"])
    lfs = chain.from_iterable(model.lfs.values()) if task.rules.has_tags else model.lfs
    refined, guesses = ParameterSet(map(as_written, lfs)).initial, written.initial.copy()
    for key, at in places_in(written).items():
        if written.shown(at, 0.5) == 0.5:  # a number, and not a choice's position
            guesses[at] = changes.at[key, "before"]
    source, values = refined_source(source_of(task), written, refined, task.pool)
    notes = []
    if task.answers_paths and (values != guesses).any():
        record = record_guesses(task.answers_paths[-1], written, values, guesses, known)
        notes.append(f"{record} keeps the first guesses, so that these answers will not count twice.")
    with replacing(path) as draft:
        draft.write_bytes(source)
    return notes
