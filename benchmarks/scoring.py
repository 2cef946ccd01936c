"""What the accuracy benchmarks share: the simulated loop, the measures, and the printing of tables."""

import argparse
import warnings
from collections.abc import Callable, Iterable, Iterator
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
from scipy import stats
from threadpoolctl import threadpool_limits

from warm_snorkel.simulation import accuracy, batch_size

ANSWERS = 30

Step = tuple[np.ndarray, np.ndarray]  # each row's answer or -1, and the probabilities


def interview(
    model: Any, pool: Any, gold: np.ndarray, answers: int = ANSWERS, *, wrong: float = 0.0, seed: int = 0
) -> list[float]:
    """Answer a fitted model's questions from `gold`, a share of them `wrong`. Gives the learning curve."""
    random, k = np.random.default_rng(seed), model.cardinality
    curve = [accuracy(model.predict_proba(pool), gold)]
    for _ in range(answers):
        (row,) = model.query(1)
        model.teach({row: (gold[row] + (random.random() < wrong) * random.integers(1, k)) % k})
        curve.append(accuracy(model.predict_proba(pool), gold))
    return curve


def asking(model: Any, pool: Any, gold: np.ndarray, answers: int) -> Iterator[Step]:
    """Answer a fitted model's questions from `gold`, in the batches that the peers get."""
    answered, answers = np.full(len(gold), -1), min(answers, len(gold))
    while True:
        yield answered.copy(), model.predict_proba(pool)
        if (count := int((answered >= 0).sum())) >= answers:
            return
        rows = model.query(batch_size(count))
        answered[rows] = gold[rows]
        model.teach({row: gold[row] for row in rows})


def scores(answered: np.ndarray, probabilities: np.ndarray, gold: np.ndarray) -> dict[str, float]:
    """Of the labels that are delivered, where answers stand. The calibration error is on the other rows."""
    k, is_open = probabilities.shape[1], answered < 0
    leading = probabilities >= probabilities.max(axis=1, keepdims=True) - 1e-9
    labels = np.where(is_open[:, None], leading / leading.sum(axis=1, keepdims=True), np.eye(k)[answered])
    right = labels * (truth := np.eye(k)[gold])
    return {
        "accuracy": float(right.sum() / len(gold)),
        "macro F1": float(np.mean(2 * right.sum(axis=0) / (labels.sum(axis=0) + truth.sum(axis=0)))),
        "calibration error": calibration_error(probabilities[is_open], gold[is_open])
        if is_open.any()
        else np.nan,
    }


def fitted(model: Any, pool: Any, **options: Any) -> Any:
    model.fit(pool, progress_bar=False, **options)
    return model


def calibration_error(probabilities: np.ndarray, gold: np.ndarray) -> float:
    """The mean gap between confidence and accuracy, over ten equal bins of confidence."""
    confidence = probabilities.max(axis=1)
    leading = probabilities >= confidence[:, None] - 1e-9
    right = leading[np.arange(len(gold)), gold] / leading.sum(axis=1)
    return float(abs(np.bincount((confidence * 9.999).astype(int), confidence - right)).sum() / len(gold))


def measure(run: Callable[[Any, int], dict], cases: Iterable, seeds: int) -> pd.DataFrame:
    """One line for each case and seed."""
    results = {(case, seed): run(case, seed) for case in cases for seed in range(seeds)}
    return pd.DataFrame(results.values(), pd.MultiIndex.from_tuples(results, names=["set", "seed"]))


def with_interval(values: pd.Series) -> str:
    """A mean in percent, and the half-width of its 95% Student interval."""
    return f"{100 * values.mean():.1f} ± {100 * stats.t.ppf(0.975, values.count() - 1) * values.sem():.1f}"


def by_set(results: pd.DataFrame, *, mean: bool = True) -> pd.DataFrame:
    """Intervals are over the seeds."""
    table = results.groupby("set", sort=False).agg(with_interval)
    if mean:
        table.loc["**mean**"] = results.groupby("seed").mean().agg(with_interval)
    return table


def show(title: str, table: pd.DataFrame) -> None:
    """Print as Markdown."""
    lines = [[table.index.name or "", *table.columns], ["---"] * (table.shape[1] + 1), *table.itertuples()]
    print(f"\n{title}\n", *("| " + " | ".join(map(str, line)) + " |" for line in lines), sep="\n", flush=True)


def main(description: str, parts: dict[str, Callable[[argparse.Namespace], None]], seeds: int) -> None:
    parser = argparse.ArgumentParser(description=description.splitlines()[0])
    parser.add_argument("parts", nargs="*", metavar="PART", help=f"any of {', '.join(parts)}; default: all")
    parser.add_argument("--data", type=Path, required=True, help="the folder with tables/, text/ and votes/")
    parser.add_argument("--seeds", type=int, default=seeds)
    parser.add_argument("--out", type=Path, default=Path("benchmark-output"), help="the folder for plots")
    options = parser.parse_args()
    if unknown := set(options.parts) - set(parts):
        parser.error(f"unknown parts: {sorted(unknown)}")
    warnings.filterwarnings("ignore", module="sklearn")  # the peers' regressions complain of so few labels
    options.out.mkdir(parents=True, exist_ok=True)
    with threadpool_limits(1):
        for name in options.parts or parts:
            parts[name](options)
