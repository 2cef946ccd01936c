"""Whatever Snorkel runs gives the same votes here, before and after the parameters move."""

import math
import runpy
from collections import defaultdict
from contextlib import suppress
from decimal import Decimal
from functools import cache, partial
from types import ModuleType

import numpy as np
import pandas as pd
import pytest
import torch
from hypothesis import assume, given, settings
from hypothesis import strategies as st
from snorkel.labeling import LabelingFunction, PandasLFApplier
from snorkel.preprocess import preprocessor

from warm_snorkel import RuleError
from warm_snorkel.rules import ParameterSet, SoftLabelingFunction, check_refinable, trace_rules

NUMERIC_BODIES = [
    ("1 if x.a < t and (x.b > u or x.g == 1) else -1", {"t": 5, "u": 3.0}),
    ("1 if x.c > t else 0 if x.c < u else -1", {"t": 5, "u": 3}),
    ("not x.c >= t", {"t": 4}),
    ("s < x.a <= t", {"s": 2, "t": 6}),
    ("1 if ~(x.a > t) & (x.b > 2) | (x.g == 0) else 0", {"t": 4}),
    ("1 if ~(x.a > t) else 0", {"t": 4}),
    ("(x.a > s) + (x.b > t) + (x.c > u) >= 2", {"s": 4, "t": 3, "u": 4}),
    ("((x.a > t) is True) + ((x.b > 3) is True)", {"t": 4}),
    ("t * 2 + 1 >= x.a / (x.g + 1)", {"t": 1}),
    ("x.a < t * x.b", {"t": 1}),
    ("x.a - t > t * x.g", {"t": 2}),
    ("x.a / t > 2", {"t": 2}),
    ("abs(x.a - c) < w", {"c": 3, "w": 2}),
    ("x.b ** 2 > t ** 2", {"t": 3}),
    ("x.a // t + x.a % t > 2", {"t": 3}),
    ("x.a > int(t) and x.b > round(t, 1)", {"t": 3}),
    ("round(x.b, 0) > t", {"t": 3}),
    ("math.exp(t) < x.a", {"t": 1.0}),
    ("from math import log\nreturn log(x.a + 1, 2) > log(t, 2)", {"t": 4}),
    ("np.log(t) < np.sqrt(x.c)", {"t": 5.0}),
    ("max(x.c, x.a) > t or min(t, x.c) > 4", {"t": 5}),
    ("np.maximum(x.c, t) > 5", {"t": 4}),
    ("np.clip(x.a - t, 0, 3) > 1", {"t": 4}),
    ("np.where(x.a > t, 1, -1)", {"t": 4}),
    ("np.dot(w, [x.a, x.b]) > 1", {"w": [0.1, 0.2]}),
    ("w @ np.array([x.a, x.b, x.g]) >= 1", {"w": np.array([0.1, 0.2, 0.3])}),
    ("np.linalg.norm(np.array([x.a, x.b]) - centre) < 3", {"centre": [4, 3]}),
    ("np.mean([x.a, x.b, x.g]) > t", {"t": 3}),
    ("np.mean(np.abs(np.array([x.a, x.b]) - centre)) < 2.05", {"centre": np.array([4.0, 3.0])}),
    ("np.max([x.c, x.a]) > t", {"t": 7}),
    ("np.fmax(x.c, t) > x.a or np.fmin(x.c, np.exp2(t)) < x.b", {"t": 2}),
    ("type(x.b) is float and x.b > 7 or x.a > t", {"t": 8}),
    ("x.a > t[x.g]", {"t": {0: 3, 1: 4, 2: 5}}),
    ("x.a > t[int(x.g)]", {"t": (3, 4, 5)}),
    ("x.a > t[x.g]", {"t": defaultdict(lambda: 7, {0: 3})}),
    ("x.g if x.a > t else -1", {"t": 3}),
    ("-1 if pd.isna(x.c) else int(x.c > t)", {"t": 4}),
    ("2 if math.isnan(x.c) else float(x.c) > t", {"t": 4}),
    ("2 if x.c != x.c else x.c > t", {"t": 4}),
    ("2 if np.isnan(x.c - t) else x.c > t", {"t": 4}),
    ("isinstance(x.a, int) + isinstance(t, (int, float)) * int(x.a > t)", {"t": 4}),
    ("(type(x.a) is int) + int(x.a > t)", {"t": 4}),
    ("x.g in (0, 2) and x.a in {1, 2, 7} or x.b > t", {"t": 4}),
    ("x['col name'] > t or x['size'] < t or x.ndim > 99", {"t": 4}),
    ("x.get('absent', 3) + x.get('a') > t and 'a' in x", {"t": 6}),
    ("x.name > t", {"t": 50}),
    ("x[['a', 'b']].astype(float).mean() > t", {"t": 4}),
    ("(x[['a', 'b']] > t).any()", {"t": 5}),
    ("isinstance(x, pd.Series) and x.a > t", {"t": 5}),
    ("try:\n    return int(x.a / x.g > t)\nexcept ZeroDivisionError:\n    return 2", {"t": 3}),
    ("try:\n    return int(Decimal(x.b) > 3 or x.a > t)\nexcept:\n    return 2", {"t": 3}),
    ("try:\n    return int(x.iloc[0] > t)\nexcept:\n    return 2", {"t": 3}),
    ("if x.a > t:\n    return 1 if 1 / (x.a - 1) > 0.2 else 0\nreturn -1", {"t": 3}),
    ("if x.a < t:\n    return 0\nif x.a >= t:\n    return 1", {"t": 3}),
    ("sum(x[k] > t for k in 'abcg') >= 2", {"t": 3}),
    ("n = sum(1 for k in 'abcg' if x[k] <= t)\nreturn 1 if n / 4 > 0.5 else 0 if not n else -1", {"t": 3}),
    ("sum(1 for k in 'abcg' if not x[k] <= t) > 1", {"t": 3}),
    ("sum(x[k] > t for k in 'abcg')", {"t": 3}),
    ("sum(x[k] > t for k in 'abcg') > least", {"t": 3, "least": 2}),
    ("[0, 0, 1, 1, 2][sum(x[k] > u for k, u in zip('abcg', t))]", {"t": [4, 3, 4, 1]}),
    ("int(np.sign(x.a - t))", {"t": 4}),
    ("math.isclose(x.c, 4, abs_tol=t)", {"t": 2}),
    ("x.b > t[0] or x.a * t[1] <= x.b", {"t": torch.tensor([3.1, 0.1])}),
    (
        "int((w @ torch.tensor([x.a, x.b], dtype=w.dtype)).argmax())",
        {"w": torch.tensor([[1, 0], [0, 2], [0.75, 0.75]])},
    ),
    ("sum(np.array([x[k], x.g]) > t for k in 'ab').sum() > 1", {"t": 1}),
    ("sorted([x.a, t, x.g])[1] > 3", {"t": 4}),
]
MIXED_BODIES = [
    ("x.sex == 'M' and x.a > t", {"t": 4}),
    ("x.a > {'M': 1, 'F': 2}.get(x.sex, 3) * t", {"t": 2}),
    ("x.ward.upper().startswith('I') and x.flag is True and x.a > t", {"t": 4}),
    ("len(x.text.split()) < t", {"t": 4}),
    ("bool(re.search(r'1$', x.text)) or 'word 2' in x.text or x.a > t", {"t": 7}),
    ("any(v > t for v in x.vs)", {"t": 6}),
    ("all(v > t for v in x.vs)", {"t": 2}),
    ("sum(v > t for v in x.vs) >= 2", {"t": 4}),
    ("len([v for v in x.vs if v <= t]) == 2", {"t": 4}),
    ("sum(s < v < t for v in x.vs) >= 2", {"s": 2, "t": 6}),
    ("(np.array(x.vs) >= t).sum() > 1", {"t": 4}),
    ("(t > np.array(x.vs)).any()", {"t": 4}),
    ("-1 if x.nullable is pd.NA else x.nullable > t", {"t": 4}),
    ("-1 if x.loose is None else x.loose * 2 > t", {"t": 4}),
    ("x.huge > t", {"t": 2**60 + 1}),
    ("x.huge - 2**60 > t", {"t": 1}),
    ("x.huge >= t", {"t": 2.0**60}),
    ("pd.notna(x.end) and (x.end - x.start).days > t", {"t": 4}),
    ("x.end - x.start > timedelta(days=t)", {"t": 4}),
    ("x.end <= x.start + pd.Timedelta(hours=t, days=1)", {"t": 48}),
    ("x.end - t * datetime.timedelta(days=1) >= x.start", {"t": 4}),
    ("x.end - x.start < 2 * timedelta(days=t, hours=6)", {"t": 2}),
    ("x.end - x.start >= timedelta(weeks=t) / 2", {"t": 1}),
    *(
        (f"pd.notna(x.end) and {source}", {"t": 4})
        for op in ("<", "<=", ">", ">=")
        for source in (
            f"x.end.date() {op} x.start.date() + timedelta(days=t)",
            f"x.end.date() - timedelta(hours=t * 24) {op} x.start.date()",
        )
    ),
    ("pd.Timedelta(t, 'D') < x.end - x.start", {"t": 4}),
]


