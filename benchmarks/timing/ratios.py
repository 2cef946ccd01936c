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


def _line(work: str, theirs: float, ours: float) -> Line:
    ratio = theirs / ours
    return {
        "Work": work,
        "Snorkel": spelt(theirs),
        "Ours": spelt(ours),
        "Ratio": f"{ratio:.0f}x" if ratio >= 100 else f"{ratio:.3g}x",
    }


def _snorkel(L: np.ndarray, classes: int = 2, call: str = "predict_proba") -> Any:
    model = LabelModel(classes, verbose=False)
    model.fit(L, progress_bar=False)
    return getattr(model, call)(L)


def _applying(applier: type, lfs: list, frame: Any) -> Callable[[], np.ndarray]:
    return lambda: applier(lfs).apply(frame, progress_bar=False)


def apply(settings: Settings) -> Iterator[Line]:
    rows = 100_000 // settings.shrink
    for name, applier, work in [
        ("`ColumnarLFApplier`", ColumnarLFApplier, workloads.numeric(rows)),
        ("The same on text rules", ColumnarLFApplier, workloads.texts(rows // 5, pre=False)),
        ("The same with `pre`", ColumnarLFApplier, workloads.texts(rows // 50, pre=True)),
        ("Soft rules in `PandasLFApplier`", PandasLFApplier, workloads.numeric(rows // 5)),
    ]:
        arms = [(PandasLFApplier, work.plain_lfs()), (applier, work.lfs)]
        assert np.array_equal(*(_applying(*arm, work.frame[:500])() for arm in arms))
        times = best_of(settings.repeats, *(_applying(*arm, work.frame) for arm in arms))
        yield _line(f"{name}, {len(work.frame):,} rows", *times)


def answer(settings: Settings) -> Iterator[Line]:
    """The median of the first thirty answers, against Snorkel's best refit on a ready matrix."""
    work = workloads.numeric(100_000 // settings.shrink)
    L = ColumnarLFApplier(work.lfs).apply(work.frame)
    (theirs,) = best_of(settings.repeats + 1, partial(_snorkel, L))
    step = partial(work.answer, work.fitted())
    yield _line(
        f"One `query` and `teach`, {len(L):,} rows", theirs, median(seconds(step) for _ in range(ANSWERS))
    )


def matrix(settings: Settings) -> Iterator[Line]:
    def ours(L: np.ndarray, classes: int) -> np.ndarray:
        model = WARMLabelModel(classes)
        model.fit(L)
        return model.predict(L)

    for rows, rules, classes in [(1_000_000, 20, 2), (100_000, 100, 10)]:
        L, _ = workloads.votes(rows // settings.shrink, rules, classes)
        ours(L[:1_000], classes), _snorkel(L[:1_000, :5], classes)
        times = best_of(settings.repeats, partial(_snorkel, L, classes, "predict"), partial(ours, L, classes))
        yield _line(f"`fit` and `predict`, {len(L):,} x {rules} votes, {classes} classes", *times)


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
    yield _line(f"`fit`, {ANSWERS} answers and `labels`, {len(work.frame):,} rows", theirs * ANSWERS, whole)
