"""Learning curves from the classes' names, and from a simulated language model, beside short scripts.

python -m benchmarks.starts --data DIR [names] [model]
"""

import json
from argparse import Namespace
from collections.abc import Callable, Iterator
from pathlib import Path

import numpy as np
import pandas as pd
from scipy.special import softmax
from sklearn.linear_model import LogisticRegression
from sklearn.model_selection import cross_val_score
from sklearn.preprocessing import normalize
from snorkel.labeling import LabelingFunction

from benchmarks import curves, scoring, tasks
from benchmarks.curves import OURS, scored
from warm_snorkel import Embed, SoftLabelingFunction, WARMLabelModel
from warm_snorkel import simulation as sim

NAMED_SETS = ("banking77", "clinc")
NAME_MARKS, MODEL_MARKS = (0, 30, 100, 300), (0, 30, 100)
MODEL_ACCURACY = 0.8
EVERY_LABEL = "Every label"

Learn = Callable[[np.ndarray], np.ndarray]


def keyword_rules(frame: pd.DataFrame) -> list[LabelingFunction]:
    return [LabelingFunction(name, lambda x, name=name: x[name]) for name in frame.filter(like="vote")]


def ours(model: WARMLabelModel, frame: pd.DataFrame, gold: np.ndarray, marks: tuple, method: str) -> list:
    steps = scoring.asking(scoring.fitted(model, frame), frame, gold, marks[-1])
    return scored(steps, gold, marks, method=method)


def peers(learners: dict[str, Learn], design: np.ndarray, gold: np.ndarray, marks: tuple) -> Iterator[dict]:
    for method, learn in learners.items():
        yield from scored(
            sim.margin_sampling(learn, gold, marks[-1], batches=sim.batch_size), gold, marks, method=method
        )
    full = cross_val_score(LogisticRegression(C=10, max_iter=1000), design, gold).mean()
    yield from ({"answers": n, "method": EVERY_LABEL, "accuracy": full} for n in marks)


def by_names(vectors: np.ndarray, names: np.ndarray) -> dict[str, Learn]:
    k = len(names)

    def regression(answered: np.ndarray) -> np.ndarray:
        rows, labels = np.vstack([names, vectors[answered >= 0]]), np.r_[:k, answered[answered >= 0]]
        return LogisticRegression(C=10, max_iter=1000).fit(rows, labels).predict_proba(vectors)

    def centroids(answered: np.ndarray) -> np.ndarray:
        centres = known = names + (answered[:, None] == np.arange(k)).T @ vectors
        for _ in range(2):
            members = np.eye(k)[(vectors @ normalize(centres).T).argmax(axis=1)]
            centres = known + members.T @ vectors / np.maximum(members.sum(axis=0), 1)[:, None]
        return softmax(20 * vectors @ normalize(centres).T, axis=1)

    return {"Regression": regression, "Centroids": centroids}


def from_names(data: Path, name: str, seed: int) -> list[dict]:
    frame, _, gold = curves.texts(data, name)
    classes = json.loads((data / "text_votes" / "classes.json").read_text())[name]
    vectors, names = np.stack(frame.embedding), Embed("name").vectors(pd.Series(classes), False)
    lines = [] if seed else list(peers(by_names(vectors, names), vectors, gold, NAME_MARKS))
    for method, lfs in {OURS: None, "With the keywords": keyword_rules(frame)}.items():
        model = WARMLabelModel(classes=classes, lfs=lfs, features=[Embed("text")], seed=seed)
        lines += ours(model, frame, gold, NAME_MARKS, method)
    return lines


def simulated_model(vectors: np.ndarray, gold: np.ndarray, seed: int) -> np.ndarray:
    """Overconfident probabilities. Half of their noise is a linear function of the embedding."""
    random, truth = np.random.default_rng(seed), np.eye(gold.max() + 1)[gold]
    linear = (vectors - vectors.mean(axis=0)) @ random.normal(size=(vectors.shape[1], truth.shape[1]))
    noise = (linear / linear.std() + random.normal(size=truth.shape)) / np.sqrt(2)
    leads = np.linspace(0, 6, 301)
    accuracies = np.array([np.mean((lead * truth + noise).argmax(axis=1) == gold) for lead in leads])
    return softmax(2 * (leads[abs(accuracies - MODEL_ACCURACY).argmin()] * truth + noise), axis=1)


def from_model(data: Path, name: str, seed: int) -> list[dict]:
    frame, votes, gold = curves.texts(data, name)
    k, vectors = int(gold.max()) + 1, np.stack(frame.embedding)
    given = simulated_model(vectors, gold, seed)
    tally = np.column_stack([0.3 * np.minimum((votes == each).sum(axis=1), 2) for each in range(k)])
    design = np.c_[vectors, tally, given]
    by_hand = sim.by_hand(design, given.argmax(axis=1)[:, None], k, seed)
    lines = list(peers({"Review": lambda _: given, "By hand": by_hand}, design, gold, MODEL_MARKS))
    lfs = [*keyword_rules(frame), SoftLabelingFunction("model", lambda x: x.given)]
    model = WARMLabelModel(k, lfs=lfs, features=["text", "embedding"], seed=seed)
    return lines + ours(model, frame.assign(given=list(given)), gold, MODEL_MARKS, OURS)


def show(options: Namespace, run: Callable, sets: tuple[str, ...], rivals: list[str]) -> None:
    runs = [(name, seed) for name in sets for seed in range(options.seeds)]
    lines = pd.DataFrame(
        [line | {"set": name} for name, seed in runs for line in run(options.data, name, seed)]
    )
    table = 100 * lines.pivot_table("accuracy", ["method", "set"], "answers")
    scoring.show("Accuracy", table.round(1).set_axis(table.index.map(", ".join)))
    peer, full = table.loc[rivals].groupby("set").max().mean(), table.loc[EVERY_LABEL].mean()
    own = lines[lines.method == OURS].groupby("answers")
    means = {OURS: (mean := table.loc[OURS].mean()), "The better peer": peer, EVERY_LABEL: full}
    means |= {
        "Excess error": (full - mean) / (full - peer),
        "Calibration error": 100 * own["calibration error"].mean(),
    }
    scoring.show("Means", pd.DataFrame(means).T.round(2))


if __name__ == "__main__":
    parts = {
        "names": lambda options: show(options, from_names, NAMED_SETS, ["Regression", "Centroids"]),
        "model": lambda options: show(options, from_model, tasks.TEXT_SETS, ["Review", "By hand"]),
    }
    scoring.main(__doc__, parts, seeds=2)
