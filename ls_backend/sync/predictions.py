"""What the annotator sees of the model: its view, and which rules voted and why."""

import re
from collections.abc import Container, Iterator, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd

from ls_backend.sync.project_model import ProjectModel
from warm_snorkel import WarmError
from warm_snorkel.files.parsing.label_studio import DISPLAY_KEY
from warm_snorkel.report.formatting import percent
from warm_snorkel.sitting.display import MAX_CLASSES_SHOWN, MAX_VOTES, SHORT_LIST, in_words, row_votes
from warm_snorkel.utils.names import matching

MAX_EXPLAINED = 1_000  # tasks in one request; a larger batch gets scores alone
WORTH_NAMING = 0.1  # the probability of a tag that the model does not give
View = tuple[list[int], float, str]  # the classes that the model gives, its score, and its words

# The versions of the predictions that we have ever shown. Release 0.1.0 had one for each refit.
SHOWN_VERSION = re.compile(r"warm-(view|blind|preselect-[\d.e-]+|[0-9a-f]{6}-r\d+)")


@dataclass(frozen=True)
class Display:
    """`blind` shows the row alone. Otherwise a class is ticked if its probability is at least `preselect`."""

    blind: bool = False
    preselect: float | None = None

    def __post_init__(self) -> None:
        if self.preselect is not None and not 0 <= self.preselect <= 1:
            raise WarmError(f"--preselect is a probability such as 0.9, not {self.preselect:g}.")
        if self.preselect is not None and self.blind:
            raise WarmError("--blind hides the model's view, which --preselect would show. Give one of them.")

    @property
    def version(self) -> str:
        """The model version of what is shown. Label Studio's settings list one card for each."""
        if self.preselect is not None:
            return f"warm-preselect-{self.preselect:g}"
        return "warm-blind" if self.blind else "warm-view"


def predictions(
    project_model: ProjectModel, tasks: Sequence[int], display: Display, unbiased: Container[int] = ()
) -> dict[int, dict[str, Any]]:
    """A prediction for each task. It is empty if blind, and for the `unbiased` tasks."""
    config, model = project_model.config, project_model.model
    made: dict[int, dict[str, Any]] = {
        task: {"result": [], "model_version": display.version} for task in tasks
    }
    shown = [] if display.blind else [task for task in made if task not in unbiased]
    for task in project_model.broken.intersection(shown):
        made[task]["result"] = config.result([], ["This task's data breaks a rule."])
    known = [task for task in shown if task in project_model.pool.index]
    if not known:
        return made
    explained = config.why_target is not None and len(shown) <= MAX_EXPLAINED
    # Unlike `labels()`, this never shows one annotator the answer of another.
    views_of = _views_of_tags if config.has_tags else _views
    views = views_of(model, project_model.pool.loc[known], config.visible)
    for task, (labels, score, view) in zip(known, views, strict=True):
        is_ticked = display.preselect is not None and score >= display.preselect
        why = [view, *_votes(project_model, task)] if explained else [view]
        made[task] |= {"result": config.result(labels if is_ticked else [], why), "score": min(score, 1.0)}
    return made


def _views(model: Any, rows: pd.DataFrame, names: list[str]) -> Iterator[View]:
    labels, probabilities = model.predict(rows, return_probs=True)
    for label, own in zip(labels.tolist(), probabilities, strict=True):
        # With costs, the label need not be the likeliest class.
        score = float(own[label] if label >= 0 else own.max())
        view = "The model is undecided."
        if label >= 0:
            reason = ", since missing it would cost more" if score < own.max() else ""
            view = f"The model says {names[label]} ({score:.0%}){reason}."
        if len(own) > MAX_CLASSES_SHOWN:
            others = [at for at in np.argsort(-own, kind="stable")[:SHORT_LIST] if at != label]
            view += f" Next: {_with_chances(others, own, names)}."
        yield [label] if label >= 0 else [], score, view


def _views_of_tags(model: Any, rows: pd.DataFrame, names: list[str]) -> Iterator[View]:
    """The score is the chance that every tag is right."""
    for has, own in zip(*model.predict(rows, return_probs=True), strict=True):
        likeliest = np.argsort(-own, kind="stable").tolist()
        given = [at for at in likeliest if has[at]]
        view = f"The model says {_with_chances(given, own, names) or 'none of these'}."
        if others := [at for at in likeliest[:SHORT_LIST] if not has[at] and own[at] > WORTH_NAMING]:
            view += f" Perhaps {_with_chances(others, own, names)}."
        yield given, float(np.where(has, own, 1 - own).prod()), view


def _with_chances(ids: Sequence[int], chances: Any, names: list[str]) -> str:
    return ", ".join(f"{names[at]} ({percent(chances[at])})" for at in ids)


def marker_results(project_model: ProjectModel, tasks: Sequence[int]) -> dict[int, list[dict[str, Any]]]:
    """Explanations for markers. Opened from the table, a marked task shows its marker and nothing else."""
    made = predictions(project_model, tasks, Display())
    return {
        task: project_model.config.result([], ["When this task was queued:", *part["value"]["text"]])
        for task in tasks
        for part in made[task]["result"]
    }


def check_blind(project_model: ProjectModel, data: dict[str, Any]) -> None:
    """Raise if annotators would see a column of votes in a task with this data."""
    config = project_model.config
    copied = re.findall(r"^(.*):(?:\t|$)", str(data.get(DISPLAY_KEY, "")), re.MULTILINE)
    for name in project_model.settings.rules.votes:
        if matching(name, [*config.shown, *(copied if config.display_tag else ())]):
            raise WarmError(
                f"Annotators see the votes in {name!r}, so the project cannot be --blind. "
                "Take the column out of the labeling config, or make the project with init --votes."
            )


def _votes(project_model: ProjectModel, task: int) -> list[str]:
    parameters = {lf.name: getattr(lf, "params", ()) for lf in project_model.settings.rules.lfs}
    cast = [
        f"{rule} votes {vote}" + (f": {in_words(because, parameters[rule])}" if because else "")
        for rule, vote, because in row_votes(project_model.model, task, project_model.config.visible)
    ]
    if len(cast) > MAX_VOTES:
        return [*cast[:MAX_VOTES], f"Weaker votes not shown: {len(cast) - MAX_VOTES}."]
    return cast or ["No rule votes."]
