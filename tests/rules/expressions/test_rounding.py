import numpy as np
import pandas as pd
import pytest

PRICES = pd.DataFrame({"a": np.arange(-60, 340) / 100, "n": np.arange(400) * 5, "f": 1.0})
PRICES.loc[::7, "f"] = np.nan
PRICES["c"] = PRICES.a * PRICES.f
FRAMES = {
    "numpy cells": PRICES,
    "python cells": PRICES.assign(shop="x"),
    "float32 cells": PRICES.astype("float32"),
}


@pytest.mark.parametrize("by_row", [False, True])
@pytest.mark.parametrize("cells", FRAMES)
@pytest.mark.parametrize(
    "test",
    [
        "round(x.c * t, 2) >= 1.15",
        "round(x.c * t, 2) > 0.15",
        "round(x.c * t, ndigits=1) <= 0.1",
        "round(x.n * t, -1) >= 30",
        "round(x.c, 1) > t",
        "round(x.a * t) >= 1",
        "round(float(x.c) * t, 2) > 0.15",
        "round(np.abs(x.c * t), 2) > 0.15",
        "np.round(x.c * t, 2) >= 1.15",
        "np.round(x.c * t, decimals=2) > 0.15",
        "np.around(x.c * t) > 0",
        "np.round(x.n * t, -1) >= 30",
        "np.round(x.c, 1) > t",
        "np.round(x.n) * t > 30",
        "np.round(np.array([x.c, x.a]) * t, 1).sum() > 0.2",
        "np.clip(x.c, 0, t) > 0.4",
        "np.clip(x.c, 0, t) < 0.4",
        "np.clip(x.c, t, None) <= 1",
        "np.clip(x.c, a_min=t, a_max=2) <= 1",
        "np.clip(t, x.c, 2) <= 1",
        "np.clip(x.c * t, 0, 1) < 1",
        "np.clip(x.c, 0, 1) < t",
        "np.clip([x.c, x.a], 0, t).sum() < 0.8",
        "np.clip(np.array([x.c, x.a]) * t, 0, 1).sum() < 0.8",
        "np.exp(np.array([x.c, x.a]) * t).sum() > 2.5",
        "min(x.c, t) < 0.4",
        "max(t, x.c) < 0.7",
        "np.maximum(x.c, t) < 0.7",
        "np.floor(x.c * t * 10) >= 3",
        "math.floor(x.a / t) >= 3",
        "int(x.a * t * 10) >= 3",
        "x.c // t >= 3",
        "x.c % t < 0.2",
        "abs(x.c - t) <= 0.3",
        "math.exp(x.c * t) >= 1",
        "np.log(x.c * t) <= 0",
        "np.dot([x.c, x.a], [t, 1]) <= 0.3",
    ],
)
def test_calls_agree_with_the_plain_function_at_ties_and_nan(rule, same_as_snorkel, test, cells, by_row):
    source = f"return 1 if {test} else 0"
    if by_row:
        source = f"try:\n    {source}\nexcept KeyError:\n    return -1"
    same_as_snorkel(rule(source, t=0.5), FRAMES[cells], [0.25])
