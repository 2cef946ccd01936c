import inspect
import time

import numpy as np
import pandas as pd
import polars
import pyarrow
import pytest
from snorkel.labeling import LabelingFunction, PandasLFApplier
from snorkel.preprocess import preprocessor

from warm_snorkel import (
    ColumnarLFApplier,
    LimitError,
    RuleError,
    SoftLabelingFunction,
    WarmError,
    WarmWarning,
)
from warm_snorkel.limits import MAX_ROWS


@preprocessor(memoize=True, memoize_key=lambda x: x.text)
def add_length(x):
    x.length = len(x.text)
    return x


class Inverted(LabelingFunction):
    def __call__(self, x):
        return 1 - super().__call__(x)


def edits_its_row(x):
    x["g"] = x["g"]
    x.note = 1
    return x.note


LFS = [
    LabelingFunction("number", lambda x: 1 if x.a > 4 else -1),
    LabelingFunction("keyword", lambda x, word: 0 if word in x.text else -1, {"word": "word 1"}),
    LabelingFunction("pre", lambda x: x.length > 20, pre=[add_length]),
    LabelingFunction("series", lambda x: int(x.isna().sum())),
    LabelingFunction("column", lambda x: x.c),
    LabelingFunction("large", lambda x: x.a * 100 - 200),
    LabelingFunction("edits", edits_its_row),
    Inverted("subclass", lambda x: int(x.a > 4)),
    SoftLabelingFunction("fixed", lambda x, n: "1" in x.text[:n], params={"n": 7}),
]


@pytest.mark.parametrize("copies", [1, 16])
def test_the_result_is_snorkels(copies, mixed):
    df = pd.concat([mixed] * copies)
    before = df.copy()
    L = ColumnarLFApplier(LFS).apply(df)
    expected = PandasLFApplier(LFS).apply(mixed, progress_bar=False)
    np.testing.assert_array_equal(L, np.tile(expected, (copies, 1)), strict=True)
    pd.testing.assert_frame_equal(df, before)


@pytest.mark.parametrize("convert", [polars.from_pandas, pyarrow.Table.from_pandas])
def test_polars_and_arrow_tables(convert, rule):
    df = pd.DataFrame({"a": [1.0, None, 7.0], "kind": ["x", "y", None]})
    applier = ColumnarLFApplier([rule("1 if x.a > t else 0 if x.kind == 'x' else -1", t=4)])
    assert applier.apply(convert(df)).tolist() == [[0], [-1], [1]]
    assert applier.faults(convert(df)).empty


def test_the_signature_is_snorkels():
    ours, theirs = (inspect.signature(cls.apply).parameters for cls in (ColumnarLFApplier, PandasLFApplier))
    assert [(p.name, p.default) for p in ours.values()] == [(p.name, p.default) for p in theirs.values()]


def test_no_rows_and_no_rules(mixed):
    assert ColumnarLFApplier(LFS).apply(mixed[:0]).shape == (0, len(LFS))
    assert ColumnarLFApplier([]).apply(mixed).shape == (len(mixed), 0)
    assert ColumnarLFApplier(LFS).faults(mixed[:0]).empty


def test_faults():
    df = pd.DataFrame({"a": [1, 0, 2] * 100, "text": ["secret", "7", None] * 100}, index=range(300, 0, -1))
    lfs = [
        LabelingFunction("divides", lambda x: 1 / x.a > 0.6),
        LabelingFunction("parses", lambda x: int(x.text)),
    ]
    applier = ColumnarLFApplier(lfs)
    with pytest.raises(RuleError, match="'parses' raised ValueError on row 300"):
        applier.apply(df)
    L, meta = applier.apply(df, fault_tolerant=True, return_meta=True)
    expected, expected_meta = PandasLFApplier(lfs).apply(df, False, True, True)
    np.testing.assert_array_equal(L, expected)
    assert meta == expected_meta
    assert applier.faults(df)[:2].to_dict("list") == {
        "row": [300, 299],
        "rule": ["parses", "divides"],
        "error": ["ValueError", "ZeroDivisionError"],
    }


def test_a_plain_rules_probability_is_rounded_down_with_a_warning(numeric):
    applier = ColumnarLFApplier([LabelingFunction("probability", lambda x: 0.9)])
    with pytest.warns(WarmWarning, match="'probability' returned 0.9"):
        assert not applier.apply(numeric).any()
    assert set(applier.faults(numeric).error) == {"RuleError"}


def test_only_long_work_shows_progress(capsys):
    df = pd.DataFrame({"a": range(12)})
    ColumnarLFApplier(LFS[:1]).apply(df)
    assert capsys.readouterr().err == ""
    ColumnarLFApplier([LabelingFunction("slow", lambda x: 0, pre=[lambda x: time.sleep(0.1) or x])]).apply(df)
    assert "Applying rules" in capsys.readouterr().err


def test_what_is_no_frame_or_too_large_is_refused():
    with pytest.raises(WarmError, match="not a list"):
        ColumnarLFApplier(LFS).apply([{"a": 1}])
    with pytest.raises(LimitError, match="rows"):
        ColumnarLFApplier(LFS).apply(pd.DataFrame(index=range(MAX_ROWS + 1)))
    with pytest.raises(LimitError, match="votes"):
        ColumnarLFApplier([LabelingFunction(str(at), len) for at in range(51)]).apply(
            pd.DataFrame(index=range(MAX_ROWS))
        )


def test_a_preprocessor_gets_the_row_that_snorkel_gives_it(frame):
    seen = []

    @preprocessor()
    def keep(x):
        seen.append(x)
        return x

    lfs = [LabelingFunction("kept", lambda x: 0, pre=[keep])]
    ColumnarLFApplier(lfs).apply(frame[:5])
    PandasLFApplier(lfs).apply(frame[:5], progress_bar=False)
    for ours, theirs in zip(seen[:5], seen[5:], strict=True):
        pd.testing.assert_series_equal(ours, theirs, check_series_type=False)
