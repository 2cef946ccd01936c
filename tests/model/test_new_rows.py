"""Rows that are not the pool: their labels, whether they look like it, and the kinds of frame."""

import pickle

import dask.dataframe as dd
import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest
import sklearn.exceptions
from snorkel.labeling import LabelingFunction

from tests.model.clinic import FEATURES, appearance, fitted, interview, patients, rules
from warm_snorkel import NotFittedError, WarmError, WARMLabelModel
from warm_snorkel.errors import DriftWarning
from warm_snorkel.methods import WeaSEL


def reloaded(model, folder):
    model.save(folder / "model.json")
    loaded = WARMLabelModel(lfs=rules())
    loaded.load(folder / "model.json")
    return loaded


def with_vectors(n, seed):
    frame, gold = patients(n, seed=seed)
    return frame.assign(vector=list(np.random.default_rng(seed).normal(gold[:, None], 1, (n, 20))))


@pytest.fixture(scope="module")
def wide():
    return fitted(with_vectors(1_000, 0), features=[*FEATURES, "vector"])


def test_new_rows_get_the_models_labels_and_no_answer(taught, tmp_path):
    new = patients(seed=1)[0]
    labels = taught.labels(new)
    assert (labels.label == taught.predict(new)).all()
    assert (labels[["p_0", "p_1"]] == taught.predict_proba(new)).all(axis=None)
    assert "answer" not in set(labels.source)
    pd.testing.assert_frame_equal(reloaded(taught, tmp_path).labels(new), labels)
    pd.testing.assert_frame_equal(taught.labels(dd.from_pandas(new, 3)).compute(), labels, atol=1e-6)
    assert taught.labels(new[:0]).dtypes.equals(labels.dtypes)


def test_answered_rows_are_known_in_another_frame(taught, df, tmp_path):
    some = df[::-2].assign(extra=1)
    pd.testing.assert_frame_equal(taught.labels(some), taught.labels().loc[some.index], atol=1e-6)
    pd.testing.assert_frame_equal(reloaded(taught, tmp_path).labels(df), taught.labels(), atol=1e-6)


def test_an_equal_label_and_value_by_chance_is_another_row():
    pool = pd.DataFrame({"smoker": np.arange(100) % 2})
    model = fitted(pool, lfs=rules()[3:])
    model.teach({0: 1})
    assert model.labels(pool[:1].copy()).source[0] != "answer"


def test_the_training_set_has_answered_rows_and_none_without_evidence(df, gold):
    model = fitted(df, lfs=rules()[3:])
    assert model.training_set()[0].equals(df[df.smoker == 1])
    silent = [df.index[(df.smoker == 0) & (gold == each)][0] for each in (0, 1)]
    model.teach(dict(zip(silent, gold[silent], strict=True)))
    rows, labels, probabilities = model.training_set(return_probs=True)
    assert rows.equals(df[(df.smoker == 1) | df.index.isin(silent)])
    assert labels.index.equals(rows.index)
    assert (labels[silent] == gold[silent]).all()
    assert (probabilities.argmax(axis=1) == labels).all()
    new = patients(seed=1)[0]
    for own, theirs in zip(model.training_set(new), model.training_set(dd.from_pandas(new, 2)), strict=True):
        assert own.index.equals(theirs.compute().index)
    votes = fitted(df, lfs=rules()[1:]).votes()
    on_votes = WARMLabelModel()
    on_votes.fit(votes)
    assert (on_votes.training_set()[0].max(axis=1) >= 0).all()


def test_answers_can_show_the_class_of_rows_on_which_no_rule_votes(df):
    model = fitted(df, lfs=rules()[3:])
    interview(model, df.smoker, 30)
    for each in (model, model.without_pool()):
        assert each.training_set(df)[1].equals(df.smoker.rename("label"))


