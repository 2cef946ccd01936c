import re
from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace
from pathlib import Path

import pandas as pd
import pytest

from warm_snorkel import WarmError
from warm_snorkel.files import Answers, AnswersFile, RulesFile

IDS = ["007", "012", "=A1", "p4"]
TABLE = pd.DataFrame({"patient": IDS, "age": [63, 41, 56, 70]}, index=IDS)
RULES = RulesFile(Path("rules.py"), [], ["healthy", "disease"])


@pytest.fixture
def file(tmp_path):
    return AnswersFile(tmp_path / "answers.csv", TABLE, "patient", RULES, 2)


@pytest.fixture
def numbered(file):
    return replace(file, table=TABLE.reset_index(drop=True), id_name=None)


@pytest.mark.parametrize(
    "text",
    [
        "patient,label\n007,disease\n012,healthy\n",
        "patient,label\n007,1\n012,0\n",
        "patient,label\n7,1.0\n12.0,0.0\n",
        "\ufeffPatient;LABEL\r\n007; Disease \r\n;\r\n012;HEALTHY\r\n",
        "Reviewed by,the ward\n\nlabel,patient\ndisease,007\nhealthy,012\n",
        "id,label,note\n007,disease,sure\n012,healthy,\np4,,later\n",
        "patient,label\n007,disease\n012,healthy\n007,1\n",
        "row,label\n0,disease\n1,healthy\n",
    ],
)
def test_answers_as_people_save_them(file, text):
    file.path.write_bytes(text.encode())
    assert file.read() == Answers(taught={"007": 1, "012": 0}, asked=["007", "012"])


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ("patient,label\n007,sick\n", "line 2: 'sick' is not a class. Use 'healthy', 'disease'"),
        ("patient,label\n007,2\n", "line 2: '2' is not a class"),
        ("patient,label\n007,1\n999,1\n", "line 3: the table has no row with patient '999'"),
        ("patient,label\n007,1\n997,1\n998,0\n999,1\n", "line 3: the table has no row"),
        ("patient,label,row_check\n999,1,corrected\n", "line 2: the table has no row"),
        ("patient,label\n,1\n", "line 2: the table has no row"),
        ("patient,label\n007,1\n7,0\n", "line 3: '7' has another label at .*line 2"),
        ("patient,answer\n007,1\n", "needs the columns 'patient' and 'label'"),
        ("patient,label,p_healthy,source\n007,1,0.2,model\n", "the model's own labels"),
        ("row,label\n4,1\n", "numbered 0 to 3"),
    ],
)
def test_no_answer_is_dropped_in_silence(file, text, cause):
    file.path.write_text(text)
    with pytest.raises(WarmError, match=cause):
        file.read()


def test_an_id_without_its_zeros_must_be_unambiguous(file):
    file = replace(file, table=TABLE.assign(patient=["007", "07", "a", "b"]).set_index("patient", drop=False))
    file.path.write_text("patient,label\n7,1\n")
    with pytest.raises(WarmError, match="could mean any of '007', '07'"):
        file.read()


def test_answers_skips_and_audits_are_read_back_in_order(file):
    file.record("=A1", 1)
    file.record("p4", None)
    file.record("007", 0, kind="audit")
    assert file.read() == Answers({"=A1": 1}, {"007": 0}, ["p4"], ["=A1", "p4", "007"])
    assert "\n'=A1,disease" in file.path.read_text()
    file.undo("=A1", 1)
    assert file.read().asked == ["p4", "007"]


@pytest.mark.parametrize("mark", ["", "\ufeff"])
def test_editing_keeps_the_mark_the_title_the_separator_and_the_notes(file, mark):
    before = f"{mark}Second review\nPatient;Label;note\n7;disease;sure, mostly\n012;;see the scan\n"
    file.path.write_text(before)
    file.record("012", 0)
    assert without_stamps(file) == before.replace("012;;", "012;healthy;")
    file.undo("012", 0)
    assert without_stamps(file) == before


def without_stamps(file):
    return re.sub("(;[^;\n]*){2}$", "", file.path.read_text(), flags=re.MULTILINE)


@pytest.mark.parametrize(
    ("text", "origin"),
    [
        ("patient,label\n007,1\n", "volunteered"),
        ("patient,label,asked\n007,1,\n012,,skipped\n", "asked"),
        ("patient,label,asked\n007,1,\n012,0,asked\n", "volunteered"),
        ("patient,label,asked,row_check\n007,1,,\n012,,skipped,\n", "volunteered"),
        ("patient,label,asked\n007,1,Audit\n", "audited"),
        ("patient,label,asked\n007,1,asked\n007,0,recheck\n", "asked"),
        ("patient,label,asked,by\n007,1,volunteered,ann\n007,0,recheck,bob\n", "volunteered"),
        ("patient,label,asked,by\n007,1,volunteered,ann\n007,0,asked,bob\n", "asked"),
    ],
)
def test_a_line_keeps_its_origin_when_the_file_is_added_to(file, text, origin):
    file.path.write_text(text)
    for _ in range(2):
        assert set(file.read().to_teach(with_audit=True).loc[["007"], "origin"]) == {origin}
        file.record("p4", 1, kind="asked")


def test_two_writers_lose_nothing(file):
    with ThreadPoolExecutor(4) as writers:
        list(writers.map(lambda row: replace(file).record(row, 1), IDS))
    assert file.read().taught == dict.fromkeys(IDS, 1)


def test_answers_by_row_number_are_refused_once_the_table_is_sorted(numbered):
    numbered.record(0, 1)
    assert replace(numbered, table=numbered.table[["age", "patient"]]).read().taught == {0: 1}
    with pytest.raises(WarmError, match="row 0 of the table has changed"):
        replace(numbered, table=numbered.table.sort_values("age", ignore_index=True)).read()


def test_a_workbook_is_read_but_never_rewritten(file):
    file = replace(file, path=file.path.with_suffix(".xlsx"))
    pd.DataFrame({"patient": [7], "label": ["Disease"]}).to_excel(file.path, index=False)
    with pytest.raises(WarmError, match="Save it as CSV"):
        file.record("012", 0)
    assert file.read().taught == {"007": 1}


@pytest.mark.parametrize(
    ("encoding", "note"), [("cp1252", "Größe geprüft"), ("utf-16", "déjà vu, très sévère")]
)
def test_a_file_in_one_of_excels_encodings_keeps_its_accents(file, encoding, note):
    file.path.write_text(f"patient;label;note\n007;disease;{note}\n", encoding=encoding)
    file.record("012", 0)
    assert file.path.read_bytes().startswith("\ufeff".encode())
    assert note in file.path.read_text(encoding="utf-8")
