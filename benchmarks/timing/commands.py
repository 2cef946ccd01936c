"""The commands, each in a process of its own, with its start-up."""

import resource
import subprocess
import sys
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

import numpy as np
import pyarrow as pa
from pyarrow import csv

from benchmarks.timing import workloads
from benchmarks.timing.clock import Line, Settings, spelt

WARM = [sys.executable, "-m", "warm_snorkel.cli"]
INPUTS = ["table.csv", "--rules", "rules.py", "--id", "id", "--out", "labels.csv"]
LABEL = [*WARM, "label", *INPUTS, "--answers", "answers.csv"]
RULE = """
@soft_labeling_function(params={{"cut": {cut}}})
def {name}(x, cut):
    return {above} if x.{column} > cut else {below}
"""
# It writes only the columns that a labels file has.
READ_AND_WRITE = """
import snorkel.labeling.model
from pyarrow import csv

csv.write_csv(csv.read_csv("table.csv").select(range(5)), "copy.csv")
"""


def _seconds(command: list[str], folder: Path | None = None) -> float:
    """CPU time, over all of the process's threads."""
    before = resource.getrusage(resource.RUSAGE_CHILDREN)
    subprocess.run(command, check=True, stdout=subprocess.DEVNULL, cwd=folder)
    after = resource.getrusage(resource.RUSAGE_CHILDREN)
    return after.ru_utime + after.ru_stime - before.ru_utime - before.ru_stime


@contextmanager
def job_folder(rows: int) -> Iterator[Path]:
    """A table with ids and four decimals, a file of 20 rules, and 30 answers."""
    work, rules = workloads.numeric(rows), workloads.threshold_rules(20)
    with tempfile.TemporaryDirectory() as name:
        folder = Path(name)
        csv.write_csv(pa.table({"id": np.arange(rows), **work.frame.round(4)}), folder / "table.csv")
        csv.write_csv(pa.table({"id": np.arange(30), "label": work.gold[:30]}), folder / "answers.csv")
        (folder / "rules.py").write_text(
            "from warm_snorkel import soft_labeling_function\n"
            + "".join(RULE.format(**rule) for rule in rules)
            + f"\nlfs = [{', '.join(rule['name'] for rule in rules)}]\n"
        )
        yield folder


def label_and_floor(rows: int, repeats: int) -> list[float]:
    arms = [sys.executable, "-c", READ_AND_WRITE], LABEL
    with job_folder(rows) as folder:
        times = [[_seconds(arm, folder) for arm in arms] for _ in range(repeats)]
    return [min(each) for each in zip(*times, strict=True)]


def commands(settings: Settings) -> Iterator[Line]:
    with job_folder(100_000 // settings.shrink) as folder:
        for name, command in {
            "`warm --help`": [*WARM, "--help"],
            "Importing Snorkel's `LabelModel`": [sys.executable, "-c", "import snorkel.labeling.model"],
            "Importing `WARMLabelModel`": [sys.executable, "-c", "from warm_snorkel import WARMLabelModel"],
            "`warm label --save`": [*LABEL, "--save", "model.json"],
            "`warm label --write-rules`": [*LABEL, "--write-rules", "refined.py"],
            "`warm label --report`": [*LABEL, "--report", "report.html"],
            "`warm predict`": [*WARM, "predict", *INPUTS, "--model", "model.json"],
        }.items():
            yield {"Command": name, "Time": spelt(_seconds(command, folder))}
