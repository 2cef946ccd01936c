"""Jobs past each limit, and jobs at it, each in a process with capped memory and time."""

import resource
from collections.abc import Callable, Iterator
from concurrent.futures import ProcessPoolExecutor
from concurrent.futures.process import BrokenProcessPool
from functools import partial
from multiprocessing import get_context
from typing import Any

import numpy as np
import pandas as pd
import psutil

from benchmarks.timing import workloads
from benchmarks.timing.clock import Line, Settings, seconds, spelt
from warm_snorkel import Embed, LimitError, Param, SoftLabelingFunction, WARMLabelModel, WARMMultiLabelModel
from warm_snorkel import limits as stated
from warm_snorkel.model.data.features.embedding import MAX_EMBEDDED_ROWS

Job = Callable[[], Any]


def _session(work: workloads.Workload, answers: int = 30) -> Job:
    def run() -> None:
        model = work.fitted(answers)
        work.answer(model)
        model.labels()

    return run


def _rows(rows: int, rules: int) -> Job:
    frame = pd.DataFrame(np.broadcast_to(0.0, (rows, 1)), columns=["c0"], copy=False)
    return _session(workloads.numeric(10, rules, columns=1)._replace(frame=frame))


def _branches(tests: int) -> Job:
    def parity(x: Any, cuts: list[float]) -> int:
        odd = False
        for column, cut in enumerate(cuts):
            if x[f"c{column}"] > cut:
                odd = not odd
        return int(odd)

    rule = SoftLabelingFunction("parity", parity, params={"cuts": [0.5] * tests})
    return _session(workloads.numeric(1_000, tests)._replace(lfs=[rule]))


def _parameters(count: int) -> Job:
    def score(x: Any, w: Any) -> Any:
        return (w.mean() * x.c0).sigmoid()

    rule = SoftLabelingFunction("wide", score, params={"w": np.ones(count)}, label=0)
    return _session(workloads.numeric(1_000, 1)._replace(lfs=[rule]))


def _grid(rows: int, choices: int) -> Job:
    params = {"cut": Param(0, choices=list(range(choices)))}
    rule = SoftLabelingFunction("grid", lambda x, cut: int(round(x.c0, cut) > 0), params=params)
    return _session(workloads.numeric(rows, 1)._replace(lfs=[rule]))


def _masks(rows: int, length: int) -> Job:
    work = workloads.windows(10, lambda x, h: int(x.wave[x.wave > h].sum() > 5))
    waves = np.lib.stride_tricks.sliding_window_view(np.arange(rows + length - 1.0), length)
    return _session(work._replace(frame=pd.DataFrame({"wave": list(waves)})))


def _tags(rows: int, tags: int) -> Job:
    work, names = workloads.numeric(rows, tags, columns=10), [f"tag{tag}" for tag in range(tags)]

    def run() -> None:
        model = WARMMultiLabelModel(names, lfs={name: [lf] for name, lf in zip(names, work.lfs, strict=True)})
        model.fit(work.frame, progress_bar=False)
        for count in (30, 1):
            model.teach({row: names[work.gold[row] :: 2] for row in model.query(count)})
        model.labels()

    return run


def _texts(rows: int) -> Job:
    work = workloads.numeric(rows, 1)
    frame = work.frame.assign(text="note " + work.frame.index.astype(str))
    embed = Embed("text", lambda texts: [[len(text), int(text[-1], 36)] for text in texts])
    return _session(work._replace(frame=frame, features=[embed]))


def _numeric(answers: int = 30, **shape: int) -> Job:
    return _session(workloads.numeric(**shape), answers)


PAST = {
    "Rows": partial(_rows, 50 * stated.MAX_ROWS, 3),
    "Rows times rules": partial(_rows, stated.MAX_ROWS, 1_000),
    "Rules": partial(_rows, 100, stated.MAX_RULES + 1),
    "Classes": lambda: partial(WARMLabelModel, 10**9),
    "Tags": partial(_tags, 100, stated.MAX_TAGS + 1),
    "Rows times tags": partial(_tags, stated.MAX_TAG_LABELS // 50, 51),
    "Rows to embed": partial(_texts, MAX_EMBEDDED_ROWS + 1),
    "Branches in one rule": partial(_branches, 40),
    "Parameters": partial(_parameters, 10 * stated.MAX_PARAMETERS),
    "Values on a grid": partial(_grid, 1_000, stated.MAX_GRID_VALUES + 1),
    "Runs of a grid": partial(_grid, stated.MAX_GRID_RUNS // 100, 101),
    "Cells under a mask": partial(_masks, stated.MAX_ARRAY_CELLS // 10_000, 10_001),
    "Answers": partial(_numeric, stated.MAX_ANSWERS + 1, rows=stated.MAX_ANSWERS + 1, rules=3),
}
AT = {
    "Rows (by 5 rules)": partial(_numeric, rows=stated.MAX_ROWS, rules=5),
    "Rows times rules": partial(_numeric, rows=stated.MAX_VOTES // 500, rules=500, columns=20),
    "Rules (20,000 rows)": partial(_numeric, rows=20_000, rules=stated.MAX_RULES, columns=100),
    "Classes (200 rules, 20,000 rows)": partial(_numeric, rows=20_000, rules=200, classes=stated.MAX_CLASSES),
    "Tags (20,000 rows)": partial(_tags, 20_000, stated.MAX_TAGS),
    "Rows times tags (50 tags)": partial(_tags, stated.MAX_TAG_LABELS // 50, 50),
    "Branches in one rule (1,000 rows)": partial(_branches, stated.MAX_BRANCHES.bit_length() - 1),
    "Parameters (1,000 rows)": partial(_parameters, stated.MAX_PARAMETERS),
    "Answers (200,000 rows)": partial(_numeric, stated.MAX_ANSWERS - 1, rows=2 * stated.MAX_ANSWERS),
}
# Gigabytes and seconds that a job may add to what its input took.
CAPS = {"past": (PAST, 1, 20), "at": (AT, 8, 300)}


def _capped(side: str, name: str) -> str:
    jobs, gigabytes, most_seconds = CAPS[side]
    job, process = jobs[name](), psutil.Process()
    resource.setrlimit(resource.RLIMIT_CORE, (0, 0))
    resource.setrlimit(resource.RLIMIT_AS, (process.memory_info().vms + gigabytes * 10**9,) * 2)
    resource.setrlimit(resource.RLIMIT_CPU, (int(sum(process.cpu_times()[:2])) + most_seconds,) * 2)
    outcome = "done"

    def attempt() -> None:
        nonlocal outcome
        try:
            job()
        except LimitError:
            outcome = "refused"
        except MemoryError:
            outcome = "OUT OF MEMORY"

    duration = seconds(attempt)
    return f"{outcome} in {spelt(duration)}"


def limits(settings: Settings) -> Iterator[Line]:
    context = get_context("forkserver")
    context.set_forkserver_preload([__name__])
    for side, (jobs, gigabytes, most_seconds) in CAPS.items():
        for name in jobs:
            if settings.only in f"{side} {name}" and (side == "past" or settings.shrink == 1):
                with ProcessPoolExecutor(1, context) as process:
                    try:
                        outcome = process.submit(_capped, side, name).result()
                    except BrokenProcessPool:
                        outcome = "KILLED"
                yield {
                    "Job": f"{side} the limit",
                    "Limit": name,
                    "Cap": f"{gigabytes} GB, {most_seconds} s",
                    "Outcome": outcome,
                }
