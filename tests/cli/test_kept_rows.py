"""The copy of the answered rows: what it vouches for, what it holds, and who can read it."""

import stat
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

from warm_snorkel.files.settings import Settings
from warm_snorkel.frontend.opening import open_task

JOB = "table.csv --rules rules.py --answers answers.csv"
LABEL, ASK = f"label {JOB} --out labels.csv", f"ask {JOB} --id patient"
COPY = Path("answers.rows.parquet")


def type_answers(clinic, key="patient"):
    rows = clinic["patient"] if key == "patient" else clinic.index
    pd.DataFrame({key: rows, "label": clinic["outcome"]}).head(30).to_csv("answers.csv", index=False)


@pytest.mark.parametrize("key", ["patient", "row"])
@pytest.mark.parametrize("command", [LABEL, f"ask {JOB}"])
def test_typed_answers_do_not_pass_to_new_rows_under_the_old_ids(warm, clinic, key, command):
    type_answers(clinic, key)
    clinic[:100].to_csv("table.csv", index=False)
    warm(LABEL)
    saved = COPY.read_bytes(), Path("answers.csv").read_bytes()
    clinic[100:].assign(patient=clinic["patient"][:100].to_numpy()).to_csv("table.csv", index=False)
    result = warm(command, "1\n")
    assert result.status == 1 and "has changed since it was answered" in result.err
    assert (COPY.read_bytes(), Path("answers.csv").read_bytes()) == saved
    COPY.unlink()
    assert warm(command, "1\n").status == 0


def test_typed_answers_allow_corrections_and_other_formats(warm, clinic):
    type_answers(clinic)
    clinic = clinic.assign(seen=pd.date_range("2024-01-01", periods=200), smokes=clinic["age"] > 50)
    clinic.to_csv("table.csv", index=False)
    warm(LABEL)
    clinic.loc[3, "age"] += 1
    clinic[::-1].to_parquet("table.parquet")
    assert warm(LABEL.replace("table.csv", "table.parquet")).err == ""
    clinic.loc[0, ["age", "pulse", "dip", "seen"]] = [1, 1, 9.9, pd.Timestamp("2001-01-01")]
    clinic.to_csv("table.csv", index=False)
    assert "write 'corrected'" in warm(LABEL).err
    answers = pd.read_csv("answers.csv", dtype=str)
    answers.assign(row_check=["corrected"] + [""] * 29).to_csv("answers.csv", index=False)
    assert "Saved 31 answers" in warm(ASK, "1\n").out
    assert pd.read_csv("answers.csv")["asked"].tolist() == ["volunteered"] * 30 + ["asked"]


def test_the_copy_holds_neither_undone_rows_nor_hidden_gold(warm, clinic):
    warm(ASK, "1\n0\n1\nu\n")
    copy = pd.read_parquet(COPY)
    assert copy["patient"].tolist() == pd.read_csv("answers.csv", dtype=str)["patient"].tolist()
    assert len(copy) == 2 and "outcome" not in copy
    warm(ASK, "u\nu\n")
    assert not COPY.exists()


def test_without_ids_only_typed_answers_need_a_copy(warm, clinic):
    warm(f"ask {JOB}", "1\n0\n")
    assert not COPY.exists()


@pytest.mark.parametrize("private", ["table.csv", "answers.csv", "."])
def test_the_copy_is_as_private_as_the_table_and_the_answers(warm, clinic, tmp_path, private):
    type_answers(clinic)
    warm(LABEL)
    COPY.chmod(0o644)
    Path(private).chmod(0o700)
    warm(LABEL)
    assert stat.S_IMODE(COPY.stat().st_mode) == 0o600


@pytest.mark.parametrize("new", [np.arange(200) / 7, ["a", "b"] * 100, [f"[{n}, 2.5]" for n in range(200)]])
def test_a_new_column_does_not_stop_a_rolling_window(warm, clinic, new):
    type_answers(clinic)
    warm(f"{LABEL} --features all")
    clinic.assign(extra=new)[20:].to_csv("table.csv", index=False)
    result = warm(f"{LABEL} --features all")
    assert "with 30 answers" in result.out and "extra" in result.out


def test_a_typed_skip_may_outlive_its_row(warm, clinic):
    Path("answers.csv").write_text("patient,label\n0001,disease\n9999,not sure\n")
    assert "with 1 answer" in warm(LABEL).out


def test_a_departed_row_keeps_the_spaces_in_its_strings(warm, clinic):
    table = clinic.assign(note=" padded ")
    table.to_json("table.json", orient="records")
    Path("answers.csv").write_text("patient,label\n0000,disease\n")
    assert warm("label table.json --rules rules.py --answers answers.csv --out labels.csv").status == 0
    table[1:].to_json("table.json", orient="records")
    task = open_task(Path("table.json"), Path("rules.py"), Settings(), [Path("answers.csv")])
    assert task.departed["note"].to_dict() == {"0000": " padded "}
