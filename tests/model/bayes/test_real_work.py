"""Text, curved boundaries and rare classes, from no answers to hundreds. Answers are simulated."""

import numpy as np
import pandas as pd
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from snorkel.labeling import LabelingFunction

from benchmarks.scoring import asking, fitted, interview, scores
from warm_snorkel import SoftLabelingFunction, WARMLabelModel
from warm_snorkel.simulation import accuracy, majority_vote


def above(column, threshold, voted=1, otherwise=-1):
    body = lambda x, t: voted if x[column] > t else otherwise  # noqa: E731
    return SoftLabelingFunction(f"{column} {voted}", body, params={"t": threshold})


def copied(votes):
    return [LabelingFunction(name, lambda x, name=name: x[name]) for name in votes]


def last_scores(model, df, gold, answers):
    *_, last = asking(model, df, gold, answers)
    return scores(*last, gold)


def topics(k=3, n=900, coverage=0.3, spread=1.0):
    """Vectors around one centre for each class, and a rule for each that is right on the rows it covers."""
    random = np.random.default_rng(0)
    gold = random.integers(k, size=n)
    vectors = 0.3 * random.normal(size=(k, 150))[gold] + spread * random.normal(size=(n, 150))
    is_covered = random.random(n) < coverage
    votes = {f"rule{each}": np.where(is_covered & (gold == each), each, -1) for each in range(k)}
    return pd.DataFrame({**votes, "vector": list(vectors)}), gold, copied(votes)


def test_uncovered_rows_get_their_neighbours_labels_before_any_answer():
    df, gold, lfs = topics()
    labels = fitted(WARMLabelModel(3, lfs=lfs, features=["vector"]), df).labels()
    assert np.mean(labels.label == gold) > 0.95 and set(labels.source) == {"model"}


def test_rules_for_one_class_alone_let_the_features_find_the_rest_of_it():
    df, gold, lfs = topics(k=2, coverage=0.5)
    assert np.mean(fitted(WARMLabelModel(lfs=lfs[1:], features=["vector"]), df).predict(df) == gold) > 0.9


def test_weak_features_do_not_overturn_precise_rules_that_cover_every_row():
    df, gold, lfs = topics(coverage=1, spread=4)
    model = fitted(WARMLabelModel(3, lfs=lfs, features=["vector"]), df)
    assert min(interview(model, df, gold, 15)) > 0.995


def test_the_first_answer_changes_few_labels():
    df, gold, lfs = topics(spread=2.5)
    model = fitted(WARMLabelModel(3, lfs=lfs, features=["vector"]), df)
    curve = interview(model, df, gold, 3)
    assert min(curve) > curve[0] - 0.01 and model.history.labels_changed.max() < 0.06


@pytest.mark.parametrize("k", [3, 12])
def test_exactly_right_bands_stay_right(k):
    df = pd.DataFrame({"a": np.sort(np.random.default_rng(k).uniform(0, k, 1_500))})
    gold = df.a.to_numpy(int)

    def band(each):
        body = lambda x, low, high: each if low <= x.a < high else -1  # noqa: E731
        return SoftLabelingFunction(f"band {each}", body, params={"low": each, "high": each + 1})

    model = fitted(WARMLabelModel(k, lfs=[band(each) for each in range(k)]), df)
    assert min(interview(model, df, gold, 20)) > 0.99


@pytest.mark.parametrize(
    "truth",
    [
        lambda df: df.a**2 + df.b**2 < 1.4,
        lambda df: (df.a > 0) ^ (df.b > 0),
        lambda df: np.sin(3 * df.a) > df.b,
    ],
    ids=["disc", "quadrants", "wave"],
)
def test_curved_boundaries_are_learned_beside_idle_columns(truth):
    df = pd.DataFrame(np.random.default_rng(0).normal(size=(1_500, 5)), columns=list("abcde"))
    gold = truth(df).to_numpy(int)
    model = fitted(WARMLabelModel(lfs=[above("a", 0.0, otherwise=0)], features=df.columns), df)
    assert last_scores(model, df, gold, 150)["accuracy"] > 0.93


def test_categories_interact():
    random = np.random.default_rng(0)
    df = pd.DataFrame({name: random.choice(list("xyz"), 600) for name in ("shop", "day", "till")})
    gold = (df.shop == df.day).to_numpy(int)
    rule = LabelingFunction("both x", lambda x: 1 if x.shop == x.day == "x" else -1)
    assert (
        last_scores(fitted(WARMLabelModel(lfs=[rule], features=df.columns), df), df, gold, 40)["accuracy"]
        == 1
    )


