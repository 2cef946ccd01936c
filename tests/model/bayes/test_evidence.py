"""The default method is never sure without evidence, and nothing that it is given makes it clearly worse."""

import copy

import numpy as np
import pandas as pd
import pytest
from snorkel.labeling import LabelingFunction

from tests.model.clinic import fitted, interview
from warm_snorkel import SoftLabelingFunction, WARMLabelModel

COLUMNS = list("abcd")


def table(n=2_000, shares=(0.6, 0.4), gap=1.5, seed=0):
    """Sorted by class. Each column rises with it."""
    random = np.random.default_rng(seed)
    gold = np.sort(random.choice(len(shares), n, p=shares))
    return pd.DataFrame(random.normal(size=(n, 4)) + gap * gold[:, None], columns=COLUMNS), gold


def cut(column, at, above=1, below=0):
    return SoftLabelingFunction(column, lambda x, t: above if x[column] > t else below, params={"t": at})


def cuts(at=0.75):
    return [cut(column, at) for column in "abc"]


def accuracy(model, gold):
    return np.mean(model.labels().label == gold)


def some(is_wanted, count, seed=0):
    return np.random.default_rng(seed).permutation(np.flatnonzero(is_wanted))[:count]


def volunteer(model, rows, gold):
    model = copy.deepcopy(model)
    model.teach({row: gold[row] for row in rows})
    return model


def test_random_answers_are_not_taken_for_corrections_of_a_model_that_knows_little():
    random = np.random.default_rng(0)
    gold = random.integers(60, size=2_000)
    df = pd.DataFrame(
        {"vector": list(random.normal(size=(2_000, 40)) + random.normal(size=(60, 40))[gold] * 0.6)}
    )
    found = []
    for origin in ("asked", "volunteered"):
        model = WARMLabelModel(60, features=["vector"])
        model.fit(df)
        model.teach(pd.DataFrame({"annotator": None, "label": gold[:200], "origin": origin}))
        found.append(accuracy(interview(model, pd.Series(gold), 15), gold))
    assert found[1] > found[0] - 0.005


CHOICES = {
    "corrections": lambda labels, gold: labels != gold,
    "one class": lambda labels, gold: gold == 1,
    "the other": lambda labels, gold: gold == 0,
    "misses": lambda labels, gold: (gold == 1) & (labels != 1),
}


@pytest.mark.parametrize("features", [None, COLUMNS])
@pytest.mark.parametrize("count", [5, 50, 200])
@pytest.mark.parametrize("choice", CHOICES)
def test_correct_answers_do_no_harm_however_they_were_chosen(choice, count, features):
    df, gold = table()
    model = fitted(df, lfs=cuts(), features=features)
    taught = volunteer(model, some(CHOICES[choice](model.labels().label, gold), count), gold)
    assert accuracy(taught, gold) > accuracy(model, gold) - 0.02
    assert not taught.progress().settled


@pytest.mark.slow
def test_rounds_of_corrections_do_no_harm():
    df, gold = table()
    model = fitted(df, lfs=cuts(), features=COLUMNS)
    before = accuracy(model, gold)
    for _ in range(6):
        model = volunteer(model, some(model.labels().label != gold, 10), gold)
        assert accuracy(model, gold) > before - 0.02


@pytest.mark.parametrize("corrected", [0, 1])
def test_corrections_of_what_the_questions_taught_do_no_harm(corrected):
    df, gold = table(gap=0.5)
    model = interview(fitted(df, lfs=cuts(1.0), features=COLUMNS), gold, 20)
    taught = volunteer(model, some((model.labels().label != gold) & (gold == corrected), 30), gold)
    assert accuracy(taught, gold) > accuracy(model, gold) - 0.03


def test_corrections_teach_beyond_their_own_rows():
    df, gold = table()
    model = fitted(df, lfs=cuts(1.8))
    taught = volunteer(model, some(model.labels().label != gold, 30), gold)
    assert accuracy(taught, gold) > accuracy(model, gold) + 30 / len(df) + 0.03
    assert taught.lfs[0].params["t"] < 1.8
    assert len(taught.surprises()) == len(taught.answers_to_recheck(99)) == 30


def test_chosen_answers_leave_the_questions_as_they_were():
    df, gold = table()
    model = fitted(df, lfs=cuts(1.3), features=COLUMNS)
    taught = volunteer(model, some(gold == 1, 50), gold)
    assert accuracy(interview(taught, gold, 20), gold) > accuracy(interview(model, gold, 20), gold) - 0.01


@pytest.mark.parametrize("are_random", [False, True])
def test_volunteered_answers_that_look_fair_teach_as_asked_ones(are_random):
    df, gold = table()
    model = fitted(df, lfs=cuts(1.3), features=COLUMNS)
    rows = some(gold >= 0, 30) if are_random else interview(copy.deepcopy(model), gold, 20).answers.index
    volunteered = volunteer(model, rows, gold)
    model.teach(pd.DataFrame({"annotator": None, "label": gold[rows], "origin": "asked"}, rows))
    np.testing.assert_array_equal(volunteered.predict_proba(df), model.predict_proba(df))


