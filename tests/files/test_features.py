import pandas as pd
import pytest

from warm_snorkel import WarmError
from warm_snorkel.files import choose_features, gold_columns

COLUMNS = ["unnamed_1", "id", "age", "chol", "outcome", "Label"]


def test_all_leaves_out_ids_gold_labels_and_a_saved_index():
    assert choose_features("ALL", COLUMNS, exclude=["id", "outcome", None]) == ["age", "chol"]
    assert choose_features(None, COLUMNS, exclude=[]) is None


@pytest.mark.parametrize(
    ("option", "cause"),
    [("age,chl", "Did you mean 'chol'"), ("age,outcome", "gold labels"), (" , ", "leaves no column")],
)
def test_bad_features_are_named(option, cause):
    with pytest.raises(WarmError, match=cause):
        choose_features(option, COLUMNS, exclude=["id", "outcome"])


def test_gold_columns_are_known_by_their_name_or_their_values():
    table = pd.DataFrame({"smokes": ["yes", "no"], "state": ["Ill", None], "label": [0, 1]})
    assert gold_columns(table, ["well", "ill"]) == ["state", "label"]
    assert gold_columns(table, ["no", "yes"]) == ["label"]
