"""Comparisons over arrays are exact at any values, with no branch for each element."""

from collections import Counter

import numpy as np
import pandas as pd
import pytest

from warm_snorkel import LimitError, RuleError, SoftLabelingFunction
from warm_snorkel.rules import ParameterSet, best_settings, breakpoints, trace_rules

LONG = 1_100  # past the limit of branches


@pytest.fixture(scope="module")
def signals():
    rng = np.random.default_rng(0)
    n = 12
    start = pd.Timestamp("2024-01-01")
    waves = [rng.normal(0, scale, LONG) for scale in rng.uniform(0.3, 1.5, n)]
    ragged = [rng.integers(0, 9, k) / 2 for k in [0, 1, 2, 30, 60, 1_200, 1_100, 9, 40, 3, 1_050, 17]]
    times = [start + pd.to_timedelta(np.sort(rng.integers(0, k * 600, LONG)), "min") for k in range(1, n + 1)]
    return pd.DataFrame(
        {
            "w": waves,
            "single": [wave.astype(np.float32) for wave in waves],
            "whole": [(wave * 2).astype(np.int16) for wave in waves],
            "holes": [np.where(rng.random(LONG) < 0.01 * (at % 2), np.nan, w) for at, w in enumerate(waves)],
            "channels": [wave.reshape(4, -1) for wave in waves],
            "ragged": ragged,
            "psd": [rng.gamma(2, scale, LONG) for scale in rng.uniform(0.3, 1.5, n)],
            "times": [each.to_numpy() for each in times],
            "start": start,
            "a": rng.integers(0, 5, n),
        }
    )


BAND = "f = np.arange(1100) / 100\nm = (f >= s) & (f < t)\nreturn "
SERIES = "v = pd.Series(x.holes)\nreturn "


