"""Learning curves from 0 to 300 simulated answers, beside the strongest peers.

python -m benchmarks.curves --data DIR [text] [curved] [rare] [costs] [progress] [plot]

The peers' results are kept under `--out`, so that a second run measures only ours.
"""

from argparse import Namespace
from collections.abc import Callable, Iterator
from functools import cache, partial
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
from joblib import Memory
from matplotlib.figure import Figure
from sklearn.linear_model import LogisticRegression
from sklearn.model_selection import cross_val_score
from sklearn.svm import SVC
from snorkel.labeling import LabelingFunction

from benchmarks import scoring, tasks
from benchmarks.scoring import Step, asking, scores, show
from warm_snorkel import Embed, WARMLabelModel
from warm_snorkel import simulation as sim

OURS = "warm-snorkel"
MARKS = {"text": (0, 10, 20, 30, 50, 100), "curved": (30, 50, 100, 200, 300), "rare": (10, 20, 30, 50, 100)}
MISS_COST, COST_ANSWERS = 10, 60


def scored(steps: Iterator[Step], gold: np.ndarray, marks: tuple[int, ...], **labels: Any) -> list[dict]:
    counted = ((int((step[0] >= 0).sum()), step) for step in steps)
    return [{"answers": n, **scores(*step, gold), **labels} for n, step in counted if n in marks]


@cache
def texts(data: Path, name: str) -> tuple[pd.DataFrame, np.ndarray, np.ndarray]:
    """The frame of texts, embeddings and votes; the vote matrix; and the gold labels."""
    frame = pd.read_csv(data / "text_votes" / f"{name}.csv.gz", keep_default_na=False)
    if not (saved := data / "text_votes" / f"{name}.npy").exists():
        np.save(saved, Embed("text").vectors(frame.text))
    gold = frame.pop("label").to_numpy()
    return (
        frame.assign(embedding=list(np.nan_to_num(np.load(saved)))),
        frame.filter(like="vote").to_numpy(),
        gold,
    )


def text_model(frame: pd.DataFrame, k: int, features: list[str], seed: int) -> WARMLabelModel:
    lfs = [LabelingFunction(name, lambda x, name=name: x[name]) for name in frame.filter(like="vote")]
    return scoring.fitted(WARMLabelModel(k, lfs=lfs, features=features, seed=seed), frame)


def text_peers(data: Path, name: str, seed: int) -> list[dict]:
    frame, votes, gold = texts(data, name)
    k, vectors = int(gold.max()) + 1, np.stack(frame.embedding)
    design = np.c_[vectors, *(0.3 * np.minimum((votes == each).sum(axis=1), 2) for each in range(k))]
    full = (cross_val_score(each, design, gold).mean() for each in (LogisticRegression(C=10), SVC(C=10)))
    steps = sim.margin_sampling(sim.by_hand(vectors, votes, k, seed), gold, 100, batches=sim.batch_size)
    return [
        *scored(steps, gold, MARKS["text"], method="By hand"),
        {"answers": 0, "method": "Snorkel", "accuracy": sim.accuracy(sim.snorkel(votes, k, seed=seed), gold)},
        {"answers": 0, "method": "Every label", "accuracy": max(full)},
    ]


def on_text(data: Path, name: str, seed: int) -> list[dict]:
    frame, _, gold = texts(data, name)
    lines = []
    for method, features in {OURS: ["text", "embedding"], "Words alone": ["text"]}.items():
        model = text_model(frame, int(gold.max()) + 1, features, seed)
        lines += scored(asking(model, frame, gold, 100), gold, MARKS["text"], method=method)
    return lines


def marks_of(name: str) -> tuple[int, ...]:
    return MARKS["rare" if any(name in sets for sets in tasks.RARE.values()) else "curved"]


