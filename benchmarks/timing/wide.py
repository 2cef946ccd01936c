"""The public calls, on pools of many shapes."""

import tempfile
import warnings
from collections.abc import Callable, Iterator
from functools import partial
from pathlib import Path
from statistics import median
from typing import Any

import numpy as np

from benchmarks.timing import workloads
from benchmarks.timing.clock import Line, Settings, seconds, spelt
from benchmarks.timing.workloads import Workload, numeric, with_features
from warm_snorkel import SoftLabelingFunction, WARMClassifier, WarmWarning

ANSWERS = 30
# Each gives a workload for a number of rows; then come that number and the method.
SHAPES: dict[str, tuple[Callable[[int], Workload], int, str]] = {
    "500 rows": (numeric, 500, "bayes"),
    "20 rules": (numeric, 100_000, "bayes"),
    "Branches and scores": (workloads.tangled, 100_000, "bayes"),
    "Text": (partial(workloads.texts, pre=False), 20_000, "bayes"),
    "Signals": (workloads.bands, 1_000, "bayes"),
    "500 rules": (partial(numeric, rules=500, columns=50, rare=True), 100_000, "bayes"),
    "20 classes": (partial(numeric, rules=60, classes=20), 100_000, "bayes"),
    "500 features": (lambda rows: with_features(numeric(rows, columns=500)), 100_000, "bayes"),
    "The paper's method": (numeric, 100_000, "paper"),
}


def _typical(step: Callable[[], Any]) -> float:
    return median(seconds(step) for _ in range(3))


def _time_calls(work: Workload, method: str, folder: Path) -> dict[str, float]:
    """In a user's order. A result that several calls share is paid for by the first."""
    model, new_rows = work.model(method=method), work.frame[: max(len(work.frame) // 10, 500)][::-1]
    given = dict(enumerate(work.gold[:ANSWERS]))
    times = {"`fit`": seconds(lambda: model.fit(work.frame, progress_bar=False))}
    model.teach(given)
    times["One `query` and `teach`"] = _typical(partial(work.answer, model))
    classifier = WARMClassifier(lfs=work.lfs, features=work.features, method=method)
    y = np.where(np.arange(len(work.gold)) < ANSWERS, work.gold, -1)
    first = work.lfs[0]
    params = getattr(first, "params", {}) | getattr(first, "declared", {})
    added = SoftLabelingFunction("added", first._f, params=params)
    others = {
        "`query(100)`": lambda: model.query(100),
        "`labels()`": model.labels,
        "`changes`": model.changes,
        "`findings`": model.findings,
        "`report`": lambda: model.report(folder / "report.html"),
        "`labels(df)`": lambda: model.labels(new_rows),
        "`save`": lambda: model.save(folder / "model.json"),
        "`load`": lambda: work.model(method=method).load(folder / "model.json"),
        "`with_rules`": lambda: model.with_rules([*work.lfs, added]),
        "`WARMClassifier.fit`": lambda: classifier.fit(work.frame, y),
    }
    times |= {name: seconds(call) for name, call in others.items()}

    widget = model.annotate()
    times["An answer in the widget"] = _typical(lambda: widget.answer(work.gold[widget.row]))
    widget.close()
    model.set_answers({})
    for number, expert in enumerate("abc"):  # each is wrong on other rows
        model.teach({row: 0 if row % 7 == number else label for row, label in given.items()}, by=expert)
    times["An answer among three experts"] = _typical(partial(work.answer, model, by="a"))
    return times


def calls(settings: Settings) -> Iterator[Line]:
    with tempfile.TemporaryDirectory() as folder, warnings.catch_warnings():
        warnings.simplefilter("ignore", WarmWarning)
        for method in ("bayes", "paper"):  # a warm-up, for the imports
            _time_calls(numeric(500, rules=3), method, Path(folder))
        times = {
            name: _time_calls(make(max(rows // settings.shrink, 500)), method, Path(folder))
            for name, (make, rows, method) in SHAPES.items()
            if settings.only in name
        }
    for call in next(iter(times.values()), ()):
        yield {"Call": call} | {name: spelt(each[call]) for name, each in times.items()}