@pytest.mark.parametrize("words", [False, True])
def test_more_answers_keep_helping_past_hundreds(words, tmp_path):
    random = np.random.default_rng(0)
    df = pd.DataFrame(random.normal(size=(3_000, 3)), columns=list("abc"))
    gold = np.digitize(df.a * df.b + 0.3 * df.c, [-0.4, 0.4])
    if words:
        df["note"] = [" ".join(f"w{each}" for each in row) for row in random.integers(900, size=(3_000, 4))]
    model = fitted(WARMLabelModel(3, lfs=[above("c", 1.0, 2)], features=df.columns), df)
    curve = []
    for count in (100, 400, 401, 1_500):
        model.teach(dict(enumerate(gold[:count])))
        curve.append(np.mean(model.predict(df)[1_500:] == gold[1_500:]))
    assert curve[0] < curve[1] < curve[3] and abs(curve[2] - curve[1]) < 0.03 and curve[3] > 0.9
    model.save(tmp_path / "model.json")
    later = WARMLabelModel(lfs=[above("c", 1.0, 2)])
    later.load(tmp_path / "model.json")
    np.testing.assert_allclose(later.predict_proba(df), model.predict_proba(df), atol=1e-6)


def test_a_class_that_no_rule_votes_is_found():
    random = np.random.default_rng(0)
    gold = random.choice(4, 1_500, p=[0.4, 0.4, 0.16, 0.04])
    df = pd.DataFrame(5 * np.eye(4)[gold] + random.normal(size=(1_500, 4)), columns=list("abcd"))
    model = fitted(WARMLabelModel(4, lfs=[above("a", 3.0, 0), above("b", 3.0, 1)], features=df.columns), df)
    assert last_scores(model, df, gold, 25)["macro F1"] > 0.9


@settings(max_examples=12, deadline=None, derandomize=True)
@given(st.sampled_from([0.02, 0.1, 0.25, 0.9]), st.integers(3, 7), st.sampled_from([0.75, 0.85, 0.95]))
def test_the_balance_is_read_from_the_votes(share, n_rules, right):
    random = np.random.default_rng(n_rules)
    gold = (random.random(6_000) < share).astype(int)
    votes = np.where(random.random((6_000, n_rules)) < right, gold[:, None], 1 - gold[:, None])
    probabilities = fitted(WARMLabelModel(), votes).predict_proba(votes)
    assert accuracy(probabilities, gold) >= accuracy(majority_vote(votes, 2), gold) - 0.005
    assert probabilities[:, 1].mean() == pytest.approx(share, abs=0.05)


def test_rules_that_lean_to_one_class_are_not_taken_for_an_imbalance():
    random = np.random.default_rng(0)
    gold = random.integers(2, size=4_000)
    votes = (gold[:, None] + random.normal(size=(4_000, 5)) > 1.8).astype(int)
    model = fitted(WARMLabelModel(), votes)
    assert model.predict_proba(np.full((1, 5), -1)).tolist() == [[0.5, 0.5]]


def test_a_stated_balance_leaves_a_precise_rule_its_rare_class():
    random = np.random.default_rng(0)
    gold = (random.random(4_000) < 0.03).astype(int)
    common = np.where((gold == 0) & (random.random((3, 4_000)) < 0.4), 0, -1)
    votes = np.column_stack([*common, np.where(random.random(4_000) < np.where(gold, 0.5, 0.003), 1, -1)])
    model = fitted(WARMLabelModel(), votes, class_balance=[0.97, 0.03])
    assert model.predict(np.array([[-1, -1, -1, 1], [-1, -1, -1, -1]])).tolist() == [1, 0]


def test_costs_steer_the_questions_and_the_labels():
    random = np.random.default_rng(0)
    gold = (random.random(3_000) < 0.04).astype(int)
    df = pd.DataFrame(1.3 * gold[:, None] + random.normal(size=(3_000, 3)), columns=list("abc"))

    def cost(costs):
        model = fitted(
            WARMLabelModel(lfs=[above("a", 2.0), above("b", 2.0)], features=df.columns, costs=costs), df
        )
        last_scores(model, df, gold, 40)
        return np.mean((model.labels().label != gold) * np.where(gold, 10, 1))

    assert cost({1: 10}) < 0.85 * cost(None)


def test_a_model_file_holds_no_answered_rows_values(tmp_path):
    df = pd.DataFrame(np.random.default_rng(0).normal(size=(500, 3)), columns=list("abc"))
    model = fitted(WARMLabelModel(lfs=[above("a", 0.0)], features=df.columns), df)
    interview(model, df, (df.a * df.b > 0).to_numpy(int), 20)
    (centres,) = (
        term.radial.centres for term in model._estimate().predictor.terms if hasattr(term, "radial")
    )
    steps = centres / (0.25 * model._estimate().priors.process.spreads)
    np.testing.assert_allclose(steps, steps.round(), atol=1e-3)
