"""Active WeaSuL and Nashaat's method, and the covariance model under both."""

import numpy as np
import pytest
from scipy.special import rel_entr

from benchmarks.tasks import SYNTHETIC_STUMPS, two_clusters, vote_matrix
from warm_snorkel import LimitError, WarmError
from warm_snorkel.methods import ActiveWeaSuL, Nashaat


@pytest.fixture(scope="module")
def synthetic():
    frame, gold = two_clusters(10_000, 932)
    return vote_matrix(SYNTHETIC_STUMPS, frame), gold


def voters(accuracies, k=2, n_rows=20_000, coverage=1.0, balance=None):
    """Independent rules whose errors are spread evenly over the other classes."""
    random = np.random.default_rng(0)
    gold = random.choice(k, n_rows, p=balance)
    shape = (n_rows, len(accuracies))
    L = (gold[:, None] + (random.random(shape) > accuracies) * random.integers(1, k, shape)) % k
    return np.where(random.random(shape) < coverage, L, -1), gold


def answered(model, L, gold, count):
    model.fit(L)
    for _ in range(count):
        (row,) = model.query(1)
        model.teach({row: gold[row]})
    return model


@pytest.mark.parametrize("balance", [[0.5, 0.5], [0.7, 0.3], [0.5, 0.3, 0.2], [0.2] * 5])
def test_the_true_posterior_is_recovered_without_answers(balance):
    accuracies, k = np.array([0.9, 0.8, 0.7, 0.65, 0.6]), len(balance)
    L, _ = voters(accuracies, k, coverage=0.8, balance=balance)
    model = ActiveWeaSuL(k)
    model.fit(L, class_balance=balance)
    right = L[:, :, None] == np.arange(k)
    likelihood = np.where(right, accuracies[:, None], (1 - accuracies[:, None]) / (k - 1))
    truth = np.where(L[:, :, None] < 0, 1, likelihood).prod(axis=1) * balance
    assert abs(model.predict_proba(L) - truth / truth.sum(axis=1, keepdims=True)).mean() < 0.025


def test_a_first_rule_that_is_mostly_wrong_does_not_invert_the_labels():
    L, gold = voters([0.2, 0.85, 0.85, 0.85])
    model = ActiveWeaSuL()
    model.fit(L)
    assert (model.predict(L) == gold).mean() > 0.93


@pytest.mark.parametrize(
    "options",
    [{}, {"dependencies": [(1, 2)]}, {"dependencies": [(1, 2)], "penalty": 1, "normalize": False}],
    ids=["default", "declared", "published"],
)
@pytest.mark.slow
def test_a_typical_run_finds_the_best_label_for_each_pattern_of_its_synthetic_set(synthetic, options):
    L, gold = synthetic
    models = [answered(ActiveWeaSuL(seed=seed, **options), L, gold, 30) for seed in range(3)]
    assert np.median([(model.predict(L) == gold).mean() for model in models]) > 0.96


def test_without_the_penalty_answers_teach_nothing(synthetic):
    L, gold = synthetic
    model = answered(ActiveWeaSuL(dependencies=[(1, 2)], penalty=0), L, gold, 30)
    assert (model.predict(L) == gold).mean() < 0.9


@pytest.mark.parametrize("method", [ActiveWeaSuL, Nashaat])
@pytest.mark.parametrize("groups", [[(3, 4, 5)], [(3, 4), (5, 4)]], ids=["whole", "overlapping"])
def test_declared_copies_no_longer_outvote_better_rules(method, groups):
    L, gold = voters([0.85, 0.85, 0.85, 0.6])
    flips = np.random.default_rng(1).random((len(L), 2)) < 0.03
    L = np.column_stack([L, L[:, 3:] ^ flips])
    naive, told = method(), method(dependencies=groups)
    naive.fit(L), told.fit(L)
    assert (naive.predict(L) == gold).mean() < 0.7
    assert (told.predict(L) == gold).mean() > 0.93
    assert told.predict([[-1, -1, -1, 1, -1, -1]]).tolist() == [1]  # a joint vote that the pool lacks


def test_the_published_posterior_collapses_on_correlated_rules():
    L, gold = voters([0.9])
    L = L ^ (np.random.default_rng(1).random((len(L), 10)) < 0.1)
    L[:, 5:] = voters([0.5, 0.9])[0][:, 1:] ^ (np.random.default_rng(2).random((len(L), 5)) < 0.02)
    published, normalised = ActiveWeaSuL(normalize=False), ActiveWeaSuL()
    published.fit(L), normalised.fit(L)
    assert published.predict_proba(L)[:, 1].mean() < normalised.predict_proba(L)[:, 1].mean() - 0.05
    assert abs(normalised.predict(L).mean() - gold.mean()) < 0.02