@preprocessor()
def unchanged(x):
    return x


def moves(lf):
    initial = ParameterSet([lf]).initial
    return initial + 1, initial * 1.13


@pytest.mark.parametrize(("source", "params"), NUMERIC_BODIES)
def test_numeric_bodies(source, params, frame, rule, same_as_snorkel):
    lf = rule(source, **params)
    trace = same_as_snorkel(lf, frame, *moves(lf))
    check_refinable(ParameterSet([lf]), [trace])


@pytest.mark.parametrize(("source", "params"), NUMERIC_BODIES)
def test_numeric_bodies_behind_a_preprocessor(source, params, frame, rule):
    lf = rule(source, **params)
    behind = SoftLabelingFunction("behind", lf._f, pre=[lambda x: x], params=params)
    parameters = ParameterSet([lf]), ParameterSet([behind])
    with np.errstate(all="ignore"):
        direct, by_row = (trace_rules(each, frame[:60])[0] for each in parameters)
    for values in (parameters[0].initial, *moves(lf)):
        np.testing.assert_array_equal(by_row.votes(values), direct.votes(values))


@pytest.mark.parametrize(("source", "params"), MIXED_BODIES)
def test_bodies_over_text_lists_and_dates(source, params, mixed, rule, same_as_snorkel):
    lf = rule(source, **params)
    trace = same_as_snorkel(lf, mixed, *moves(lf))
    check_refinable(ParameterSet([lf]), [trace])


