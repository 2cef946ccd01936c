"""Tables that need no tidying before a command takes them."""

import json
from pathlib import Path

import pandas as pd
import pytest

RULES = """
from snorkel.labeling import LabelingFunction
classes = ["mot", "prêt"]
lfs = [LabelingFunction("ready", lambda x: int("prêt" in x.text))]
"""
TEXTS = [f"prêt {n}" if n % 2 else f"mot {n}" for n in range(30)]


@pytest.fixture(autouse=True)
def rules(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    Path("rules.py").write_text(RULES, encoding="utf-8")


@pytest.mark.parametrize("table", ["t.csv", "t.json", "t.parquet"])
def test_all_features_pass_over_what_nothing_names(warm, table):
    rows = [
        {"text": text, "price": f"${n}.99", "seen": [1] * (n % 3), "tags": ["a"] * (n % 2), "more": {"n": n}}
        for n, text in enumerate(TEXTS)
    ]
    Path("t.json").write_text(json.dumps(rows))
    pd.DataFrame(rows).to_csv("t.csv", index=False)
    pd.DataFrame(rows).to_parquet("t.parquet")
    assert warm(f"label {table} --rules rules.py --features all --out a.csv --save m.json").status == 0
    assert warm(f"predict {table} --rules rules.py --model m.json --out b.csv").status == 0
    assert pd.read_csv("b.csv")["label"].tolist() == ["mot", "prêt"] * 15


def test_the_stated_encoding_serves_the_table_and_the_answers(warm):
    pd.DataFrame({"id": range(30), "text": TEXTS}).to_csv("t.csv", index=False, encoding="cp1252")
    Path("a.csv").write_text("id,label\n0,prêt\n", encoding="cp1252")
    job = "t.csv --rules rules.py --answers a.csv"
    assert "--encoding cp1252" in warm(f"label {job} --out out.csv").err
    assert warm(f"ask {job} --encoding cp1252", "1\nq\n").status == 0
    assert len(saved := pd.read_csv("a.csv", encoding="cp1252")) == 2
    assert saved["label"][0] == "prêt"
    assert warm(f"label {job} --encoding cp1252 --out out.csv --save m.json").status == 0
    assert pd.read_csv("out.csv")["label"][0] == "prêt"
    assert warm("predict t.csv --rules rules.py --model m.json --encoding cp1252 --out new.csv").status == 0
