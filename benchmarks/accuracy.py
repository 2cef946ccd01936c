"""The default method's accuracy beside its peers', with answers simulated from gold labels.

python -m benchmarks.accuracy --data DIR [stumps] [votes] [shapes]
"""

from argparse import Namespace
from functools import partial
from pathlib import Path

import numpy as np
import pandas as pd
from sklearn.metrics import f1_score

from benchmarks import scoring, shapes, tasks
from benchmarks.scoring import ANSWERS, by_set, calibration_error, fitted, interview, measure, show
from warm_snorkel import ColumnarLFApplier, WARMLabelModel
from warm_snorkel import simulation as peers
from warm_snorkel.simulation import accuracy, majority_vote

CURVES = ("paper", "active learning", "WARM", "WARM, features")


def regression_peers(frame: pd.DataFrame, gold: np.ndarray, seed: int) -> dict:
    columns, k = peers.design_matrix(frame), int(gold.max()) + 1
    steps = dict(peers.active_learning(columns, gold, k, ANSWERS, seed=seed))
    return {
        "active learning": [accuracy(steps[n], gold) if n in steps else np.nan for n in range(ANSWERS + 1)],
        "supervised": accuracy(peers.supervised(columns, gold, k), gold),
        "F1 active learning": f1_score(gold, steps[ANSWERS].argmax(axis=1), average="macro"),
    }


def on_stumps(data: Path, name: str, seed: int) -> dict:
    task = tasks.standard_task(data, name, seed)
    k, frame, gold = task.cardinality, task.train, task.gold

    def balanced(votes: np.ndarray) -> float:
        return accuracy(majority_vote(votes, k), gold, balanced=True)

    votes = tasks.vote_matrix(task.stumps, frame)
    result = {
        "majority vote": accuracy(majority_vote(votes, k), gold),
        "Snorkel": accuracy(peers.snorkel(votes, k, seed=seed), gold),
        "rules unshifted": balanced(tasks.vote_matrix(task.unshifted, frame)),
        "rules given": balanced(votes),
        **regression_peers(frame, gold, seed),
    }
    build = partial(WARMLabelModel, k, lfs=task.rules(), seed=seed)
    for method, options in {
        "paper": {"method": "paper"},
        "WARM": {},
        "WARM, features": {"features": frame},
    }.items():
        result[method] = interview(model := fitted(build(**options), frame), frame, gold)
        result[f"rules {method}"] = balanced(model.votes())
        result[f"calibration {method}"] = calibration_error(model.predict_proba(frame), gold)
    result["F1 WARM, features"] = f1_score(gold, model.predict_proba(frame).argmax(axis=1), average="macro")
    misled = interview(fitted(build(features=frame), frame), frame, gold, wrong=0.1, seed=seed)
    return {**result, "10% wrong": misled[-1]}


def at(results: pd.DataFrame, answers: int) -> pd.DataFrame:
    """Replace each learning curve by one of its points."""
    return results.map(lambda cell: cell[answers] if isinstance(cell, list) else cell)