@pytest.mark.parametrize(
    "dtypes",
    [
        ("float32", "float32"),
        ("float32", "float64"),
        ("float16", "float16"),
        ("uint8", "uint8"),
        ("int32", "float32"),
        ("int64", "int64"),
        ("int64", "bool"),
        ("Int64", "Int64"),
        ("Int64", "float64"),
        ("Float32", "Float32"),
        ("int64[pyarrow]", "double[pyarrow]"),
        ("category", "float64"),
        ("category", "category"),
        ("Sparse[float]", "Sparse[float]"),
        ("object", "float32"),
    ],
)
@pytest.mark.parametrize(
    "source", ["x.a > t", "x.a - t > x.b * 3", "x.a * 0.1 <= t * 0.1", "x.a * 90 + x.b > t"]
)
def test_column_types(dtypes, source, rule, same_as_snorkel):
    df = pd.DataFrame({"a": [0, 1, 2, 3, 4, 5], "b": [1, 0, 1, 0, 0, 1]}).astype(
        dict(zip("ab", dtypes, strict=True))
    )
    same_as_snorkel(rule(source, t=3), df, [2.0], [2.9999999999], [-0.5])


@pytest.mark.parametrize("text", [False, True])
def test_float32_cells_meet_a_threshold_as_snorkel_has_them_meet(text, rule, same_as_snorkel):
    df = pd.DataFrame({"a": np.float32([0.1, 0.2, 0.3])})
    trace = same_as_snorkel(rule("x.a > t", t=0.1), df.assign(text="") if text else df, [0.2], [0.3])
    assert trace.votes(np.array([0.1]))[0] == text


