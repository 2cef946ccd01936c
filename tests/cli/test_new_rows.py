"""Next month's table: `warm predict`, and a rolling window."""

import re
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

from warm_snorkel import WARMLabelModel
from warm_snorkel.files import load_rules, read_table

LABEL = "label table.csv --rules rules.py --answers answers.csv --out labels.csv"
PREDICT = "predict new.csv --rules rules.py --model model.json --out predicted.csv"


@pytest.fixture
def answers(clinic):
    clinic[["patient", "outcome"]].head(30).to_csv("answers.csv", index=False, header=["patient", "label"])


def read(name):
    return pd.read_csv(name, dtype={"patient": str}).set_index("patient")


@pytest.mark.parametrize("flags", ["", "--features age,dip --costs disease=9", "--method nashaat"])
def test_predict_gives_the_labels_that_label_gave(warm, clinic, answers, flags):
    for _ in range(2):
        assert warm(f"{LABEL} --save model.json {flags}").status == 0
    clinic[30:].iloc[::-1].rename(columns={"dip": "DIP"}).to_csv("new.csv", index=False, sep=";")
    result = warm(f"{PREDICT} --id patient")
    assert (result.status, result.err) == (0, "")
    pd.testing.assert_frame_equal(read("predicted.csv"), read("labels.csv")[30:].iloc[::-1], atol=1e-6)


def test_predict_warns_of_rows_unlike_the_pool_and_refuses_other_rules(warm, clinic, answers):
    warm(f"{LABEL} --save model.json")
    clinic.assign(age=clinic["age"] * 12).to_csv("new.csv", index=False)
    result = warm(PREDICT)
    assert result.status == 0
    assert result.err.startswith("Warning:")
    Path("rules.py").write_text(Path("rules.py").read_text().replace("x.dip >", "x.dip <"))
    assert "'deep_dip' was edited" in warm(PREDICT).err
    assert "not a warm-snorkel model" in warm(PREDICT.replace("model.json", "answers.csv")).err


def test_predict_names_rows_as_label_did(warm, clinic, answers):
    warm(f"{LABEL} --save model.json")
    clinic.assign(id=range(200)).rename(columns={"patient": "Patient"}).to_csv("new.csv", index=False)
    for flags, heading in {"": "Patient", "--id id": "id"}.items():
        assert warm(f"{PREDICT} {flags}").err == ""
        assert pd.read_csv("predicted.csv").columns[0] == heading
    clinic.assign(patient="same").to_csv("new.csv", index=False)
    assert warm(PREDICT).status == 1
    clinic.drop(columns="patient").to_csv("new.csv", index=False)
    assert "no column 'patient'" in warm(PREDICT).err
    assert pd.read_csv("predicted.csv").columns[0] == "row"


@pytest.mark.parametrize(
    ("old", "new", "complaint"),
    [
        ('"healthy", "disease"', '"disease", "healthy"', "saved with 'healthy'"),
        ('"healthy", "disease"', '"ill", "well"', "saved with 'healthy'"),
        ('"healthy", "disease"', '"Healthy", "DISEASE"', None),
        ("x.age >", "x.age >=", "'old' was edited"),
        ("[old, low_peak,", "[old,", "do not match"),
        ("else -1", "else -1  # no opinion", None),
    ],
)
def test_predict_refuses_another_job_in_a_commands_words(warm, answers, old, new, complaint):
    warm(f"{LABEL} --save model.json")
    Path("rules.py").write_text(Path("rules.py").read_text().replace(old, new))
    result = warm(PREDICT.replace("new.csv", "table.csv"))
    assert result.status == bool(complaint) and (complaint or "") in result.err
    assert not re.search(r"\w\(", result.err)


def test_a_model_replaces_only_a_model(warm, answers):
    Path("other.csv").write_text("row,label\n1,0\n")
    assert "would overwrite" in warm(f"{LABEL} --save other.csv").err


@pytest.mark.parametrize("gone", [1, 20, 30])
@pytest.mark.filterwarnings("ignore:.*is read as text")
@pytest.mark.slow
def test_answers_still_teach_after_their_rows_leave(warm, clinic, answers, gone):
    days = pd.date_range("2024-01-01", periods=200).strftime("%Y-%m-%d")
    clinic = clinic.assign(day=days, code=clinic["patient"].str[-2:], smokes=clinic["age"] > 50)
    clinic.to_csv("table.csv", index=False)
    saved = Path("answers.csv").read_bytes()
    warm(f"{LABEL} --features age,day,code,smokes")
    rules = load_rules("rules.py")
    table = read_table("table.csv", id_column="patient", rules=rules)
    model = WARMLabelModel(lfs=rules.lfs, features=["age", "day", "code", "smokes"])
    model.fit(table)
    model.teach((table["outcome"].head(30) == "Disease").astype(int))
    model.fit(table[gone:])
    clinic[gone:].to_csv("table.csv", index=False)
    for _ in range(2):
        assert "with 30 answers" in warm(f"{LABEL} --features age,day,code,smokes").out
        np.testing.assert_allclose(read("labels.csv")["p_disease"], model.labels()["p_1"], atol=1e-5)
    assert Path("answers.csv").read_bytes() == saved
    assert "Saved 31 answers" in warm("ask table.csv --rules rules.py --answers answers.csv", "1\n").out


def test_a_row_that_has_left_can_be_rechecked(warm, clinic, answers):
    warm(LABEL)
    clinic[30:].to_csv("table.csv", index=False)
    ask = "ask table.csv --rules rules.py --answers answers.csv --answers second.csv --recheck 2"
    assert warm(ask, "1\nu\n0\n1\n").status == 0
    assert len(read("second.csv")) == 2
    assert "with 30 answers" in warm(f"{LABEL} --answers second.csv").out


def test_without_a_copy_of_their_rows_answers_are_named_and_stay(warm, clinic):
    ask = "ask table.csv --rules rules.py --answers answers.csv --id patient"
    warm(ask, "1\n0\n")
    first = read("answers.csv").index[0]
    Path("answers.rows.parquet").unlink()
    clinic[clinic["patient"] != first].to_csv("table.csv", index=False)
    assert f"no row with patient '{first}'" in warm(ask, "1\n").err
    assert len(read("answers.csv")) == 3
    clinic.to_csv("table.csv", index=False)
    assert "with 3 answers" in warm(LABEL).out


def test_a_rule_on_a_new_column_does_not_meet_the_rows_that_lack_it(warm, clinic, answers):
    warm(LABEL)
    clinic[10:].assign(ward=np.where(clinic["age"][10:] > 50, "A", "b")).to_csv("table.csv", index=False)
    rules = Path("rules.py").read_text()
    Path("rules.py").write_text(rules.replace("x.dip > depth", "x.ward.isupper() and x.dip > depth"))
    result = warm(LABEL)
    assert "with 20 answers" in result.out
    assert "The rules read 'ward'" in result.err
