"""What the default method says of itself: intervals, probabilities, surprises and when to stop."""

import numpy as np
import pandas as pd
import pytest

from benchmarks import shapes, tasks
from benchmarks.scoring import calibration_error, fitted, interview
from warm_snorkel import WARMLabelModel


def on(shape):
    return fitted(WARMLabelModel(shape.cardinality, lfs=shape.rules), shape.frame)


@pytest.mark.slow
def test_intervals_hold_the_true_threshold_and_narrow_with_answers():
    held, widths = [], []
    for seed in range(12):
        shape = shapes.generated("threshold", seed, label_noise=0.05, n_rows=500)
        model = on(shape)
        for answers in (5, 20):
            interview(model, shape.frame, shape.gold, answers)
            (low, high), after = model.changes().loc[0, ["interval", "after"]]
            assert low <= after <= high
            held.append(low <= shape.truth["t"] <= high)
            widths.append(high - low)
    assert np.mean(held) >= 0.8
    assert np.median(widths[1::2]) < np.median(widths[::2]) / 2


@pytest.mark.slow
def test_probabilities_are_close_to_calibrated():
    lfs, errors = [stump.rule(str(number)) for number, stump in enumerate(tasks.SYNTHETIC_STUMPS)], []
    for seed in range(24):  # one run's error is anywhere from 0.02 to 0.14
        df, gold = tasks.two_clusters(2_000, seed=seed, centres=((0.0, 0.8), (-0.6, 0.0)))
        model = fitted(WARMLabelModel(lfs=lfs), df)
        interview(model, df, gold)
        errors.append(calibration_error(model.predict_proba(df), gold))
    assert np.mean(errors) < 0.07


def test_progress_settles_only_once_answers_stop_helping():
    shape = shapes.generated("band", seed=1)
    model = on(shape)
    assert not model.progress().settled
    interview(model, shape.frame, shape.gold, 3)
    early = model.progress()
    accuracy = interview(model, shape.frame, shape.gold, 37)[-1]
    late = model.progress()
    assert not early.settled and early.expected_gain > 0.01
    assert late.settled and late.answers == 40 and accuracy > 0.98


def test_a_slip_is_the_first_surprise():
    shape = shapes.generated("threshold", seed=1)
    model = on(shape)
    interview(model, shape.frame, shape.gold, 12)
    slip = shape.frame.b.drop(model.answers.index).idxmax()
    model.teach(pd.Series({slip: 0}))
    first = model.surprises().iloc[0]
    assert (first.name, first.answer, first.predicted) == (slip, 0, 1) and first.probability < 0.1
