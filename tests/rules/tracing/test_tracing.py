from collections import Counter

import numpy as np
import pandas as pd
import pytest
from snorkel.labeling import LabelingFunction
from snorkel.preprocess import preprocessor

from warm_snorkel import LimitError, RuleError, SoftLabelingFunction, soft_labeling_function
from warm_snorkel.rules import ParameterSet, check_refinable, trace_rules


def traced(lf, df, by_row=False):
    if by_row:
        lf = SoftLabelingFunction(lf.name, lf._f, pre=[lambda x: x], params=lf.params, label=lf.label)
    parameters = ParameterSet([lf])
    return trace_rules(parameters, df)[0], parameters.initial


both_tracers = pytest.mark.parametrize("by_row", [False, True])


@both_tracers
@pytest.mark.parametrize(
    ("source", "critical", "above"),
    [
        ("x.a < t", lambda df: df.a, False),
        ("t <= x.c", lambda df: df.c, True),
        ("t * 2 + 1 >= x.a / (x.g + 1)", lambda df: (df.a / (df.g + 1) - 1) / 2, False),
        ("abs(x.a - 3) < t", lambda df: abs(df.a - 3), False),
        ("x.a < t * x.g", lambda df: (df.a / df.g).where(df.g > 0), False),
        ("x.b > 0 and x.a < t * x.b", lambda df: (df.a / df.b).where(df.b > 0), False),
        ("10 - t < x.a", lambda df: 10 - df.a, False),
        ("x.a - t > t * x.g", lambda df: df.a / (df.g + 1), True),
        ("x.a > {0: 1, 1: 2, 2: 4}[x.g] * t", lambda df: df.a / 2**df.g, True),
        ("len(x.text.split()) < t", lambda df: df.text.str.split().str.len(), False),
        ("x.end - x.start > timedelta(days=t)", lambda df: (df.end - df.start) / pd.Timedelta(days=1), True),
        ("any(v > t for v in x.vs)", lambda df: df.vs.map(lambda vs: max(vs, default=np.nan)), True),
        ("sum(x[k] > t for k in 'abg') >= 2", lambda df: df[["a", "b", "g"]].median(axis=1), True),
        (
            "len([v for v in x.vs if v > t]) >= 2",
            lambda df: df.vs.map(lambda vs: sorted(vs)[-2] if len(vs) > 1 else np.nan),
            True,
        ),
    ],
)
def test_a_monotone_comparison_has_one_cut(source, critical, above, by_row, mixed, rule):
    trace, values = traced(rule(f"1 if {source} else -1", t=3.5), mixed, by_row)
    (comparison,) = trace.comparisons
    np.testing.assert_allclose(comparison.cut.critical, critical(mixed).astype(float), atol=1e-12)
    assert comparison.cut.above is above
    margin = comparison.margin(values)
    flips = np.abs(margin) > 1e-9
    np.testing.assert_array_equal(comparison.holds(values)[flips], margin[flips] > 0)


@both_tracers
@pytest.mark.parametrize(
    "source",
    [
        "abs(x.c - s) < t",
        "s * x.a + t * x.b > 20",
        "x.a < s * x.b",
        "max(s * x.a, t) / (s + x.g) >= np.log(t)",
        "math.exp(-s) * x.a ** 2 < math.sqrt(t) ** s",
        "x.c - s > t * 0",
        "x.c < s * 2",
    ],
)
def test_gradients_are_the_margins_slopes(source, by_row, numeric, rule):
    trace, values = traced(rule(source, s=2.03, t=3.07), numeric, by_row)
    (comparison,) = trace.comparisons
    for at, index in enumerate(comparison.param_indices):
        step = np.eye(2)[index] * 1e-6
        slope = (comparison.margin(values + step) - comparison.margin(values - step)) / 2e-6
        np.testing.assert_allclose(comparison.gradient(values)[:, at], np.nan_to_num(slope), atol=1e-5)


