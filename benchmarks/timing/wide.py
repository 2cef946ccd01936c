"""Every public call on shapes that nothing was tuned to, and the commands' start-up."""

import subprocess
import sys
import tempfile
import time
from collections.abc import Callable, Iterator
from functools import partial
from pathlib import Path
from statistics import median

from benchmarks.timing import workloads
from benchmarks.timing.clock import Line, Settings, seconds, spelt
from benchmarks.timing.workloads import Workload, numeric, with_features

# Each gives a workload for a number of rows, then that number and the answers taught beforehand.
SHAPES: dict[str, tuple[Callable[[int], Workload], int, int]] = {
    "500 rows": (numeric, 500, 30),
    "20 rules": (numeric, 100_000, 30),
    "Branches and scores": (workloads.tangled, 100_000, 30),
    "Text, slow `pre`": (partial(workloads.texts, pre=True), 10_000, 30),
    "500 sparse rules": (partial(numeric, rules=500, columns=50, rare=True), 100_000, 30),
    "20 classes": (partial(numeric, rules=60, classes=20), 100_000, 100),
    "500 features": (lambda rows: with_features(numeric(rows, columns=500)), 100_000, 30),
    "2,000 answers": (numeric, 100_000, 2_000),
}


def _time_calls(work: Workload, answers: int, method: str, path: Path) -> dict[str, float]:
    """In a user's order. A result that several calls share is paid for by the first."""
    model, new_rows = work.model(method=method), work.frame[: max(len(work.frame) // 10, 500)][::-1]
    times = {"fit": seconds(lambda: model.fit(work.frame, progress_bar=False))}
    times["teach all"] = seconds(lambda: model.teach(dict(enumerate(work.gold[:answers]))))
    times["answer"] = median(seconds(partial(work.answer, model)) for _ in range(3))
    others = {
        "query(100)": lambda: model.query(100),
        "changes": model.changes,
        "labels": model.labels,
        "explain": lambda: model.explain(7),
        "predict a tenth": lambda: model.predict_proba(new_rows),
        "save": lambda: model.save(path),
        "load": lambda: work.model(method=method).load(path),
        "rule_summary": model.rule_summary,
        "surprises": model.surprises,
        "progress": model.progress,
        "threshold_paths": model.threshold_paths,
    }
    return times | {name: seconds(call) for name, call in others.items()}


def calls(settings: Settings) -> Iterator[Line]:
    with tempfile.TemporaryDirectory() as folder:
        path = Path(folder) / "model.json"
        for method in ("bayes", "paper"):
            _time_calls(numeric(500, rules=3), 1, method, path)
            for name, (make, rows, answers) in SHAPES.items():
                if settings.only in f"{name} {method}":
                    work = make(max(rows // settings.shrink, 500))
                    if method == "paper":  # it takes no features, and each answer costs it a fit by Snorkel
                        if name == "500 features":
                            continue
                        work, answers = work._replace(features=None), answers if answers > 1_000 else 5
                    times = _time_calls(work, answers, method, path)
                    yield {"Shape": name, "Method": method} | {call: spelt(t) for call, t in times.items()}


def startup(settings: Settings) -> Iterator[Line]:
    """Wall-clock time, since these are other processes."""
    programs = Path(sys.executable).parent
    commands = {
        "`warm --help`": [programs / "warm", "--help"],
        "`warm label --help`": [programs / "warm", "label", "--help"],
        "`warm-studio --help`": [programs / "warm-studio", "--help"],
        "Importing Snorkel's `LabelModel`": [sys.executable, "-c", "import snorkel.labeling.model"],
        "Importing `WARMLabelModel`": [sys.executable, "-c", "from warm_snorkel import WARMLabelModel"],
    }
    for name, command in commands.items():
        times = []
        for _ in range(settings.repeats):
            start = time.perf_counter()
            subprocess.run(command, check=True, capture_output=True)
            times.append(time.perf_counter() - start)
        yield {"Start-up": name, "Time": spelt(min(times))}
