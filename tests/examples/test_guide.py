"""Runs the code blocks of docs/guide.md in order, with answers simulated from the gold labels."""

import re
import shlex
from pathlib import Path

import pandas as pd
import pytest

from warm_snorkel.cli import main
from warm_snorkel.datasets import demo_table
from warm_snorkel.files import load_rules

GUIDE = Path(__file__).parents[2] / "docs" / "guide.md"


def warm(command, monkeypatch):
    monkeypatch.setattr("sys.argv", shlex.split(command))
    try:
        main()
    except SystemExit as stopped:
        assert not stopped.code, command


@pytest.mark.slow
def test_the_guide_runs_and_does_what_it_says(tmp_path, monkeypatch, capsys):
    gold, said, names = demo_table().diagnosis, [], {"__name__": "__main__"}

    def expert():
        said.append(capsys.readouterr().out)
        return gold[int(re.findall(r": biopsy (\d+)", said[-1])[-1])]

    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr("builtins.input", expert)
    for language, code in re.findall(r"```(\w+)\n(.*?)```", GUIDE.read_text(), re.DOTALL):
        if language == "sh":
            for command in code.replace("\\\n", "").splitlines():
                warm(command, monkeypatch)
        elif code.startswith("# rules.py"):
            with open("rules.py", "a") as rules:
                rules.write(code)
        else:
            exec(code, names)

    assert len(said) == 25 + 15 + 30 + 5
    assert len(names["trial"].answers) == 25
    written, refined = (Path(name).read_text() for name in ("rules.py", "refined.py"))
    assert re.sub(r"[\d.]+", "", written) == re.sub(r"[\d.]+", "", refined)
    assert 15 < load_rules("refined.py").lfs[0].params["radius"] < 19
    predicted = pd.read_csv("february-labels.csv", index_col="biopsy")["label"]
    assert (predicted == gold[predicted.index]).mean() > 0.9
    assert (predicted == "malignant").tolist() == (names["labels"]["label"] == 1).tolist()
    february = names["february"].drop(columns="biopsy")
    assert names["forest"].score(february, gold[predicted.index] == "malignant") > 0.9