@both_tracers
@pytest.mark.parametrize(
    ("source", "literals"),
    [
        ("x.a > s or x.b > t", [((0, True),), ((1, True),)]),
        ("(x.a > s) & (x.b > t)", [((0, True), (1, True))]),
        ("not (x.a > s and x.b > t)", [((0, False),), ((1, False),)]),
        ("x.a > s or x.g == 1", [(), ((0, True),)]),
    ],
)
def test_terms_are_prime_implicants(source, literals, by_row, numeric, rule):
    trace, _ = traced(rule(f"1 if {source} else -1", s=4, t=3), numeric, by_row)
    order = sorted(range(len(trace.comparisons)), key=lambda at: trace.comparisons[at].param_indices)
    found = [tuple(sorted((order.index(at), held) for at, held in term.literals)) for term in trace.terms[1]]
    assert sorted(found) == literals


@both_tracers
def test_take_narrows_everything(by_row, numeric, rule):
    lf = rule("1 if x.c > t and x.g < 2 else 0 if abs(x.a - s) < t else -1", s=3, t=2)
    trace, values = traced(lf, numeric, by_row)
    for rows in (np.array([7, 3, 3, 99]), slice(5, 50, 2), np.empty(0, int)):
        narrow = trace.take(rows)
        np.testing.assert_array_equal(narrow.votes(values), trace.votes(values)[rows])
        np.testing.assert_array_equal(narrow.missing, numeric.c.isna().to_numpy()[rows])
        for part, whole in zip(narrow.comparisons, trace.comparisons, strict=True):
            np.testing.assert_array_equal(part.margin(values), whole.margin(values)[rows])
            np.testing.assert_array_equal(part.gradient(values), whole.gradient(values)[rows])


def test_because_quotes_the_deciding_tests():
    @soft_labeling_function(params={"peak": 140, "fewest": 2})
    def lf(x, peak, fewest):
        return 1 if x.thalach < peak and len(x.note.split()) >= fewest else -1

    notes = [f"{'chest pain ' * (at % 2 == 0)}{at}" for at in range(200)]
    trace, values = traced(lf, pd.DataFrame({"thalach": [120, 120, 150, 150] * 50, "note": notes}))
    assert [trace.because(row, values) for row in range(3)] == [
        "thalach = 120 < peak = 140 and len(note.split()) = 3 >= fewest = 2",
        "len(note.split()) = 1 < fewest = 2",
        "thalach = 150 >= peak = 140",
    ]


def test_traces_share_columns_with_each_other_but_not_with_the_frame(rule):
    df = pd.DataFrame({"a": np.arange(10.0)})
    lfs = [SoftLabelingFunction(name, lambda x, t: x.a > t, params={"t": 4}) for name in "pq"]
    parameters = ParameterSet(lfs)
    first, second = trace_rules(parameters, df)
    assert first.comparisons[0].cut.critical is second.comparisons[0].cut.critical
    df.iloc[:, 0] = 0.0
    assert first.votes(parameters.initial).sum() == 5


def test_a_shared_preprocessor_runs_once_for_each_row(numeric):
    calls = Counter()

    def counted(name):
        @preprocessor(name=name)
        def step(x):
            calls[name] += 1
            return x

        return step

    first, second = counted("first"), counted("second")
    lfs = [
        SoftLabelingFunction("soft", lambda x, t: x.a > t, pre=[first, second], params={"t": 4}),
        LabelingFunction("plain", lambda x: x.a > 1, pre=[first]),
    ]
    trace_rules(ParameterSet(lfs), numeric)
    assert calls == {"first": len(numeric), "second": len(numeric)}


def test_a_numeric_body_does_not_run_for_each_row():
    calls = []

    def body(x, t):
        calls.append(1)
        return 1 if x.a > t and x.sex == "F" else -1

    df = pd.DataFrame({"a": np.arange(5000.0), "sex": ["F", "M"] * 2500})
    traced(SoftLabelingFunction("r", body, params={"t": 4}), df)
    assert len(calls) < 50


def test_a_long_list_is_counted_without_branching(rule):
    df = pd.DataFrame({"vs": [list(range(3000)), list(range(10))]})
    trace, _ = traced(rule("1 if sum(1 for v in x.vs if v > t) >= 5 else -1", t=7), df)
    assert trace.comparisons[0].cut.critical.tolist() == [2995, 5]


