from pathlib import Path

import numpy as np
import pandas as pd
import pytest

from warm_snorkel import WARMLabelModel
from warm_snorkel.files import load_rules
from warm_snorkel.methods import QUERYING_METHODS

LABEL = "label table.csv --rules rules.py --out labels.csv"


@pytest.fixture
def answers(clinic):
    answers = clinic[["patient", "outcome"]].head(25).rename(columns={"outcome": "label"})
    answers.to_csv("answers.csv", index=False)
    return answers


def written():
    return pd.read_csv("labels.csv", dtype={"patient": str})


def test_the_command_gives_the_librarys_labels(warm, clinic, answers):
    result = warm(f"{LABEL} --answers answers.csv --id patient --features age,dip --report report.html")
    model = WARMLabelModel(lfs=load_rules("rules.py").lfs, features=["age", "dip"])
    model.fit(clinic)
    model.teach((answers["label"] == "Disease").astype(int))

    assert (result.status, result.err) == (0, "")
    assert list(written()) == ["patient", "label", "p_healthy", "p_disease", "source"]
    assert written()["patient"].tolist() == clinic["patient"].tolist()
    assert written()["label"].head(25).tolist() == answers["label"].str.lower().tolist()
    np.testing.assert_allclose(written()["p_disease"], model.labels()["p_1"], atol=1e-6)
    assert "low_peak" in Path("report.html").read_text(encoding="utf-8")


def test_a_european_export_gives_the_same_labels(warm, clinic, answers):
    warm(f"{LABEL} --answers answers.csv --id patient")
    clean = written()
    export = clinic.rename(columns={"age": "AGE"}).to_csv(index=False, sep=";", decimal=",")
    Path("table.csv").write_text(f"\ufeffWard 3\n\n{export};;;;;\n", encoding="utf-8")
    assert warm(f"{LABEL} --answers answers.csv").status == 0
    pd.testing.assert_frame_equal(written(), clean)


def test_rows_go_by_number_without_an_id(warm, clinic):
    assert "warm ask" in warm(LABEL).out
    assert written()["row"].tolist() == list(range(200))


def test_all_features_leaves_out_the_id_and_the_gold_labels(warm, answers):
    assert "Features: age, pulse, dip, note.\n" in warm(f"{LABEL} --answers answers.csv --features all").out


def test_a_failure_leaves_the_earlier_labels(warm, clinic):
    warm(LABEL)
    earlier = Path("labels.csv").read_bytes()
    clinic.drop(columns="pulse").to_csv("table.csv", index=False)
    result = warm(LABEL)
    assert result.status == 1
    assert "pulse" in result.err
    assert Path("labels.csv").read_bytes() == earlier


@pytest.mark.parametrize("method", QUERYING_METHODS)
@pytest.mark.slow
def test_every_method_asks_and_labels(warm, clinic, method):
    options = f"--answers answers.csv --id patient --method {method}"
    options += " --features age,pulse,dip" if method == "astra" else ""
    assert warm(f"ask table.csv --rules rules.py {options}", "0\ns\n1\nu\n1\n").status == 0
    assert warm(f"{LABEL} {options}").status == 0
    assert (written()["source"] == "answer").sum() == 2


def test_answers_may_be_whole_rows_of_the_table(warm, clinic):
    rows = clinic.head(5).rename(columns={"outcome": "label"})
    rows[["age", "patient", "pulse", "label"]].to_csv("answers.csv", index=False)
    assert warm(f"{LABEL} --answers answers.csv").status == 0
    assert written().query("source == 'answer'")["patient"].tolist() == rows["patient"].tolist()
    rows[["age", "pulse", "label"]].to_csv("answers.csv", index=False)
    assert "needs the columns 'row' and 'label'" in warm(f"{LABEL} --answers answers.csv").err


def test_a_footnote_does_not_hide_the_id_column(warm, clinic):
    export = clinic.rename(columns={"patient": "id"}).iloc[:, ::-1].to_csv(index=False)
    Path("table.csv").write_text(f"{export}\nSource: the ward's own records\n")
    assert warm(LABEL).status == 0
    assert pd.read_csv("labels.csv").columns[0] == "id"


def test_the_report_can_leave_out_the_rows_text(warm, clinic, answers):
    clinic.assign(note=["private " * int(age) for age in clinic["age"]]).to_csv("table.csv", index=False)
    Path("rules.py").write_text(Path("rules.py").read_text().replace("x.age", "len(x.note.split())"))
    for flag, is_quoted in {"": True, "--no-quotes": False}.items():
        warm(f"{LABEL} --answers answers.csv --report r.html {flag}")
        assert ("private" in Path("r.html").read_text(encoding="utf-8")) == is_quoted


@pytest.mark.parametrize("name", ["table.jsonl", "table.parquet"])
def test_all_features_passes_over_records_and_lists_of_unequal_lengths(warm, clinic, name):
    table = clinic[["age", "pulse", "dip"]].assign(
        pair=[[row, 1] for row in clinic.index],
        visits=[[1] * (1 + row % 3) for row in clinic.index],
        meta=[{"truth": each} for each in clinic["outcome"]],
    )
    table.to_parquet(name) if name.endswith("parquet") else table.to_json(name, orient="records", lines=True)
    command = f"label {name} --rules rules.py --out labels.csv --features"
    shown = warm(f"{command} all").out
    assert "Features: age, pulse, dip, pair." in shown and "lengths: 'visits', 'meta'." in shown
    assert "holds vectors of 1 and of 3 numbers" in warm(f"{command} visits").err