@pytest.mark.parametrize(
    ("source", "params"),
    [
        ("np.any(x.w > t)", {"t": 2.5}),
        ("np.all(x.holes < t)", {"t": 2.5}),
        ("any(x.holes >= t)", {"t": 2.5}),
        ("all(t >= x.single)", {"t": 2.5}),
        ("(~(x.holes > t)).all()", {"t": 2.5}),
        ("(x.whole >= t).any()", {"t": 5}),
        ("(np.abs(x.channels) > t).any()", {"t": 2.5}),
        ("np.any(x.w > t * x.a)", {"t": 1}),
        ("np.any(np.abs(x.w - s) > t)", {"s": 0.1, "t": 3}),
        ("np.all((x.w > s) & (x.w <= t))", {"s": -3, "t": 3}),
        ("np.any((x.w < s) | (x.w > t))", {"s": -3, "t": 3}),
        ("np.any(np.logical_and(x.w > s, x.w < t))", {"s": 2, "t": 2.1}),
        ("np.all((x.holes < s) | (x.holes > t))", {"s": 2, "t": 2.1}),
        ("(x.w > t).sum() >= 30", {"t": 1.5}),
        ("sum(x.holes > t) == 0", {"t": 2}),
        ("np.count_nonzero(x.single > t) > s", {"t": 1.5, "s": 30}),
        ("np.mean(x.holes > t) > s", {"t": 1, "s": 0.1}),
        ("100 * float((x.w > t).mean()) > s", {"t": 1, "s": 10}),
        ("sum(v > t for v in x.w) / len(x.w) > s", {"t": 1, "s": 0.1}),
        ("math.log((x.w > t).sum() + 1) > s", {"t": 1, "s": 4.5}),
        ("np.sqrt(np.mean(x.w > t)) > s", {"t": 1, "s": 0.3}),
        ("round((x.w > t).mean(), 1) >= s", {"t": 1, "s": 0.15}),
        ("np.float64(3) < (x.w > t).sum().item() // 10", {"t": 1.5}),
        ("(x.w > s).sum() > 2 * (x.w < t).sum()", {"s": 1, "t": -1.2}),
        ("len(x.ragged) > 0 and np.mean((x.ragged >= s) & (x.ragged < t)) > 0.3", {"s": 1, "t": 2.5}),
        ("(~(x.ragged > t)).sum() > s", {"t": 2, "s": 10}),
        ("len(np.where(x.w > t)[0]) > 30", {"t": 1.5}),
        ("np.diff((x.w > t).astype(int)).clip(0).sum() > 50", {"t": 1}),
        ("m = x.w > t\nreturn (m[1:] & ~m[:-1]).sum() > 50", {"t": 1}),
        ("np.where(x.w > t, x.w, 0).sum() > 100", {"t": 1}),
        ("np.clip(x.w, -t, t).var() > 0.5", {"t": 1}),
        ("len(x.w[x.w > t]) > 30", {"t": 1.5}),
        ("x.w[x.w > t].mean() > 2.3", {"t": 2}),
        ("v = x.w[x.w > s]\nreturn v.size > 0 and (v < t).mean() > 0.5", {"s": 1, "t": 1.4}),
        *(
            (BAND + source, {"s": 2, "t": 4.5})
            for source in (
                "x.psd[m].sum() > 400",
                "np.sum(x.psd * m) / x.psd.sum() > s / 8.8",
                "x.psd[m].mean() > x.psd[~m].mean()",
                "max(x.psd[m]) > 6",
                "x.psd[np.where(m)].min() > 0.04",
                "np.median(x.psd[m]) > 1.5",
                "np.std(x.psd[m]) > 1.2",
                "np.trapezoid(x.psd[m], f[m]) > 4",
                "np.trapezoid(x.psd[~m], dx=0.01) > 14",
                "np.log10(np.square(x.single[m]).sum()) > 2.2",
                "np.any(x.w[m] > t / 2)",
            )
        ),
        ("np.any(x.channels > t, axis=1).sum() >= 2", {"t": 2}),
        ("np.mean(x.channels > t, axis=-1).max() > s", {"t": 1, "s": 0.15}),
        ("np.any(np.abs(x.channels) > t * x.channels.std(axis=1, keepdims=True))", {"t": 3.3}),
        ("(x.channels > t)[0].sum(axis=0) > 20", {"t": 1}),
        ("np.nanmean(x.holes[x.psd > t]) > 0", {"t": 1}),
        (
            "f = np.arange(275)\nreturn (x.channels ** 2)[:, (f >= s) & (f < t)].sum() > 200",
            {"s": 20, "t": 80},
        ),
        ("return (x.channels ** 2)[..., np.arange(275) < t].mean(axis=1).max() > 1", {"t": 80}),
        (SERIES + "v.between(s, t).mean() > 0.7", {"s": -1, "t": 1}),
        (SERIES + "v.between(s, t, inclusive='neither').all()", {"s": -3, "t": 3}),
        (SERIES + "v[v.index < t].sum() > 0", {"t": 500}),
        (SERIES + "v.loc[v > t].std() > 0.3", {"t": 0.5}),
        (
            "d = pd.DataFrame({'w': x.w, 'p': x.psd})\nreturn d[d.w > t].p.sum() > 50 > len(d[d.w > 2 * t])",
            {"t": 1},
        ),
        ("(x.times < x.start + timedelta(hours=t)).sum() > 200", {"t": 10}),
        ("np.any(np.diff(x.times) > pd.Timedelta(minutes=t))", {"t": 25}),
        ("(pd.Series(x.times) - x.start <= timedelta(hours=t)).mean() > s", {"t": 10, "s": 0.2}),
        ("pd.Series(x.times).between(x.start, x.start + timedelta(hours=t)).sum() > 200", {"t": 10}),
        ("x.w[x.times > x.start + t * np.timedelta64(1, 'h')].sum() > 0", {"t": 5}),
    ],
)
def test_array_comparisons_are_exact_anywhere(source, params, signals, rule):
    lf = rule(source, **params)
    parameters = ParameterSet([lf])
    with pytest.warns() if "[x.w > t].mean" in source else np.errstate():
        (trace,) = trace_rules(parameters, signals)
        seen = set()
        for factor in (1, 0.5, 0.83, 1.4, 2):
            values = parameters.initial * factor
            expected = [int(parameters.refined(values)[0](row)) for row in signals.itertuples()]
            assert trace.votes(values).tolist() == expected
            assert trace.take(np.array([5, 2])).votes(values).tolist() == [expected[5], expected[2]]
            seen.update(expected)
    assert len(seen) > 1
    assert len(trace.comparisons) <= 4
    assert all(np.isfinite(each.gradient(parameters.initial)).all() for each in trace.comparisons)
    assert isinstance(trace.because(3, parameters.initial), str)


@pytest.mark.parametrize(
    ("source", "critical"),
    [
        ("np.any(x.w > t)", np.max),
        ("np.all(x.w > t)", np.min),
        ("(x.w > t).sum() > 2", lambda w: np.sort(w)[-3]),
    ],
)
def test_one_threshold_on_an_array_is_solved(source, critical, signals, rule):
    (trace,) = trace_rules(ParameterSet([rule(f"1 if {source} else -1", t=2)]), signals)
    (comparison,) = trace.comparisons
    assert comparison.cut.critical.tolist() == signals.w.map(critical).tolist()


def test_a_body_runs_a_few_times_for_each_row_however_long_its_array(signals):
    calls = Counter()

    def body(x, low, high, share):
        calls[x.name] += 1
        return 1 if np.mean((x.w > low) & (x.w < high)) > share else -1

    lf = SoftLabelingFunction("r", body, params={"low": -1, "high": 1, "share": 0.7})
    trace_rules(ParameterSet([lf]), signals)
    assert max(calls.values()) <= 4


