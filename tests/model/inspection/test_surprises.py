"""Slips among the answers, and what cannot be known about them."""

import pandas as pd
import pytest

from benchmarks.scoring import fitted
from warm_snorkel import SoftLabelingFunction, WARMLabelModel


@pytest.fixture
def ruler():
    rule = SoftLabelingFunction("high", lambda x, t: int(x.a > t), params={"t": 100.5})
    return fitted(WARMLabelModel(lfs=[rule]), pd.DataFrame({"a": range(200)}))


def test_a_slip_far_from_the_boundary_is_doubted_and_offered_first(ruler):
    ruler.teach({row: int(row > 100) for row in range(5, 200, 10)} | {180: 0})
    surprises = ruler.surprises()
    assert list(surprises.index[surprises.doubtful]) == [180] and surprises.checkable[195]
    again = ruler.answers_to_recheck(3)
    assert list(again) == ["answer", "probability", "influence"] and len(again) == 3 and again.index[0] == 180


def test_a_dispute_is_offered_before_a_slip(ruler):
    ruler.teach({row: int(row > 100) for row in range(5, 200, 10)} | {180: 0})
    ruler.teach({20: 0}, by="ann")
    ruler.teach({20: 1}, by="bo")
    assert list(ruler.answers_to_recheck(2).index) == [20, 180]


def test_an_answer_on_the_boundary_cannot_be_checked(ruler):
    ruler.teach({row: int(row > 100) for row in (*range(5, 200, 10), 100)})
    assert not ruler.surprises().loc[100, ["doubtful", "checkable"]].any()


def test_there_is_nothing_to_ask_again_before_any_answer(ruler):
    assert ruler.answers_to_recheck().empty
