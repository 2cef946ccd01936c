"""Feature columns of vectors and of dates."""

import numpy as np
import pandas as pd
import pytest

from tests.model.clinic import fitted, interview, rules
from warm_snorkel import WarmError, WARMLabelModel


def taught_with(df, gold, column):
    df = df.assign(extra=column)
    model = fitted(df, features=["extra"])
    model.teach(dict(enumerate(gold[:20])))
    return model, df


@pytest.fixture
def vectors(gold):
    return np.random.default_rng(0).normal(2.0 * gold[:, None], 1, (len(gold), 6))


def test_vectors_are_numbers_in_any_container_and_unit(df, gold, vectors, tmp_path):
    model, frame = taught_with(df, gold, list(vectors))
    assert model.score(frame, gold)["accuracy"] > 0.97
    for cells in (vectors.tolist(), list(map(tuple, 1_000 * vectors + 5))):
        other, its_frame = taught_with(df, gold, cells)
        np.testing.assert_allclose(other.predict_proba(its_frame), model.predict_proba(frame), atol=1e-3)
    model.save(tmp_path / "model.json")
    later = WARMLabelModel(lfs=rules())
    later.load(tmp_path / "model.json")
    assert (later.predict_proba(frame) == model.predict_proba(frame)).all()


def test_vectors_may_have_missing_values_but_not_other_lengths(df, gold, vectors):
    vectors[3, 2] = np.nan
    model, frame = taught_with(df, gold, [None, [], *vectors[2:]])
    assert np.isfinite(interview(model, gold, 1).predict_proba(frame)).all()
    assert np.isfinite(model.predict_proba(frame[:2])).all()
    with pytest.raises(WarmError, match="vectors of 6 numbers at fit"):
        model.predict_proba(df.assign(extra=list(vectors[:, :5])))
    with pytest.raises(WarmError, match="'extra' holds vectors of 2 and of 6"):
        taught_with(df, gold, [[1.0, 2.0], *vectors[1:]])


@pytest.mark.parametrize("words", [["rash", "cough", "pain"], ["10", "20", "30"]])
def test_ragged_lists_of_words_from_parquet_are_words(df, gold, words, tmp_path):
    lists = [words[: 2 * answer + bed % 2] for answer, bed in zip(gold, df.bed, strict=True)]
    df.assign(extra=lists).to_parquet(tmp_path / "rows.parquet")
    model, frame = taught_with(df, gold, pd.read_parquet(tmp_path / "rows.parquet").extra)
    other, its_frame = taught_with(df, gold, lists)
    assert model.score(frame, gold)["accuracy"] > 0.97
    assert (model.predict(frame) == other.predict(its_frame)).mean() > 0.97


SPELLINGS = {
    "text": lambda days: days.dt.strftime("%Y-%m-%d"),
    "objects": lambda days: days.dt.date,
    "categories": lambda days: days.astype("category"),
    "periods": lambda days: days.dt.to_period("D"),
    "Arrow": lambda days: days.astype("date32[pyarrow]"),
}


@pytest.mark.parametrize("spell", SPELLINGS.values(), ids=SPELLINGS)
def test_dates_are_dates_in_any_dtype(df, gold, spell):
    days = (pd.Timestamp("2020-01-01") + pd.to_timedelta(df.bed + 250 * gold, "D")).mask(df.bed == 7)
    (model, frame), (other, its_frame) = taught_with(df, gold, days), taught_with(df, gold, spell(days))
    np.testing.assert_allclose(other.predict_proba(its_frame), model.predict_proba(frame), atol=1e-6)