def test_the_published_posterior_divides_by_the_share_of_rows_that_agree():
    L, _ = voters([0.9, 0.8, 0.7], coverage=0.7)
    model = ActiveWeaSuL(normalize=False)
    model.fit(L)
    rows = np.array([[-1, -1, -1], [1, -1, -1], [-1, 0, -1], [1, 0, -1], [0, 1, 1]])
    np.testing.assert_allclose(model.predict_proba(rows)[:, 1], [0.5, 0.9, 0.2, 0.69, 0.51], atol=0.05)


def test_questions_come_from_the_bucket_with_the_largest_divergence(synthetic):
    L, gold = synthetic
    patterns, bucket = np.unique(L, axis=0, return_inverse=True)
    model = ActiveWeaSuL(dependencies=[(1, 2)], penalty=1)
    model.fit(L)
    tallies, first_labels = np.zeros((6, 2)), np.eye(2)[model.predict(patterns)]
    for _ in range(4):
        known = np.where(tallies.any(axis=1, keepdims=True), tallies, first_labels)
        counts = known.sum(axis=1, keepdims=True)
        means = np.clip(known / counts, 0.01 / counts, 1 - 0.01 / counts)
        (row,) = model.query(1)
        assert bucket[row] == rel_entr(model.predict_proba(patterns), means).sum(axis=1).argmax()
        model.teach({row: gold[row]})
        tallies[bucket[row], gold[row]] += 1


def test_a_batch_takes_random_rows_from_different_buckets_and_silent_rows_last():
    L = np.repeat([[-1, -1, -1], [1, 1, 1], [0, 0, 0], [1, 0, -1]], 50, axis=0)
    firsts = set()
    for seed in range(4):
        model = ActiveWeaSuL(seed=seed)
        model.fit(L)
        assert sorted(row // 50 for row in model.query(3)) == [1, 2, 3]
        assert min(model.query(150)) == 50
        firsts.update(model.query(1))
    assert len(firsts) > 2


def test_nashaat_fits_the_overwritten_matrix():
    L, gold = voters([0.9, 0.7, 0.6, 0.6], 3, 200, coverage=0.7)
    model = answered(Nashaat(3), L, gold, 25)
    overwritten = L.copy()
    overwritten[model.answers.index] = model.answers.to_numpy()[:, None]
    fresh = Nashaat(3)
    fresh.fit(overwritten)
    np.testing.assert_allclose(model.predict_proba(L), fresh.predict_proba(L), atol=0.01)
    fresh.fit(L)
    assert abs(model.predict_proba(L) - fresh.predict_proba(L)).max() > 0.1


def test_nashaat_asks_about_the_closest_conflict_before_any_other_row():
    L, _ = voters([0.9, 0.7, 0.6, 0.6], n_rows=300, coverage=0.5)
    model = Nashaat()
    model.fit(L)
    conflicts = np.flatnonzero((L == 0).any(axis=1) & (L == 1).any(axis=1))
    margins = abs(np.diff(model.predict_proba(L))).ravel()
    assert margins[model.query(1)[0]] == margins[conflicts].min() > margins.min()
    assert sorted(model.query(len(conflicts))) == conflicts.tolist()
    model.skip(conflicts)
    assert margins[model.query(1)[0]] == margins.min()


def test_dependencies_are_rules_names_or_positions_and_survive_reordering(clusters, tmp_path):
    frame, _, rules = clusters()
    models = [
        ActiveWeaSuL(lfs=rules, dependencies=[group]) for group in (rules[:2], ["high_x0", "high_x1"], [0, 1])
    ]
    assert {model.dependencies for model in models} == {(("high_x0", "high_x1"),)}
    models[0].fit(frame)
    models[0].save(tmp_path / "model.json")
    loaded = ActiveWeaSuL(lfs=rules[::-1])
    loaded.load(tmp_path / "model.json")
    loaded.fit(frame)
    np.testing.assert_array_equal(loaded.predict_proba(frame), models[0].predict_proba(frame))


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"dependencies": [0, 1]}, "list of groups"),
        ({"dependencies": [("first", 1)]}, "'first', which is not one of the rules"),
        ({"dependencies": [(1, 3)]}, "3, which is not one of the rules"),
        ({"penalty": float("nan")}, "penalty must be"),
        ({"cardinality": 3, "normalize": False}, "two classes only"),
        ({"features": ["age"]}, "rules alone"),
    ],
)
def test_bad_settings_are_named(options, message):
    with pytest.raises(WarmError, match=message):
        ActiveWeaSuL(**options).fit([[0, 1, 1], [1, 1, 0]])


def test_a_clique_with_too_many_joint_votes_is_refused():
    with pytest.raises(LimitError, match="smaller dependencies"):
        Nashaat(dependencies=[range(20)]).fit(voters([0.6] * 20)[0])
