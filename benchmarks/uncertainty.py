"""Whether what the model says of itself is true: its intervals, its audit, and the answers that it doubts.

python -m benchmarks.uncertainty --data DIR [intervals] [weights] [audits] [slips]
"""

from argparse import Namespace
from functools import partial
from pathlib import Path

import numpy as np
import pandas as pd

from benchmarks import scoring, shapes, tasks
from benchmarks.rules import precision
from benchmarks.scoring import fitted, measure, show
from warm_snorkel import WARMLabelModel

CONDITIONS = {"exact labels": {}, "10% of labels at random": {"label_noise": 0.1}, "blurred": {"blur": 0.3}}
CHECKPOINTS = (0, 10, 30, 60)
SETS = ("heart", "wisconsin", "ctg", "adult", "spambase", "wdbc", "banknote", "magic", "thyroid")
SLIP_RATE, RECHECKED = 0.1, 5


def answer_until(model: WARMLabelModel, replies: np.ndarray, count: int) -> None:
    while len(model.answers) < count:
        (row,) = model.query(1)
        model.teach({row: replies[row]})


def on_stumps(data: Path, name: str, seed: int) -> tuple[WARMLabelModel, tasks.Task]:
    task = tasks.standard_task(data, name, seed)
    features = task.train if seed % 4 < 2 else None
    return fitted(
        WARMLabelModel(task.cardinality, lfs=task.rules(), features=features, seed=seed), task.train
    ), task


def on_known_thresholds(condition: str, run: int) -> dict:
    seed, kind = divmod(run, len(shapes.GENERATED))
    shape = shapes.generated(shapes.GENERATED[kind], 2_000 + seed, **CONDITIONS[condition])
    model, result = fitted(WARMLabelModel(shape.cardinality, lfs=shape.rules), shape.frame), {}
    for answers in CHECKPOINTS:
        answer_until(model, shape.gold, answers)
        intervals = model.changes().groupby("parameter").interval.first()
        result[f"{answers} answers"] = np.mean([a <= shape.truth[p] <= b for p, (a, b) in intervals.items()])
    return result


def intervals(options: Namespace) -> None:
    results = measure(on_known_thresholds, CONDITIONS, options.seeds * len(shapes.GENERATED))
    show("Share of 90% intervals that hold the true threshold", scoring.by_set(results))


def on_weights(data: Path, name: str, seed: int) -> dict:
    (model, task), result = on_stumps(data, name, seed), {}
    for answers in CHECKPOINTS:
        answer_until(model, task.gold, answers)
        rules = model.rule_summary().assign(truth=precision(model.votes(), task.gold)).dropna(subset="truth")
        result[f"error, {answers} answers"] = (rules.weight - rules.truth).abs().mean()
        result[f"held, {answers} answers"] = rules.truth.between(rules.weight_low, rules.weight_high).mean()
    return result


def weights(options: Namespace) -> None:
    results = measure(partial(on_weights, options.data), SETS, options.seeds)
    show("The rules' weights and their 90% intervals", scoring.by_set(results).tail(1))


def on_audit(data: Path, name: str, seed: int) -> dict:
    model, task = on_stumps(data, name, seed)
    answer_until(model, task.gold, scoring.ANSWERS)
    audit = model.audit({row: task.gold[row] for row in model.audit_sample(50)})
    rows = pd.DataFrame({"gold": task.gold, "label": model.predict(task.train)}).drop(model.answers.index)
    right, classes = rows.gold == rows.label, audit.by_class
    result = {"bias": audit.accuracy - right.mean(), "accuracy held": audit.low <= right.mean() <= audit.high}
    for figure, column in (("precision", rows.label), ("recall", rows.gold)):
        truth = right.groupby(column).mean().reindex(classes.index)
        held = truth.between(classes[f"{figure}_low"], classes[f"{figure}_high"])
        result[f"{figure} held"] = held[truth.notna()].mean()
    return result


def audits(options: Namespace) -> None:
    results = measure(partial(on_audit, options.data), SETS, options.seeds).astype(float)
    show("Audits of 50 rows and their 90% intervals", scoring.by_set(results).tail(1))


def on_slips(data: Path, name: str, seed: int) -> dict:
    model, task = on_stumps(data, name, seed)
    random, k, n = np.random.default_rng(seed), task.cardinality, len(task.gold)
    replies = (task.gold + (random.random(n) < SLIP_RATE) * random.integers(1, k, n)) % k
    answer_until(model, replies, scoring.ANSWERS)
    answers, again = model.surprises(), model.answers_to_recheck(RECHECKED).index
    answers = answers.assign(
        slip=answers.answer != task.gold[answers.index], rechecked=answers.index.isin(again)
    )
    before = np.mean(model.labels().label == task.gold)
    model.teach({row: task.gold[row] for row in again})
    return {"answers": answers, "gain": np.mean(model.labels().label == task.gold) - before}


def slips(options: Namespace) -> None:
    results = measure(partial(on_slips, options.data), SETS, options.seeds)
    answers = pd.concat(results.answers.tolist()).assign(all=True, unchecked=lambda table: ~table.checkable)
    counts = answers.groupby("slip")[["all", "doubtful", "unchecked", "rechecked"]].sum()
    show(f"Answers, of which {SLIP_RATE:.0%} are slips", counts)
    print(f"\nPoints gained by asking {RECHECKED} again: {scoring.with_interval(results.gain)}")


if __name__ == "__main__":
    parts = {"intervals": intervals, "weights": weights, "audits": audits, "slips": slips}
    scoring.main(__doc__, parts, seeds=8)
