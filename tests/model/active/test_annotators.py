import pickle

import numpy as np
import pandas as pd
import pytest

from tests.model.clinic import appearance, fitted, patients, rules
from warm_snorkel import WarmError, WARMLabelModel

ACCURACIES = {"ann": 0.95, "bo": 0.85, "cy": 0.6}


def opinions(gold, rows, seed=0, classes=2):
    """Simulated experts' answers, as `annotations` holds them."""
    random, frames = np.random.default_rng(seed), []
    for name, accuracy in ACCURACIES.items():
        own = np.asarray(rows[name] if isinstance(rows, dict) else rows)
        wrong = (gold[own] + random.integers(1, classes, len(own))) % classes
        labels = np.where(random.random(len(own)) < accuracy, gold[own], wrong)
        frames.append(pd.DataFrame({"annotator": name, "label": labels}, own))
    return pd.concat(frames)


@pytest.mark.parametrize("classes", [2, 3])
def test_weighing_beats_a_majority_vote(classes):
    df, gold = patients(classes=classes)
    model, weighed, majority = fitted(df, classes), 0, 0
    for seed in range(3):
        table = opinions(gold, range(100), seed, classes)
        model.set_answers(table)
        weighed += (model.answers.sort_index() != gold[:100]).sum()
        majority += (table.groupby(level=0).label.agg(lambda each: each.mode()[0]) != gold[:100]).sum()
        estimated = model.annotators().set_index("annotator").accuracy
        assert (abs(estimated - pd.Series(ACCURACIES)) < 0.13).all()
    assert weighed < 0.7 * majority


def test_the_model_tells_experts_apart_who_share_no_rows(model, gold):
    model.teach(opinions(gold, {"ann": range(60), "bo": range(60, 120), "cy": range(120, 180)}))
    table = model.annotators().set_index("annotator")
    assert table.accuracy["cy"] < 0.75 < 0.9 < table.accuracy["ann"]
    assert table.agreement.isna().all()
    assert model.disagreements().empty


def rated(model):
    return model.annotators().set_index("annotator")


def probabilities(labels):
    return labels.filter(like="p_").to_numpy()


@pytest.mark.parametrize("has_truth", [False, True])
def test_one_right_on_6_of_15_is_rated_below_one_right_on_19_of_20(model, gold, has_truth):
    model.teach({row: gold[row] ^ (row >= 6) for row in range(15)}, by="poor")
    model.teach({row: gold[row] ^ (row == 15) for row in range(15, 35)}, by="good")
    if has_truth:
        model.teach(dict(enumerate(gold[:35])))
    poor, good = rated(model).loc["poor"], rated(model).loc["good"]
    assert poor.accuracy < 0.7 and 0.85 < good.accuracy < 0.95 < good.accuracy_high
    assert poor.accuracy_low < 0.4 < poor.accuracy_high


def test_two_disputes_rate_nobody(model, gold):
    rows = model.query(2)
    model.teach({row: gold[row] for row in rows}, by="ann")
    model.teach({row: 1 - gold[row] for row in rows}, by="bo")
    table = rated(model)
    assert (table.accuracy_low < 0.5).all() and (table.accuracy_high > 0.85).all()
    assert np.ptp(table.accuracy) < 0.2
    assert set(model.disputes().index) == set(rows)
    assert probabilities(model.labels().loc[rows]).max() < 0.9


@pytest.mark.parametrize("overlap", [False, True])
def test_intervals_hold_the_true_accuracy_and_narrow(model, gold, overlap):
    holds, widths = [], {10: [], 40: []}
    for seed in range(8):
        for n in widths:
            rows = np.random.default_rng(seed).permutation(300)[: 3 * n].reshape(3, n)
            model.set_answers(
                opinions(gold, rows[0] if overlap else dict(zip(ACCURACIES, rows, strict=True)), seed)
            )
            table = rated(model)
            holds += pd.Series(ACCURACIES).between(table.accuracy_low, table.accuracy_high).tolist()
            widths[n].append((table.accuracy_high - table.accuracy_low).mean())
    assert np.mean(holds) > 0.8 and np.mean(widths[40]) < 0.7 * np.mean(widths[10])


