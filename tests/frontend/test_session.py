import numpy as np
import pandas as pd
import pytest

from warm_snorkel import WARMLabelModel, soft_labeling_function
from warm_snorkel.frontend import display
from warm_snorkel.frontend.session import Session


@soft_labeling_function(params={"years": 40})
def old(x, years):
    return int(x.age > years)


def fitted(table):
    model = WARMLabelModel(lfs=[old])
    model.fit(table)
    return model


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
