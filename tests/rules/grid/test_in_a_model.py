"""Rules over signals, from `fit` to refined rules."""

import pickle
from collections import Counter
from functools import cache

import dask
import dask.dataframe as dd
import numpy as np
import pandas as pd
import pytest
import torch

from warm_snorkel import ColumnarLFApplier, Param, SoftLabelingFunction, WARMLabelModel

FREQUENCIES = np.arange(32.0)
CALLS = Counter()


def rows(seed, n=300):
    rng = np.random.default_rng(seed)
    levels = rng.normal(0, 1, (n, 1))
    columns = {
        "w": list(rng.normal(0, 1, (n, 48))),
        "psd": list(rng.gamma(2, 1, (n, 32))),
        "readings": list(levels + rng.normal(0, 0.1, (n, 40))),
    }
    return pd.DataFrame(columns | {"a": rng.normal(0, 1, n), "b": rng.normal(0, 10, n)})


def window(x, n, t):
    CALLS["window"] += 1
    return int(x.w[:n].mean() > t)


def band(x, low, high, t):
    return int(x.psd[(low <= FREQUENCIES) & (high > FREQUENCIES)].sum() > t)


WINDOWS = Param(48, choices=[4, 8, 16, 32, 48])
CASES = {
    "window": (window, {"n": WINDOWS, "t": 0.0}, None, lambda x: x.w[:8].mean() > 0.15),
    "alone": (
        lambda x, q: int(np.percentile(x.readings * 5, q) - 5 * x.readings.mean() + x.a / 2 > 0),
        {"q": Param(50, bounds=(10, 90))},
        None,
        lambda x: np.percentile(x.readings * 5, 84) - 5 * x.readings.mean() + x.a / 2 > 0,
    ),
    "column": (
        lambda x, name, t: int(x[name] > t),
        {"name": Param("a", choices=["a", "b"]), "t": 0.0},
        None,
        lambda x: x.b > 4,
    ),
    "score": (
        lambda x, n, t: torch.sigmoid(8 * (float(x.w[:n].mean()) - t)),
        {"n": WINDOWS, "t": 0.0},
        1,
        lambda x: x.w[:8].mean() > 0.15,
    ),
    "band": (band, {"low": 6, "high": 12, "t": 12}, None, lambda x: x.psd[10:14].sum() > 8),
    "share": (
        lambda x, limit, share: 1 if np.mean(x.readings > limit) > share else -1,
        {"limit": 1.5, "share": 0.5},
        None,
        lambda x: x.readings.mean() > 0,
    ),
}


def case(name):
    body, params, label, truth = CASES[name]
    return SoftLabelingFunction(name, body, params=params, label=label), truth


def gold(truth, df):
    return df.apply(truth, axis=1).astype(int)


@cache
def taught(name, answers=30, **options):
    lf, truth = case(name)
    df = rows(0)
    model, labels = WARMLabelModel(lfs=[lf], **options), gold(truth, df)
    model.fit(df, progress_bar=False)
    for _ in range(answers):
        (row,) = model.query(1)
        model.teach({row: labels[row]})
    return model


def applied(lfs, df):
    return ColumnarLFApplier(lfs).apply(df, progress_bar=False)


@pytest.mark.parametrize("name", CASES)
@pytest.mark.slow
def test_the_refined_rule_is_right_and_votes_as_the_model_says(name, tmp_path):
    model, (lf, truth), new = taught(name), case(name), rows(1, 100)
    np.testing.assert_array_equal(model.votes(), applied(model.lfs, rows(0)))
    np.testing.assert_array_equal(model.votes(new), applied(model.lfs, new))
    assert np.mean(model.votes(new)[:, 0].clip(0) == gold(truth, new)) > 0.9
    model.save(tmp_path / "model.json")
    for rules in ([lf], model.lfs):
        loaded = WARMLabelModel(lfs=rules)
        loaded.load(tmp_path / "model.json")
        assert loaded.lfs[0].params == model.lfs[0].params
        np.testing.assert_allclose(loaded.predict_proba(new), model.predict_proba(new), atol=1e-5)
    np.testing.assert_allclose(pickle.loads(pickle.dumps(model)).predict_proba(new), model.predict_proba(new))
    np.testing.assert_allclose(model.predict_proba(rows(0)[:2]), model.predict_proba(rows(0))[:2], atol=1e-4)


def test_a_choice_that_is_no_number_is_shown_as_itself(tmp_path):
    changes = taught("column").changes().set_index("parameter")
    assert changes.loc["name", ["before", "after"]].tolist() == ["a", "b"]
    taught("column").report(tmp_path / "report.html")
    assert "choices=[" in (tmp_path / "report.html").read_text()


@pytest.mark.parametrize("name", ["column", "window"])
def test_refined_choices_start_from_their_guess_when_taught_the_same_answers(name):
    model = taught(name)
    again = WARMLabelModel(lfs=model.lfs)
    again.fit(rows(0), progress_bar=False)
    again.teach(model.answers)
    assert again.lfs[0].params == model.lfs[0].params
    assert again.changes().before.tolist() == model.changes().before.tolist()


def test_answers_never_run_a_body():
    model = taught("window", answers=0)
    CALLS.clear()
    model.teach(gold(CASES["window"][-1], rows(0))[:30])
    model.query(1), model.labels(), model.changes(), model.votes()
    assert not CALLS


def test_the_papers_method_keeps_to_the_choices():
    model = taught("window", method="paper")
    assert model.lfs[0].params["n"] in WINDOWS.choices
    np.testing.assert_array_equal(model.votes(), applied(model.lfs, rows(0)))


@pytest.mark.parametrize("name", ["window", "alone", "band", "share"])
def test_dask_gives_what_pandas_gives(name):
    (lf, truth), df = case(name), rows(0, 120)
    models = [WARMLabelModel(lfs=[lf]) for _ in range(2)]
    with dask.config.set({"dataframe.convert-string": False}):
        frames = df, dd.from_pandas(df, npartitions=3)
    for model, frame in zip(models, frames, strict=True):
        model.fit(frame, progress_bar=False)
        model.teach(gold(truth, df)[:40])
    assert models[0].lfs[0].params == pytest.approx(models[1].lfs[0].params)
    np.testing.assert_allclose(*(model.predict_proba(df) for model in models), atol=1e-3)


@pytest.mark.parametrize("name", ["window", "band"])
def test_with_rules_keeps_a_signal_rule_when_another_comes_first(name):
    model = taught(name)
    lfs = [SoftLabelingFunction("a", lambda x, t: 1 if x.a > t else -1, params={"t": 1}), case(name)[0]]
    fresh, kept = WARMLabelModel(lfs=lfs), model.with_rules(lfs)
    fresh.fit(rows(0), progress_bar=False)
    fresh.teach(model.answers)
    np.testing.assert_array_equal(kept.votes(), fresh.votes())
    np.testing.assert_allclose(kept.predict_proba(rows(1, 20)), fresh.predict_proba(rows(1, 20)), atol=1e-4)
