import html
import re
import subprocess
import sys

import pandas as pd
import pytest

HELP = """
import sys
from warm_snorkel.cli.app import app

for command in [[], *([entry.callback.__name__] for entry in app.registered_commands)]:
    app([*command, "--help"], standalone_mode=False)
sys.exit(", ".join({"torch", "snorkel", "pandas", "numpy"} & set(sys.modules)) or None)
"""


def test_help_loads_no_heavy_library():
    shown = subprocess.run([sys.executable, "-c", HELP], capture_output=True, text=True)
    assert (shown.returncode, shown.stderr) == (0, "")
    assert shown.stdout.count("Usage") >= 5


def test_the_demo_measures_each_method_and_writes_its_files(warm, tmp_path):
    result = warm(f"demo --out {tmp_path}/new")
    scores = {
        " ".join(words[:-2]): float(words[-1][:-1])
        for words in map(str.split, result.out.splitlines())
        if words and words[-1].endswith("%")
    }
    assert min(scores["WARM"], scores["WARM with features"]) > scores["Snorkel"]
    assert "large_nuclei" in result.out
    labels = pd.read_csv(tmp_path / "new/labels.csv")
    assert (len(labels), (labels["source"] == "answer").sum()) == (569, 30)
    assert "worst_radius" in (page := (tmp_path / "new/report.html").read_text(encoding="utf-8"))
    assert (
        "repaired all 5 rules" in page and "audit of 50 random rows" in page and "Nothing stands out" in page
    )
    interval = re.search(r"90% interval: (.*)\)", result.out)[1]
    assert f"{html.escape(interval)}</span> (90% interval)" in page


@pytest.mark.parametrize(
    ("command", "cause"),
    [
        ("label absent.csv --rules rules.py --out o.csv", "absent.csv: No such file"),
        ("label table.csv --rules absent.py --out o.csv", "absent.py: No such file"),
        ("label table.csv --rules rules.py --out o.csv --answers absent.csv", "absent.csv: No such file"),
        ("label table.csv --rules rules.py --out table.csv", "would overwrite an input"),
        ("label table.csv --rules rules.py --out o.csv --report rules.py", "would overwrite an input"),
        ("label table.csv --rules rules.py --out o.doc", "Cannot tell the format"),
        ("label table.csv --rules rules.py --out o.csv --id patients", "Did you mean 'patient'"),
        ("label table.csv --rules rules.py --out o.csv --id age", "is repeated"),
        ("label table.csv --rules rules.py --out o.csv --features weight", "no column 'weight'"),
        ("label table.csv --rules rules.py --out o.csv --method magic", "bayes"),
        ("label table.csv --rules rules.py --out o.csv --method astra --report r.html", "--report needs"),
        ("ask table.csv --rules rules.py --answers table.csv", "would overwrite an input"),
        ("ask table.csv --rules rules.py --answers a.xlsx", "Save it as CSV"),
        ("simulate table.csv --rules rules.py --gold note", "gold column 'note'"),
        ("simulate table.csv --rules rules.py --gold outcome --features outcome", "cannot be a feature"),
    ],
)
def test_a_mistake_gives_one_message_and_changes_no_file(warm, clinic, tmp_path, command, cause):
    before = {path: path.read_bytes() for path in tmp_path.iterdir()}
    result = warm(command)
    assert result.status == 1
    assert result.err.startswith("Error: ")
    assert result.err.count("\n") == 1
    assert cause in result.err
    assert {path: path.read_bytes() for path in tmp_path.iterdir()} == before
