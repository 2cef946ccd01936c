"""What the annotator sees of the model: its choice, and which rules voted and why."""

from collections.abc import Sequence
from typing import Any

from ls_backend.sync.project_model import ProjectModel

MAX_VOTES = 12
MAX_EXPLAINED = 1_000  # tasks in one request; a larger batch gets choices alone


def predictions(
    project_model: ProjectModel, tasks: Sequence[int], *, blind: bool
) -> dict[int, dict[str, Any]]:
    """A prediction for each task. A blind one holds the rules' votes, but neither a choice nor a score."""
    config = project_model.config
    made: dict[int, dict[str, Any]] = {
        task: {
            "result": config.result(
                None, ["This task's data breaks a rule."] * (task in project_model.broken)
            )
        }
        for task in tasks
    }
    if not (known := [task for task in made if task in project_model.pool.index]):
        return made
    explained = config.why_target is not None and len(tasks) <= MAX_EXPLAINED
    # Unlike `labels()`, this never shows one annotator the answer of another.
    labels, probabilities = project_model.model.predict(project_model.pool.loc[known], return_probs=True)
    for task, label, score in zip(known, labels.tolist(), probabilities.max(axis=1).tolist(), strict=True):
        why = _votes(project_model, task) if explained else []
        if blind:
            made[task] = {"result": config.result(None, why)}
        elif label < 0:
            made[task] = {"result": config.result(None, ["The model is undecided.", *why])}
        else:
            verdict = f"The model says {config.visible[label]} ({score:.0%})."
            made[task] = {"result": config.result(label, [verdict, *why]), "score": min(score, 1.0)}
    return made


def _votes(project_model: ProjectModel, task: int) -> list[str]:
    model = project_model.model
    if hasattr(model, "explain"):
        lines = model.explain(task)
        strongest_first = lines.sort_values("share", key=abs, ascending=False, kind="stable")
        votes = list(strongest_first[["rule", "vote", "because"]].itertuples(index=False, name=None))
    else:
        row = model.votes(project_model.pool.loc[[task]])[0]
        votes = [(lf.name, vote, "") for lf, vote in zip(model.lfs, row, strict=True)]
    cast = [
        f"{rule} votes {project_model.config.visible[vote]}" + (f": {because}" if because else "")
        for rule, vote, because in votes
        if vote >= 0
    ]
    if len(cast) > MAX_VOTES:
        return [*cast[:MAX_VOTES], f"Weaker votes not shown: {len(cast) - MAX_VOTES}."]
    return cast or ["No rule votes."]
