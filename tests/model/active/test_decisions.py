import dask.dataframe as dd
import numpy as np
import pandas as pd
import pytest

from tests.model.clinic import fitted, interview, patients, rules
from warm_snorkel import WarmError, WARMLabelModel
from warm_snorkel.methods import ActiveWeaSuL

MATRIX = [[0, 1, 4], [2, 0, 1], [9, 3, 0]]


@pytest.mark.parametrize("costs", [{1: 10}, pd.Series({1: 10, 0: 1}), [[0, 1], [10, 0]], [[5, 6], [13, 3]]])
def test_a_costly_class_is_predicted_from_one_chance_in_eleven(df, gold, method, costs):
    model, plain = fitted(df, method=method, costs=costs), fitted(df, method=method)
    for each in (model, plain):
        each.fit(df, class_balance=[0.5, 0.5])
    np.testing.assert_array_equal(model.predict_proba(df), plain.predict_proba(df))
    expected = plain.predict_proba(df)[:, 1] > 1 / 11
    assert (model.predict(df) == expected).all()
    assert (model.labels().label == expected).all()
    assert model.score(df, gold)["accuracy"] == np.mean(expected == gold)


def test_a_matrix_gives_the_lowest_expected_cost_on_dask_too():
    df, gold = patients(classes=3)
    model = interview(fitted(df, 3, costs=MATRIX), gold, 20)
    expected = (model.predict_proba(df) @ MATRIX).argmin(axis=1)
    assert (model.predict(df) == expected).all()
    assert (model.predict(dd.from_pandas(df, 2)).compute() == expected).all()


def test_uncertainty_sampling_asks_near_the_costly_boundary(df):
    model = fitted(df, costs={1: 10}, acquisition="margin")
    p = model.predict_proba(df)[:, 1]
    distance = abs(10 * p / (1 + 9 * p) - 0.5)
    assert distance[model.query(1)[0]] == pytest.approx(distance.min())


def test_balanced_costs_follow_the_class_balance_and_are_saved(df, gold, tmp_path):
    model = interview(fitted(df, costs="balanced"), gold, 3)
    model.save(tmp_path / "model.json")
    loaded, other = WARMLabelModel(lfs=rules()), WARMLabelModel(lfs=rules(), costs={0: 3})
    loaded.load(tmp_path / "model.json")
    other.load(tmp_path / "model.json")
    assert (loaded.costs, other.costs) == ("balanced", {0: 3})
    np.testing.assert_allclose(loaded.cost_matrix, model.cost_matrix)
    assert (loaded.predict(df) == model.predict(df)).all()
    model.fit(df, class_balance=[9, 1])
    assert model.cost_matrix[1, 0] / model.cost_matrix[0, 1] == pytest.approx(9)


def test_other_methods_take_costs(df):
    model = ActiveWeaSuL(lfs=rules(), costs={1: 4})
    model.fit(df)
    assert (model.predict(df) == (model.predict_proba(df)[:, 1] > 0.2)).all()


@pytest.mark.parametrize(
    ("costs", "message"),
    [
        ("even", "not understood"),
        ({2: 5}, "from 0 to 1"),
        ({"spam": 5}, "from 0 to 1"),
        ({1: 0}, "positive"),
        ({1: np.nan}, "positive"),
        ([1, 10], "shape"),
        ([[0, np.inf], [1, 0]], "finite"),
        (np.eye(2), "right label"),
        (np.zeros((2, 2)), "some error"),
    ],
)
def test_bad_costs_are_named(costs, message):
    with pytest.raises(WarmError, match=message):
        WARMLabelModel(costs=costs)
