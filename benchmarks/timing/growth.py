"""What ten times the size costs, in time and in memory."""

import re
from collections.abc import Callable, Iterator
from concurrent.futures import ProcessPoolExecutor
from functools import partial
from multiprocessing import get_context
from pathlib import Path
from typing import Any

import psutil

from benchmarks.timing import workloads
from benchmarks.timing.clock import Line, Settings, best_of, spelt


def _steps(answers: int, **shape: Any) -> dict[str, Callable[[], Any]]:
    work = workloads.numeric(**shape)
    model = work.fitted(answers)

    def one_answer() -> None:
        work.answer(model)
        model.forget(model.answers.index[-1:])

    def results() -> None:
        model.teach({0: int(not model.answers[0])})  # so that nothing worked out for the last call is reused
        model.labels()

    return {"`fit`": work.fitted, "an answer and its undo": one_answer, "an answer and `labels`": results}


def growth(settings: Settings) -> Iterator[Line]:
    base = {"rows": 100_000 // settings.shrink, "rules": 20, "classes": 2, "answers": 30}
    for what, small in [
        ("rows", base),
        ("rules", base),
        ("classes", base | {"rows": base["rows"] // 5, "rules": 100, "classes": 10}),
        ("answers", base),
        ("answers", base | {"answers": 200}),
    ]:
        if settings.only not in what:
            continue
        sizes = small, small | {what: 10 * small[what]}
        steps = [_steps(**size) for size in sizes]
        line = {"Ten times the": f"{what}: {small[what]:,} to {10 * small[what]:,}"}
        for name in steps[0]:
            before, after = best_of(settings.repeats, *(each[name] for each in steps))
            line[name] = f"{spelt(after)}, {after / before:.1f}x"
        yield line


def _peak_gigabytes(rows: int, rules: int, features: bool) -> tuple[float, float]:
    """In a new process: the frame's size, and the most that a whole session adds to it."""
    work = workloads.numeric(rows, rules)
    work = workloads.with_features(work) if features else work
    before = psutil.Process().memory_info().rss
    model = work.fitted()
    work.answer(model, 5)
    model.labels(), model.predict_proba(work.frame), model.changes()
    # Unlike `getrusage`, this peak does not count the parent process's.
    peak = 1024 * int(re.findall(r"VmHWM:\s*(\d+)", Path("/proc/self/status").read_text())[0])
    return work.frame.memory_usage().sum() / 1e9, (peak - before) / 1e9


def memory(settings: Settings) -> Iterator[Line]:
    rows = 1_000_000 // settings.shrink
    for features in (False, True):
        with ProcessPoolExecutor(1, get_context("spawn")) as process:
            frame, added = process.submit(partial(_peak_gigabytes, rows, 50, features)).result()
        yield {
            "Pool": f"{rows:,} rows, 50 rules" + ", 50 features" * features,
            "Frame": f"{frame:.2f} GB",
            "Added at the peak": f"{added:.2f} GB",
        }
