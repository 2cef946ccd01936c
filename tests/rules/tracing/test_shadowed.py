from functools import partial

import numpy as np
import pandas as pd
import pytest
from snorkel.labeling import LabelingFunction
from snorkel.preprocess import preprocessor

from warm_snorkel import ColumnarLFApplier, RuleError
from warm_snorkel.rules import ParameterSet, trace_rules

TABLE = pd.DataFrame({"size": [1.0, 9.0], "count": [3, 4], "readings": [pd.Series([1]), pd.Series([1, 2])]})


def votes(body, pre=None):
    parameters = ParameterSet([LabelingFunction("rule", body, pre=pre)])
    return trace_rules(parameters, TABLE)[0].votes(parameters.initial).tolist()


def length(limit, row):
    return row.size > limit


class Scale:
    def is_big(self, row):
        return row.size > 5

    def __call__(self, x):
        return int(self.is_big(x))


def renamed(x):
    row = x
    return int(row.size > 5)


@pytest.mark.parametrize("name", ["size", "name", "count", "index", "values", "T", "shape", "rank", "max"])
def test_a_column_named_like_an_attribute_is_refused(rule, name):
    table = pd.DataFrame({name: [1, 9], "a": [2, 3]})
    with pytest.raises(RuleError, match=rf'Write \["{name}"\]'):
        trace_rules(ParameterSet([rule(f"1 if x.a > t and x.{name} == 9 else 0", t=2)]), table)


@pytest.mark.parametrize(
    "body",
    [
        lambda x: int(length(5, x)),
        lambda x: int(any(x.size > limit for limit in (5, 6))),
        partial(length, 5),
        Scale(),
        renamed,
    ],
)
def test_the_row_is_followed_into_helpers(body):
    with pytest.raises(RuleError, match=r"line \d+: pandas has its own meaning for .size"):
        votes(body)


def test_preprocessors_are_checked_even_if_they_remember_every_row():
    @preprocessor(memoize=True, memoize_key=lambda x: x["size"])
    def doubled(x):
        x["double"] = 2 * x.size
        return x

    TABLE.apply(doubled, axis=1)
    with pytest.raises(RuleError, match=r"\.size"):
        votes(lambda x: int(x.double > 5), [doubled])


@pytest.mark.parametrize(
    "body",
    [
        lambda x: int(x["size"] > x.count()),
        lambda x: int(x.readings.size > 1),
        lambda x: int(length(1, x.readings)),
        lambda x: int(length(1, x["readings"])),
    ],
)
def test_other_uses_of_the_name_are_allowed(body):
    assert votes(body) == [0, 1]


def swallowing(x):
    try:
        return int(x.count > 3)
    except TypeError:
        return -1


@pytest.mark.parametrize(
    "body",
    [
        swallowing,
        lambda x: int(getattr(x, "SIZE".lower()) > 5),
        lambda x: int([row.size for row in [x]] > [5]),
    ],
)
def test_the_applier_refuses_them_too_even_when_tolerant(body):
    with pytest.raises(RuleError, match="pandas has its own meaning"):
        ColumnarLFApplier([LabelingFunction("rule", body)]).apply(TABLE, fault_tolerant=True)


def test_a_cell_that_a_preprocessor_adds_is_checked():
    @preprocessor(memoize=True, memoize_key=lambda x: x["size"])
    def ranked(x):
        x["rank"] = x["size"]
        return x

    TABLE.apply(ranked, axis=1)
    with pytest.raises(RuleError, match=r"\.rank"):
        votes(lambda x: int(x.rank == 9), [ranked])


@pytest.mark.parametrize("dtype", [float, "Int64", object])
def test_any_such_column_can_be_read_by_key_and_never_by_attribute(dtype):
    names = [name for name in dir(pd.Series) if not name.startswith("_")]
    table = pd.DataFrame(dict.fromkeys(names, (1, 9))).astype(dtype)
    pre = [preprocessor(name="same", memoize=True)(lambda x: x)] * 2
    by_key = LabelingFunction("key", lambda x: int(min(dict(x).values()) > 5 < np.size(x)), pre=pre)
    assert ColumnarLFApplier([by_key]).apply(table).tolist() == [[0], [1]]
    for name in names:
        lf = LabelingFunction("attribute", lambda x, name=name: int(getattr(x, name) is None))
        with pytest.raises(RuleError, match=rf'Write \["{name}"\]'):
            ColumnarLFApplier([lf]).apply(table, progress_bar=False)
