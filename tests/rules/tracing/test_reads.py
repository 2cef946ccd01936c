import numpy as np
import pandas as pd
import pytest
from snorkel.labeling import LabelingFunction
from snorkel.preprocess import preprocessor

from warm_snorkel import Param, SoftLabelingFunction
from warm_snorkel.rules.graph.concat import join_traces
from warm_snorkel.rules.lf.parameter_set import ParameterSet
from warm_snorkel.rules.tracing import trace_rules

TABLE = pd.DataFrame(
    {
        "a": np.arange(300.0),
        "b": np.where(np.arange(300) % 7, 1.0, np.nan),
        "text": [f"note {n}" for n in range(300)],
        "unread": np.nan,
    }
)


def trace(lf, table=TABLE):
    return trace_rules(ParameterSet([lf]), table)[0]


def soft(body, t=1000):
    return SoftLabelingFunction("rule", body, params={"t": t})


@pytest.mark.parametrize(
    ("lf", "reads"),
    [
        (LabelingFunction("rule", lambda x: 1), set()),
        (LabelingFunction("rule", lambda x: int(x.a > 3 or x.get("unheard of", 0))), {"a"}),
        (LabelingFunction("rule", lambda x: int("unread" in x.text and x.b > 0)), {"text"}),
        (soft(lambda x, t: int(x.a > t and x["B".lower()] > 0)), {"a", "b"}),
        (soft(lambda x, t: int(len(x.text) > t and x.b > 0)), {"text", "b"}),
        (soft(lambda x, t: int(x[t] > 0), Param("a", choices=["a", "b"])), {"a", "b"}),
    ],
)
def test_the_columns_read_at_any_values_are_recorded(lf, reads):
    assert trace(lf).reads == trace(lf).take(slice(5)).reads == reads


def test_partitions_pool_what_they_read():
    lf = LabelingFunction("rule", lambda x: int(x.a > 200 and x.b > 0))
    parts = [trace(lf, TABLE[:100]), trace(lf, TABLE[100:])]
    assert (parts[0].reads, join_traces(parts).reads) == ({"a"}, {"a", "b"})


@pytest.mark.parametrize(
    "lf",
    [
        LabelingFunction("rule", lambda x: int(x.b > 0 and len(x.to_dict()) > 1)),
        LabelingFunction("rule", lambda x: int(x.loc["b"] > 0)),
        LabelingFunction("rule", lambda x: int(x[["a", "b"]].sum() > 1)),
        LabelingFunction("rule", lambda x: int(x.b > 0), pre=[preprocessor(name="same")(lambda x: x)]),
    ],
)
def test_a_whole_row_may_hide_reads_but_its_gaps_are_still_found(lf):
    assert trace(lf).reads is None
    assert (trace(lf).missing == TABLE.b.isna()).all()
