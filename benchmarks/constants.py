"""What each part and each number of the default method is worth, on the tuned sets of every benchmark.

python -m benchmarks.constants --data DIR parts     # each part switched off
python -m benchmarks.constants --data DIR ablate    # each number at a quarter, and at four times
python -m benchmarks.constants --data DIR refit     # prints better values, to paste

For the numbers, the loss is the log of the error along a learning curve, so 0.01 is 1% of the error. One
run's is noisy. So each pair of runs moves all the numbers at once, in opposite random directions, and a
regression separates their effects (simultaneous perturbation; Spall, 1992). `--seeds` is the number of passes
over the sets.
"""

from argparse import Namespace
from collections.abc import Iterator
from contextlib import ExitStack
from dataclasses import asdict, replace
from pathlib import Path
from unittest.mock import patch

import numpy as np
import pandas as pd
from joblib import Parallel, delayed

from benchmarks import curves, evidence, scoring, shapes, tasks
from warm_snorkel import WARMLabelModel
from warm_snorkel.model.bayes.hyperparameters import TUNED, Hyperparameters, RulePrior
from warm_snorkel.model.bayes.learner import BayesLearner

KINDS = {  # the sets, and the most answers
    "tables": (tasks.TABLES["tuned"], 30),
    "rules alone": (tasks.TABLES["tuned"], 30),
    "curved": (tasks.CURVED["tuned"], 100),
    "rare": (tasks.RARE["tuned"], 100),
    "costs": (tasks.RARE["tuned"], curves.COST_ANSWERS),
    "shapes": (shapes.GENERATED, 30),
    "text": (tasks.TEXT_SETS, 100),
    "flawed": (tasks.TEXT_SETS, 100),
    "votes": (tasks.VOTE_SETS, 30),
    "volunteered": (tasks.TABLES["tuned"], 0),
}
JOBS = [(kind, name) for kind, (sets, _) in KINDS.items() for name in sets]
MARKS = (0, 3, 10, 20, 30, 60, 100)
SHARES = ("share", "rebalancing", "recentring", "slip_rate")  # stay below 1
STEP, LEARNING_RATE = 0.4, 6.0
NEVER, NOTHING = 10**6, 1e-6

# A part is switched off by numbers of `Hyperparameters`, or by a stand-in for a name under `model`.
PARTS: dict[str, dict] = {
    "The class balance": {
        "bayes.vote.moments.estimate_balance": lambda _, rate: rate[0] * 0 + 1 / rate.shape[1]
    },
    "Weights from overlaps": {"fitted_share": 0},
    "The conflict prior": {"conflict_prior": 0},
    "The vote's doubt": {"vote_doubt": 0},
    "The vote, after answers": {"vote_odds": 1e-100},
    "Self-training": dict.fromkeys(["table_spread", "word_spread", "vector_spread"], NOTHING),
    "Its rebalancing": {"rebalancing": 0},
    "Keeping the vote's shares": {"bayes.priors._offsets_for": lambda *_: 0},
    "Recentring": {"hints.recentring": 0},
    "Doubt of broad rules": {"hints.breadth_sd": 0},
    "The radial kernel": dict.fromkeys(["wide_variance", "middle_variance", "narrow_variance"], NOTHING),
    "Learned gains": {"gain_sd": NOTHING, "loss_sd": NOTHING},
    "Learned variances": {"variance_strength": NEVER},
    "Learned relevance": {"relevance_strength": NEVER},
    "The answers' temperature": {"left_out_share": 0},
    "The imbalance's temperature": {"imbalance_gain": 0},
    "Exact rules": {"bayes.priors.Priors.exact": None},
    "Their scan": {"bayes.exact.model.scan": lambda *_: None},
    "The look-ahead": {"doubt_power": NEVER},
    "Questions for classes": {"class_turn": NEVER},
    "Questions for rules": {"rule_turn": NEVER},
    "Questions for regions": {"region_turn": NEVER},
    "Completing chosen answers": {"active.selection.CHOICE_ODDS": 1e-100},
}


def numbers(tuned: Hyperparameters) -> pd.Series:
    return pd.json_normalize(asdict(tuned)).iloc[0].astype(float)


def with_numbers(values: pd.Series) -> Hyperparameters:
    values = values.where([not name.endswith(SHARES) for name in values.index], values.clip(upper=0.95))
    priors = {
        name: RulePrior(**values.filter(like=f"{name}.").rename(lambda key: key.partition(".")[2]))
        for name in ("exact", "hints")
    }
    turns = {name: max(round(value), 2) for name, value in values.filter(like="_turn").items()}
    return replace(TUNED, **(values.filter(regex=r"^\w+$").to_dict() | turns), **priors)


def job_model(data: Path, kind: str, name: str, seed: int) -> tuple[WARMLabelModel, object, np.ndarray]:
    """A fitted model, its pool and the gold labels."""
    if kind in ("text", "flawed"):
        pool, _, gold = curves.texts(data, name)
        features = ["text"] if seed % 2 else ["text", "embedding"]
        pool = pool[features].join(evidence.flawed_votes(pool, gold, seed)) if kind == "flawed" else pool
        return curves.text_model(pool, int(gold.max()) + 1, features, seed), pool, gold
    if kind == "votes":
        pool, gold = (each[: tasks.MAX_ROWS] for each in tasks.published_votes(data, name, seed))
        model = WARMLabelModel(int(max(gold.max(), pool.max())) + 1)
    elif kind == "shapes":
        shape = shapes.generated(name, seed)
        pool, gold, model = shape.frame, shape.gold, WARMLabelModel(shape.cardinality, lfs=shape.rules)
    else:
        task = tasks.standard_task(data, name, seed)
        pool, gold, features = task.train, task.gold, None if kind == "rules alone" else task.train
        costs = dict(enumerate(curves.miss_costs(gold).tolist())) if kind == "costs" else None
        model = WARMLabelModel(task.cardinality, lfs=task.rules(), features=features, costs=costs)
    return scoring.fitted(model, pool), pool, gold


