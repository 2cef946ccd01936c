"""Classes by name."""

import pytest

from warm_snorkel import WARMLabelModel
from warm_snorkel.errors import WarmError
from warm_snorkel.methods import QUERYING_METHODS, querying_model
from warm_snorkel.model.active.classes import descriptions_of


@pytest.mark.parametrize("method", QUERYING_METHODS)
def test_classes_set_the_cardinality(method):
    model = querying_model(method, 2, classes={"a": "first", "b": None, "c": ""}, lfs=None)
    assert (model.cardinality, model.classes) == (3, ["a", "b", "c"])


def test_a_name_is_described_by_its_words():
    classes = {"card_arrival": None, "top-up": "", "resetPINCode": None, "URLs": None, "x": "a_b"}
    assert descriptions_of(classes) == ("card arrival", "top up", "reset PIN Code", "URLs", "a_b")


@pytest.mark.parametrize(
    ("settings", "message"),
    [
        ({"classes": "ab"}, "list of names"),
        ({"classes": {"a", "b"}}, "not a set"),
        ({"classes": ["a"]}, "at least two"),
        ({"classes": ["a", "a"]}, "named 'a'"),
        ({"classes": [0, 1]}, "named by text"),
        ({"classes": {"a": 0, "b": 1}}, "description of class 'a'"),
        ({"classes": ["a", "b"], "cardinality": 3}, "2 classes"),
        ({"classes": [f"c{at}" for at in range(1001)]}, "limit is 1,000"),
    ],
)
def test_unfit_classes_are_refused(settings, message):
    with pytest.raises(WarmError, match=message):
        WARMLabelModel(**settings)
