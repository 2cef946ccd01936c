"""With features, a model needs no rules."""

import numpy as np
import pandas as pd
import pytest

from warm_snorkel import WARMLabelModel
from warm_snorkel.errors import WarmError

Y = np.arange(240) % 3
FRAME = pd.DataFrame(np.random.default_rng(0).normal(size=(240, 3)) + 4 * np.eye(3)[Y], columns=list("abc"))


def taught(**settings):
    model = WARMLabelModel(3, features=list("abc"), **settings)
    model.fit(FRAME)
    for _ in range(5):
        model.teach({row: int(Y[row]) for row in model.query(3)})
    return model


@pytest.mark.parametrize("lfs", [None, []])
def test_features_alone_learn_and_resume(lfs, tmp_path):
    model = taught(lfs=lfs)
    assert (model.labels().label == Y).mean() > 0.9
    model.save(tmp_path / "model.json")
    loaded = WARMLabelModel()
    loaded.load(tmp_path / "model.json")
    np.testing.assert_allclose(loaded.predict_proba(FRAME), model.predict_proba(FRAME), atol=1e-6)
    loaded.fit(FRAME)
    assert loaded.query(2) == model.query(2)


def test_a_frame_needs_rules_or_features():
    with pytest.raises(WarmError, match="features"):
        WARMLabelModel().fit(FRAME)
    with pytest.raises(WarmError, match="Without features"):
        WARMLabelModel(lfs=[])
