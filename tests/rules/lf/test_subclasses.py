import pickle
from dataclasses import dataclass

import numpy as np
import pandas as pd
import pytest
from snorkel.labeling import LabelingFunction, PandasLFApplier
from snorkel.preprocess import preprocessor

from warm_snorkel import ColumnarLFApplier, RuleError, SoftLabelingFunction
from warm_snorkel.rules import ParameterSet, trace_rules

TABLE = pd.DataFrame({"age": [20.0, None, 70.0] * 100, "size": 5})


@dataclass(frozen=True)
class Above(LabelingFunction):
    name: str
    limit: float
    label: int = 1
    _pre = ()

    def __call__(self, x):
        return self.label if getattr(x, self.name) > self.limit else -1


class Bare(LabelingFunction):
    def __init__(self):
        self.name, self.params = "bare", "not ours"

    def __call__(self, x):
        return int(x["age"] < 30)


class Negated(SoftLabelingFunction):
    def __call__(self, x):
        return 1 - super().__call__(x)


@pytest.mark.parametrize("lf", [Above("age", 60), Bare(), Negated("young", lambda x: int(x.age > 60))])
def test_a_subclass_votes_as_under_snorkel(lf):
    expected = PandasLFApplier([lf]).apply(TABLE, progress_bar=False)
    applier = pickle.loads(pickle.dumps(ColumnarLFApplier([lf])))
    assert (applier.apply(TABLE) == expected).all()
    assert applier.faults(TABLE).empty
    parameters = ParameterSet([lf])
    (trace,) = trace_rules(parameters, TABLE)
    assert (trace.votes(parameters.initial) == expected[:, 0]).all()
    assert (trace.reads, trace.missing.sum()) == (None, 100)


@pytest.mark.parametrize(("column", "message"), [("agee", "Did you mean 'age'"), ("size", "own meaning")])
def test_its_mistakes_are_explained(column, message):
    with pytest.raises(RuleError, match=message):
        trace_rules(ParameterSet([Above(column, 1)]), TABLE)


def test_parameters_are_traced_through_a_call_of_its_own():
    @preprocessor()
    def in_months(x):
        x["months"] = 12 * x.age
        return x

    lf = Negated("young", lambda x, t: int(x.months > t), pre=[in_months], params={"t": 100})
    parameters, table = ParameterSet([lf]), TABLE.head(3)
    (trace,) = trace_rules(parameters, table)
    assert [trace.votes(np.array([t])).tolist() for t in (100.0, 500.0)] == [[0, 1, 0], [1, 1, 0]]
