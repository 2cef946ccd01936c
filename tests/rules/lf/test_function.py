from types import SimpleNamespace

import cloudpickle
import dask.dataframe as dd
import numpy as np
import pytest
import torch
from snorkel.labeling import LabelingFunction, LFAnalysis, LFApplier, PandasLFApplier
from snorkel.labeling.apply.dask import DaskLFApplier, PandasParallelLFApplier

from warm_snorkel import Param, RuleError, SoftLabelingFunction, soft_labeling_function


@soft_labeling_function(params={"high": 5, "low": Param(1.0, bounds=(0, 6))})
def high_and_low(x, high, low):
    return 1 if x.a > high else 0 if x.b < low else -1


@soft_labeling_function(label=1, params={"w": [0.5, 0.25], "offset": 3})
def score(x, w, offset):
    return torch.sigmoid(w[0] * x.a + w[1] * x.g - offset)


def test_the_decorator_builds_a_snorkel_labeling_function():
    assert isinstance(high_and_low, LabelingFunction)
    assert high_and_low.name == "high_and_low"
    assert high_and_low.params == {"high": 5, "low": 1.0}
    assert high_and_low.declared["low"].bounds == (0, 6)
    assert repr(high_and_low).startswith("SoftLabelingFunction high_and_low, Preprocessors: []")


def test_editing_params_changes_the_vote(rule):
    lf = rule("x.a > t", t=5)
    assert lf(SimpleNamespace(a=4)) is False
    lf.params["t"] = 3
    assert lf(SimpleNamespace(a=4)) is True


def test_every_snorkel_applier_agrees(numeric):
    df = numeric[["a", "b", "g"]].reset_index(drop=True)
    lfs = cloudpickle.loads(cloudpickle.dumps([high_and_low, score]))
    expected = np.column_stack(
        [np.select([df.a > 5, df.b < 1], [1, 0], -1), np.where(df.a / 2 + df.g / 4 >= 3, 1, -1)]
    )
    for L in (
        PandasLFApplier(lfs).apply(df, progress_bar=False),
        LFApplier(lfs).apply(list(df.itertuples()), progress_bar=False),
        DaskLFApplier(lfs).apply(dd.from_pandas(df, npartitions=2), scheduler="threads"),
        PandasParallelLFApplier(lfs).apply(df, scheduler="threads"),
    ):
        np.testing.assert_array_equal(L, expected)
    assert list(LFAnalysis(L, lfs).lf_summary().index) == ["high_and_low", "score"]


@pytest.mark.parametrize(
    ("source", "label", "message"),
    [
        ("0.9", None, "0.9.*label="),
        ("None", None, "None"),
        ("'spam'", None, "str"),
        ("1.5", 1, "score 1.5"),
        ("-1", 1, "score -1"),
        ("torch.ones(2)", 1, r"shape \(2,\)"),
    ],
)
def test_a_result_that_is_no_vote_is_an_error(source, label, message, rule):
    with pytest.raises(RuleError, match=f"'rule' returned.*{message}"):
        rule(source, label)(SimpleNamespace())


@pytest.mark.parametrize(
    ("build", "message"),
    [
        (lambda: SoftLabelingFunction("r", lambda x, low: 0, params={"lo": 1}), "'r'.*'lo'"),
        (lambda: SoftLabelingFunction("r", lambda x, low: 0), "'r'.*'low'"),
        (lambda: SoftLabelingFunction("r", lambda x, t: 0, {"t": 1}, params={"t": 1}), "both"),
        (lambda: SoftLabelingFunction("r", lambda x, t: 0, params=[1]), "names and values"),
        (lambda: SoftLabelingFunction("r", lambda x, t: 0, params={"t": [Param(1)]}), "inside 't'"),
        (lambda: SoftLabelingFunction("r", lambda x: 0, label=-1), "label=-1"),
        (lambda: SoftLabelingFunction("r", lambda x: 0, label="spam"), "label='spam'"),
        (lambda: Param(7, bounds=(0, 6)), "outside"),
        (lambda: Param(1, bounds=(6, 0)), "no room"),
        (lambda: Param(1, bounds=6), "not a pair"),
        (lambda: soft_labeling_function(lambda x: 0), "parentheses"),
    ],
)
def test_a_wrong_declaration_is_an_error(build, message):
    with pytest.raises(ValueError, match=message):
        build()
