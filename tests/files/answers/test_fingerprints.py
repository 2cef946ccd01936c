"""An answer stays with its row, through `AnswersFile`."""

import warnings
from dataclasses import replace
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

from warm_snorkel import WarmError
from warm_snorkel.files import AnswersFile, RulesFile

RULES = RulesFile(Path("rules.py"), [], ["healthy", "disease"])
ROWS = 200
ANSWERED = range(3, ROWS, 20)


def make(kind):
    generator = np.random.default_rng(0)
    if kind == "one-hot":
        return pd.get_dummies(
            pd.DataFrame({c: generator.choice(list("abcd"), ROWS) for c in "pqr"}), dtype=int
        )
    if kind == "words":
        return pd.DataFrame((generator.random((ROWS, 300)) < 0.02).astype(int)).add_prefix("word_")
    if kind == "text":
        return pd.DataFrame({"text": [f"message {number}" for number in range(ROWS)]})
    table = pd.DataFrame({"dip": generator.normal(size=ROWS).round(2), "ward": 1})
    if kind == "mixed":
        table["age"] = generator.integers(20, 90, ROWS)
        table["seen"] = pd.Timestamp("2024-01-01") + pd.to_timedelta(generator.integers(0, 9000, ROWS), "h")
        table["note"] = pd.Series(generator.choice(["ok", "café"], ROWS)).where(table["age"] > 40)
        table["smokes"] = table["dip"] > 0
    return table


def with_ids(table):
    ids = [f"P{number}" for number in range(len(table))]
    return table.assign(id=ids).set_axis(ids)


@pytest.fixture(params=["mixed", "narrow", "one-hot", "words", "text"])
def table(request):
    return make(request.param)


def answered(tmp_path, table):
    file = AnswersFile(tmp_path / "answers.csv", table, "id" if "id" in table else None, RULES, 2)
    for position in ANSWERED:
        file.record(table.index[position], position % 3 % 2)
    return file


MOVES = {
    "shuffled": lambda table: table.sample(frac=1, random_state=0),
    "sorted": lambda table: table.sort_values(list(table)),
    "first row removed": lambda table: table.iloc[1:],
    "shuffled and widened": lambda table: table.sample(frac=1, random_state=0).assign(extra=1),
}


@pytest.mark.parametrize("move", MOVES)
@pytest.mark.parametrize("numbering", [with_ids, lambda table: table.reset_index(drop=True)])
def test_renumbered_rows_are_refused(tmp_path, table, move, numbering):
    file = answered(tmp_path, numbering(table))
    with pytest.raises(WarmError, match="has changed since it was answered"):
        replace(file, table=numbering(MOVES[move](table))).read()


@pytest.mark.parametrize("counter", [{}, {"Unnamed: 0": range(ROWS)}])
def test_ids_that_start_again_on_new_rows_are_refused(tmp_path, table, counter):
    file = answered(tmp_path, with_ids(table.assign(**counter)))
    later = table.sample(frac=1, random_state=0)
    if "text" in later or "dip" in later:
        later.iloc[:, 0] = later.iloc[:, 0] * 2  # so that no earlier row is among them
    with pytest.raises(WarmError, match="has changed since it was answered"):
        replace(file, table=with_ids(later.assign(**counter))).read()


def test_an_id_that_passes_to_a_new_row_is_refused(tmp_path):
    table = with_ids(make("mixed"))
    file = answered(tmp_path, table)
    table = table.copy()
    table.loc["P3", ["dip", "age", "seen", "smokes"]] = [9.9, 17, pd.Timestamp("2020-01-01"), False]
    with pytest.raises(WarmError, match="id P3 of the table has changed"):
        replace(file, table=table).read()


def test_with_ids_a_table_can_be_sorted_corrected_and_extended(tmp_path, table):
    table = with_ids(table)
    file = answered(tmp_path, table)
    corrected = table.copy()
    corrected.iloc[3, 0] = corrected.iloc[:, 0][corrected.iloc[:, 0] != corrected.iloc[3, 0]].iloc[0]
    longer = with_ids(pd.concat([corrected, table]))
    for edited in (corrected, longer.sample(frac=1, random_state=0), longer.assign(extra=2).iloc[:, ::-1]):
        with warnings.catch_warnings(action="ignore"):
            assert replace(file, table=edited).read() == file.read()


def test_with_ids_whole_columns_can_be_converted_renamed_and_dropped(tmp_path):
    table = with_ids(make("mixed"))
    file = answered(tmp_path, table)
    for edited in (
        table.assign(dip=table["dip"] * 10, age=table["age"] + 1),
        table.rename(columns={"dip": "depression"}).drop(columns="note"),
        table.rename(columns=lambda name: name if name == "id" else f"new_{name}"),
    ):
        assert replace(file, table=edited).read() == file.read()


def test_row_numbers_survive_new_columns_and_other_types_but_no_changed_cell(tmp_path):
    table = make("mixed")
    file = answered(tmp_path, table)
    resaved = table.astype({"dip": np.float32, "age": float, "seen": str, "smokes": int})
    for edited in (resaved, table.assign(extra=1), table.rename(columns=str.upper)):
        assert replace(file, table=edited).read() == file.read()
    with pytest.raises(WarmError, match="has changed"):
        replace(file, table=table.assign(age=table["age"].mask(table.index == 3, 0))).read()


def test_answers_typed_by_hand_are_tied_to_their_rows_by_the_next_one(tmp_path):
    table = make("mixed")
    file = AnswersFile(tmp_path / "answers.csv", table, None, RULES, 2)
    file.path.write_text("row,label\n50,disease\n")
    file.record(0, 1)
    with pytest.raises(WarmError, match="row 50 of the table has changed"):
        replace(file, table=table.drop(index=10).reset_index(drop=True)).read()


def test_with_ids_most_of_a_short_row_can_be_corrected(tmp_path):
    table = with_ids(make("mixed")[["dip", "age", "seen"]])
    file = answered(tmp_path, table)
    assert (
        replace(file, table=table.assign(dip=table["dip"] + 9, age=table["age"] * 12)).read() == file.read()
    )
