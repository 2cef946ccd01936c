"""How time is measured. All work runs on one thread, so CPU time is what an idle machine's clock shows."""

import gc
import time
from collections.abc import Callable
from typing import Any, NamedTuple

Line = dict[str, Any]  # of a printed table, by column


class Settings(NamedTuple):
    shrink: int  # what the numbers of rows are divided by
    repeats: int
    only: str


def seconds(work: Callable[[], Any]) -> float:
    start = time.process_time()
    work()
    return time.process_time() - start


def best_of(repeats: int, *arms: Callable[[], Any]) -> list[float]:
    """Each arm's best time. The arms take turns, so that a busy spell hits them alike."""
    times = []
    for _ in range(repeats):
        gc.collect()
        times.append([seconds(arm) for arm in arms])
    return [min(each) for each in zip(*times, strict=True)]


def spelt(duration: float) -> str:
    if duration >= 1:
        return f"{duration:.3g} s"
    return f"{duration * 1e3:.0f} ms" if duration >= 0.01 else f"{duration * 1e3:.1f} ms"
