"""What the default method gains from answers, which are simulated from gold labels."""

import numpy as np
import pandas as pd
import pytest
import torch
from sklearn.datasets import load_digits

from benchmarks import shapes, tasks
from benchmarks.scoring import fitted, interview
from warm_snorkel import Param, SoftLabelingFunction, WARMLabelModel
from warm_snorkel.datasets import breast_cancer_rules as demo_rules
from warm_snorkel.datasets import demo_table
from warm_snorkel.simulation import accuracy, majority_vote


def above(column, threshold, otherwise=0, name=None):
    body = lambda x, t: 1 if x[column] > t else otherwise  # noqa: E731
    return SoftLabelingFunction(name or f"{column} > {threshold}", body, params={"t": threshold})


@pytest.fixture(scope="module")
def tumours():
    table = demo_table()
    return table.drop(columns="diagnosis"), (table.diagnosis == "malignant").to_numpy(int)


@pytest.mark.parametrize("name", shapes.GENERATED)
@pytest.mark.slow
def test_true_thresholds_are_found_in_every_shape(name):
    shape = shapes.generated(name, seed=1)
    model = fitted(WARMLabelModel(shape.cardinality, lfs=shape.rules), shape.frame)
    assert interview(model, shape.frame, shape.gold, 40)[-1] > 0.97
    changes = model.changes()
    truth = changes.parameter.map(shape.truth)
    assert (abs(changes.after - truth) / abs(changes.before - truth)).median() < 0.15


def test_thirty_answers_mend_rough_rules_and_features_add_more(tumours):
    df, gold = tumours

    def curve(answers, **options):
        return interview(fitted(WARMLabelModel(lfs=demo_rules.lfs, **options), df), df, gold, answers)

    rules_alone = curve(30)
    assert rules_alone[0] < 0.7 and rules_alone[-1] > 0.95
    assert curve(30, features=df.columns)[-1] > max(rules_alone[-1], 0.97)


@pytest.mark.slow
def test_a_tenth_of_wrong_answers_does_little_harm(tumours):
    df, gold = tumours
    accuracies = []
    for seed in range(5):
        model = fitted(WARMLabelModel(lfs=demo_rules.lfs, features=df.columns), df)
        accuracies.append(interview(model, df, gold, 40, wrong=0.1, seed=seed)[-1])
    assert np.mean(accuracies) > 0.93
    assert (model.answers != gold[model.answers.index]).any()


def test_a_threshold_outside_the_data_comes_back():
    df = pd.DataFrame({"a": np.random.default_rng(0).lognormal(size=500)})
    gold = (df.a > 1.5).to_numpy(int)
    for guess in (-40, 1e6):
        model = fitted(WARMLabelModel(lfs=[above("a", guess)]), df)
        interview(model, df, gold)
        assert model.lfs[0].params["t"] == pytest.approx(1.5, abs=0.1)


@pytest.mark.parametrize("seed", [0, 3])
def test_a_rare_class_far_beyond_the_guess_is_not_taken_for_slips(seed):
    df = pd.DataFrame({"a": np.random.default_rng(seed).normal(50, 10, 1_500)})
    model = fitted(WARMLabelModel(lfs=[above("a", 55.0, -1)]), df)
    interview(model, df, (df.a > 71).to_numpy(int))
    assert model.lfs[0].params["t"] == pytest.approx(71, abs=1.5)


def test_a_band_that_misses_its_class_altogether_moves_onto_it():
    df = pd.DataFrame({"a": np.random.default_rng(0).normal(50, 10, 500)})
    body = lambda x, low, high: 1 if low < x.a < high else -1  # noqa: E731
    model = fitted(
        WARMLabelModel(lfs=[SoftLabelingFunction("band", body, params={"low": 30, "high": 42})]), df
    )
    model.teach(df.a.between(48, 62).astype(int)[:60])
    assert model.lfs[0].params == pytest.approx({"low": 48, "high": 62}, abs=2)


@pytest.mark.parametrize(
    ("score", "guess"),
    [
        (lambda x, t: torch.sigmoid((x.a - t) / 100), 40.0),
        (lambda x, t: torch.sigmoid((x.a - t) * 20), 65.0),
        (lambda x, t: torch.sigmoid(x.a - t), 150.0),
        (lambda x, t: torch.exp(-((x.a - t) ** 2) / 100), 45.0),
    ],
    ids=["flat", "steep", "outside the data", "bell"],
)
def test_a_score_is_refined_however_steep(score, guess):
    df = pd.DataFrame({"a": np.random.default_rng(0).normal(50, 10, 500)})
    truth = SoftLabelingFunction("s", score, params={"t": 54.0}, label=1)
    gold = (df.apply(truth, axis=1) == 1).to_numpy(int)
    model = fitted(WARMLabelModel(lfs=[SoftLabelingFunction("s", score, params={"t": guess}, label=1)]), df)
    assert interview(model, df, gold)[-1] > 0.98
    assert model.lfs[0].params["t"] == pytest.approx(54, abs=max(1, 0.03 * abs(guess - 54)))


def test_the_weights_of_a_long_score_are_mended_together_within_their_bounds(tumours):
    df, gold = tumours
    df = ((df - df.mean()) / df.std()).iloc[:, :12]

    def risk(x, w, offset):
        return torch.sigmoid(sum(w[at] * x[column] for at, column in enumerate(df.columns)) - offset)

    params = {"w": Param([0.02, 1.0] * 6, bounds=(0, 2)), "offset": 6.0}
    lfs = [SoftLabelingFunction("risk", risk, params=params, label=1)]
    model = fitted(WARMLabelModel(lfs=lfs, features=df.columns), df)
    assert np.mean((model.votes()[:, 0] == 1) == gold) < 0.75
    interview(model, df, gold, 60)
    assert np.mean((model.votes()[:, 0] == 1) == gold) > 0.9
    assert all(0 <= weight <= 2 for weight in model.lfs[0].params["w"])


