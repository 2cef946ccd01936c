"""Ablate and refit the default method's `Hyperparameters`, on the tuned sets.

python -m benchmarks.constants --data DIR ablate    # each number at a quarter, and at four times
python -m benchmarks.constants --data DIR refit     # prints better values, to paste

The loss is the log of the error along a learning curve, so 0.01 is 1% of the error. One run's is noisy. So
each pair of runs moves all the numbers at once, in opposite random directions, and a regression separates
their effects (simultaneous perturbation; Spall, 1992). `--seeds` is the number of passes over the sets.
"""

from argparse import Namespace
from collections.abc import Iterator
from dataclasses import asdict, replace
from pathlib import Path
from unittest.mock import patch

import numpy as np
import pandas as pd

from benchmarks import curves, scoring, tasks
from warm_snorkel import WARMLabelModel
from warm_snorkel.model.bayes.hyperparameters import TUNED, Hyperparameters, RulePrior
from warm_snorkel.model.bayes.learner import BayesLearner

JOBS = [
    *(("table", name, 30) for name in tasks.TABLES["tuned"]),
    *(("rules alone", name, 30) for name in tasks.TABLES["tuned"]),
    *(("table", name, 100) for name in tasks.CURVED["tuned"]),
    *(("rare", name, 100) for name in tasks.RARE["tuned"]),
    *(("text", name, 100) for name in tasks.TEXT_SETS),
    *(("votes", name, 30) for name in tasks.VOTE_SETS),
]
MARKS = (0, 3, 10, 20, 30, 50, 100)
SHARES = ("share", "rebalancing", "recentring", "slip_rate")  # stay below 1
STEP, LEARNING_RATE = 0.4, 6.0


def numbers(tuned: Hyperparameters) -> pd.Series:
    return pd.json_normalize(asdict(tuned)).iloc[0].astype(float)


def with_numbers(values: pd.Series) -> Hyperparameters:
    values = values.where([not name.endswith(SHARES) for name in values.index], values.clip(upper=0.95))
    priors = {
        name: RulePrior(**values.filter(like=f"{name}.").rename(lambda key: key.partition(".")[2]))
        for name in ("exact", "hints")
    }
    return replace(TUNED, **values.filter(regex=r"^\w+$"), **priors)


def loss(data: Path, job: tuple[str, str, int], seed: int, values: pd.Series) -> float:
    kind, name, answers = job
    with patch.object(BayesLearner, "tuned", with_numbers(values)):
        if kind == "text":
            pool, _, gold = curves.texts(data, name)
            model = curves.text_model(pool, int(gold.max()) + 1, ["text", "embedding"], seed)
        elif kind == "votes":
            pool, gold = (each[: tasks.MAX_ROWS] for each in tasks.published_votes(data, name, seed))
            model = scoring.fitted(WARMLabelModel(int(max(gold.max(), pool.max())) + 1), pool)
        else:
            task = tasks.standard_task(data, name, seed)
            pool, gold, features = task.train, task.gold, None if kind == "rules alone" else task.train
            model = scoring.fitted(
                WARMLabelModel(task.cardinality, lfs=task.rules(), features=features), pool
            )
    lines = curves.scored(scoring.asking(model, pool, gold, answers), gold, MARKS)
    return float(
        np.mean([np.log(1.03 - line["macro F1" if kind == "rare" else "accuracy"]) for line in lines])
    )


def ablate(options: Namespace) -> None:
    """A tenth of the numbers move in each run, so that they seldom mask each other."""
    random, start = np.random.default_rng(0), numbers(TUNED)
    moves, changes = [], []
    for seed in range(options.seeds):
        for job in JOBS:
            before = loss(options.data, job, seed, start)
            for _ in range(3):
                moves.append(random.choice([-1, 0, 1], len(start), p=[0.05, 0.9, 0.05]))
                changes.append(loss(options.data, job, seed, start * 4.0 ** moves[-1]) - before)
    design = np.hstack([np.array(moves) < 0, np.array(moves) > 0]).astype(float)
    effects, squares = np.linalg.lstsq(design, changes)[:2]
    table = pd.DataFrame(effects.reshape(2, -1).T, start.index, ["at a quarter", "at four times"])
    error = np.sqrt(squares.sum() / (len(changes) - len(effects)) / design.sum(axis=0).mean())
    scoring.show(f"Change in the loss, each within about {2 * error:.3f}", table.assign(value=start).round(3))


def refit(options: Namespace) -> None:
    start = numbers(TUNED)
    *_, found = _descend(options, start)
    scoring.show("Refitted", pd.DataFrame({"now": start, "refitted": numbers(with_numbers(found))}).round(3))


def _descend(options: Namespace, values: pd.Series) -> Iterator[pd.Series]:
    random = np.random.default_rng(0)
    for seed in range(options.seeds):
        moves = random.choice([-STEP, STEP], (len(JOBS), len(values)))
        differences = [
            loss(options.data, job, seed, values * np.exp(move))
            - loss(options.data, job, seed, values / np.exp(move))
            for job, move in zip(JOBS, moves, strict=True)
        ]
        slopes = moves.T @ np.clip(differences, -0.3, 0.3) / (2 * STEP**2 * len(JOBS))
        yield (values := values * np.exp(-np.clip(LEARNING_RATE * slopes / np.sqrt(1 + seed / 4), -0.2, 0.2)))


if __name__ == "__main__":
    scoring.main(__doc__, {"ablate": ablate, "refit": refit}, seeds=8)
