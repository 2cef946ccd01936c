"""What the annotator sees of the model: its choice, and which rules voted and why."""

from collections.abc import Sequence
from typing import Any

from ls_backend.sync.project_model import Learner

MOST_VOTES = 12
MOST_EXPLAINED = 1_000  # tasks in one request; a larger batch gets choices alone


def predictions(learner: Learner, tasks: Sequence[int], *, blind: bool) -> dict[int, dict[str, Any]]:
    """A prediction for each task. A blind one holds the rules' votes, but neither a choice nor a score."""
    form = learner.form
    made: dict[int, dict[str, Any]] = {
        task: {"result": form.result(None, ["This task's data breaks a rule."] * (task in learner.broken))}
        for task in tasks
    }
    if not (known := [task for task in made if task in learner.pool.index]):
        return made
    explained = form.why_target is not None and len(tasks) <= MOST_EXPLAINED
    # Unlike `labels()`, this never shows one annotator the answer of another.
    labels, probabilities = learner.model.predict(learner.pool.loc[known], return_probs=True)
    for task, label, score in zip(known, labels.tolist(), probabilities.max(axis=1).tolist(), strict=True):
        why = _votes(learner, task) if explained else []
        if blind:
            made[task] = {"result": form.result(None, why)}
        elif label < 0:
            made[task] = {"result": form.result(None, ["The model is undecided.", *why])}
        else:
            verdict = f"The model says {form.visible[label]} ({score:.0%})."
            made[task] = {"result": form.result(label, [verdict, *why]), "score": min(score, 1.0)}
    return made


def _votes(learner: Learner, task: int) -> list[str]:
    model = learner.model
    if hasattr(model, "explain"):
        lines = model.explain(task)
        strongest_first = lines.sort_values("share", key=abs, ascending=False, kind="stable")
        votes = list(strongest_first[["rule", "vote", "because"]].itertuples(index=False, name=None))
    else:
        row = model.votes(learner.pool.loc[[task]])[0]
        votes = [(lf.name, vote, "") for lf, vote in zip(model.lfs, row, strict=True)]
    cast = [
        f"{rule} votes {learner.form.visible[vote]}" + (f": {because}" if because else "")
        for rule, vote, because in votes
        if vote >= 0
    ]
    if len(cast) > MOST_VOTES:
        return [*cast[:MOST_VOTES], f"Weaker votes not shown: {len(cast) - MOST_VOTES}."]
    return cast or ["No rule votes."]
