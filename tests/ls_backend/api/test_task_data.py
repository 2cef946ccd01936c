import json

import numpy as np
import pandas as pd

from ls_backend.api.task_data import DISPLAY_KEY, task_data, task_frame
from warm_snorkel.utils.times import as_times


def test_a_table_survives_the_trip_through_tasks():
    table = pd.DataFrame(
        {
            "count": [1, 2, 2**40],
            "share": [0.1 + 0.2, np.nan, 1e-300],
            "flag": [True, False, True],
            "code": ["007", None, ""],
            "seen": pd.to_datetime(["2024-01-31 10:00", None, "2024-02-01 00:00"]),
        },
        index=[4, 8, 9],
    )
    stored = json.loads(json.dumps(list(task_data(table, ["share"])), allow_nan=False))
    for data, shown in zip(stored, ["0.3", "(empty)", "1e-300"], strict=True):
        assert data.pop(DISPLAY_KEY) == f"share:\t{shown}"
    by_falling_id = dict(reversed(list(zip(table.index, stored, strict=True))))
    pd.testing.assert_frame_equal(task_frame(by_falling_id, ["seen"]), table)


def test_the_empty_cells_of_an_uploaded_file_are_gaps_among_numbers():
    frame = task_frame({1: {"age": 40, "note": ""}, 2: {"age": "", "note": "x"}, 3: {"note": "y"}})
    assert frame["age"].dtype == float and frame["age"].isna().tolist() == [False, True, True]
    assert frame["note"].tolist() == ["", "x", "y"]


def test_the_fields_of_a_table_tag_become_columns():
    frame = task_frame({1: {"row": {"age": 40, "id": 5}, "id": 7}, 2: {"row": {"age": 50}, "id": 8}})
    assert (frame["age"].tolist(), frame["id"].tolist()) == ([40, 50], [7, 8])


def test_markup_in_a_row_is_shown_as_text_where_the_project_shows_html():
    (data,) = task_data(pd.DataFrame({"<i>": ["<img src=x> & more"]}), ["<i>"], "HyperText")
    assert "&lt;i&gt;:\t&lt;img src=x&gt; &amp; more" in data[DISPLAY_KEY]


def test_dates_in_tasks_are_both_their_text_and_dates():
    cells = [("2024-01-31", "09:30"), ("", "10:00"), ("2024-03-01", None)]
    data = {task: {"day": day, "at": at, "code": "2024-01-31"} for task, (day, at) in enumerate(cells)}
    frame = task_frame(data, texts=["Code"])
    first, gap, last = frame["day"]
    assert first == "2024-01-31" and last >= "2024-02" and (last - first).days == 30 and pd.isna(gap)
    assert frame["at"][0].hour == 9 and type(frame["code"][0]) is str


def test_equally_long_lists_of_numbers_are_vectors():
    frame = task_frame({1: {"v": [1, 2.5], "tags": ["a"]}, 2: {"v": [3, 4], "tags": []}})
    assert frame["v"][2].mean() == 3.5 and frame["tags"].tolist() == [["a"], []]


def test_durations_survive_the_trip():
    table = pd.DataFrame({"stay": pd.to_timedelta(["30h 5min", "-90s", "1.5s"])})
    stored = dict(enumerate(task_data(table, [], None)))
    assert as_times(task_frame(stored)["stay"]).tolist() == table["stay"].tolist()


def test_vectors_that_an_uploaded_file_left_as_text_are_vectors_unless_a_rule_parses_them():
    data = {3: {"v": "[1, 2.5]"}, 5: {"v": ""}, 8: {"v": "[3, 4]"}}
    assert task_frame(data)["v"][8].mean() == 3.5 and pd.isna(task_frame(data)["v"][5])
    assert task_frame(data, words=lambda _: {"loads()"})["v"][8] == "[3, 4]"


def test_a_signal_is_a_sparkline_in_the_readable_copy():
    (data,) = task_data(pd.DataFrame({"wave": [np.arange(100.0)]}), ["wave"])
    assert "█  0 to 99, 100 values" in data[DISPLAY_KEY]
