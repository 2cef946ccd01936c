import numpy as np
import pandas as pd
import pytest

from warm_snorkel import WARMLabelModel, soft_labeling_function
from warm_snorkel.files import AnswersFile, RulesFile, read_table
from warm_snorkel.sitting import display
from warm_snorkel.sitting.session import Session


@soft_labeling_function(params={"years": 40})
def old(x, years):
    return int(x.age > years)


def fitted(table):
    model = WARMLabelModel(lfs=[old])
    model.fit(table)
    return model


def test_rows_may_be_named_by_several_levels():
    table = pd.DataFrame({"age": np.arange(20, 70)}, pd.MultiIndex.from_product([["a", "b"], range(25)]))
    (model := fitted(table)).teach({("a", 0): 0})
    session = Session.of(model, table)
    session.answer(row := session.next_row(), 1)
    assert model.origins.to_dict() == {("a", 0): "volunteered", row: "asked"}


@pytest.mark.parametrize("index", [None, np.arange(50)[::-1] * 3, [f"p{number}" for number in range(50)]])
@pytest.mark.parametrize("name", [None, "answers.csv"])
def test_a_session_keeps_what_python_taught_and_resumes_from_its_file(tmp_path, index, name):
    table = pd.DataFrame({"age": np.arange(20, 70)}, index)
    model, path = fitted(table), name and tmp_path / name
    model.teach({table.index[0]: 0})
    session, rows = Session.of(model, table, path, ["young", "old"]), []
    for reply in (1, None, 0):
        rows.append(session.next_row())
        session.answer(rows[-1], reply)
    assert session.undo() == (rows[2], 0)
    assert session.next_row() == rows[2]
    session.close()
    assert (model.answers.to_dict(), list(model.skipped)) == ({table.index[0]: 0, rows[0]: 1}, [rows[1]])
    if path:
        resumed = Session.of(fitted(table), table, path, ["young", "old"])
        assert resumed.model.answers.to_dict() == {rows[0]: 1}
        assert resumed.undo() == (rows[1], None)
        resumed.close()


def test_a_signal_is_one_line_that_keeps_its_spike_and_its_gap():
    signal = np.zeros(6400)
    signal[3210], signal[:100] = 9, np.nan
    assert display.cell(signal) == f" {'▁' * 31}█{'▁' * 31}  0 to 9, 6,400 values"
    assert display.cell(np.ones((500, 3))).count("\n") == 2
    assert display.cell(["a"] * 9) == str(["a"] * 9)


@pytest.mark.parametrize("index_col", [None, "patient"])
def test_a_frame_from_pandas_shares_a_file_with_the_commands(tmp_path, index_col):
    pd.DataFrame({"patient": range(900, 850, -1), "age": range(20, 70)}).to_csv(
        tmp_path / "t.csv", index=False
    )
    ours, path = read_table(tmp_path / "t.csv", id_column="patient"), tmp_path / "answers.csv"
    file = AnswersFile(path, ours, "patient", RulesFile(path, []), 2)
    file.record("899", 0)
    table = pd.read_csv(tmp_path / "t.csv", index_col=index_col)
    session = Session.of(fitted(table), table, path)
    session.answer(table.index[40], 1)
    session.close()
    assert session.model.answers.to_dict() == {table.index[1]: 0, table.index[40]: 1}
    assert file.read().taught == {"899": 0, "860": 1}
