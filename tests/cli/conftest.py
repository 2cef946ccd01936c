import io
import sys
from typing import NamedTuple

import numpy as np
import pandas as pd
import pytest

from warm_snorkel.cli import main

RULES = """\
from warm_snorkel import soft_labeling_function

classes = ["healthy", "disease"]

@soft_labeling_function(params={"years": 40})
def old(x, years):
    return 1 if x.age > years else 0

@soft_labeling_function(params={"peak": 165})
def low_peak(x, peak):
    return 1 if x.pulse < peak else 0

@soft_labeling_function(params={"depth": 0.5})
def deep_dip(x, depth):
    return 1 if x.dip > depth else -1

lfs = [old, low_peak, deep_dip]
"""


class Result(NamedTuple):
    status: int
    out: str
    err: str


@pytest.fixture
def clinic(tmp_path, monkeypatch):
    """Work in a folder that holds table.csv and rules.py."""
    generator = np.random.default_rng(0)
    ill = generator.random(200) < 0.4
    table = pd.DataFrame(
        {
            "patient": [f"{number:04}" for number in range(200)],
            "age": generator.normal(48 + 16 * ill, 7).round(),
            "pulse": generator.normal(160 - 35 * ill, 14).round(),
            "dip": generator.normal(0.6 + 1.4 * ill, 0.6).round(1),
            "note": "[bold]seen[/] \x1b[2Jtoday",
            "outcome": np.where(ill, "Disease", "Healthy"),
        }
    )
    table.to_csv(tmp_path / "table.csv", index=False)
    (tmp_path / "rules.py").write_text(RULES)
    monkeypatch.chdir(tmp_path)
    return table


@pytest.fixture
def warm(monkeypatch, capsys):
    """Run the entry point in this process, with `typed` as its standard input."""

    def warm(command, typed=""):
        monkeypatch.setenv("COLUMNS", "120")
        monkeypatch.setattr(sys, "argv", ["warm", *command.split()])
        monkeypatch.setattr(sys, "stdin", io.StringIO(typed))
        with pytest.raises(SystemExit) as stopped:
            main()
        return Result(stopped.value.code or 0, *capsys.readouterr())

    return warm
