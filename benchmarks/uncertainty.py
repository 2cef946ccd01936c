"""Whether what the model says of itself is true: its intervals, its expected gain and its audit.

python -m benchmarks.uncertainty --data DIR [intervals] [progress]
"""

from argparse import Namespace
from functools import partial
from pathlib import Path

import numpy as np
import pandas as pd

from benchmarks import scoring, shapes, tasks
from benchmarks.scoring import fitted, interview, measure, show
from warm_snorkel import WARMLabelModel

CONDITIONS = {"exact labels": {}, "10% of labels at random": {"label_noise": 0.1}, "blurred": {"blur": 0.3}}
CHECKPOINTS = (10, 30, 60)


def on_known_thresholds(condition: str, run: int) -> dict:
    seed, kind = divmod(run, len(shapes.GENERATED))
    shape = shapes.generated(shapes.GENERATED[kind], 1_000 + seed, **CONDITIONS[condition])
    model, result = fitted(WARMLabelModel(shape.cardinality, lfs=shape.rules), shape.frame), {}
    for answers in CHECKPOINTS:
        interview(model, shape.frame, shape.gold, answers - len(model.answers))
        intervals = model.changes().groupby("parameter").interval.first()
        result[f"{answers} answers"] = np.mean([a <= shape.truth[p] <= b for p, (a, b) in intervals.items()])
    return result


def intervals(options: Namespace) -> None:
    results = measure(on_known_thresholds, CONDITIONS, options.seeds * len(shapes.GENERATED))
    show("Share of 90% intervals that hold the true threshold", scoring.by_set(results))


def on_progress(data: Path, name: str, seed: int) -> dict:
    task = tasks.standard_task(data, name, seed)
    frame, gold = task.train, task.gold
    model = WARMLabelModel(
        task.cardinality, lfs=task.rules(), features=frame if seed % 4 < 2 else None, seed=seed
    )
    interview(fitted(model, frame), frame, gold, 10)
    steps = []
    for _ in range(5):
        progress, curve = model.progress(), interview(model, frame, gold, 10)
        steps.append({**progress._asdict(), "gain": curve[-1] - curve[0]})
    audit = model.audit({row: gold[row] for row in model.audit_sample(50)})
    right = pd.Series(model.predict(frame) == gold).drop(model.answers.index).mean()
    return {"steps": steps, "covered": audit.low <= right <= audit.high}


def progress(options: Namespace) -> None:
    results = measure(partial(on_progress, options.data), tasks.UNTUNED, options.seeds)
    steps = pd.DataFrame([step for run in results.steps for step in run])
    for key in ("answers", "settled"):
        groups = steps.groupby(key)
        table = groups[["expected_gain", "gain"]].agg(scoring.with_interval).assign(cases=groups.size())
        show("Points that ten more answers add, expected and real", table)
    print(f"\nAudits whose 90% interval holds the accuracy: {results.covered.mean():.0%} of {len(results)}")


if __name__ == "__main__":
    scoring.main(__doc__, {"intervals": intervals, "progress": progress}, seeds=8)
