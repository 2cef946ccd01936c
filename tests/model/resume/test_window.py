import pickle

import dask.dataframe as dd
import numpy as np
import pandas as pd
import pytest

from tests.model.clinic import FEATURES, appearance, fitted, interview, patients, rules
from warm_snorkel import WarmError, WARMLabelModel

DF, GOLD = patients(900)


@pytest.fixture
def first():
    return interview(fitted(DF[:300], features=FEATURES), GOLD, 20)


@pytest.mark.parametrize("start", [150, 300, 600])
def test_answers_of_dropped_rows_go_on_teaching(first, start):
    window, answers = DF[start : start + 300], first.answers
    before = first.predict_proba(window)
    first.fit(window)
    untaught = fitted(window, features=FEATURES).predict_proba(window)
    assert first.answers.equals(answers)
    assert abs(first.predict_proba(window) - before).mean() < 0.6 * abs(untaught - before).mean()
    labels = first.labels()
    assert labels.index.equals(window.index)
    assert set(labels.index[labels.source == "answer"]) == set(answers.index) & set(window.index)
    assert set(first.query(300)) == set(window.index) - set(answers.index)
    assert first.rows(answers).equals(DF.loc[answers.index])


def test_the_way_to_a_window_does_not_matter(first):
    direct = pickle.loads(pickle.dumps(first))
    at_start = appearance(first, DF)
    first.fit(DF[150:450])
    for model in (first, direct):
        model.fit(DF[600:])
    assert appearance(first, DF) == appearance(direct, DF)
    first.fit(DF[:300])
    assert appearance(first, DF) == at_start


def test_every_call_works_in_a_window(first, tmp_path):
    first.fit(DF[200:500].assign(extra=1))
    model = interview(pickle.loads(pickle.dumps(first)), GOLD, 2).with_rules(rules()[:3])
    assert len(model.surprises()) == model.progress().answers == 22
    model.report(tmp_path / "report.html")
    model.forget(model.answers)
    assert appearance(model, DF) == appearance(fitted(DF[200:500], lfs=rules()[:3], features=FEATURES), DF)


@pytest.mark.parametrize("new", [0.5, "a b", DF.age.map(lambda age: [age, 1.0]), pd.Timestamp("2024-01-01")])
def test_a_feature_may_be_newer_than_the_earlier_rows(first, new):
    model = WARMLabelModel(lfs=rules(), features=[*FEATURES, "new"])
    model.fit(DF[300:600].assign(new=new), earlier=DF[:300])
    model.teach(first.answers)
    assert model.rows(first.answers)["new"].isna().all()
    assert (model.labels().label == GOLD[300:600]).mean() > 0.8


def test_a_window_on_dask(first):
    on_dask = fitted(dd.from_pandas(DF[:300], 2), features=FEATURES)
    on_dask.teach(first.answers)
    on_dask.fit(dd.from_pandas(DF[200:500], 3))
    first.fit(DF[200:500])
    np.testing.assert_allclose(on_dask.predict_proba(DF), first.predict_proba(DF), atol=1e-4)
    assert on_dask.query(3) == first.query(3)
    assert on_dask.training_set()[0].compute().index.equals(first.training_set()[0].index)


def test_a_file_holds_no_rows_so_they_are_passed_again(first, tmp_path):
    first.fit(DF[200:500])
    first.save(tmp_path / "model.json")
    loaded, new = WARMLabelModel(lfs=rules()), WARMLabelModel(lfs=rules(), features=FEATURES)
    loaded.load(tmp_path / "model.json")
    with pytest.raises(WarmError, match="earlier=rows"):
        loaded.fit(DF[200:500])
    with pytest.raises(WarmError, match="no longer the same row"):
        loaded.fit(DF[200:500], earlier=DF[:200].assign(pulse=0.0))
    loaded.fit(DF[200:500], earlier=first.rows(first.answers))
    new.fit(DF[200:500], earlier=DF[:300])
    new.teach(first.answers)
    assert appearance(loaded, DF) == appearance(new, DF) == appearance(first, DF)


@pytest.mark.parametrize(
    "window",
    [
        DF[200:500].reset_index(drop=True),
        DF[:300].set_axis(range(1000, 1300)),
        DF[:400].set_index("bed", append=True),
    ],
    ids=["labels used again", "the same rows under new labels", "more rows under new labels"],
)
def test_an_answer_never_reaches_another_row_or_counts_twice(first, window):
    before = appearance(first, DF)
    with pytest.raises(WarmError, match="renumbered"):
        first.fit(window)
    assert appearance(first, DF) == before