@pytest.mark.parametrize("t", [0.3, 1])
def test_decimals(t, rule, same_as_snorkel):
    df = pd.DataFrame({"price": [Decimal("0.1"), Decimal("0.3"), Decimal("0.30000000000000001")]})
    same_as_snorkel(rule("x.price > t", t=t), df, [0.1])


@pytest.mark.parametrize(
    "source",
    [
        "sum(x[k] for k in 'abcdefgh') > t * 5",
        "sum(x[k] > t for k in 'abcdefgh') > 1",
        "max(x[k] for k in 'abcdefgh') > t",
        "any(x[k] > t + 1 for k in 'abcdefg') and pd.isna(x.h)",
        "sum(x[k] for k in 'abcdefg') > t * 7 and pd.core.dtypes.missing.isna(x.h)",
        "d = sum(x[k] for k in 'abcdefgh') - t\nreturn 2 if d != d else d > 25",
    ],
)
def test_many_columns_with_missing_values(source, rule, same_as_snorkel):
    rng = np.random.default_rng(0)
    df = pd.DataFrame(rng.integers(0, 9, (600, 8)), columns=list("abcdefgh")).mask(rng.random((600, 8)) < 0.3)
    same_as_snorkel(rule(source, t=6), df, [4])


def test_helpers_in_a_module_of_their_own(tmp_path, numeric, same_as_snorkel):
    path = tmp_path / "helpers.py"
    path.write_text("import math\n\ndef grows(rate, limit):\n    return math.exp(rate) > limit\n")
    helpers = ModuleType("helpers")
    vars(helpers).update(runpy.run_path(str(path)), __file__=str(path))
    lf = SoftLabelingFunction("grows", lambda x, t: helpers.grows(t, x.a), params={"t": 1})
    same_as_snorkel(lf, numeric, [2])


class Growth:
    def __init__(self, column):
        self.column = column

    def __call__(self, x, t):
        return self.vote(x, t)

    def vote(self, x, t):
        return self.exceeds(x[self.column], t)

    def exceeds(self, value, t):
        return value > math.exp(t)


@cache
def exceeds(value, t):
    return value > math.exp(t)


def with_default(x, t, grow=math.exp):
    return x.a > grow(t)


@pytest.mark.parametrize(
    ("body", "resources"),
    [
        (Growth("a"), {}),
        (Growth("a").vote, {}),
        (lambda x, t, growth: growth.vote(x, t), {"growth": Growth("a")}),
        (lambda x, t: exceeds(x.a, t), {}),
        (with_default, {}),
        (partial(with_default, grow=math.sqrt), {}),
    ],
    ids=["object", "method", "resource", "cached", "default", "partial"],
)
def test_helpers_that_are_not_plain_functions(body, resources, frame, same_as_snorkel):
    same_as_snorkel(SoftLabelingFunction("grows", body, resources, params={"t": 1}), frame, [2], [0.5])


def test_an_error_that_the_body_suppresses_on_one_row(same_as_snorkel):
    def body(x):
        with np.errstate(all="raise"), suppress(FloatingPointError):
            return x.a / x.b > 2
        return -1

    df = pd.DataFrame({"a": np.arange(500.0), "b": np.where(np.arange(500) == 77, 0, 1)})
    same_as_snorkel(LabelingFunction("ratio", body), df)


