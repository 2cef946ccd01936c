"""A session on a local Dask cluster whose workers together have less memory than the pool needs."""

import os
import signal
import tempfile
import time
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Any

import dask.dataframe as dd
import numpy as np
import psutil
from distributed import Client, LocalCluster

from benchmarks.timing import workloads
from benchmarks.timing.clock import Line, Settings, spelt

FILES, ROWS_IN_FILE, COLUMNS = 100, 100_000, 40
WORKER_BYTES = 1_200_000_000


def larger_than_memory(settings: Settings) -> Iterator[Line]:
    """Wall-clock time, since the work is in other processes."""
    with tempfile.TemporaryDirectory() as folder:
        gold, size = [], 0
        (source := Path(folder) / "pool").mkdir()
        for number in range(FILES // settings.shrink):
            work = workloads.numeric(ROWS_IN_FILE, columns=COLUMNS, seed=number)
            rows = work.frame.set_axis(work.frame.index + number * ROWS_IN_FILE)
            rows.to_parquet(source / f"{number:03}.parquet", index=True, use_dictionary=False)
            gold.append(work.gold.astype(np.int8))
            size += work.frame.memory_usage().sum()
        work = work._replace(frame=dd.read_parquet(source), gold=np.concatenate(gold))
        cluster = LocalCluster(
            n_workers=2,
            threads_per_worker=1,
            memory_limit=WORKER_BYTES,
            host="127.0.0.1",
            dashboard_address=None,
            local_directory=folder,
        )
        with cluster, Client(cluster) as client:
            model, before = work.model(), psutil.Process().memory_info().rss

            def lose_a_worker() -> None:
                address, process = next(iter(client.run(os.getpid).items()))
                os.kill(process, signal.SIGKILL)
                while address in client.nthreads():
                    time.sleep(0.05)
                work.answer(model)

            steps: dict[str, Callable[[], Any]] = {
                f"`fit` on {len(work.gold):,} rows, {size / 1e9:.1f} GB": lambda: model.fit(
                    work.frame, progress_bar=False
                ),
                "The first answer": lambda: work.answer(model),
                "The second answer": lambda: work.answer(model),
                "An answer just after a worker is killed": lose_a_worker,
                "The next answer": lambda: work.answer(model),
                "`labels().to_parquet`": lambda: model.labels().to_parquet(Path(folder) / "labels"),
            }
            for name, step in steps.items():
                start = time.perf_counter()
                step()
                duration, added = time.perf_counter() - start, psutil.Process().memory_info().rss - before
                yield {"Step": name, "Time": spelt(duration), "Added to the client": f"{added / 1e9:.2f} GB"}
