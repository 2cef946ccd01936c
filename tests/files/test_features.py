import pandas as pd
import pytest

from warm_snorkel import WarmError
from warm_snorkel.files.settings import Settings
from warm_snorkel.frontend.features import FeatureChoice

TABLE = pd.DataFrame(0, range(3), ["unnamed_1", "id", "age", "chol", "outcome", "Label"])


def chosen(option):
    choice = FeatureChoice(TABLE, Settings(id="id", gold="outcome", features=option), ["well", "ill"], [])
    choice.update({})
    return choice.features


def test_all_leaves_out_ids_gold_labels_and_a_saved_index():
    assert chosen("ALL") == ["age", "chol"]
    assert chosen("Chol, age,chol") == ["chol", "age"]
    assert chosen(None) is None


@pytest.mark.parametrize(
    ("option", "cause"),
    [("age,chl", "Did you mean 'chol'"), ("age,outcome", "gold labels"), (" , ", "leaves no column")],
)
def test_bad_features_are_named(option, cause):
    with pytest.raises(WarmError, match=cause):
        chosen(option)
