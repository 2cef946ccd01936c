import numpy as np
import pandas as pd
import pytest
import torch
from snorkel.labeling import PandasLFApplier

from warm_snorkel import ColumnarLFApplier, RuleError, SoftLabelingFunction
from warm_snorkel.rules import ParameterSet, trace_rules
from warm_snorkel.rules.graph.concat import join_traces

NAN = [np.nan] * 3


def traced(body, df, **options):
    return trace_rules(ParameterSet([SoftLabelingFunction("model", body, **options)]), df)[0]


@pytest.mark.parametrize(
    "kind",
    [list, tuple, np.array, pd.Series, lambda p: np.array([p]), lambda p: torch.tensor(p).requires_grad_()],
)
def test_appliers_see_the_likeliest_class_and_the_trace_keeps_the_vector(kind):
    df = pd.DataFrame({"p": [[0.1, 0.2, 0.7], [0.5, 0.3, 0.2], [0.4, 0.4, 0.2], NAN, None] * 60})
    lf = SoftLabelingFunction("model", lambda x: -1 if x.p is None else kind(x.p))
    votes = [2, 0, -1, -1, -1] * 60
    for applier in (PandasLFApplier, ColumnarLFApplier):
        assert applier([lf]).apply(df, progress_bar=False)[:, 0].tolist() == votes
    trace = traced(lf._f, df)
    assert trace.votes(np.empty(0)).tolist() == votes and trace.probabilities.dtype == np.float32
    np.testing.assert_allclose(trace.take([3, 1, 2]).probabilities, [NAN, [0.5, 0.3, 0.2], NAN])


def test_partitions_join_though_some_return_no_vector():
    df = pd.DataFrame({"a": [-1, 2, 0.2, 0.9]})

    def body(x):
        return -1 if x.a < 0 else 1 if x.a > 1 else [1 - x.a, x.a]

    parts = [traced(body, df[at : at + 1]) for at in range(4)]
    assert parts[0].probabilities is None and parts[1].probabilities is None
    for trace in (traced(body, df), join_traces(parts)):
        assert trace.probabilities.dtype == np.float32
        np.testing.assert_allclose(trace.probabilities, [NAN[:2], [0, 1], [0.8, 0.2], [0.1, 0.9]])


@pytest.mark.parametrize(
    ("vector", "message"),
    [
        ([2.5, -1.5], "least is -1.5.*softmax"),
        ([3.0, 1.0], "sum to 4"),
        ([0.5, np.nan], "sum to nan"),
        ([0.2, 0.3, 0.5], "3 probabilities, but 2"),
        ([[0.5], [0.2, 0.3]], "one probability for each class"),
        (["yes", "no"], "one probability for each class"),
        ([], "one probability for each class"),
    ],
)
def test_a_bad_vector_is_named_with_its_row(vector, message):
    with pytest.raises(RuleError, match=f"On row 1, rule 'model'.*{message}"):
        traced(lambda x: x.p, pd.DataFrame({"p": [[0.2, 0.8], vector]}))


def test_parameters_are_refused():
    with pytest.raises(RuleError, match="Move its params to resources"):
        traced(lambda x, w: [w * x.a, 1 - w * x.a], pd.DataFrame({"a": [0.2, 0.4]}), params={"w": 0.5})