def test_helpers_resources_and_pre(mixed, same_as_snorkel):
    @preprocessor()
    def add_words(x):
        x.words = len(x.text.split())
        return x

    def above(value, limit):
        return max(value, 0) > limit

    def body(x, t, wards):
        return int(above(x.words, t)) if x.ward in wards else -1

    lf = SoftLabelingFunction("words", body, {"wards": {"icu"}}, [add_words], params={"t": 4})
    same_as_snorkel(lf, mixed[:40], [6.5])


UNITS = st.sampled_from([1, 1e-12, 1e12, 0.1])
CELLS = st.integers(-3, 3)
ATOMS = st.sampled_from(["x.a", "x.b", "x['c']", "x.a", "x.b", "2", "0.1"])
PARAMETERS = st.sampled_from(["s", "t"])


def arithmetic(leaves):
    def extend(inner):
        return st.one_of(
            st.builds("({} {} {})".format, inner, st.sampled_from("+-*/"), inner),
            st.builds("abs({})".format, inner),
            st.builds("{}({}, {})".format, st.sampled_from(["min", "max"]), inner, inner),
        )

    return st.recursive(leaves, extend, max_leaves=3)


ORDERINGS = st.sampled_from(["<", "<=", ">", ">="])
TESTS = st.one_of(
    st.builds("({} {} {})".format, arithmetic(ATOMS), ORDERINGS, PARAMETERS),
    st.builds("({} {} {})".format, arithmetic(ATOMS | PARAMETERS), ORDERINGS, arithmetic(ATOMS)),
    st.builds("({} {} {} {} {})".format, PARAMETERS, ORDERINGS, ATOMS, ORDERINGS, PARAMETERS),
    st.sampled_from(
        ["(x.a == x.b)", "(x.a != x.a)", "pd.isna(x.b)", "(x.get('kind') == 'p')", "(x.c in (0, 1))"]
    ),
)
CONDITIONS = st.recursive(
    TESTS,
    lambda inner: st.one_of(
        st.builds("({} {} {})".format, inner, st.sampled_from(["and", "or", "&", "|", "^"]), inner),
        st.builds("(not {})".format, inner),
    ),
    max_leaves=4,
)
VOTES = st.integers(-1, 2)
BODIES = st.builds("{} if {} else {} if {} else {}".format, VOTES, CONDITIONS, VOTES, CONDITIONS, VOTES)


@st.composite
def frames(draw, unit):
    n = draw(st.integers(1, 24))
    df = pd.DataFrame(index=draw(st.lists(st.integers(0, 30), min_size=n, max_size=n)))
    for name in "abc":
        cells = draw(st.sampled_from([CELLS, CELLS | st.just(np.nan), CELLS | st.just(np.inf)]))
        df[name] = np.array(draw(st.lists(cells, min_size=n, max_size=n))) * unit
    if draw(st.booleans()):
        df["kind"] = draw(st.lists(st.sampled_from("pq"), min_size=n, max_size=n))
    return df


@settings(max_examples=250, deadline=None, derandomize=True, database=None)
@given(source=BODIES, unit=UNITS, by_row=st.booleans(), data=st.data())
@pytest.mark.slow
def test_generated_rules_on_generated_frames(source, unit, by_row, data, rule, same_as_snorkel):
    df = data.draw(frames(unit))
    s, t, *moved = (data.draw(CELLS) * unit for _ in range(4))
    lf = rule(source, s=s, t=t)
    lf = SoftLabelingFunction("rule", lf._f, pre=[lambda x: x] if by_row else [], params=lf.params)

    def raises(values):
        (refined,) = ParameterSet([lf]).refined(np.array(values, dtype=float))
        plain = LabelingFunction("plain", refined._f, refined.params)
        with np.errstate(all="ignore"):
            return bool(PandasLFApplier([plain]).apply(df, False, True, True)[1].faults)

    if raises([s, t]):
        with pytest.raises(RuleError, match="ZeroDivisionError"), np.errstate(all="ignore"):
            trace_rules(ParameterSet([lf]), df)
    else:
        assume(not raises(moved))
        same_as_snorkel(lf, df, moved)