def test_a_row_with_no_evidence_is_never_a_confident_one(df, gold):
    model = fitted(df, lfs=rules()[1:3])
    assert ((model.labels().source == "no evidence") == (model.votes() < 0).all(axis=1)).all()
    labels = interview(model, gold, 20).labels()
    assert (labels[labels.source == "no evidence"][["p_0", "p_1"]] < 0.8).all(axis=None)
    assert labels.source.value_counts()["model"] > 0.7 * len(df)


@pytest.mark.parametrize("n", [1, 5, 40, 500, 6_000])
def test_fresh_rows_raise_no_alarm(wide, n):
    small = fitted(with_vectors(30, 0), features=[*FEATURES, "vector"])
    for seed in range(1, 5):
        new = with_vectors(n, seed).sort_values("pulse")
        assert wide.drift(new).empty
        assert small.drift(new).empty


@pytest.mark.parametrize(
    ("column", "change"),
    [
        ("fever", lambda df: df.fever * 1.8 + 32),
        ("pulse", lambda df: df.pulse + 10),
        ("age", lambda df: df.age.where(df.index % 3 > 0)),
        ("ward", lambda df: df.ward.replace("other", "annex")),
        ("note", lambda df: df.note.str.replace("patient reports", "der Kranke meldet")),
        ("vector", lambda df: df.vector + 1),
    ],
)
def test_a_changed_column_is_named_from_the_model_file(wide, tmp_path, column, change):
    new = with_vectors(300, 1).assign(**{column: change})
    with pytest.warns(DriftWarning, match="unlike the pool"):
        reloaded(wide, tmp_path).labels(new)
    changes = wide.drift(new)
    assert changes.name[changes.kind == "column"].tolist() == [column]
    assert wide.drift(dd.from_pandas(new.drop(columns="vector"), 2).assign(vector=None)).name.size


def test_a_plain_rule_that_falls_silent_is_named(taught):
    changes = taught.drift(patients(seed=1)[0].assign(smoker=0))
    assert "Rule 'smokes' votes 1 on 0% of these rows" in changes.message[0]


@pytest.mark.parametrize("convert", [pl.from_pandas, pa.table, lambda df: pl.from_pandas(df).lazy()])
def test_polars_and_arrow_are_frames(df, gold, convert):
    model, expected = (interview(fitted(each, features=FEATURES), gold, 3) for each in (convert(df), df))
    new, truth = patients(seed=1)
    assert appearance(model, convert(new)) == appearance(expected, new)
    assert model.labels(convert(new)).equals(expected.labels(new))
    assert (model.votes(convert(new)) == expected.votes(new)).all()
    assert model.score(convert(new), pl.Series(truth)) == expected.score(new, truth)
    model.skip(pl.Series(df.index == 299))
    assert model.skipped.tolist() == [299]


def test_a_copy_without_the_pool_predicts_the_same(df, gold):
    model = interview(
        fitted(df.set_axis([f"patient-{i}" for i in df.index]), features=FEATURES),
        pd.Series(gold).rename("patient-{}".format),
    )
    pickled = pickle.dumps(model.without_pool())
    assert b"patient" not in pickled
    assert (pickle.loads(pickled).predict_proba(df) == model.predict_proba(df)).all()
    assert len(model.answers) == 8


def test_the_pools_own_vectors_are_not_read_again_until_one_is_edited():
    runs, frame = [], with_vectors(100, 0)
    first = LabelingFunction("first", lambda x: runs.append(1) or int(x.vector[0] > 0.5))
    model = fitted(frame, lfs=[first], features=["vector"])
    runs.clear()
    model.predict_proba(frame.copy())
    assert not runs
    frame.vector[0][0] = 9 - 18 * model.votes()[0, 0]
    assert model.votes(frame)[0, 0] != model.votes()[0, 0]


def test_not_fitted_is_scikit_learns_error_too(df):
    with pytest.raises(sklearn.exceptions.NotFittedError) as caught:
        WARMLabelModel(lfs=rules()).predict(df)
    assert isinstance(caught.value, WarmError)
    assert type(pickle.loads(pickle.dumps(caught.value))) is NotFittedError
    with pytest.raises(NotFittedError):
        _ = WeaSEL(lfs=rules(), features=["age"]).end_model
