import pickle

import numpy as np
import pandas as pd
import pytest
from snorkel.labeling import PandasLFApplier

from warm_snorkel import ColumnarLFApplier, RuleError, WARMLabelModel, column_labeling_function
from warm_snorkel.rules import with_class_names

NAMES = ["ham", "Junk mail"]


@pytest.mark.parametrize(
    ("cells", "classes", "votes"),
    [
        ([" HAM", "junk  mail ", "", " ", None, np.nan, "1", "-1"], NAMES, [0, 1, -1, -1, -1, -1, 1, -1]),
        (pd.array(["ham", None], "string"), NAMES, [0, -1]),
        (pd.Categorical(["junk mail", None]), {"ham": "wanted", "junk mail": "unwanted"}, [1, -1]),
        ([True, 1, None, "false"], ["true", "false"], [0, 1, -1, 1]),
        (["ham", "junk", "spam"], {"spam": 1, "junk": 1, "ham": 0}, [0, 1, 1]),
        (["ham", "spam"], {1: "spam", 0: "ham"}, [0, 1]),
        ([2.0, np.nan, 0.0, -1.0], None, [2, -1, 0, -1]),
        (pd.array([1, None], "Int64"), None, [1, -1]),
        ([True, False, None], None, [1, 0, -1]),
        ([1.0, 3.0, np.nan], [1, 2, 3], [0, 2, -1]),
    ],
)
def test_cells_are_votes(cells, classes, votes):
    df = pd.concat([pd.DataFrame({"size": cells})] * 150, ignore_index=True)
    lf = pickle.loads(pickle.dumps(column_labeling_function("size", classes)))
    for applier in (PandasLFApplier, ColumnarLFApplier):
        assert applier([lf]).apply(df, progress_bar=False)[:, 0].tolist() == votes * 150


@pytest.mark.parametrize(
    ("cell", "classes", "fix"),
    [
        ("hamm", NAMES, "Did you mean 'ham'"),
        (2, NAMES, "The classes are"),
        (0, ["1", "2"], "The classes are"),
        (0.7, NAMES, "The classes are"),
        ("ham", None, "Give the names"),
    ],
)
def test_an_unknown_cell_is_named(cell, classes, fix):
    df = pd.DataFrame({"llm": [None] * 300 + [cell]}, dtype=object)
    with pytest.raises(RuleError, match=f"On row 300, rule 'llm' found '{cell}'.*{fix}"):
        ColumnarLFApplier([column_labeling_function("llm", classes)]).apply(df)


def test_only_a_rule_without_classes_takes_the_models():
    own, bare = column_labeling_function("llm", NAMES), column_labeling_function("llm")
    assert [with_class_names(lf, NAMES[::-1])({"llm": "ham"}) for lf in (own, bare)] == [0, 1]


def test_a_saved_model_knows_the_rule(tmp_path):
    df = pd.DataFrame({"llm": ["ham", "junk mail", None] * 20})
    model = WARMLabelModel(lfs=[column_labeling_function("llm", NAMES)])
    model.fit(df)
    model.save(tmp_path / "model.json")
    again = WARMLabelModel(lfs=[column_labeling_function("llm", NAMES)])
    again.load(tmp_path / "model.json")
    np.testing.assert_allclose(again.predict_proba(df), model.predict_proba(df))
    with pytest.raises(ValueError, match="llm"):
        WARMLabelModel(lfs=[column_labeling_function("llm", NAMES[::-1])]).load(tmp_path / "model.json")
