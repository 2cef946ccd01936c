"""Several tags on a row, beside a logistic regression for each tag: macro F1, and the time for an answer.

python -m benchmarks.tags --data DIR [curves] [speed]
"""

import re
import time
import tracemalloc
from argparse import Namespace
from collections.abc import Iterator
from pathlib import Path

import numpy as np
import pandas as pd
from sklearn.linear_model import LogisticRegression
from sklearn.metrics import f1_score
from sklearn.model_selection import cross_val_predict
from snorkel.labeling import LabelingFunction

from benchmarks import scoring
from warm_snorkel import ColumnarLFApplier, Embed, WARMMultiLabelModel

MARKS, BATCH = (0, 30, 100), 5
WEAK_WEIGHT = 30  # of all the rules' labels together, in answers


def banking(data: Path) -> tuple[pd.DataFrame, pd.DataFrame]:
    table = pd.read_csv(data / "tags" / "banking.csv.gz", keep_default_na=False)
    return table[["text"]], table.drop(columns="text")


def name_rule(tag: str) -> LabelingFunction:
    words = re.compile(rf"\b({'|'.join(tag.split('_'))})\b", re.IGNORECASE)
    return LabelingFunction("name", lambda x: 1 if words.search(x.text) else -1)


def regression(vectors: np.ndarray, fires: np.ndarray, labels: np.ndarray, answered: list[int]) -> np.ndarray:
    """One tag's probabilities. The rule's labels stand in for the rows that have no answer."""
    design, targets = np.c_[vectors, fires], fires.astype(int)
    weights = np.full(len(fires), WEAK_WEIGHT / len(fires))
    targets[answered], weights[answered] = labels[answered], 1
    if targets.min() == targets.max():
        return targets.astype(float)
    return LogisticRegression(C=100, max_iter=200).fit(design, targets, weights).predict_proba(design)[:, 1]


def peer_steps(vectors: np.ndarray, fires: np.ndarray, gold: np.ndarray) -> Iterator[np.ndarray]:
    answered: list[int] = []
    while True:
        chances = np.column_stack(
            [regression(vectors, *each, answered) for each in zip(fires.T, gold.T, strict=True)]
        )
        chances[answered] = gold[answered]
        yield chances > 0.5
        answered += np.argsort(-np.minimum(chances, 1 - chances).sum(axis=1))[:BATCH].tolist()


def our_steps(frame: pd.DataFrame, gold: pd.DataFrame, has_rules: bool) -> Iterator[np.ndarray]:
    lfs = {tag: [name_rule(tag)] for tag in gold} if has_rules else None
    model = scoring.fitted(WARMMultiLabelModel(list(gold), lfs=lfs, features=[Embed("text")]), frame)
    while True:
        yield model.labels()[model.tags].to_numpy()
        model.teach({row: list(gold.columns[gold.loc[row] == 1]) for row in model.query(BATCH)})


def inputs(frame: pd.DataFrame, gold: pd.DataFrame) -> tuple[np.ndarray, np.ndarray]:
    fires = [ColumnarLFApplier([name_rule(tag)]).apply(frame, progress_bar=False)[:, 0] == 1 for tag in gold]
    return Embed("text").vectors(frame.text, False), np.column_stack(fires)


def curves(options: Namespace) -> None:
    """Each seed takes another nine tenths of the rows."""
    lines = []
    for seed in range(options.seeds):
        frame, gold = (each.sample(frac=0.9, random_state=seed) for each in banking(options.data))
        (vectors, fires), truth = inputs(frame, gold), gold.to_numpy()
        full = [
            cross_val_predict(LogisticRegression(C=100, max_iter=200), np.c_[vectors, own], labels)
            for own, labels in zip(fires.T, truth.T, strict=True)
        ]
        methods = {
            "warm-snorkel": our_steps(frame, gold, True),
            "Without the rules": our_steps(frame, gold, False),
            "The peer": peer_steps(vectors, fires, truth),
            "Every label": (np.column_stack(full) for _ in range(MARKS[-1])),
        }
        for method, steps in methods.items():
            for rows, labels in zip(range(0, MARKS[-1] + 1, BATCH), steps, strict=False):
                if rows in MARKS:
                    lines.append((method, rows, f1_score(truth, labels, average="macro", zero_division=0)))
    table = 100 * pd.DataFrame(lines, columns=["method", "rows", "F1"]).pivot_table("F1", "method", "rows")
    full = table.loc["Every label"]
    table.loc["Excess error"] = (full - table.loc["warm-snorkel"]) / (full - table.loc["The peer"])
    scoring.show("Macro F1", table.round(2))


def speed(options: Namespace) -> None:
    """Rows are pairs of texts, and tags are repeated under other names."""
    frame, gold = banking(options.data)
    lines = {}
    for n_rows, n_tags in [(20_000, 5), (20_000, 50), (2_000, 50)]:
        first, second = np.random.default_rng(0).integers(len(frame), size=(2, n_rows))
        rows = pd.DataFrame({"text": frame.text.to_numpy()[first] + " " + frame.text.to_numpy()[second]})
        tags = [*gold, *(f"{tag}_again" for tag in gold)][:n_tags]
        truth = pd.DataFrame(
            np.tile(gold.to_numpy()[first] | gold.to_numpy()[second], 2)[:, :n_tags], columns=tags
        )
        vectors, fires = inputs(rows, truth)
        model = WARMMultiLabelModel(
            tags, lfs={tag: [name_rule(tag)] for tag in tags}, features=[Embed("text")]
        )
        tracemalloc.start()
        model.fit(rows, progress_bar=False)
        memory = tracemalloc.get_traced_memory()[0]
        tracemalloc.stop()
        seconds = []
        for count in (50, *[1] * 5):
            began = time.perf_counter()
            model.teach({row: list(truth.columns[truth.loc[row] == 1]) for row in model.query(count)})
            seconds.append(time.perf_counter() - began)
        steps = peer_steps(vectors, fires, truth.to_numpy())
        next(steps)
        began = time.perf_counter()
        next(steps)
        peers, answered, began = time.perf_counter() - began, model.answers.index, time.perf_counter()
        for own, labels in zip(fires.T, truth.to_numpy().T, strict=True):
            design, targets = np.c_[vectors, own], np.r_[labels[answered], 0, 1]
            LogisticRegression(C=100).fit(design[[*answered, 0, 1]], targets).predict_proba(design)
        lines[f"{n_rows:,} rows, {n_tags} tags"] = {
            "An answer, ms": 1e3 * np.median(seconds[1:]),
            "The peer's step": 1e3 * peers,
            "Fitted on the answers alone": 1e3 * (time.perf_counter() - began),
            "Memory after fit, MB": memory / 1e6,
        }
    scoring.show("Speed", pd.DataFrame(lines).T.round())


if __name__ == "__main__":
    scoring.main(__doc__, {"curves": curves, "speed": speed}, seeds=3)