def table_peers(data: Path, name: str, seed: int) -> list[dict]:
    task, lines = tasks.standard_task(data, name, seed), []
    columns, gold = sim.design_matrix(task.train), task.gold
    for method, classifier in sim.CLASSIFIERS.items():
        learn = partial(sim.supervised, columns, cardinality=task.cardinality, classifier=classifier)
        first = sim.one_of_each_class(gold, seed)
        steps = sim.margin_sampling(learn, gold, marks_of(name)[-1], first, batches=sim.batch_size)
        lines += scored(steps, gold, marks_of(name), method=method.replace("Active learning", "Regression"))
    return lines


def stump_model(task: tasks.Task, **settings: Any) -> WARMLabelModel:
    model = WARMLabelModel(
        task.cardinality, lfs=task.rules(), features=task.train, seed=task.seed, **settings
    )
    return scoring.fitted(model, task.train)


def on_table(data: Path, name: str, seed: int) -> list[dict]:
    task = tasks.standard_task(data, name, seed)
    steps = asking(stump_model(task), task.train, task.gold, marks_of(name)[-1])
    return scored(steps, task.gold, marks_of(name), method=OURS)


def miss_costs(gold: np.ndarray) -> np.ndarray:
    """Missing a row of any class but the commonest costs ten false alarms."""
    return np.where(np.arange(gold.max() + 1) == np.bincount(gold).argmax(), 1, MISS_COST)


def cost_line(step: Step, gold: np.ndarray, method: str) -> dict:
    (answered, probabilities), costs = step, miss_costs(gold)
    labels = np.where(answered >= 0, answered, (probabilities * costs).argmax(axis=1))
    return {"answers": COST_ANSWERS, "method": method, "cost": float(np.mean((labels != gold) * costs[gold]))}


def cost_peers(data: Path, name: str, seed: int) -> list[dict]:
    """They ask near the plain boundary and near the costly one in turn."""
    task = tasks.standard_task(data, name, seed)
    columns, gold, lines = sim.design_matrix(task.train), task.gold, []

    def margin(probabilities: np.ndarray, count: int) -> np.ndarray:
        weighted = probabilities * miss_costs(gold) ** (count % 2)
        second, first = np.sort(weighted / weighted.sum(axis=1, keepdims=True), axis=1)[:, -2:].T
        return first - second

    for method, peer in {"Regression": "Active learning", "Forest": "Forest"}.items():
        learn = partial(
            sim.supervised, columns, cardinality=task.cardinality, classifier=sim.CLASSIFIERS[peer]
        )
        first = sim.one_of_each_class(gold, seed)
        *_, last = sim.margin_sampling(
            learn, gold, COST_ANSWERS, first, margin=margin, batches=sim.batch_size
        )
        lines.append(cost_line(last, gold, method))
    return lines


def on_costs(data: Path, name: str, seed: int) -> list[dict]:
    task = tasks.standard_task(data, name, seed)
    model = stump_model(task, costs=dict(enumerate(miss_costs(task.gold).tolist())))
    *_, last = asking(model, task.train, task.gold, COST_ANSWERS)
    return [cost_line(last, task.gold, OURS)]


def on_progress(data: Path, name: str, seed: int, has_costs: bool) -> Iterator[dict]:
    """The fall in the mean cost from ten more answers, as `progress` expects it and as it comes."""
    task = tasks.standard_task(data, name, seed)
    costs = miss_costs(task.gold) if has_costs else np.ones(task.cardinality)
    model, losses, said = stump_model(task, costs=dict(enumerate(costs.tolist()))), {}, {}
    for answered, _ in asking(model, task.train, task.gold, 100):
        if (n := int((answered >= 0).sum())) % 10 == 0:
            losses[n], said[n] = (
                np.mean((model.labels().label != task.gold) * costs[task.gold]),
                model.progress(),
            )
    for n in range(10, 71, 10):
        yield {
            "when": "10 and 20 answers" if n < 30 else "30 to 70 answers",
            "settled": said[n].settled,
            "expected": said[n].expected_gain,
            "real": losses[n] - losses[n + 10],
            "real in 30 more": losses[n] - losses[n + 30],
            "loss": losses[n],
        }


