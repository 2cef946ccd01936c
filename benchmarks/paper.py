"""The WARM paper's experiments with both methods, beside its published figures.

python -m benchmarks.paper --data DIR [table] [shift] [noise] [queries] [size]
"""

from argparse import Namespace
from collections.abc import Callable
from dataclasses import replace
from functools import partial
from pathlib import Path

import numpy as np
import pandas as pd
from sklearn.datasets import make_classification
from sklearn.model_selection import train_test_split

from benchmarks import scoring, tasks
from benchmarks.scoring import ANSWERS, by_set, fitted, measure, show
from benchmarks.tasks import Task
from warm_snorkel import WARMLabelModel
from warm_snorkel import simulation as peers

METHODS = {"paper": "paper", "default": "bayes"}
SHIFTED_CENTRES = ((0.5, 0.8), (-0.4, -1.0))  # the paper does not give its own

# WARM's accuracy on the training rows, and that of a regression trained on its labels, from the paper.
TABLE_2 = {
    "synthetic": (95.39, 95.77),
    "heart": (78.78, 77.72),
    "wdbc": (93.05, 91.23),
    "wisconsin": (94.10, 89.29),
    "diabetes": (60.19, 60.14),
    "ctg": (None, None),  # in place of the private EEG set
}
TABLES_4_AND_5 = {"synthetic": (91.66, 91.71), "heart": (80.56, 80.14)}
TABLE_6 = {0: (78.61, 78.59), 25: (79.62, 77.83), 50: (78.89, 77.17), 75: (79.54, 77.61), 100: (78.42, 71.96)}
TABLES_13_AND_14 = {"synthetic": (93.77, 93.72), "wdbc": (82.86, 83.16)}  # with random queries
TABLE_15 = {1_000: 58.79, 5_000: 58.80, 10_000: 61.20, 20_000: 62.73}
TABLE_16 = {2: 76.73, 4: 59.88, 6: 63.09, 8: 60.30}


def both_methods(task: Task, acquisition: str | None = None) -> dict:
    """As in the paper, the class balance is given and no method learns from `features`."""
    k, n_train, result = task.cardinality, len(task.train), {}
    columns = peers.design_matrix(pd.concat([task.train, task.test]))
    for name, method in METHODS.items():
        model = WARMLabelModel(k, lfs=task.rules(), method=method, acquisition=acquisition, seed=task.seed)
        fitted(model, task.train, class_balance=np.bincount(task.gold))
        for _ in range(ANSWERS):
            model.teach({row: task.gold[row] for row in model.query(1)})
        probabilities = model.predict_proba(task.train)
        trained = peers.supervised(
            columns, np.r_[probabilities.argmax(axis=1), np.full(len(task.test), -1)], k
        )
        result[f"train, {name}"] = peers.accuracy(probabilities, task.gold)
        result[f"test, {name}"] = peers.accuracy(trained[n_train:], task.test_gold)
    *_, (_, active) = peers.active_learning(
        columns, np.r_[task.gold, np.full(len(task.test), -1)], k, ANSWERS, seed=task.seed
    )
    return {**result, "test, active learning": peers.accuracy(active[n_train:], task.test_gold)}


def compare(
    title: str, build: Callable, published: dict, options: Namespace, acquisition: str | None = None
) -> None:
    results = measure(
        lambda case, seed: both_methods(build(case, seed), acquisition), published, options.seeds
    )
    table = by_set(results, mean=False)
    for place, rows in enumerate(("train", "test")):
        table[f"{rows}, published"] = [figures[place] or "" for figures in published.values()]
    order = [f"{rows}, {name}" for rows in ("train", "test") for name in ("published", *METHODS)]
    show(title, table[[*order, "test, active learning"]])


def full_task(data: Path, name: str, seed: int) -> Task:
    if name == "synthetic":
        return clusters_task(tasks.CENTRES, seed)
    return tasks.stump_task(data, name, seed, most_rows=None, balanced=False)


def clusters_task(centres: tuple, seed: int) -> Task:
    """Seed 0 is the published draw."""
    train, test = (
        tasks.two_clusters(10_000, 932 + seed, centres),
        tasks.two_clusters(3_000, 466 + seed, centres),
    )
    return Task("synthetic", seed, *train, *test, tasks.SYNTHETIC_STUMPS, tasks.SYNTHETIC_STUMPS)


def split_task(frame: pd.DataFrame, gold: np.ndarray, stumps: tuple, seed: int) -> Task:
    train, test, gold, test_gold = train_test_split(
        frame, gold, test_size=0.2, stratify=gold, random_state=seed
    )
    return Task("", seed, train.reset_index(drop=True), gold, test, test_gold, stumps, stumps)


def shifted_task(data: Path, name: str, seed: int) -> Task:
    if name == "synthetic":
        return clusters_task(SHIFTED_CENTRES, seed)
    frame, gold = tasks.table(data, name)
    young = (frame.age < frame.age.median()).to_numpy()
    stumps = tasks.forest_stumps(frame[young], gold[young], 5, seed, balanced=False)
    return split_task(frame[~young], gold[~young], stumps, seed)


def generated_task(n_rows: int, clusters: int, seed: int) -> Task:
    points, gold = make_classification(
        n_rows, 25, n_informative=25, n_redundant=0, n_clusters_per_class=clusters, random_state=seed
    )
    task = split_task(pd.DataFrame(points).add_prefix("x"), gold, (), seed)
    return replace(
        task, stumps=tasks.forest_stumps(task.train[:250], task.gold[:250], 25, seed, balanced=False)
    )


def table(options: Namespace) -> None:
    compare("Table 2", partial(full_task, options.data), TABLE_2, options)


def shift(options: Namespace) -> None:
    compare("Knowledge shift", partial(shifted_task, options.data), TABLES_4_AND_5, options)


def noise(options: Namespace) -> None:
    def build(percent: int, seed: int) -> Task:
        return full_task(options.data, "heart", seed).shifted(percent / 200)

    compare("Threshold noise on heart, in % of the range from end to end", build, TABLE_6, options)


def queries(options: Namespace) -> None:
    compare("Random queries", partial(full_task, options.data), TABLES_13_AND_14, options, "random")


def size(options: Namespace) -> None:
    by_rows, by_clusters = (
        {case: (None, test) for case, test in each.items()} for each in (TABLE_15, TABLE_16)
    )
    compare("Rows", lambda n_rows, seed: generated_task(n_rows, 5, seed), by_rows, options)
    compare("Clusters in each class", partial(generated_task, 10_000), by_clusters, options)


if __name__ == "__main__":
    scoring.main(__doc__, {part.__name__: part for part in (table, shift, noise, queries, size)}, seeds=5)
