import copy
import pickle
import subprocess
import sys

import joblib
import numpy as np
import pandas as pd
import pytest
from snorkel.labeling import labeling_function
from snorkel.preprocess import preprocessor

from warm_snorkel import ColumnarLFApplier, Param, WARMLabelModel, soft_labeling_function
from warm_snorkel.files import load_rules
from warm_snorkel.rules import ParameterSet

TABLE = pd.DataFrame({"a": np.arange(20.0)})
CUT = Param(5, bounds=(0, 20))


@preprocessor(memoize=True)
def doubled(x):
    x["double"] = 2 * x.a
    return x


@soft_labeling_function(params={"cut": CUT})
def large(x, cut):
    return 1 if x.a > cut and large.name else 0


@soft_labeling_function(params={"cut": CUT}, pre=[doubled])
def small(x, cut):
    return 0 if x.double < cut else -1


@labeling_function(pre=[doubled])
def plain(x):
    return 1 if x.double > 30 else -1


def through_pickle(value):
    return pickle.loads(pickle.dumps(value))


@pytest.mark.parametrize("copied", [through_pickle, copy.copy, copy.deepcopy])
def test_rules_and_what_holds_them_are_copied_whole(copied):
    assert [copied(lf)(TABLE.iloc[1]) for lf in (large, small)] == [0, 0]
    applier = ColumnarLFApplier([large, small, plain])
    np.testing.assert_array_equal(copied(applier).apply(TABLE), applier.apply(TABLE))
    refined = copied(copied(ParameterSet([large, small, plain])).refined(np.array([7.5])))
    assert ParameterSet(refined).initial.tolist() == [7.5]
    assert refined[1]._pre[0] is refined[2]._pre[0]


@pytest.mark.slow
def test_a_model_opens_in_a_process_that_never_saw_its_rules(tmp_path):
    (tmp_path / "rules.py").write_text(
        "from snorkel.labeling import labeling_function\n"
        "def half(value):\n    return value / 2\n"
        "@labeling_function()\ndef low(x):\n    return 0 if half(x.a) < 2 else -1\n"
        "from warm_snorkel import soft_labeling_function\n"
        "@soft_labeling_function(params={'cut': 5})\ndef high(x, cut):\n    return int(x.a > cut)\n"
        "lfs = [low, high]\n"
    )
    model = WARMLabelModel(lfs=load_rules(tmp_path / "rules.py").lfs)
    model.fit(TABLE)
    model.teach({7: 0, 8: 0, 9: 1})
    joblib.dump((model, TABLE, model.predict_proba(TABLE)), tmp_path / "model.joblib")
    check = (
        "import joblib; m, df, p = joblib.load('model.joblib');"
        "assert (m.predict_proba(df) == p).all() and m.lfs[0](df.iloc[0]) == 0"
    )
    subprocess.run([sys.executable, "-c", check], cwd=tmp_path, check=True)