def progress(options: Namespace) -> None:
    kinds = {"tables": (tasks.TABLES, False), "rare, with costs": (tasks.RARE, True)}
    results = pd.DataFrame(
        {"sets": f"{kind}, {group}", **line}
        for kind, (groups, has_costs) in kinds.items()
        for group, sets in groups.items()
        for name in sets
        for seed in range(options.seeds)
        for line in on_progress(options.data, name, seed, has_costs)
    )
    for by in (["sets"], ["sets", "when"], ["sets", "settled"]):
        means = results.groupby(by)[["expected", "real", "real in 30 more", "loss"]].mean()
        show(f"Points gained from ten more answers, by {by[-1]}", (100 * means).round(2))


def compare(
    title: str, ours: Callable, peers: Callable, groups: dict, measure: str, options: Namespace
) -> None:
    """Print each set's and each group's figures, and keep them for the plot."""
    peers, seeds = (
        Memory(options.out / "peers", verbose=0).cache(peers),
        1 if title == "text" else options.seeds,
    )
    results = pd.DataFrame(
        {"group": group, "set": name, **line}
        for group, sets in groups.items()
        for name in sets
        for seed in range(seeds)
        for run in (ours, peers)
        for line in run(options.data, name, seed)
    )
    results.to_csv(options.out / f"{title}.csv", index=False)
    shown = results[results.answers.isin([0, 30, COST_ANSWERS, 100, 300])]
    for rows in ("set", "group"):
        table = 100 * shown.pivot_table(measure, rows, ["answers", "method"], sort=False).sort_index(axis=1)
        table.columns = [f"{method}, {answers}" for answers, method in table.columns]
        show(f"{title}: {measure} by {rows}", table.round(1))
    if "calibration error" in shown:
        table = shown[shown.method == OURS].pivot_table("calibration error", "group", "answers", sort=False)
        show(f"{title}: our calibration error", (100 * table).round(1).rename(columns=str))


def plot(options: Namespace) -> None:
    figure = Figure(figsize=(11, 3.3), layout="constrained")
    panels = {
        "text": ("Text", "accuracy"),
        "curved": ("Curved or many classes", "accuracy"),
        "rare": ("Rare classes", "macro F1"),
    }
    colours = {
        OURS: "#c2410c",
        "By hand": "#2563eb",
        "Forest": "#15803d",
        "SVM": "#7c3aed",
        "Regression": "#0891b2",
    }
    for axes, (name, (title, measure)) in zip(figure.subplots(1, 3), panels.items(), strict=True):
        results = pd.read_csv(options.out / f"{name}.csv")
        for method, curve in (100 * results.pivot_table(measure, "answers", "method")).items():
            if method in colours:
                axes.plot(
                    curve.dropna(), label=method, color=colours[method], lw=3 if method == OURS else 1.3
                )
            elif method != "Words alone":
                axes.axhline(
                    curve[0], color="grey", ls=":" if method == "Snorkel" else "--", lw=1, label=method
                )
        axes.set(
            title=f"{title}, {results.set.nunique()} sets", xlabel="simulated answers", ylabel=f"{measure}, %"
        )
        axes.spines[["top", "right"]].set_visible(False)
        axes.legend(frameon=False, fontsize=9)
    figure.savefig(options.out / "learning-curves.png", dpi=100)


if __name__ == "__main__":
    parts = {
        "text": partial(compare, "text", on_text, text_peers, {"tuned": tasks.TEXT_SETS}, "accuracy"),
        "curved": partial(compare, "curved", on_table, table_peers, tasks.CURVED, "accuracy"),
        "rare": partial(compare, "rare", on_table, table_peers, tasks.RARE, "macro F1"),
        "costs": partial(compare, "costs", on_costs, cost_peers, tasks.RARE, "cost"),
        "progress": progress,
        "plot": plot,
    }
    scoring.main(__doc__, parts, seeds=4)
