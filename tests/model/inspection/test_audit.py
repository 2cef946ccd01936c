"""Audits: the stratified sample, and the estimates from any part of it."""

import pickle

import numpy as np
import pandas as pd
import pytest
from scipy.stats import binomtest

from tests.model.clinic import appearance
from warm_snorkel import SoftLabelingFunction, WarmError, WARMLabelModel


def rare_class(seed=0, n=6_000, share=0.03):
    """The rule finds about half of the class."""
    random = np.random.default_rng(5)
    gold = (random.random(n) < share).astype(int)
    df = pd.DataFrame({"a": random.normal(2.6 * gold, 1)})
    model = WARMLabelModel(
        lfs=[SoftLabelingFunction("high", lambda x, t: int(x.a > t), params={"t": 2.5})], seed=seed
    )
    model.fit(df, progress_bar=False)
    return model, df, gold


def test_an_audit_teaches_nothing_and_is_remembered(df, gold, taught):
    before, rows = appearance(taught, df), taught.audit_sample(60)
    assert rows[:10] == taught.audit_sample(10) and not set(rows) & set(taught.answers.index)
    assert taught.last_audit is None
    audit = taught.audit({row: gold[row] for row in rows})
    accuracy, low, high, count = audit
    assert low < accuracy == audit.accuracy < high and count == 60 and audit.taught == len(taught.answers)
    assert appearance(taught, df) == before
    assert pickle.loads(pickle.dumps(audit)).by_class.equals(audit.by_class)
    with pytest.raises(WarmError, match="was taught"):
        taught.audit(taught.answers)
    taught.teach(audit.answers)
    assert taught.last_audit is audit and taught.with_rules(taught.lfs).last_audit is None
    assert b"Audit" not in pickle.dumps(taught.without_pool())
    taught.fit(df.drop(taught.query(5)), progress_bar=False)
    assert taught.last_audit is None


def test_a_rare_class_gets_a_third_of_the_sample_and_an_exact_interval():
    model, df, gold = rare_class()
    rows = np.array(model.audit_sample(50))
    flagged = rows[model.predict(df)[rows] == 1]
    assert len(flagged) >= 17
    own = model.audit({row: gold[row] for row in rows}).by_class.loc[1]
    exact = binomtest(gold[flagged].sum(), len(flagged))
    assert own[["precision", "precision_low", "precision_high"]].tolist() == pytest.approx(
        [exact.statistic, *exact.proportion_ci(0.9)]
    )


def test_skipping_each_row_in_turn_goes_through_the_same_sample():
    model, _, _ = rare_class()
    for row in model.audit_sample(12):
        assert model.audit_sample(1) == [row]
        model.skip(row)


@pytest.mark.parametrize("part", ["all", "a random half", "plain random rows"])
def test_estimates_are_unbiased_and_their_intervals_hold(part):
    estimates, held = [], []
    for seed in range(30):
        model, df, gold = rare_class(seed, 2_000, 0.1)
        random, labels, rows = np.random.default_rng(seed), model.predict(df), model.audit_sample(120)
        if part != "all":
            rows = random.choice(rows if part == "a random half" else len(df), 60, replace=False)
        audit = model.audit({row: gold[row] for row in rows})
        own = audit.by_class.loc[1]
        truth = [(labels == gold).mean(), gold[labels == 1].mean(), (labels[gold == 1] == 1).mean()]
        estimates.append(audit.accuracy)
        lows, highs = (
            [audit.low, own.precision_low, own.recall_low],
            [audit.high, own.precision_high, own.recall_high],
        )
        held.append(~(np.greater(lows, truth) | np.less(highs, truth)))
    assert np.mean(estimates) == pytest.approx(truth[0], abs=0.015)
    assert np.mean(held, axis=0).min() >= 0.85


def test_rows_drawn_for_a_rare_class_do_not_spoil_the_audit_once_they_leave_it():
    model, df, gold = rare_class(share=0.005)
    answers = {row: gold[row] for row in model.audit_sample(60)}
    others = df.a.drop(list(answers))
    model.teach({row: gold[row] for row in [*others.nlargest(25).index, *others[others > 2].index[:25]]})
    labels = model.predict(df)
    assert (labels[[row for row in answers if df.a[row] > 2.5]] == 0).sum() >= 5
    assert model.audit(answers).accuracy == pytest.approx((labels == gold).mean(), abs=0.01)


def test_a_class_with_no_audited_row_is_unknown():
    model, df, gold = rare_class()
    labels = model.predict(df)
    audit = model.audit({row: gold[row] for row in model.audit_sample(30) if labels[row] == 1})
    assert np.isnan(audit.precision[0]) and np.isnan(audit.recall[1])
    assert audit.low < 0.05 and audit.high > 0.95