def errors(data: Path, job: tuple[str, str], seed: int, changes: dict) -> pd.DataFrame:
    """The labels' `error` and the `calibration` error along a learning curve, with some changes in force."""
    values, (kind, name), lines = numbers(TUNED), job, []
    with ExitStack() as stack:
        for key, value in changes.items():
            if key in values:
                values[key] = value
            else:
                stack.enter_context(patch(f"warm_snorkel.model.{key}", value))
        stack.enter_context(patch.object(BayesLearner, "tuned", with_numbers(values)))
        model, pool, gold = job_model(data, kind, name, seed)
        if kind == "volunteered":
            for is_chosen in (gold == np.bincount(gold).argmin(), model.predict(pool) != gold, gold >= 0):
                taught = evidence.told(model, np.flatnonzero(is_chosen)[: scoring.ANSWERS], gold)
                lines.append((1 - evidence.delivered(taught, gold), np.nan))
            return pd.DataFrame(lines, columns=["error", "calibration"])
        for step in scoring.asking(model, pool, gold, KINDS[kind][1]):
            if (count := (step[0] >= 0).sum()) in MARKS and (kind != "costs" or count >= scoring.ANSWERS):
                scores = scoring.scores(*step, gold)
                error = 1 - scores["macro F1" if kind == "rare" else "accuracy"]
                cost = curves.cost_line(step, gold, "")["cost"]
                lines.append((cost if kind == "costs" else error, scores["calibration error"]))
    return pd.DataFrame(lines, columns=["error", "calibration"])


def losses(data: Path, seed: int, runs: list[tuple[tuple[str, str], pd.Series]]) -> np.ndarray:
    """For each job and its numbers."""
    found = Parallel(-1)(delayed(errors)(data, job, seed, values.to_dict()) for job, values in runs)
    return np.array([np.log(0.03 + each.error).mean() + each.calibration.fillna(0).mean() for each in found])


def parts(options: Namespace) -> None:
    runs = [(part, job, seed) for seed in range(options.seeds) for job in JOBS for part in ["", *PARTS]]
    found = Parallel(-1, batch_size=len(PARTS) + 1)(
        delayed(errors)(options.data, job, seed, PARTS.get(part, {})) for part, job, seed in runs
    )
    index = pd.MultiIndex.from_tuples([(part, kind) for part, (kind, _), _ in runs])
    means = 100 * pd.DataFrame([each.mean() for each in found], index).groupby(level=[0, 1]).mean()
    error, calibration = (means[name].unstack().loc[:, list(KINDS)] for name in means)
    table = (error - error.loc[""]).assign(calibration=(calibration - calibration.loc[""]).mean(axis=1))
    scoring.show("Points of error that each part saves", table.loc[list(PARTS)].round(1) + 0)


def ablate(options: Namespace) -> None:
    """A tenth of the numbers move in each run, so that they seldom mask each other."""
    random, start = np.random.default_rng(0), numbers(TUNED)
    moves, changes = [], []
    for seed in range(options.seeds):
        before = losses(options.data, seed, [(job, start) for job in JOBS])
        for _ in range(3):
            moved = random.choice([-1, 0, 1], (len(JOBS), len(start)), p=[0.05, 0.9, 0.05])
            moves += list(moved)
            changes += list(losses(options.data, seed, _moved(start, 4.0**moved)) - before)
    design = np.hstack([np.array(moves) < 0, np.array(moves) > 0]).astype(float)
    effects, squares = np.linalg.lstsq(design, changes)[:2]
    table = pd.DataFrame(effects.reshape(2, -1).T, start.index, ["at a quarter", "at four times"])
    error = np.sqrt(squares.sum() / (len(changes) - len(effects)) / design.sum(axis=0).mean())
    scoring.show(f"Change in the loss, each within about {2 * error:.3f}", table.assign(value=start).round(3))


def refit(options: Namespace) -> None:
    start = numbers(TUNED)
    *_, found = _descend(options, start)
    scoring.show("Refitted", pd.DataFrame({"now": start, "refitted": numbers(with_numbers(found))}).round(3))


def _moved(values: pd.Series, factors: np.ndarray) -> list[tuple[tuple[str, str], pd.Series]]:
    return [(job, values * each) for job, each in zip(JOBS, factors, strict=True)]


def _descend(options: Namespace, values: pd.Series) -> Iterator[pd.Series]:
    random = np.random.default_rng(0)
    for seed in range(options.seeds):
        moves = random.choice([-STEP, STEP], (len(JOBS), len(values)))
        up, down = (losses(options.data, seed, _moved(values, np.exp(each))) for each in (moves, -moves))
        slopes = moves.T @ np.clip(up - down, -0.3, 0.3) / (2 * STEP**2 * len(JOBS))
        yield (values := values * np.exp(-np.clip(LEARNING_RATE * slopes / np.sqrt(1 + seed / 4), -0.2, 0.2)))


if __name__ == "__main__":
    scoring.main(__doc__, {"parts": parts, "ablate": ablate, "refit": refit}, seeds=8)