def test_random_rows_can_show_that_all_the_rules_are_backwards():
    df, gold = table(gap=1.0)
    model = fitted(df, lfs=[cut(column, 0.5, 0, 1) for column in "abc"])
    assert accuracy(volunteer(model, some(gold >= 0, 100), gold), gold) > 0.75


@pytest.mark.parametrize("share", [0.02, 0.1])
def test_features_keep_a_rare_class_rare_before_any_answer(share):
    df, gold = table(shares=(1 - share, share), gap=2.5)
    lfs = [cut("a", 2.0, 1, -1), cut("b", 2.0, 1, -1), cut("c", 1.0, -1, 0)]
    wrong = []
    for features in (None, COLUMNS):
        rows, labels = fitted(df, lfs=lfs, features=features).training_set()
        wrong.append(np.mean(labels != gold[rows.index]))
    assert wrong[1] < wrong[0] + 0.03


def test_rules_that_agree_for_a_shared_cause_are_not_sure():
    df, _ = table(gap=0.6)
    df += 1.5 * np.random.default_rng(1).normal(size=(len(df), 1))
    assert fitted(df, lfs=cuts(0.3), features=COLUMNS).predict_proba(df).max() < 0.96


def test_costs_wait_for_evidence_of_the_class_balance():
    df, gold = table(shares=(0.9, 0.1), gap=2.5)
    plain, costly = (fitted(df, lfs=cuts(1.5)[:2], costs=costs) for costs in (None, {1: 10}))

    def cost(model):
        return np.mean((model.labels().label != gold) * np.where(gold, 10, 1))

    assert cost(costly) < 1.1 * cost(plain)
    assert costly.cost_matrix.tolist() == [[0, 1], [10, 0]]
    interview(costly, gold, 20)
    assert (costly.predict(df) == (costly.predict_proba(df)[:, 1] > 1 / 11)).all()


def test_the_order_of_the_features_changes_nothing():
    df, gold = table(6_000)
    first, second = (fitted(df, lfs=cuts(), features=each) for each in (COLUMNS, COLUMNS[::-1]))
    first, second = (volunteer(each, some(gold >= 0, 30), gold) for each in (first, second))
    np.testing.assert_allclose(first.predict_proba(df), second.predict_proba(df), atol=1e-3)


def tickets(k, n=1_500):
    """Each class has words of its own, and "card" is in the texts of the first two."""
    random = np.random.default_rng(0)
    gold = random.integers(k, size=n)
    texts = [
        " ".join(
            [*(f"c{each}w{word}" for word in random.choice(6, 3)), *(f"x{at}" for at in random.choice(40, 3))]
        )
        for each in gold
    ]
    return pd.DataFrame({"text": np.where(gold < 2, "card ", "") + pd.Series(texts)}), gold


def keyword(word, voted):
    return LabelingFunction(word, lambda x: voted if word in x.text else -1)


def test_a_broad_keyword_is_checked_and_not_trusted():
    df, gold = tickets(5)
    model = fitted(df, 5, [keyword("card", 0), keyword("c2w", 2), keyword("c4w", 4)], features=["text"])
    rule = interview(model, gold, 30).rule_summary().iloc[0]
    assert rule.answered >= 5 and rule.weight_low < 0.55
    assert accuracy(model, gold) > 0.9


def test_classes_that_no_rule_votes_are_neither_guessed_nor_forgotten():
    df, gold = tickets(12)
    model = fitted(df, 12, [keyword(f"c{each}w", each) for each in (2, 3, 4)], features=["text"])
    probabilities = model.predict_proba(df)
    assert probabilities.max(axis=1).mean() < np.mean(probabilities.argmax(axis=1) == gold) + 0.15
    rows, labels = model.training_set()
    assert len(rows) > 0.2 * len(df) and np.mean(labels == gold[rows.index]) > 0.9
    assert interview(model, gold, 30).answers.nunique() >= 10


@pytest.mark.parametrize("answers", [0, 1, 5, 30])
def test_good_rules_beside_a_rare_class_are_not_condemned(answers):
    df, gold = table(shares=(0.98, 0.02), gap=2.5)
    lfs = [cut("a", 2.5, 1, -1), cut("b", 2.5, 1, -1), cut("c", 1.5, -1, 0), cut("d", 0.0, -1, 0)]
    found = interview(fitted(df, lfs=lfs), gold, answers).findings()
    assert not {"backwards", "no better than chance"} & set(found.kind)


def test_the_advice_to_stop_holds_once_it_is_given():
    df, gold = table(gap=3.0)
    model = fitted(df, lfs=cuts(1.0))
    said = [interview(model, gold, 1).progress().settled for _ in range(50)]
    assert said == sorted(said) and said[-1] and not said[0]


def test_nothing_is_promised_when_no_row_is_left_to_ask():
    df, gold = table(40)
    model = interview(fitted(df, lfs=cuts(3.0)), gold, 2)
    low, high = model.progress().interval
    assert low < model.progress().expected_gain < high
    model.skip(df.index)
    assert model.progress() == (2, 0, True)
