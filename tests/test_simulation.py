import logging
import random

import numpy as np
import pandas as pd
import pytest
import torch

from warm_snorkel import WARMLabelModel
from warm_snorkel import simulation as sim
from warm_snorkel.datasets import breast_cancer_rules as demo_rules
from warm_snorkel.datasets import demo_table
from warm_snorkel.methods import QUERYING_METHODS, querying_model


@pytest.fixture
def gold():
    return np.random.default_rng(0).integers(3, size=300)


@pytest.fixture
def votes(gold):
    generator = np.random.default_rng(1)
    return np.where(generator.random((300, 4)) < 0.7, gold[:, None], generator.integers(-1, 3, (300, 4)))


def test_accuracy_leaves_out_unknown_rows_and_can_weigh_classes_equally():
    always_first, gold = np.tile([0.9, 0.1], (5, 1)), np.array([0, 0, 0, 1, -1])
    assert sim.accuracy(always_first, gold) == 0.75
    assert sim.accuracy(always_first, gold, balanced=True) == 0.5


def test_snorkel_runs_without_touching_global_state(votes, gold):
    def state():
        root = logging.getLogger()
        generators = random.getstate(), np.random.get_state()[1].tolist(), torch.get_rng_state().tolist()
        return generators, root.level, list(root.handlers)

    before = state()
    assert sim.accuracy(sim.snorkel(votes, 3, seed=5), gold) > 0.85
    assert state() == before


def test_active_learning_starts_with_one_row_of_each_class_and_learns(gold):
    noise = np.random.default_rng(2).normal(size=(300, 3))
    columns = sim.design_matrix(pd.DataFrame(4 * np.eye(3)[gold] + noise))
    curve = sim.learning_curve(sim.active_learning(columns, gold, 3, 20), gold)
    assert curve.index.tolist() == list(range(3, 21))
    assert curve[20] > 0.95


def test_the_regression_takes_missing_values_categories_and_text(gold):
    table = pd.DataFrame(
        {
            "level": np.where(np.arange(300) % 7, 1.0, np.nan),
            "ward": np.where(gold == 0, "north", None),
            "note": [f"case {row} looks {'calm' if c == 1 else 'tense'}" for row, c in enumerate(gold)],
        }
    )
    assert sim.accuracy(sim.supervised(sim.design_matrix(table), gold, 3), gold) == 1


def test_the_regression_takes_durations(gold):
    table = pd.DataFrame({"stay": pd.to_timedelta(gold, unit="D")})
    assert sim.accuracy(sim.supervised(sim.design_matrix(table), gold, 3), gold) == 1


def test_simulated_answers_skip_unknown_rows_and_stop_when_none_is_left(votes, gold):
    partly = np.where(np.arange(300) < 4, gold, -1)
    model = WARMLabelModel(3)
    assert [count for count, _ in sim.simulated_answers(model, votes, partly, 30)] == [0, 1, 2, 3, 4]
    assert model.answers.to_dict() == dict(enumerate(gold[:4]))


@pytest.mark.parametrize("method", QUERYING_METHODS)
def test_answered_rows_are_scored_on_the_models_own_prediction(method):
    table = demo_table()[::-3]
    gold = table.pop("diagnosis").map(demo_rules.classes.index).to_numpy()
    features = ["worst_area", "mean_texture"] if method == "astra" else None
    model = querying_model(method, 2, lfs=demo_rules.lfs, features=features)
    for _, probabilities in sim.simulated_answers(model, table, gold, 3):
        np.testing.assert_allclose(probabilities, model.predict_proba(table), atol=1e-5)


def test_the_peers_read_vectors_and_dates_as_numbers():
    table = pd.DataFrame({"vector": [[1, 5], [3, 2]], "day": ["2020-01-01", "2021-01-01"]})
    np.testing.assert_allclose(sim.design_matrix(table), [[1, 5, -1], [3, 2, 1]])


def test_simulated_answers_are_asked(votes, gold):
    list(sim.simulated_answers(model := WARMLabelModel(3), votes, gold, 3))
    assert model.origins.tolist() == ["asked"] * 3
