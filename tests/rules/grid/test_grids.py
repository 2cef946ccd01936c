"""Parameters that cannot be traced are run at a grid of values, and are exact there."""

import pickle
from collections import Counter

import numpy as np
import pandas as pd
import pytest
import torch
from scipy import signal

from warm_snorkel import LimitError, Param, RuleError, SoftLabelingFunction
from warm_snorkel.rules import ParameterSet, allowed_values, best_settings, snapped, trace_rules
from warm_snorkel.rules.graph.concat import join_traces


@pytest.fixture(scope="module")
def waves():
    rng = np.random.default_rng(0)
    n = 20
    w = [np.sin(f * np.arange(64)) + rng.normal(0, 0.3, 64) for f in rng.uniform(0.1, 2, n)]
    return pd.DataFrame({"w": w, "a": rng.integers(0, 6, n), "b": rng.normal(3, 2, n)})


def filtered(x, edge, share):
    low = signal.sosfilt(signal.butter(4, edge, fs=128, output="sos"), x.w)
    low *= 2  # in place, which must not spoil a remembered result
    return 1 if low.var() / x.w.var() > share else 0


def scored(x, n, w):
    return torch.sigmoid(w * float(np.mean(x.w[:n])))


@pytest.mark.parametrize(
    ("source", "label", "params"),
    [
        (filtered, None, {"edge": Param(20.0, bounds=(0, 64)), "share": 2}),
        ("x.w[:n].mean() > t", None, {"n": Param(8, bounds=(2, 40)), "t": 0.1}),
        ("x.w[:n].max() > 1.2", None, {"n": Param(8, choices=[0, 4, 8, 48])}),
        ("np.percentile(x.w, q) > 0.5 and x.b > t", None, {"q": Param(70.0, bounds=(0, 100)), "t": 2}),
        (
            "x.w[n[0] : n[1]].std() > t * x.b + u",
            None,
            {"n": Param([2, 8], choices=[2, 8, 9]), "t": 0.1, "u": 0.2},
        ),
        (
            "x.w[slice(*n)].mean() > t",
            None,
            {"n": Param((0, 8), choices=[(0, 8), (8, 16), (3, 5)]), "t": 0.1},
        ),
        ("any(x.a == k for k in range(n))", None, {"n": Param(3, bounds=(0, 6))}),
        ("x[c] > t", None, {"c": Param("b", choices=["a", "b"]), "t": 3}),
        ("f(x.w) > 0.0", None, {"f": Param(np.mean, choices=[np.median, np.mean])}),
        (
            "x.w[:n][-1] > 0 or up",
            None,
            {"n": Param(None, choices=[4, None]), "up": Param(False, choices=[True, False])},
        ),
        ("x.b > t", None, {"t": Param(0.3, choices=np.arange(0, 5, 0.1))}),
        ("np.convolve(x.w > t, np.ones(3)).max() > 2", None, {"t": Param(0.5, bounds=(0, 1))}),
        ("np.mean(x.w[:n] > t) > u", None, {"n": Param(8, choices=[8, 32]), "t": 0.5, "u": 0.3}),
        ("np.mean(x.w[:n] > 0.5)", 1, {"n": Param(8, choices=[2, 4, 8])}),
        (scored, 1, {"n": Param(8, bounds=(2, 12)), "w": 2.0}),
    ],
)
def test_votes_are_exact_at_every_point(source, label, params, waves, rule):
    lf = (
        SoftLabelingFunction("rule", source, params=params, label=label)
        if callable(source)
        else rule(source, label, **params)
    )
    parameters = ParameterSet([lf])
    (whole,) = trace_rules(parameters, waves)
    pieces = join_traces([trace_rules(parameters, waves[at : at + 7])[0] for at in range(0, 20, 7)])
    grid, seen = whole.grid, set()
    assert grid.points[0].tolist() == parameters.initial[list(grid.param_indices)].tolist()
    for point in grid.points:
        values = parameters.initial * 1.1
        values[list(grid.param_indices)] = point
        (refined,) = parameters.refined(values)
        expected = [int(refined(row)) for _, row in waves.iterrows()]
        assert whole.votes(values).tolist() == pieces.votes(values).tolist() == expected
        assert pickle.loads(pickle.dumps(whole.take(slice(3, 6)))).votes(values).tolist() == expected[3:6]
        seen.add(tuple(expected))
    assert len(seen) > 1


def test_a_bounded_parameter_that_can_be_traced_stays_continuous(waves, rule):
    parameters = ParameterSet(
        [rule("x.w[:n].mean() > t", n=Param(8, bounds=(2, 10)), t=Param(0.1, bounds=(0, 1)))]
    )
    traces = trace_rules(parameters, waves)
    assert allowed_values(traces, 0, parameters.initial).tolist() == list(range(2, 11))
    assert allowed_values(traces, 1, parameters.initial) is None
    assert snapped(traces, np.array([4.4, 0.123])).tolist() == [4, 0.123]


