import pickle
import warnings

import cloudpickle
import numpy as np
import pandas as pd
import pytest
from snorkel.labeling import LabelingFunction, PandasLFApplier

from warm_snorkel.rules import ColumnarLFApplier, ParameterSet, SoftLabelingFunction, trace_rules

PRELUDE = """
import datetime, math, re
from datetime import timedelta
from decimal import Decimal
import numpy as np, pandas as pd, torch
"""


def compile_body(source, names):
    """Build a function with no source file, as a notebook or `exec` does."""
    scope = {}
    lines = source.splitlines() if "return" in source else [f"return {source}"]
    exec(PRELUDE + f"def body(x, {', '.join(names)}):\n" + "".join(f"    {line}\n" for line in lines), scope)
    return scope["body"]


def build_rule(source, label=None, **params):
    return SoftLabelingFunction("rule", compile_body(source, params), params=params, label=label)


def snorkel_votes(lf, df):
    """Run a rule under Snorkel, as a plain function if it can be one, with -1 where it raises."""
    if isinstance(lf, SoftLabelingFunction) and lf.label is None and "net" not in lf.params:
        lf = LabelingFunction(lf.name, lf._f, {**lf._resources, **lf.params}, lf._pre)
    with warnings.catch_warnings():
        warnings.simplefilter("ignore")
        return PandasLFApplier([lf]).apply(df, progress_bar=False, fault_tolerant=True)[:, 0]


def assert_same_as_snorkel(lf, df, *other_values):
    """Check the trace and the applier against Snorkel, at the rule's own values and at others."""
    parameters = ParameterSet([lf])
    with warnings.catch_warnings():
        warnings.simplefilter("ignore")
        (trace,) = pickle.loads(cloudpickle.dumps(trace_rules(parameters, df)))
        for values in (parameters.initial, *(np.asarray(values, dtype=float) for values in other_values)):
            (refined,) = parameters.refined(values)
            expected = snorkel_votes(refined, df)
            np.testing.assert_array_equal(trace.votes(values), expected)
            # Small frames are not traced by the applier.
            copies = 1 + 256 // len(df)
            applied = ColumnarLFApplier([refined]).apply(pd.concat([df] * copies))
            np.testing.assert_array_equal(applied[:, 0], np.tile(expected, copies))
    return trace


@pytest.fixture(scope="session")
def rule():
    return build_rule


@pytest.fixture(scope="session")
def same_as_snorkel():
    return assert_same_as_snorkel


@pytest.fixture(scope="session")
def numeric():
    """All numbers, so rows hold NumPy floats. It has ties, gaps, zeros and a repeated, shuffled index."""
    rng = np.random.default_rng(0)
    n = 150
    columns = {
        "a": rng.integers(0, 10, n),
        "b": rng.normal(3, 2, n).round(1),
        "c": np.where(rng.random(n) < 0.2, np.nan, rng.integers(1, 9, n)),
        "g": rng.integers(0, 3, n),
        "col name": rng.integers(0, 10, n),
        "size": rng.integers(0, 10, n),
    }
    return pd.DataFrame(columns, index=rng.integers(0, 100, n))


@pytest.fixture(scope="session")
def mixed(numeric):
    """With text beside the numbers, so rows hold Python objects."""
    rng = np.random.default_rng(1)
    n = len(numeric)
    start = pd.Timestamp("2020-01-01") + pd.to_timedelta(rng.integers(0, 10**6, n), "min")
    return numeric.assign(
        sex=rng.choice(["M", "F", None], n),
        ward=pd.Categorical(rng.choice(["icu", "day"], n)),
        flag=rng.random(n) < 0.5,
        text=[f"{'word ' * k}{i}" for i, k in enumerate(rng.integers(1, 9, n))],
        vs=[rng.integers(0, 9, k).tolist() for k in rng.integers(0, 8, n)],
        nullable=pd.array([None if v > 7 else v for v in rng.integers(0, 10, n).tolist()], dtype="Int64"),
        loose=np.array([None if v > 7 else v / 2 for v in rng.integers(0, 10, n).tolist()], dtype=object),
        huge=2**60 + rng.integers(-3, 4, n),
        start=start,
        end=(start + pd.to_timedelta(rng.integers(0, 20, n) * 12, "h")).where(rng.random(n) < 0.9),
    )


@pytest.fixture(params=["numeric", "mixed"])
def frame(request):
    return request.getfixturevalue(request.param)
