"""An output replaces only what a command wrote, and nobody has changed."""

from pathlib import Path

import pandas as pd
import pytest

LABEL = "label table.csv --rules rules.py --answers answers.csv"


@pytest.fixture(autouse=True)
def answers(clinic):
    clinic[["patient", "outcome"]].head(30).to_csv("answers.csv", index=False, header=["patient", "label"])


def is_refused(warm, command, name):
    before, result = Path(name).read_bytes(), warm(command)
    return result.status == 1 and name in result.err and Path(name).read_bytes() == before


@pytest.mark.parametrize(
    ("option", "name", "text"),
    [
        ("--out", "next.csv", "patient,age\n1,50\n"),
        ("--out", "next.csv", "patient,label,age,dip,source\n1,,50,2,ward\n"),
        ("--out", "next.parquet", "not even a table"),
        ("--out o.csv --report", "index.html", "<!doctype html><title>Home</title>"),
        ("--out o.csv --write-rules", "other.py", "lfs = []\n"),
        ("--out o.csv --save", "notes.json", "{}"),
    ],
)
def test_other_files_are_kept(warm, option, name, text):
    Path(name).write_text(text)
    assert is_refused(warm, f"{LABEL} {option} {name}", name)
    Path(name).write_text("")
    assert warm(f"{LABEL} {option} {name}").status == 0


@pytest.mark.parametrize("name", ["o.csv", "new.py", "r.html"])
def test_our_own_files_are_replaced_until_somebody_edits_them(warm, name):
    command = f"{LABEL} --out o.csv --write-rules new.py --report r.html"
    assert warm(command).status == warm(f"{command} --costs disease=5").status == 0
    Path(name).write_text(Path(name).read_text().replace("healthy", "disease", 2))
    assert is_refused(warm, command, name)
    Path(name).unlink()
    assert warm(command).status == 0


@pytest.mark.parametrize("costs", ["none", "disease=9"])
@pytest.mark.parametrize("row", [0, 100])
def test_a_copy_of_labels_is_replaced_unless_a_label_was_changed(warm, costs, row):
    warm(f"{LABEL} --out o.csv --costs {costs}")
    labels = pd.read_csv("o.csv", dtype=str)
    labels.to_csv("copy.csv", index=False)
    assert warm(f"{LABEL} --out copy.csv").status == 0
    labels.loc[row, "label"] = {"healthy": "disease", "disease": "healthy"}[labels.loc[row, "label"]]
    labels.to_csv("reviewed.csv", index=False)
    assert is_refused(warm, f"{LABEL} --out reviewed.csv", "reviewed.csv")