def test_several_parameters_do_not_need_every_combination(waves):
    seen = Counter()

    def body(x, a, b, c, d):
        seen[a, b, c, d] += 1
        return int(x.w[a : a + b].sum() > x.w[c : c + d].sum())

    params = {name: Param(5, choices=range(1, 11)) for name in "abcd"}
    parameters = ParameterSet([SoftLabelingFunction("r", body, params=params)])
    traces = trace_rules(parameters, waves[:3])
    assert len(seen) == 256
    assert allowed_values(traces, 2, parameters.initial).tolist() == list(range(1, 11))
    assert tuple(snapped(traces, np.array([1.2, 9, 2, 7.7]))) in seen


def test_rules_that_share_a_parameter_agree_on_its_points(waves, rule):
    shared = Param(5, choices=range(1, 30))
    lfs = [
        SoftLabelingFunction(
            name, lambda x, n, m: int(x.w[n] > x.w[m]), params={"n": shared, "m": Param(9, choices=range(30))}
        )
        for name in "pq"
    ]
    parameters = ParameterSet(lfs)
    traces = trace_rules(parameters, waves)
    values = snapped(traces, np.array([20.3, 2, 27]))
    for trace, lf in zip(traces, parameters.refined(values), strict=True):
        assert trace.votes(values).tolist() == [lf(row) for row in waves.itertuples()]


def test_a_window_and_its_threshold_are_found_together(rule):
    w = np.random.default_rng(2).random((200, 40))
    truth = w[:, :30].sum(axis=1) > 15
    parameters = ParameterSet([rule("int(x.w[:n].sum() > t)", n=Param(8, bounds=(2, 32)), t=4)])
    traces = trace_rules(parameters, pd.DataFrame({"w": list(w)}))
    window, limit = best_settings(traces, np.array([~truth, truth]) - 0.5, parameters.initial, parameters)
    assert window == 30
    assert limit == pytest.approx(15, abs=0.1)


def test_a_costly_call_that_no_parameter_reaches_runs_once_for_each_row(waves, monkeypatch):
    calls = []

    def welch(w):
        calls.append(1)
        return np.abs(np.fft.rfft(w))

    welch.__module__ = "scipy.signal"
    welch.__code__ = welch.__code__.replace(co_filename=signal.__file__)
    monkeypatch.setattr(
        signal,
        "welch",
        type(welch)(welch.__code__, {"np": np, "__name__": "scipy.signal"}, closure=welch.__closure__),
    )
    params = {"n": Param(8, choices=range(1, 31)), "t": 5}
    lf = SoftLabelingFunction("r", lambda x, n, t: int(signal.welch(x.w)[:n].max() > t), params=params)
    trace_rules(ParameterSet([lf]), waves)
    assert len(calls) <= 3 * len(waves)


@pytest.mark.parametrize(
    ("params", "rows", "message"),
    [
        ({"n": Param(5, choices=range(10**9))}, 5, "1,000,000,000 choices for 'n'.*1,024"),
        ({"n": Param([5] * 40, bounds=(1, 32))}, 5, "values or more.*1,024"),
        ({"n": Param(5, choices=range(1_000))}, 30_000, "30,000,000 runs.*20,000,000"),
    ],
)
def test_too_large_a_grid_is_refused(params, rows, message, rule):
    with pytest.raises(LimitError, match=message):
        trace_rules(
            ParameterSet([rule("len('abc'[: np.ravel(n)[0]] if x.a else str(n)) > 1", **params)]),
            pd.DataFrame({"a": np.zeros(rows)}),
        )


@pytest.mark.parametrize(
    ("value", "message"),
    [
        (8, r"'n': Param\(8, bounds=\(4, 16\)\) or Param\(8, choices=\[4, 8, 16\]\)"),
        (Param(8, bounds=(1, None)), "finite bounds or choices"),
        ("mean", r"Param\('mean', choices=\['mean', \.\.\.\]\)"),
    ],
)
def test_without_bounds_or_choices_the_error_says_to_add_them(value, message, waves, rule):
    with pytest.raises(RuleError, match=message):
        trace_rules(ParameterSet([rule("np.percentile(x.w, n) > 0", n=value)]), waves)


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"choices": [1, 2]}, "not among"),
        ({"choices": ["a"]}, "not among"),
        ({"choices": (n for n in (1, 2))}, r"not among choices=\[1, 2\]"),
        ({"choices": []}, "not among"),
        ({"choices": "345"}, "not a list"),
        ({"choices": [3], "bounds": (0, 5)}, "both"),
    ],
)
def test_bad_choices(options, message):
    with pytest.raises(RuleError, match=message):
        Param(3, **options)
