import numpy as np
import pandas as pd
import pytest

from warm_snorkel import SoftLabelingFunction


def above(x, column, voted, cut):
    return voted if x[column] > cut else -1


@pytest.fixture(scope="session")
def clusters():
    """Make (frame, gold, rules): class c is high in columns 2c and 2c + 1, which have one rule each."""

    def clusters(k=2, n_rows=300, seed=0):
        random = np.random.default_rng(seed)
        gold = random.integers(k, size=n_rows)
        points = random.normal(2.5 * np.repeat(np.eye(k), 2, axis=1)[gold])
        frame = pd.DataFrame(points, [f"row {number}" for number in range(n_rows)]).add_prefix("x")
        rules = [
            SoftLabelingFunction(
                f"high_{name}", above, {"column": name, "voted": at // 2}, params={"cut": 2.0}
            )
            for at, name in enumerate(frame)
        ]
        return frame, pd.Series(gold, frame.index), rules

    return clusters


@pytest.fixture(scope="session")
def messages():
    """(frame, gold): each class has ten words of its own, which tend to occur together."""
    random = np.random.default_rng(0)
    own = [
        ["lunch", "station", "tonight", "mum", "train", "dinner", "home", "late", "bus", "keys"],
        ["prize", "cash", "offer", "win", "discount", "free", "deal", "bonus", "click", "sale"],
    ]
    neutral = [f"filler{number}" for number in range(20)]
    gold = random.integers(2, size=600)
    texts = [" ".join([*random.choice(own[each], 5), *random.choice(neutral, 3)]).title() for each in gold]
    return pd.DataFrame({"text": texts}), gold
