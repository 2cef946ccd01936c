"""Neither the order of the rows nor that of the rules changes what is learned or asked."""

import dask.dataframe as dd
import numpy as np
import pandas as pd
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from snorkel.labeling import LabelingFunction

from tests.model.clinic import FEATURES, fitted, interview, noisy_votes, patients, rules, score_rule
from warm_snorkel import SoftLabelingFunction, WARMLabelModel, simulation
from warm_snorkel.methods import ASTRA, IWS, ActiveWeaSuL, Nashaat, Snuba, WeaSEL

few = settings(max_examples=3, deadline=None, derandomize=True, database=None)
seeds = st.integers(0, 2**16)
MODELS = {
    "bayes": lambda lfs: WARMLabelModel(lfs=lfs, features=FEATURES),
    "paper": lambda lfs: WARMLabelModel(lfs=lfs, method="paper"),
    "random": lambda lfs: WARMLabelModel(lfs=lfs, acquisition="random", seed=3),
    "entropy": lambda lfs: WARMLabelModel(lfs=lfs, acquisition="entropy"),
    "active weasul": lambda lfs: ActiveWeaSuL(lfs=lfs, dependencies=[("racing", "cool")]),
    "nashaat": lambda lfs: Nashaat(lfs=lfs),
    "astra": lambda lfs: ASTRA(lfs=lfs, features=FEATURES, rounds=0),
}


def branching(x, limit):
    for column in ("pulse", "age") if x.ward == "pain" else ("age", "pulse"):
        if x[column] * limit > 70 + limit**2:
            return int(column == "pulse")
    return -1


def all_rules():
    return [*rules(), score_rule(), SoftLabelingFunction("branching", branching, params={"limit": 0.9})]


def shuffled(items, seed):
    return [items[at] for at in np.random.default_rng(seed).permutation(len(items))]


@pytest.mark.parametrize("build", MODELS.values(), ids=MODELS)
@settings(few, max_examples=2)
@given(seed=seeds)
@pytest.mark.slow
def test_the_same_questions_and_model_in_any_order(build, seed):
    df, gold = patients(150, seed=seed)
    first, second = build(all_rules()), build(shuffled(all_rules(), seed))
    first.fit(df, n_epochs=5)
    second.fit(df.sample(frac=1, random_state=seed), n_epochs=5)
    for _ in range(2):
        rows = first.query(3)
        assert rows == second.query(3)
        for model in (first, second):
            model.teach({row: gold[row] for row in rows})
    np.testing.assert_allclose(first.predict_proba(df), second.predict_proba(df), atol=1e-6)
    assert sorted(map(repr, first.lfs)) == sorted(map(repr, second.lfs))
    if isinstance(first, WARMLabelModel):
        assert first.audit_sample(9) == second.audit_sample(9)


def test_weasel_and_rule_discovery_in_any_order(df, gold):
    def results(frame, lfs):
        weasel, snuba = WeaSEL(lfs=lfs, features=FEATURES, steps=10), Snuba(lfs=lfs, features=FEATURES)
        iws = IWS(lfs=lfs, features=FEATURES)
        for each in (weasel, snuba, iws):
            each.fit(frame)
        snuba.teach(dict(enumerate(gold[:20])))
        return weasel.predict_proba(df).tolist(), snuba.source(), iws.query(4)

    assert results(df, rules()) == results(df.sort_values("pulse"), rules()[::-1])


@pytest.mark.parametrize("n_rows", [300, 25_000])
@pytest.mark.parametrize("has_twins", [False, True])
def test_a_renumbered_frame_learns_the_same(n_rows, has_twins):
    df, gold = patients(n_rows)
    df = df.round(-1) if has_twins else df
    order = np.argsort(gold, kind="stable")
    first, second = fitted(df), fitted(df.iloc[order].reset_index(drop=True))
    first.teach(dict(enumerate(gold[:12])))
    second.teach(dict(zip(np.argsort(order)[:12].tolist(), gold, strict=False)))
    np.testing.assert_allclose(first.predict_proba(df), second.predict_proba(df), atol=1e-6)
    assert first.changes().equals(second.changes())


@pytest.mark.parametrize("build", [WARMLabelModel, ActiveWeaSuL, Nashaat])
@few
@given(seed=seeds, n_rows=st.sampled_from([200, 21_000]), coverage=st.sampled_from([0.3, 1.0]))
def test_a_matrix_learns_the_same_in_any_order(build, seed, n_rows, coverage):
    L, gold = noisy_votes([0.6, 0.7, 0.8, 0.8], n_rows, coverage=coverage, seed=seed)
    L = np.column_stack([L, np.roll(L[:, 0], 1)])  # the same counts as the first column
    rows, columns = shuffled(range(n_rows), seed), shuffled(range(5), seed)
    first, second, precision = build(), build(), np.linspace(0.6, 0.8, 5)
    first.fit(L, prec_init=precision)
    second.fit(L[rows][:, columns], prec_init=precision[columns])
    first.teach(dict(enumerate(gold[:8])))
    second.teach(dict(zip(np.argsort(rows)[:8].tolist(), gold, strict=False)))
    np.testing.assert_allclose(first.predict_proba(L), second.predict_proba(L[:, columns]), atol=1e-9)
    np.testing.assert_allclose(first.get_weights()[columns], second.get_weights(), atol=1e-9)


def test_a_large_dask_frame_in_any_order_and_partitioning():
    df, gold = patients(22_000)
    df = df.assign(pulse=df.pulse.round(-1), fever=df.fever.round())
    on_pandas = interview(fitted(df), gold, 2)
    on_dask = interview(fitted(dd.from_pandas(df.sort_values("age"), npartitions=3, sort=False)), gold, 2)
    assert on_dask.answers.equals(on_pandas.answers)
    assert on_dask.audit_sample(5) == on_pandas.audit_sample(5)
    np.testing.assert_allclose(on_dask.predict_proba(df), on_pandas.predict_proba(df), atol=1e-5)


def test_the_sample_keeps_repeated_rows_in_proportion():
    flags = np.repeat([0, 1, 2], [45_000, 4_500, 500])
    rule = SoftLabelingFunction("high", lambda x, t: int(x.flag > t), params={"t": 0.5})
    counts = fitted(pd.DataFrame({"flag": flags}), lfs=[rule]).compared_values("high", "t").value_counts()
    np.testing.assert_allclose(counts.sort_index(), [18_000, 1_800, 200], atol=1)


def test_a_table_sorted_by_class_is_asked_about_both_classes():
    df = pd.DataFrame({"silent": np.zeros(1_000)})
    rows = fitted(df, lfs=[LabelingFunction("never", lambda x: -1)]).query(40)
    assert 10 < sum(row < 500 for row in rows) < 30


def test_random_tie_breaks_follow_the_label(df):
    model = fitted(df, lfs=[LabelingFunction("never", lambda x: -1)])
    forward, backward = (model.predict(each, tie_break_policy="random") for each in (df, df[::-1]))
    assert (forward == backward[::-1]).all() and set(forward) == {0, 1}


def test_the_active_learning_peer_in_any_order(df, gold):
    columns, order = simulation.design_matrix(df[["age", "smoker"]]), np.argsort(gold)
    *_, (_, first) = simulation.active_learning(columns, gold, 2, 6)
    *_, (_, second) = simulation.active_learning(columns[order], gold[order], 2, 6)
    np.testing.assert_allclose(first[order], second)
