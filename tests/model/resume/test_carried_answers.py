"""Answers that go to another model, masks, and threads."""

import copy
import io
import pickle
from concurrent.futures import ThreadPoolExecutor

import dask.dataframe as dd
import numpy as np
import pandas as pd
import pytest

from tests.model.clinic import appearance, fitted, noisy_votes, patients, rules
from warm_snorkel import WarmError, WARMLabelModel
from warm_snorkel.methods import Snuba


def renumbered(df):
    return df.sample(frac=1, random_state=1).reset_index(drop=True)


def by_bed(answers, df):
    return dict(zip(df.bed[answers.index], answers, strict=True))


@pytest.fixture
def old(model, gold):
    model.teach(dict(enumerate(gold[:12])))
    return model


JOURNEYS = {
    "whole": lambda answers: answers,
    "sliced": lambda answers: answers.iloc[3:7],
    "filtered": lambda answers: answers[answers == 1],
    "copied": lambda answers: copy.deepcopy(answers).sort_index(ascending=False),
    "pickled": lambda answers: pickle.loads(pickle.dumps(answers)),
    "joined": lambda answers: pd.concat([answers[:2], answers[8:]]),
    "through Parquet": lambda answers: pd.read_parquet(io.BytesIO(answers.to_frame().to_parquet())).label,
}


@pytest.mark.parametrize("journey", JOURNEYS.values(), ids=JOURNEYS)
def test_answers_find_their_rows_in_a_renumbered_frame(df, old, journey):
    other, answers = renumbered(df).assign(extra=1), journey(old.answers)
    new = fitted(other)
    new.teach(answers)
    assert by_bed(new.answers, other) == by_bed(answers, df)


def test_answers_find_their_rows_from_a_file_and_on_dask_and_in_snuba(df, old, tmp_path):
    old.save(tmp_path / "model.json")
    loaded, other = WARMLabelModel(lfs=rules()), renumbered(df)
    loaded.load(tmp_path / "model.json")
    snuba = Snuba(features=["age"])
    snuba.fit(other)
    for new in (fitted(dd.from_pandas(other, npartitions=3)), snuba):
        new.teach(loaded.answers)
        assert by_bed(new.answers, other) == by_bed(old.answers, df)
        new.forget(old.answers[:10])
        assert by_bed(new.answers, other) == by_bed(old.answers[10:], df)


ELSEWHERE = {
    "other rows": lambda df: patients(seed=1)[0],
    "a column less": lambda df: renumbered(df).drop(columns="note"),
    "repeated rows": lambda df: renumbered(pd.concat([df, df])),
    "a twin of a row that is gone": lambda df: df.rename(index={0: 999}),
}


@pytest.mark.parametrize("edit", ELSEWHERE.values(), ids=ELSEWHERE)
def test_answers_that_cannot_be_placed_are_refused(df, old, edit):
    new = fitted(edit(df))
    with pytest.raises(WarmError, match="answer"):
        new.teach(old.answers)
    assert new.answers.empty


def test_an_equal_row_under_the_same_label_does_not_hide_a_renumbering(df):
    coarse = df.assign(pulse=80, fever=37, age=50, note="", bed=0)
    old = fitted(coarse)
    old.teach({0: 1})
    with pytest.raises(WarmError, match="told apart"):
        fitted(coarse.iloc[np.r_[0, 299:0:-1]].reset_index(drop=True)).teach(old.answers)
    with pytest.raises(WarmError, match="told apart"):
        old.fit(coarse.iloc[np.r_[0, 299:0:-1]].reset_index(drop=True))
    same = fitted(coarse[::-1])
    same.teach(old.answers)
    assert same.answers.to_dict() == {0: 1}


def test_answers_relabelled_by_hand_are_not_moved_again(df, old):
    other = df.set_axis(df.index + 5)
    new = fitted(other)
    new.teach(old.answers.rename(lambda row: row + 5))
    assert by_bed(new.answers, other) == by_bed(old.answers, df)


def test_a_matrix_may_change_its_columns_but_not_its_rows():
    def taught(votes, answers):
        model = WARMLabelModel()
        model.fit(votes)
        model.teach(answers)
        return model.answers

    L, gold = noisy_votes([0.8] * 5, n=200, coverage=0.8)
    answers = taught(L[:, :4], dict(enumerate(gold[:6])))
    for votes in (L, L[:, ::-1], L[:, 1:]):
        assert taught(votes, answers).equals(answers)
    with pytest.raises(WarmError, match="told apart"):
        taught(L[::-1, :4], answers)


def test_masks_select_rows(df, gold, old):
    pd.testing.assert_frame_equal(old.rows(df.age > 70), df[df.age > 70])
    pd.testing.assert_frame_equal(old.rows((df.age > 70).to_numpy()), df[df.age > 70])
    old.skip((df.bed < 9).astype("boolean").mask(df.bed == 0)[::-1])
    assert set(old.skipped) == set(df.index[df.bed.between(1, 8)]) - set(range(12))
    old.forget(old.answers == 1)
    assert list(old.answers.index) == list(np.flatnonzero(gold[:12] == 0))
    first = old.answers.index[0]
    old.forget((old.answers.index != first).tolist())
    assert list(old.answers.index) == [first]
    with pytest.raises(WarmError, match="mask of 2 values"):
        old.skip([True, False])


def test_a_series_that_could_hold_rows_or_classes_is_refused(gold, old):
    for unclear in (pd.Series([1, 1], [20, 21], name="label"), pd.Series([1 - gold[5]], [5])):
        with pytest.raises(WarmError, match="rows, or their classes"):
            old.forget(unclear)
    old.forget(pd.Series([7, 8], name="label"))
    old.forget(pd.Series(gold)[2:6])
    assert list(old.answers.index) == [0, 1, 6, 9, 10, 11]


def test_threads_may_share_a_model(df, gold, model):
    def work(row):
        model.teach({row: gold[row]})
        model.skip(row + 100)
        twin = copy.deepcopy(model)
        assert (twin.labels().source == "answer").sum() == len(twin.answers)
        assert row not in model.query(2)

    with ThreadPoolExecutor(4) as threads:
        list(threads.map(work, range(12)))
    alone = fitted(df)
    alone.teach(dict(enumerate(gold[:12])))
    alone.skip(range(100, 112))
    assert appearance(model, df) == appearance(alone, df)
