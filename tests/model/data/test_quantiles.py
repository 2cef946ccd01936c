import numpy as np
import pytest

from warm_snorkel.model.data.quantiles import QuantileScale


@pytest.mark.parametrize("spread", [lambda x: x, lambda x: np.exp(9 * x), lambda x: 1e15 + np.round(x)])
def test_a_long_column_scores_exactly_as_its_pieces_do(spread):
    values = spread(np.random.default_rng(0).standard_normal(40_000))
    scale = QuantileScale.learn(values[:5_000])
    values[::97], values[1:5] = np.nan, [np.inf, -np.inf, 1e300, -1e300]
    in_pieces = np.hstack([scale.score(piece) for piece in np.split(values, 400)])
    np.testing.assert_array_equal(scale.score(values), in_pieces)
