import pytest

from warm_snorkel import WarmError
from warm_snorkel.files import choose_features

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
