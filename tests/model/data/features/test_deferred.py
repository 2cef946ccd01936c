"""A large pool's texts are embedded when their rows are needed."""

import pickle

import dask.dataframe as dd
import numpy as np
import pandas as pd
import pytest

from warm_snorkel import Embed, SoftLabelingFunction, WarmError, WARMLabelModel, WARMMultiLabelModel
from warm_snorkel.model.data import inputs, pool
from warm_snorkel.model.data.dask import pool as dask_pool

SAMPLE = 300


class Digits:
    def __init__(self):
        self.seen, self.shift, self.is_down = set(), 0, False

    def __call__(self, texts):
        if self.is_down:
            raise TimeoutError("no reply")
        self.seen.update(texts)
        return [[text.count(digit) + len(text) / 9 + self.shift for digit in "0123456789"] for text in texts]


@pytest.fixture(autouse=True)
def small_sample(monkeypatch, tmp_path):
    monkeypatch.setenv("WARM_CACHE", str(tmp_path / "store"))
    for module in (inputs, pool, dask_pool):
        monkeypatch.setattr(module, "SAMPLE_ROWS", SAMPLE)


@pytest.fixture
def df():
    frame = pd.DataFrame({"text": [f"order number {n} is late" for n in range(3_000)], "days": range(3_000)})
    return frame.assign(text=frame.text.where(frame.index % 50 > 0))


def late(limit=1_000):
    return [SoftLabelingFunction("late", lambda x, limit: int(x.days > limit), params={"limit": limit})]


def answered(df, function):
    model = WARMLabelModel(lfs=late(), features=[Embed("text", function)])
    model.fit(df, progress_bar=False)
    for _ in range(5):
        (row,) = model.query(1)
        model.teach({row: int(row > 1_500)})
    return model


def test_questions_need_only_the_sample_and_labels_need_the_rest(df, tmp_path):
    model = answered(df, function := Digits())
    model.teach({2_999: 1})
    model.changes(), model.progress(), model.votes(), model.explain(7), model.save(tmp_path / "model.json")
    model.with_rules(late(2_000)).query(3)
    assert SAMPLE - 10 < len(function.seen) < SAMPLE + 10
    labels = model.labels()
    assert function.seen >= set(df.text.dropna())
    pd.testing.assert_frame_equal(labels, model.labels(df.assign(other=0)), atol=1e-5)


def test_it_is_the_model_that_embeds_all_at_once_in_any_order(df):
    model, on_dask = (
        answered(df.sample(frac=1, random_state=0), Digits()),
        answered(dd.from_pandas(df, 3), Digits()),
    )
    assert model.answers.index.tolist() == on_dask.answers.index.tolist()
    copied = pickle.loads(pickle.dumps(model))
    np.testing.assert_allclose(copied.labels().p_1.sort_index(), on_dask.labels().compute().p_1, atol=1e-4)


def test_an_outage_loses_nothing_and_a_retrained_function_is_refused(df):
    model = answered(df, function := Digits())
    function.is_down = True
    with pytest.raises(WarmError, match="no reply"):
        model.labels()
    function.is_down, function.shift = False, 3
    with pytest.raises(WarmError, match="is not the embedding"):
        model.labels()
    function.shift = 0
    pd.testing.assert_frame_equal(model.labels(), answered(df, Digits()).labels())


def test_tags_share_the_deferred_rows(df):
    model = WARMMultiLabelModel(
        ["late", "lost"], lfs={"late": late()}, features=[Embed("text", f := Digits())]
    )
    model.fit(df, progress_bar=False)
    model.teach({row: ["lost"] * (row % 2) for row in model.query(6)})
    assert len(f.seen) < SAMPLE + 10
    np.testing.assert_allclose(model.predict_proba(), model.predict_proba(df.assign(other=0)), atol=1e-5)