def test_correcting_the_model_does_not_count_against_an_expert(model, gold):
    wrong = np.flatnonzero(model.labels().label != gold)
    model.teach({row: gold[row] for row in wrong[:15]}, by="ann")
    assert rated(model).accuracy["ann"] > 0.75 and rated(model).accuracy_high["ann"] > 0.95


@pytest.mark.parametrize("classes", [2, 3])
def test_a_dispute_stays_uncertain_wherever_its_row_is_labelled(classes, method, tmp_path):
    df, gold = patients(classes=classes)
    model, given = fitted(df, classes, method=method), {"ann": gold[3], "bo": (gold[3] + 1) % classes}
    for name, answer in given.items():
        model.teach({3: answer, 4: gold[4]}, by=name)
    model.save(tmp_path / "model.json")
    loaded = WARMLabelModel(lfs=rules(classes))
    loaded.load(tmp_path / "model.json")
    pd.testing.assert_frame_equal(loaded.disputes(), model.disputes())
    ((row, label, probability, answers),) = model.disputes().itertuples()
    assert (row, label, answers) == (3, model.answers[3], given) and 1 / classes < probability < 0.9
    for each, rows in [(model, None), (model, df[::-1]), (loaded, df)]:
        labels, kept = each.labels(rows).loc[[3, 4]], each.training_set(rows)[0].index
        assert labels.source.tolist() == ["dispute", "answer"] and labels.label.tolist() == [label, gold[4]]
        np.testing.assert_allclose(probabilities(labels).max(axis=1), [probability, 1], atol=1e-5)
        np.testing.assert_allclose(probabilities(labels).sum(axis=1), 1)
        assert 3 not in kept and 4 in kept
    loaded.forget(4)
    assert loaded.disputes().index.tolist() == [3]


@pytest.mark.parametrize("by", ["cy", None])
def test_a_third_answer_or_ground_truth_settles_a_dispute(model, by):
    empty, (row,) = model.disputes(), model.query(1)
    model.teach({row: 0}, by="ann")
    model.teach({row: 1}, by="bo")
    assert list(empty) == list(model.disputes()) == ["label", "probability", "answers"] and empty.empty
    model.teach({row: 1}, by=by)
    label = model.labels().loc[row]
    assert model.disputes().empty and row in model.training_set()[0].index
    assert (label.label, label.source, label.p_1 == 1) == (1, "answer", by is None)


def test_a_proven_expert_settles_a_dispute_with_a_poor_one(model, gold):
    model.teach(dict(enumerate(gold[:30])))
    model.teach(dict(enumerate(gold[:31])), by="good")
    model.teach({row: gold[row] ^ (row % 2 == 0) for row in range(31)}, by="poor")
    assert model.disputes().empty and 0.9 < probabilities(model.labels())[30, gold[30]] < 1


def test_a_dispute_teaches_less_than_an_agreement(df):
    disputed, agreed = fitted(df), fitted(df)
    before, rows = agreed.predict_proba(df), agreed.query(4)
    for model, other in [(disputed, 0), (agreed, 1)]:
        model.teach(dict.fromkeys(rows, 1), by="ann")
        model.teach(dict.fromkeys(rows, other), by="bo")
    moved = [abs(model.predict_proba(df) - before)[rows].mean() for model in (disputed, agreed)]
    assert moved[0] < moved[1] / 2


def test_one_named_expert_is_taken_at_their_word(df, gold, method):
    named, unnamed = fitted(df, method=method), fitted(df, method=method)
    named.teach(dict(enumerate(gold[:6])), by="ann")
    unnamed.teach(dict(enumerate(gold[:6])))
    assert appearance(named, df) == appearance(unnamed, df)
    assert named.annotators().answers.tolist() == [6]
    assert unnamed.annotators().empty