def test_a_long_rule_of_plain_thresholds_keeps_its_sharp_corners():
    df = pd.DataFrame(np.random.default_rng(0).normal(size=(1_000, 9)))

    def body(x, t):
        return int(x[8] > t[8] or any(x[at] > t[at] and x[at + 1] > t[at + 1] for at in (0, 2, 4, 6)))

    rule = SoftLabelingFunction("long", body, params={"t": [0.5] * 8 + [1.4]})
    model = fitted(WARMLabelModel(lfs=[rule]), df)
    gold = model.votes()[:, 0]
    interview(model, df, gold, 60)
    assert np.mean(model.votes()[:, 0] == gold) > 0.98


def test_units_do_not_matter(tumours):
    df, gold = tumours

    def taught(unit):
        lfs = [above("worst_radius", 13 * unit), above("worst_texture", 20 * unit, -1)]
        model = fitted(WARMLabelModel(lfs=lfs), df * unit)
        model.teach(dict(enumerate(gold[:60])))
        return model.predict_proba(df * unit)

    np.testing.assert_allclose(taught(2.0**-40), taught(2.0**40), atol=1e-4)


def test_a_copy_of_a_soft_rule_changes_no_probability(tumours):
    df, gold = tumours
    lfs = [above("worst_radius", 13), above("worst_texture", 20), above("area_error", 40, -1)]
    copied = [*lfs, above("worst_texture", 20, name="again")]
    models = [fitted(WARMLabelModel(lfs=each), df) for each in (lfs, copied)]
    for model in models:
        model.teach(dict(enumerate(gold[:40])))
    np.testing.assert_allclose(*(model.predict_proba(df) for model in models), atol=1e-4)


def test_good_rules_are_not_made_worse_and_two_on_one_column_stay_apart():
    df, gold = tasks.two_clusters(2_000, seed=0)
    stumps = tasks.SYNTHETIC_STUMPS
    model = fitted(WARMLabelModel(lfs=[stump.rule(str(n)) for n, stump in enumerate(stumps)]), df)
    curve = interview(model, df, gold)
    before = accuracy(majority_vote(tasks.vote_matrix(stumps, df), 2), gold)
    assert curve[-1] > 0.96 and accuracy(majority_vote(model.votes(), 2), gold) > before - 0.01


def test_a_threshold_that_is_right_stays_as_written():
    df = pd.DataFrame({"grade": np.arange(200) % 5})
    model = fitted(WARMLabelModel(lfs=[above("grade", 2)]), df)
    interview(model, df, (df.grade > 2).to_numpy(int), 10)
    assert model.changes().loc[0, ["after", "votes_changed"]].tolist() == [2, 0]


def test_a_backwards_rule_is_learned_as_worse_than_chance_and_left_as_written():
    df = pd.DataFrame(np.random.default_rng(0).normal(size=(400, 2)), columns=["a", "b"])
    gold = (df.a < df.b).to_numpy(int)
    model = fitted(WARMLabelModel(lfs=[above("a", 0.1), above("b", 0.1)]), df)
    assert interview(model, df, gold, 40)[-1] > 0.85
    assert model.get_weights()[0] < 0.5 and model.lfs[0].params == {"t": 0.1}


def test_features_let_ten_classes_be_learned_from_three_answers_each():
    df, gold = load_digits(return_X_y=True, as_frame=True)
    stumps = tasks.forest_stumps(df, gold.to_numpy(), 10, seed=0)
    lfs = [stump.rule(str(number)) for number, stump in enumerate(stumps)]
    curve = interview(fitted(WARMLabelModel(10, lfs=lfs, features=df.columns), df), df, gold.to_numpy())
    assert curve[0] > 0.7 and curve[-1] > 0.85


def test_words_beside_numbers_label_the_rows_that_no_rule_covers():
    random = np.random.default_rng(0)
    gold = random.integers(2, size=600)
    words = np.array([["rest", "calm", "fine", "well", "good"], ["pain", "ache", "sore", "weak", "faint"]])
    notes = [" ".join(["patient", "is", *random.choice(words[each], 3)]) for each in gold]
    df = pd.DataFrame({"note": notes, "ward": random.normal(size=600)})
    lfs = [
        SoftLabelingFunction("pain", lambda x: 1 if "pain" in x.note else -1),
        SoftLabelingFunction("calm", lambda x: 0 if "calm" in x.note else -1),
    ]
    curve = interview(fitted(WARMLabelModel(lfs=lfs, features=["note", "ward"]), df), df, gold, 4)
    assert min(curve) > 0.95


def test_one_rules_quantity_corrects_anothers_without_features():
    random = np.random.default_rng(0)
    size, shape = random.normal(size=(2, 1_500))
    df = pd.DataFrame({"weight": size + 0.3 * shape, "height": size - 0.1 * shape, "noise": size[::-1]})
    gold = (df["weight"] > df["height"]).to_numpy(int)  # neither column says much alone
    rules = [
        SoftLabelingFunction("heavy", lambda x, t: int(x.weight > t), params={"t": 0.5}),
        SoftLabelingFunction("short", lambda x, t: int(x.height < t), params={"t": -0.5}),
    ]
    model = fitted(WARMLabelModel(lfs=rules), df)
    assert interview(model, df, gold, 20)[-1] > 0.85  # weighting the two rules gives about 0.66
    np.testing.assert_array_equal(model.predict_proba(df.drop(columns="noise")), model.predict_proba(df))
    assert model.explain(0)["rule"].tolist() == ["heavy", "short", "(class offsets)"]