def test_a_band_and_its_threshold_are_found_together(rule):
    rng = np.random.default_rng(1)
    psd = rng.gamma(2, 1, (300, 40))
    power = psd[:, 10:14].sum(axis=1)
    truth = power > np.median(power)
    lf = rule("f = np.arange(40)\nreturn int(x.psd[(f >= s) & (f < t)].sum() > u)", s=20, t=35, u=30)
    parameters = ParameterSet([lf])
    traces = trace_rules(parameters, pd.DataFrame({"psd": list(psd)}))
    assert breakpoints(traces, 0, parameters.initial).tolist() == list(range(40))
    values = best_settings(traces, np.array([~truth, truth]) - 0.5, parameters.initial, parameters)
    assert np.ceil(values[:2]).tolist() == [10, 14]
    assert np.mean(traces[0].votes(values) == truth) > 0.98


@pytest.mark.parametrize("seed", [2, 4])
def test_a_band_is_found_when_one_edge_moves_the_other_between_its_steps(rule, seed):
    rng = np.random.default_rng(seed)
    psd = rng.gamma(2, 1, (60, 100))
    truth = psd[:, 10:14].sum(axis=1) + rng.normal(0, 2, 60) > 8
    lf = rule("f = np.arange(100)\nreturn int(x.psd[(f >= s) & (f < t)].sum() > u)", s=20, t=35, u=30)
    parameters = ParameterSet([lf])
    traces = trace_rules(parameters, pd.DataFrame({"psd": list(psd)}))
    values = best_settings(traces, np.array([~truth, truth]) - 0.5, parameters.initial, parameters)
    assert np.mean(traces[0].votes(values) == truth) > 0.7


def test_a_row_may_look_itself_up_in_a_long_table(same_as_snorkel):
    rng = np.random.default_rng(2)
    events = pd.DataFrame({"id": rng.integers(0, 9, 3_000), "hours": rng.uniform(0, 50, 3_000)})

    def busy(x, events, since):
        return int(len(events[(events.id == x.id) & (events.hours > since)]) > 260)

    lf = SoftLabelingFunction("busy", busy, resources={"events": events}, params={"since": 10})
    (comparison,) = same_as_snorkel(lf, pd.DataFrame({"id": range(9)}), [12]).comparisons
    assert comparison.mask_parameters == (0,)


def test_a_short_array_may_go_into_any_function(signals, rule, same_as_snorkel):
    same_as_snorkel(rule("np.convolve(x.w[:30] > t, np.ones(2), 'valid').max() > 1", t=0.5), signals, [1.0])


def test_a_long_array_that_cannot_be_followed_says_what_to_write(signals, rule):
    lf = rule("np.convolve(x.w > t, np.ones(2), 'valid').max() > 1", t=2.0)
    with pytest.raises(RuleError, match=r"numpy\.convolve.*'t': Param\(2.0, bounds=\(1.0, 4.0\)\)"):
        trace_rules(ParameterSet([lf]), signals)


def test_too_many_numbers_under_a_mask_are_refused_before_all_rows_run(monkeypatch):
    monkeypatch.setattr("warm_snorkel.rules.tracing.rowwise.MAX_ARRAY_CELLS", 1_000_000)
    waves, seen = np.lib.stride_tricks.sliding_window_view(np.arange(10_000.0), LONG), set()

    def loud(x, t):
        seen.add(x.name)
        return int(x.w[x.w > t].sum() > 5)

    lf = SoftLabelingFunction("loud", loud, params={"t": 2.0})
    with pytest.raises(LimitError, match="rows times the longest"):
        trace_rules(ParameterSet([lf]), pd.DataFrame({"w": list(waves)}))
    assert len(seen) < len(waves) / 2


@pytest.mark.parametrize(
    ("source", "first", "other"),
    [
        ("(v - t).clip(lower=0).sum() > 2", 9, 4),
        ("(t - v).clip(upper=0).sum() < -2", 9, 4),
        ("np.nanstd(v * t) > 2.02", 0.5, 1),  # 2 by NumPy's divisor, and 2.05 by that of pandas
        ("np.average(v.where(v > 0) * t) > 10", 1, 9),
    ],
)
def test_a_series_keeps_the_meaning_of_each_call(source, first, other, rule, same_as_snorkel):
    """The body agrees with a wrong reading at the first value, so only another one shows it."""
    frame = pd.DataFrame({"v": [pd.Series([0.0, 4.0] * 10), pd.Series([-10.0, 8.0] * 10)], "note": "a"})
    same_as_snorkel(rule(f"v = x.v\nreturn int({source})", t=first), frame, [other])