def test_two_beat_one_and_ground_truth_beats_all(model, gold):
    wrong = 1 - gold[0]
    for name, answer in {"ann": wrong, "bo": wrong, "cy": gold[0]}.items():
        model.teach({0: answer}, by=name)
    assert model.answers[0] == model.labels().label[0] == wrong
    assert model.annotators().agreement.tolist() == [0.5, 0.5, 0]
    assert model.disagreements().to_numpy().tolist() == [
        ["ann", "cy", 1, 1],
        ["bo", "cy", 1, 1],
        ["ann", "bo", 1, 0],
    ]
    model.teach({0: gold[0]})
    model.teach({0: wrong}, by="di")
    assert model.answers[0] == gold[0]
    assert model.annotations.annotator.tolist() == ["ann", "bo", "cy", None, "di"]
    assert model.annotators().set_index("annotator").accuracy.idxmax() == "cy"


def test_an_expert_replaces_only_their_own_answer(model):
    model.teach({0: 1}, by="ann")
    model.teach({0: 1}, by=7)
    model.teach({0: 0}, by="ann")
    assert model.annotations.to_numpy().tolist() == [["ann", 0], [7, 1]]


def test_order_does_not_matter_and_forgetting_undoes(df, gold):
    table, one, other = opinions(gold, range(12)), fitted(df), fitted(df)
    one.teach(table[table.annotator != "cy"])
    other.teach(table.sample(frac=1, random_state=0))
    other.forget(range(12), by="cy")
    assert appearance(one, df) == appearance(other, df)
    assert one.annotators().equals(other.annotators()) and one.labels().equals(other.labels())
    assert one.disputes().equals(other.disputes())
    other.forget(other.annotations)
    assert appearance(other, df) == appearance(fitted(df), df)


def test_setting_the_same_answers_does_not_refit(model, gold):
    model.set_answers(table := opinions(gold, range(12)), skips=[20])
    answers = model.answers
    model.set_answers(table, skips=[21])
    assert (len(model.history), model.skipped.tolist()) == (2, [21])
    assert model.answers.equals(answers)
    model.set_answers({30: 1})
    assert (model.answers.to_dict(), len(model.skipped), len(model.annotators())) == ({30: 1}, 0, 0)


def test_every_answer_outlives_the_model(model, df, gold, tmp_path):
    model.teach(opinions(gold, range(12)))
    model.save(tmp_path / "model.json")
    loaded = WARMLabelModel(lfs=rules())
    loaded.load(tmp_path / "model.json")
    pd.testing.assert_frame_equal(loaded.annotators(), model.annotators())
    loaded.fit(df[::-1])
    assert loaded.annotations.equals(model.annotations)
    assert appearance(loaded, df) == appearance(model, df)
    renumbered = fitted(df[::-1].reset_index(drop=True))
    renumbered.teach(pickle.loads(pickle.dumps(model.annotations)))
    assert (renumbered.annotations.index == 299 - model.annotations.index).all()


def test_bad_annotations_are_named_and_change_nothing(model):
    model.teach({0: 1}, by="ann")
    twice = pd.DataFrame({"annotator": "bo", "label": [0, 1]}, [5, 5])
    for call, message in [
        (lambda: model.teach({1: 1}, by=""), "named by text"),
        (lambda: model.teach({1: 1}, by=["bo"]), "named by text"),
        (lambda: model.set_answers(twice), "two different answers by 'bo'"),
        (lambda: model.teach(twice, by="bo"), "Leave out `by`"),
        (lambda: model.forget(0, by="bo"), "no answer by 'bo'"),
    ]:
        with pytest.raises(WarmError, match=message):
            call()
    assert model.annotations.to_numpy().tolist() == [["ann", 1]]
