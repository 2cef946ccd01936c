"""A refined rule keeps its author's meaning, under the user's costs."""

import numpy as np
import pandas as pd
import pytest
from scipy import signal

from benchmarks import shapes
from benchmarks.rules import precision
from benchmarks.scoring import fitted
from benchmarks.uncertainty import answer_until
from warm_snorkel import Param, SoftLabelingFunction, WARMLabelModel


def overlapping(share, distance, guess, n, otherwise=-1, seed=0, **settings):
    """Three noisy measurements of one class, and a rule on each."""
    random = np.random.default_rng(seed)
    gold = (random.random(n) < share).astype(int)
    df = pd.DataFrame({column: random.normal(distance * gold, 1) for column in "abc"})
    lfs = [
        SoftLabelingFunction(c, lambda x, t, c=c: 1 if x[c] > t else otherwise, params={"t": guess})
        for c in df
    ]
    return fitted(WARMLabelModel(lfs=lfs, **settings), df), gold


@pytest.mark.parametrize(
    ("share", "distance", "guess"), [(0.01, 3.5, 3.2), (0.05, 2.0, 2.8), (0.3, 1.5, 2.0)]
)
def test_precise_rules_stay_precise(share, distance, guess):
    model, gold = overlapping(share, distance, guess, 8_000)
    before = precision(model.votes(), gold)
    answer_until(model, gold, 30)
    assert (precision(model.votes(), gold) > before - 0.15).all()


def test_a_two_sided_rule_does_not_flood_a_rare_class():
    model, gold = overlapping(0.01, 3.5, 3.2, 8_000, otherwise=0)
    answer_until(model, gold, 30)
    assert min(gold[votes == 1].mean() for votes in model.votes().T) > 0.5


def test_a_rule_that_is_far_too_wide_narrows():
    model, gold = overlapping(0.1, 3.0, -0.5, 2_000)
    answer_until(model, gold, 30)
    assert precision(model.votes(), gold).min() > 0.5


def test_a_costly_miss_widens_the_rules():
    thresholds = []
    for costs in (None, {1: 10}):
        model, gold = overlapping(0.1, 2.0, 2.5, 2_000, costs=costs)
        model.teach(pd.Series(gold[:300]))
        thresholds.append(model.changes().after)
    assert (thresholds[1] < thresholds[0] - 0.3).all()


@pytest.mark.parametrize("name", shapes.GENERATED)
def test_rules_that_are_exactly_right_stay_as_written(name):
    shape = shapes.generated(name, seed=7, miss=0, n_rows=800)
    model = fitted(WARMLabelModel(shape.cardinality, lfs=shape.rules), shape.frame)
    for count in (1, 10, 25):
        answer_until(model, shape.gold, count)
        assert not model.changes().votes_changed.any()


def test_with_no_answers_nothing_moves_and_the_intervals_are_wide():
    model, _ = overlapping(0.3, 1.5, 2.0, 500)
    changes = model.changes()
    assert changes.after.equals(changes.before)
    assert all(low <= 2.0 <= high and high - low > 0.5 for low, high in changes.interval)


@pytest.mark.slow
def test_intervals_hold_a_blurred_boundary():
    held = []
    for seed in range(12):
        shape = shapes.generated(("threshold", "band")[seed % 2], seed, blur=0.3, n_rows=600)
        model = fitted(WARMLabelModel(lfs=shape.rules), shape.frame)
        answer_until(model, shape.gold, 20)
        changes = model.changes().set_index("parameter")
        held += [low <= shape.truth[name] <= high for name, (low, high) in changes.interval.items()]
    assert np.mean(held) >= 0.8


def test_a_choice_is_refined_together_with_its_threshold():
    random = np.random.default_rng(0)
    gold = np.arange(120) % 2
    waves = random.normal(0, 0.1, (120, 40))
    waves[:, 5::12] += 3 * random.random((120, 1))  # spikes in both classes, which only a median ignores
    waves[gold == 1, 18:26] += 1

    def raised(x, window, height):
        return int(signal.medfilt(x.wave, window).max() > height)

    rule = SoftLabelingFunction(
        "raised", raised, params={"window": Param(1, choices=[1, 5, 31]), "height": 2.0}
    )
    model = fitted(WARMLabelModel(lfs=[rule]), pd.DataFrame({"wave": list(waves)}))
    model.teach(pd.Series(gold[:40]))
    assert model.lfs[0].params["window"] == 5 and (model.votes()[:, 0] == gold).all()
