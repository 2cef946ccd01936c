"""How well simulated experts are rated, and what becomes of the rows on which they disagree.

python -m benchmarks.experts --data DIR [apart] [partly] [together] [pair] [biased]
"""

import copy
from argparse import Namespace
from functools import cache, partial
from itertools import combinations
from pathlib import Path

import numpy as np
import pandas as pd

from benchmarks import curves, scoring, tasks
from benchmarks.scoring import measure, show
from warm_snorkel import WARMLabelModel

SETS = ("heart", "spambase", "wdbc", "german", "saheart", "vehicle")
EXPERTS = {"careful": 0.95, "fair": 0.85, "careless": 0.6}
MARKS, BATCH = (10, 20, 50), 10  # answers by each expert
MUCH_WORSE, SURE = 0.2, 0.9
# Who answers each question, in turn.
ROTAS = {
    "apart": [(name,) for name in EXPERTS],
    "partly": [*((name,) for name in EXPERTS), *combinations(EXPERTS, 2)],
    "together": [tuple(EXPERTS)],
    "pair": [("careful", "careless")],
    "biased": [tuple(EXPERTS)],  # the careless one says class 0 whenever they do not look
}


@cache
def unanswered(data: Path, name: str, seed: int) -> tuple[WARMLabelModel, np.ndarray]:
    task = tasks.stump_task(data, name, seed, most_rows=1_000)
    return curves.stump_model(task), task.gold


def simulated(name: str, truth: int, k: int, is_biased: bool, random: np.random.Generator) -> int:
    if is_biased and name == "careless":
        return truth if random.random() < 1 - (1 - EXPERTS[name]) * k / (k - 1) else 0
    return truth if random.random() < EXPERTS[name] else (truth + random.integers(1, k)) % k


def figures(model: WARMLabelModel, gold: np.ndarray) -> dict[str, float]:
    rated, labels = model.annotators().set_index("annotator"), model.labels()
    true = pd.Series(EXPERTS)[rated.index]
    low, high = (rated.get(end, rated.accuracy) for end in ("accuracy_low", "accuracy_high"))
    pairs = [(bad, good) for bad in true.index for good in true.index if true[good] - true[bad] > MUCH_WORSE]
    given = model.annotations.label
    contested = given[given.groupby(level=0).transform("nunique") > 1]
    wrong = contested[contested != gold[contested.index]]
    probabilities = labels.filter(like="p_").to_numpy()
    return {
        **{f"interval holds: {name}": float(low[name] <= true[name] <= high[name]) for name in true.index},
        "interval's width": (high - low).mean(),
        "error of the accuracy": (rated.accuracy - true).abs().mean(),
        "much worse, shown as surely better": np.mean([low[bad] > high[good] for bad, good in pairs]),
        "much worse, shown as surely worse": np.mean([high[bad] < low[good] for bad, good in pairs]),
        "labels right": np.mean(labels.label == gold),
        "answered rows right": np.mean(model.answers == gold[model.answers.index]),
        "wrong answers in disputes over 90%": pd.Series(probabilities[wrong.index, wrong] > SURE).mean(),
    }


def on_table(data: Path, rota: str, name: str, seed: int) -> dict:
    model, gold = unanswered(data, name, seed)
    model, random = copy.deepcopy(model), np.random.default_rng([seed, SETS.index(name)])
    turns, result, asked = ROTAS[rota], {}, 0
    share = sum("careful" in turn for turn in turns) / len(turns)
    for each in range(BATCH, MARKS[-1] + 1, BATCH):
        rows = model.query(round(each / share) - asked)
        cells = [
            (row, expert, simulated(expert, gold[row], model.cardinality, rota == "biased", random))
            for number, row in enumerate(rows, asked)
            for expert in turns[number % len(turns)]
        ]
        model.teach(pd.DataFrame(cells, columns=["row", "annotator", "label"]).set_index("row"))
        asked += len(rows)
        if each in MARKS:
            result |= {(figure, each): value for figure, value in figures(model, gold).items()}
    return result


def part(rota: str, options: Namespace) -> None:
    means = 100 * measure(partial(on_table, options.data, rota), SETS, options.seeds).mean()
    table = pd.Series(means.to_numpy(), pd.MultiIndex.from_tuples(means.index)).unstack(sort=False)
    show(f"In percent, by the number of answers from each expert: {rota}", table.dropna().round(1))


if __name__ == "__main__":
    scoring.main(__doc__, {rota: partial(part, rota) for rota in ROTAS}, seeds=6)
