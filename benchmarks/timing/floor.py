"""Our calls beside the least that does the same job, in one process on the same rows."""

import tempfile
from collections.abc import Callable, Iterator
from functools import partial
from pathlib import Path
from statistics import median
from typing import Any

import dask
import dask.dataframe as dd
import numpy as np
import pandas as pd
from sklearn.base import clone
from sklearn.linear_model import LogisticRegression

from benchmarks.timing import commands, workloads
from benchmarks.timing.clock import Line, Settings, best_of, seconds, spelt
from benchmarks.timing.workloads import Workload, numeric, with_features
from warm_snorkel import simulation
from warm_snorkel.utils.arrays import closeness

Learn = Callable[[np.ndarray], np.ndarray]  # from the answers, with -1 for other rows, to probabilities
Times = tuple[float, float]  # the floor's and ours
STEPS = 15


def _classifier(name: str, work: Workload) -> Learn:
    columns = np.ascontiguousarray(work.frame)

    def learn(answered: np.ndarray) -> np.ndarray:
        known = np.flatnonzero(answered >= 0)
        return clone(simulation.CLASSIFIERS[name]).fit(columns[known], answered[known]).predict_proba(columns)

    return learn


_regression, _forest = partial(_classifier, "Active learning"), partial(_classifier, "Forest")


def _by_hand(work: Workload) -> Learn:
    return simulation.by_hand(np.stack(work.frame["vector"].tolist()), work.fitted().votes(), work.classes)


def _answer(
    work: Workload, answers: int, peer: Callable[[Workload], Learn] = _regression, origin: str = "volunteered"
) -> Times:
    """The medians of the next steps of both loops, which take turns and start from the same answers."""
    model, learn = work.fitted(), peer(work)
    model.teach(pd.DataFrame({"annotator": None, "label": work.gold[:answers], "origin": origin}))
    answered = np.where(np.arange(len(work.gold)) < answers, work.gold, -1)

    def step() -> None:
        row = np.where(answered < 0, closeness(learn(answered)), -np.inf).argmax()
        answered[row] = work.gold[row]

    work.answer(model), step()
    theirs, ours = zip(
        *((seconds(step), seconds(partial(work.answer, model))) for _ in range(STEPS)), strict=True
    )
    return median(theirs), median(ours)


def _by_regression(work: Workload) -> Learn:
    vectors = np.stack(work.frame["vector"].tolist())

    def learn(answered: np.ndarray) -> np.ndarray:
        regression = LogisticRegression(C=10, max_iter=1000)
        return regression.fit(vectors[answered >= 0], answered[answered >= 0]).predict_proba(vectors)

    return learn


def _widget(work: Workload) -> Times:
    """Two models take turns. The widget refines the rules that it shows, which the floor does not."""
    model, widget = work.fitted(30), work.fitted(30).annotate()
    steps = partial(work.answer, model), lambda: widget.answer(work.gold[widget.row])
    theirs, ours = zip(*([seconds(step) for step in steps] for _ in range(STEPS)), strict=True)
    widget.close()
    return median(theirs), median(ours)


def _report(work: Workload, repeats: int) -> Times:
    def one_run(path: Path) -> Times:
        floor = seconds(lambda: work.fitted(30).labels())
        return floor, seconds(partial(work.fitted(30).report, path))

    with tempfile.TemporaryDirectory() as folder:
        numeric(300, 3).fitted(5).report(path := Path(folder) / "report.html")
        floor, ours = zip(*(one_run(path) for _ in range(repeats)), strict=True)
    return min(floor), min(ours)


def _windows(repeats: int) -> list[float]:
    def session(body: Callable[..., int]) -> Callable[[], Any]:
        work = workloads.windows(1_000, body)
        return lambda: work.answer(work.fitted(), 5)

    peak, any_above = lambda x, h: int(x.wave.max() > h), lambda x, h: 1 if np.any(x.wave > h) else 0
    return best_of(repeats + 1, session(peak), session(any_above))


def _dask(partitions: int) -> Times:
    """The partitions are in memory, so `fit` has no reading to do."""
    work = numeric(partitions * 100_000)
    work = work._replace(frame=dd.from_pandas(work.frame, npartitions=partitions))
    with dask.config.set(scheduler="synchronous"):
        model = work.model()
        fit = seconds(lambda: model.fit(work.frame, progress_bar=False))
        return fit, seconds(partial(work.answer, model, 30)) / 30


def floor(settings: Settings) -> Iterator[Line]:
    rows, repeats = 100_000 // settings.shrink, settings.repeats
    many_classes = partial(numeric, rules=60, classes=20)
    jobs: dict[str, Callable[[], Any]] = {
        "One `query` and `teach`": lambda: _answer(numeric(rows), 15),
        "The same with 20 `features`": lambda: _answer(with_features(numeric(rows)), 15),
        "The same with 5 rules": lambda: _answer(numeric(rows, 5), 15),
        "The same with 20 classes and 60 rules": lambda: _answer(many_classes(rows), 60),
        "The same after 2,000 answers": lambda: _answer(numeric(rows), 2_000),
        "The same with an embedding": lambda: _answer(workloads.embedded(rows), 30, _by_hand),
        "The same with curved boundaries, 30 answers": lambda: _answer(workloads.curved(rows), 30, _forest),
        "The same with curved boundaries, 300 answers": lambda: _answer(workloads.curved(rows), 300, _forest),
        "The same with 64 classes and vectors": lambda: _answer(
            workloads.intents(rows // 10), 300, _by_regression, "asked"
        ),
        "An answer in the widget, with 500 rules": lambda: _widget(numeric(rows, 500, columns=50, rare=True)),
        "`report`": lambda: _report(numeric(rows), repeats),
        "`report` with 20 classes, on a twentieth of the rows": lambda: _report(
            many_classes(rows // 20), repeats
        ),
        "`warm label`, ten times the rows": lambda: commands.label_and_floor(10 * rows, repeats),
        "`np.any` over 1,000 windows": lambda: _windows(repeats),
        "An answer on Dask, a hundred times the rows": lambda: _dask(100 // settings.shrink),
    }
    for name, job in jobs.items():
        if settings.only in name:
            theirs, ours = job()
            yield {
                "Work": name,
                "Floor": spelt(theirs),
                "Ours": spelt(ours),
                "Ratio": f"{ours / theirs:#.3g}x",
            }
