"""`Embed` inside a model, with a function in place of a network."""

import pickle

import dask.dataframe as dd
import numpy as np
import pytest
from sklearn.feature_extraction.text import CountVectorizer

from tests.model.clinic import assert_same_model, fitted, interview, patients, rules
from warm_snorkel import Embed, WarmError, WARMLabelModel


def letters(texts):
    return np.array([[text.count(letter) for letter in "acefghlmnpr"] for text in texts], np.float32)


def test_it_is_the_words_and_a_column_of_vectors(df, gold):
    new = patients(seed=1)[0]
    model = interview(fitted(df, features=[Embed("note", letters)]), gold)
    by_hand = fitted(df.assign(vector=list(letters(df.note))), features=["note", "vector"])
    by_hand.teach(model.answers)
    expected = by_hand.predict_proba(new.assign(vector=list(letters(new.note))))
    np.testing.assert_allclose(model.predict_proba(new), expected, atol=1e-4)
    assert list(model.rows(0).columns) == list(df.columns)


def test_cells_that_are_not_text_give_no_words(df, gold):
    def summary(waves):
        return [[min(wave), max(wave)] for wave in waves]

    frame = df.assign(wave=[[age / 10] * (1 + age % 3) for age in df.age])
    model = interview(fitted(frame, features=[Embed("wave", summary)]), gold)
    frame = frame.assign(vector=summary(frame.wave))
    by_hand = fitted(frame, features=["vector"])
    by_hand.teach(model.answers)
    np.testing.assert_allclose(model.predict_proba(frame), by_hand.predict_proba(frame), atol=1e-4)


def test_dask_gives_the_same_model_with_missing_values(df, gold):
    frame = df.assign(note=df.note.where(df.index >= 100))
    lazy, features = dd.from_pandas(frame, 3), [Embed("note", letters), "age"]
    on_dask, on_pandas = (interview(fitted(each, features=features), gold, 3) for each in (lazy, frame))
    assert_same_model(on_dask, on_pandas, lazy[lazy.age > 0], frame)


def test_the_function_goes_into_a_pickle_but_not_into_a_file(df, gold, tmp_path):
    features, new = [Embed("note", lambda texts: letters(texts))], patients(seed=1)[0]
    model = interview(fitted(df, features=features), gold, 3)
    model.save(tmp_path / "model.json")
    with pytest.raises(WarmError, match=r"features=\[Embed\('note', function\)\]"):
        WARMLabelModel(lfs=rules()).load(tmp_path / "model.json")
    loaded = WARMLabelModel(lfs=rules(), features=features)
    loaded.load(tmp_path / "model.json")
    for other in (loaded, pickle.loads(pickle.dumps(model)), model.with_rules(rules())):
        assert (other.predict_proba(new) == model.predict_proba(new)).all()
    loaded.fit(df)
    assert loaded.query(3) == model.query(3)
    with pytest.raises(WarmError, match="'note' is not a column"):
        model.predict(new.drop(columns="note"))


def test_a_column_with_nothing_to_embed_counts_for_nothing(df):
    model = fitted(df.assign(note=None), features=[Embed("note", letters)])
    assert (model.predict_proba(df) == fitted(df).predict_proba(df)).all()
    with pytest.raises(WarmError, match="Did you mean"):
        WARMLabelModel(features=Embed("note"))


def by_vocabulary(words):
    return CountVectorizer(vocabulary=words).transform


def projection(seed):
    weights = np.random.default_rng(seed).normal(size=(3, 4))
    return lambda waves: np.stack(waves) @ weights


def sizes(first, second):
    return lambda cells: [[cell[first], cell[second]] for cell in cells]


@pytest.mark.parametrize(
    ("column", "function", "same", "other", "rows"),
    [
        ("note", letters, lambda texts: letters(texts) * 1.001, lambda texts: letters(texts)[:, ::-1], 1),
        ("note", letters, letters, lambda texts: letters(texts)[:, 1:], 1),
        ("note", *map(by_vocabulary, [["calm", "rash"], ["calm", "rash"], ["rash", "calm"]]), 0),
        ("wave", projection(0), projection(0), projection(1), 1),
        ("record", sizes("age", "bed"), sizes("age", "bed"), sizes("bed", "age"), 1),
    ],
    ids=["text", "narrower", "a vocabulary, on the same rows", "arrays", "other objects"],
)
def test_a_loaded_model_refuses_another_embedding(tmp_path, column, function, same, other, rows):
    def frame(seed):
        df = patients(seed=seed)[0]
        return df.assign(wave=list(df[["age", "bed", "fever"]].to_numpy()), record=df.to_dict("records"))

    def loaded(function, **options):
        later = WARMLabelModel(lfs=rules(), features=[Embed(column, function)])
        later.load(path, **options)
        return later

    model, new = (
        interview(fitted(frame(0), features=[Embed(column, function)]), patients()[1], 3),
        frame(rows),
    )
    new = new.assign(note=new.note + " today" * rows)
    model.save(path := tmp_path / "model.json")
    loaded(same).save(path)
    assert "reports" not in path.read_text()
    np.testing.assert_allclose(loaded(same).predict_proba(new), model.predict_proba(new), atol=0.01)
    with pytest.raises(WarmError, match="is not the embedding"):
        loaded(other).predict_proba(new)
    (refitted := loaded(other, check_rules=False)).fit(frame(0))
    assert refitted.answers.equals(model.answers)


def test_two_functions_on_one_column_come_back_in_their_order(df, tmp_path):
    features = [Embed("note", letters), Embed("note", lambda texts: letters(texts)[:, :3])]
    (model := fitted(df, features=features)).save(tmp_path / "model.json")
    (later := WARMLabelModel(lfs=rules(), features=features)).load(tmp_path / "model.json")
    assert (later.predict_proba(df) == model.predict_proba(df)).all()