def summary(results: pd.DataFrame) -> dict[str, str]:
    final, early = at(results, ANSWERS), at(results, 10)
    is_shifted = final.index.get_level_values("seed") % 2 == 1
    mean, shifted, good = final.mean(), final[is_shifted].mean(), final[~is_shifted].mean()
    excess = (mean["supervised"] - mean) / (mean["supervised"] - mean["active learning"])
    repair = (shifted - shifted["rules given"]) / (shifted["rules unshifted"] - shifted["rules given"])

    def pair(figures: pd.Series, prefix: str, style: str) -> str:
        return " / ".join(format(figures[prefix + method], style) for method in ("WARM", "WARM, features"))

    def answers_to_match(method: str) -> int | None:
        reached = np.flatnonzero(np.mean(results[method].tolist(), axis=0) >= mean["paper"])
        return int(reached[0]) if len(reached) else None

    return {
        "Error above supervised, as a share of active learning's": pair(excess, "", ".2f"),
        "The same with features and 10% wrong answers": f"{excess['10% wrong']:.2f}",
        "Macro F1 with features, and active learning's": (
            f"{100 * mean['F1 WARM, features']:.1f}, {100 * mean['F1 active learning']:.1f}"
        ),
        "Rule repair": pair(repair, "rules ", ".0%"),
        "Rule repair by the paper's method": f"{repair['rules paper']:.0%}",
        "Change in unshifted rules, points": pair(100 * (good - good["rules given"]), "rules ", "+.1f"),
        "Answers to equal the paper's method at 30": " / ".join(str(answers_to_match(m)) for m in CURVES[2:]),
        "Lead at 10 answers over the paper's method at 30, points": (
            pair(100 * (early.mean() - mean["paper"]), "", "+.1f")
        ),
        "Calibration error, points": pair(100 * mean, "calibration ", ".1f"),
        "Calibration error of the paper's method, points": f"{100 * mean['calibration paper']:.1f}",
    }


def stumps(options: Namespace) -> None:
    results = {
        group: measure(partial(on_stumps, options.data), sets, options.seeds)
        for group, sets in tasks.TABLES.items()
    }
    columns = ["majority vote", "Snorkel", *CURVES, "10% wrong", "supervised"]
    for group, each in results.items():
        show(f"Accuracy after {ANSWERS} answers: {group}", by_set(at(each, ANSWERS)[columns]))
    show(
        "Summary, without / with features",
        pd.DataFrame({group: summary(each) for group, each in results.items()}),
    )


def on_votes(data: Path, split: str, name: str, seed: int) -> dict:
    votes, gold = tasks.published_votes(data, name, seed, split)
    k = int(max(gold.max(), votes.max())) + 1
    curve = interview(fitted(WARMLabelModel(k, seed=seed), votes), votes, gold)
    return {
        "majority vote": accuracy(majority_vote(votes, k), gold),
        "Snorkel": accuracy(peers.snorkel(votes, k, seed=seed), gold),
        **{f"WARM, {answers} answers": curve[answers] for answers in (0, 10, ANSWERS)},
    }


def votes(options: Namespace) -> None:
    for split in ("train", "test"):
        results = measure(partial(on_votes, options.data, split), tasks.VOTE_SETS, options.seeds)
        show(f"Published rule sets, {split} rows", by_set(results))


def on_shapes(data: Path, name: str, seed: int) -> dict:
    shape = shapes.real(data, name, seed) if name in shapes.REAL else shapes.generated(name, seed)
    k, frame, gold = shape.cardinality, shape.frame, shape.gold
    build = partial(WARMLabelModel, k, lfs=shape.rules, seed=seed)
    given = ColumnarLFApplier(shape.rules).apply(frame, progress_bar=False)
    curves = {
        "paper": interview(fitted(build(method="paper"), frame), frame, gold),
        "active learning": regression_peers(frame[shape.features], gold, seed)["active learning"],
        "WARM": interview(model := fitted(build(), frame), frame, gold),
        "WARM, features": interview(fitted(build(features=shape.features), frame), frame, gold),
        "WARM, 10% wrong": interview(fitted(build(), frame), frame, gold, wrong=0.1, seed=seed),
    }
    return {
        "rules as given": accuracy(majority_vote(given, k), gold),
        "rules refined": accuracy(majority_vote(model.votes(), k), gold),
        **{method: curve[-1] for method, curve in curves.items()},
    }


def other_shapes(options: Namespace) -> None:
    results = measure(partial(on_shapes, options.data), shapes.GENERATED + shapes.REAL, options.seeds)
    show(f"Other rule shapes, after {ANSWERS} answers", by_set(results, mean=False))


if __name__ == "__main__":
    parts = {
        "stumps": stumps,
        "votes": votes,
        "shapes": other_shapes,
    }
    scoring.main(__doc__, parts, seeds=4)
