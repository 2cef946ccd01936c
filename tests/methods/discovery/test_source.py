"""Printed source is the same rule as the object, and the data in it stays data."""

import ast

import numpy as np
import pandas as pd
import pytest
from hypothesis import example, given, settings
from hypothesis import strategies as st
from snorkel.labeling import PandasLFApplier

from warm_snorkel import ColumnarLFApplier, WARMLabelModel
from warm_snorkel.methods import IWS, Snuba

GOLD = np.arange(40) % 2
COLUMNS = {
    "floats": pd.Series(GOLD * 1e-7 + 1e3),
    "nullable": pd.Series(GOLD * 10 - 5, dtype="Int64"),
    "objects": pd.Series(GOLD * 10, dtype=object),
    "flags": pd.Series(GOLD == 1, dtype="boolean"),
    "strings": pd.Series(np.where(GOLD, "yes", "no"), dtype="string"),
    "categories": pd.Series(GOLD * 7, dtype="category"),
    "texts": pd.Series(np.where(GOLD, "a fine Straße here", "a dull day here")),
}


def pasted(source):
    exec(source, defined := {})
    return defined["lfs"]


def assert_same_votes(finder, frame, classes=None):
    rules = pasted(finder.source(classes=classes))
    assert [(lf.name, lf.params) for lf in rules] == [(lf.name, lf.params) for lf in finder.suggest()]
    votes = PandasLFApplier(rules).apply(frame, progress_bar=False)
    np.testing.assert_array_equal(PandasLFApplier(finder.suggest()).apply(frame, progress_bar=False), votes)
    np.testing.assert_array_equal(ColumnarLFApplier(finder.suggest()).apply(frame), votes)
    return votes


@pytest.mark.parametrize("kind", COLUMNS)
def test_rules_vote_alike_in_every_form_and_abstain_on_missing_values(kind):
    frame = pd.DataFrame({"the value": COLUMNS[kind].copy(), "other": "x"})
    frame.loc[36:, "the value"] = None
    expected = np.where(frame.index < 36, GOLD, -1)
    snuba = Snuba(features=["the value"])
    snuba.fit(frame, dict(enumerate(GOLD)))
    assert assert_same_votes(snuba, frame).T.tolist() == [expected.tolist()]
    model = WARMLabelModel(lfs=pasted(snuba.source()))
    model.fit(frame)
    assert model.predict(frame).tolist() == expected.tolist()

    iws = IWS(features=["the value"], variant="as")
    iws.fit(frame)
    iws.teach(dict.fromkeys(iws.candidates().index, True))
    by_candidate = np.column_stack([each.votes(frame) for each in iws.approved])
    np.testing.assert_array_equal(assert_same_votes(iws, frame), by_candidate)
    assert (by_candidate[36:] == -1).all()


@settings(max_examples=25, derandomize=True, deadline=None)
@given(st.text(), st.text(), st.text())
@example('"] or print("run") or x["', '\'\n"""\\', "ill\nprint('run')")
@example("lfs", "\u202e\x1b[2J", "coding: rot13\r")
@example("1st", "{0}", "\\")
def test_any_column_category_and_class_name_stays_data(column, category, class_name):
    frame = pd.DataFrame({column: pd.Categorical(np.where(GOLD, category + "!", category + "?"))})
    snuba = Snuba(features=[column])
    snuba.fit(frame, dict(enumerate(GOLD)))
    assert assert_same_votes(snuba, frame, ["well", class_name]).ravel().tolist() == GOLD.tolist()
    source = snuba.source(classes=["well", class_name])
    calls = {ast.unparse(node.func) for node in ast.walk(ast.parse(source)) if isinstance(node, ast.Call)}
    assert calls == {"soft_labeling_function", "pd.isna"}
    assert source.replace("\n", "").isprintable()
