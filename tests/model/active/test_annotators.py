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
