"""Our calls beside Snorkel's, in one process on the same rows."""

from collections.abc import Callable, Iterator
from functools import partial
from statistics import median
from typing import Any

import numpy as np
from snorkel.labeling import PandasLFApplier
from snorkel.labeling.model import LabelModel

from benchmarks.timing import workloads
from benchmarks.timing.clock import Line, Settings, best_of, seconds, spelt
from warm_snorkel import ColumnarLFApplier, WARMLabelModel

ANSWERS = 30


def _line(work: str, theirs: float, ours: float, goal: float) -> Line:
    ratio = theirs / ours
    return {
        "Work": work,
        "Snorkel": spelt(theirs),
        "Ours": spelt(ours),
        "Ratio": f"{ratio:.0f}x" if ratio >= 100 else f"{ratio:.3g}x",
        "Goal": f"{goal:.3g}x" + ("" if ratio >= goal else ", missed"),
    }


def _snorkel(L: np.ndarray, classes: int = 2, call: str = "predict_proba") -> Any:
    model = LabelModel(classes, verbose=False)
    model.fit(L, progress_bar=False)
    return getattr(model, call)(L)


def _applying(applier: type, lfs: list, frame: Any) -> Callable[[], np.ndarray]:
    return lambda: applier(lfs).apply(frame, progress_bar=False)


def apply(settings: Settings) -> Iterator[Line]:
    rows = 100_000 // settings.shrink
    for name, applier, work, goal in [
        ("`ColumnarLFApplier`", ColumnarLFApplier, workloads.numeric(rows), 200),
        ("The same on text rules", ColumnarLFApplier, workloads.texts(rows // 5, pre=False), 1),
        ("The same with `pre`", ColumnarLFApplier, workloads.texts(rows // 50, pre=True), 1),
        ("Soft rules in `PandasLFApplier`", PandasLFApplier, workloads.numeric(rows // 5), 1 / 1.2),
    ]:
        arms = [(PandasLFApplier, work.plain_lfs()), (applier, work.lfs)]
        assert np.array_equal(*(_applying(*arm, work.frame[:500])() for arm in arms))
        times = best_of(settings.repeats, *(_applying(*arm, work.frame) for arm in arms))
        yield _line(f"{name}, {len(work.frame):,} rows", *times, goal)


def answer(settings: Settings) -> Iterator[Line]:
    """The median of the first thirty answers, against Snorkel's best refit on a ready matrix."""
    work = workloads.numeric(100_000 // settings.shrink)
    L = ColumnarLFApplier(work.lfs).apply(work.frame)
    _snorkel(L)
    for name, each in [
        ("One `teach` and `query`", work),
        ("The same with 20 features", workloads.with_features(work)),
    ]:
        theirs, ours = [], []
        for _ in range(settings.repeats):
            theirs.append(seconds(partial(_snorkel, L)))
            step = partial(each.answer, each.fitted())
            ours.append(median(seconds(step) for _ in range(ANSWERS)))
        yield _line(f"{name}, {len(L):,} rows", min(theirs), min(ours), 5)


def matrix(settings: Settings) -> Iterator[Line]:
    def ours(L: np.ndarray, classes: int) -> np.ndarray:
        model = WARMLabelModel(classes)
        model.fit(L)
        return model.predict(L)

    for rows, rules, classes, goal in [(1_000_000, 20, 2, 5), (100_000, 100, 10, 10)]:
        L, _ = workloads.votes(rows // settings.shrink, rules, classes)
        ours(L[:1_000], classes), _snorkel(L[:1_000, :5], classes)
        times = best_of(settings.repeats, partial(_snorkel, L, classes, "predict"), partial(ours, L, classes))
        yield _line(f"`fit` and `predict`, {len(L):,} x {rules} votes, {classes} classes", *times, goal)


def session(settings: Settings) -> Iterator[Line]:
    """Snorkel's rounds are all alike, so its best one is multiplied. Ours ends with the refined labels."""
    work = workloads.numeric(100_000 // settings.shrink)

    def one_round() -> None:
        _snorkel(_applying(PandasLFApplier, work.plain_lfs(), work.frame)())

    def ours() -> None:
        model = work.fitted()
        work.answer(model, ANSWERS)
        model.labels()

    theirs, whole = best_of(settings.repeats, one_round, ours)
    yield _line(
        f"`fit`, {ANSWERS} answers and `labels`, {len(work.frame):,} rows", theirs * ANSWERS, whole, 100
    )