def test_an_unreached_parameter_is_only_an_error_when_checked(numeric, rule):
    parameters = ParameterSet([rule("x.g == 7 and x.a > t or x.b > w[0]", t=1, w=[1, 2])])
    for df in (numeric, numeric[:1], numeric[:0]):
        (trace,) = trace_rules(parameters, df)
        assert trace.votes(parameters.initial).shape == (len(df),)
    with pytest.raises(RuleError, match=r"'rule' cannot refine 't', 'w\[1\]'.*never"):
        check_refinable(parameters, trace_rules(parameters, numeric))


@pytest.mark.parametrize(
    ("source", "value", "why"),
    [
        ("'1' in x.text[:n]", 7, "slice"),
        ("any(x.a == k for k in range(n))", 3, "range"),
        ("x.a == n", 3, "=="),
        ("x.a in n", [3], "=="),
        ("1 if n else 0", 3, "zero"),
        ("str(n) in x.text", 3, "text"),
        ("n", 1, "returned"),
        ("n in x.text", "word", "not a finite number"),
        ("x.flag == n", True, "not a finite number"),
        ("x.a > n", float("nan"), "not a finite number"),
        ("x.a > 20 - n and x.text[:n] == ''", 3, "slice"),
        ("try:\n    return len(x.text[:n]) > 3\nexcept:\n    return 0", 3, "slice"),
        ("Decimal(n) < x.a", 3, "plain number"),
        ("x.a > n and isinstance(n, int)", 3, "cannot be followed"),
        ("Decimal(x.a) * n > 9", 3, r"float\(\) on the cell"),
        ("x.end - x.start > n", pd.Timedelta(days=3), r"timedelta\(days=n\)"),
        ("x.a > n['a']", pd.Series({"a": 3}), "to_dict"),
        ("type(n) is int", 3, "cannot be followed"),
    ],
)
def test_a_parameter_that_cannot_be_refined_is_named(source, value, why, mixed, rule):
    with pytest.raises(RuleError, match=f"Rule 'rule' cannot refine 'n.*{why}"):
        traced(rule(source, n=value), mixed)


@pytest.mark.parametrize("soft", [False, True])
@pytest.mark.parametrize(
    ("source", "message"),
    [
        ("x.Age > t", "'Age' on row 'p'.*Did you mean 'age'"),
        ("x['weight'] > t", "'weight' on row 'p'.*one of: 'age', 'kind'"),
        ("{'a': 1}[x.kind] > t", "KeyError on row 'q'"),
        ("1 / (x.age - 2) > t", "ZeroDivisionError on row 'q'"),
        ("1 / (x.age - t - 1) > 0", "ZeroDivisionError on row 'q'"),
        ("if x.age <= t:\n    return 1", "row 'q'.*returned None"),
        ("0.9 if x.age > t else -1", "row 'q'.*0.9.*label="),
        ("-2 if x.age > t else -1", "row 'q'.*returned -2"),
        ("1000 if x.age > t else -1", "row 'q'.*returned 1000"),
    ],
)
def test_a_failing_rule_names_the_row_and_the_fix(source, message, soft, rule):
    lf = rule(source, t=1)
    lf = lf if soft else LabelingFunction("rule", lf._f, lf.params)
    df = pd.DataFrame({"age": [1, 2], "kind": ["a", "b"]}, index=["p", "q"])
    with pytest.raises(RuleError, match=message) as raised:
        traced(lf, df)
    assert "'rule'" in str(raised.value)


@pytest.mark.parametrize(
    ("source", "t"),
    [
        ("sum(x.a > u for u in t) > 5", list(range(30))),
        ("k = 0\nwhile x.a > t * k:\n    k += 1\nreturn min(k, 1)", 3),
    ],
)
def test_too_many_branches(source, t, numeric, rule):
    with pytest.raises(LimitError, match=r"'rule'.*1,024"):
        traced(rule(source, t=t), numeric)


@both_tracers
def test_an_empty_column_abstains_and_is_no_error(by_row, numeric, rule):
    lf = rule("1 if x.c > t or x.c - u > 0 else -1", t=1, u=2)
    trace, values = traced(lf, numeric.assign(c=np.nan), by_row)
    check_refinable(ParameterSet([lf]), [trace])
    assert (trace.votes(values) == -1).all()
    assert trace.missing.all()
