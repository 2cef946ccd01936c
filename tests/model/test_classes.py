"""Classes by name."""

import pickle
import tracemalloc

import numpy as np
import pandas as pd
import pytest
from snorkel.labeling import LabelingFunction

from tests.model.clinic import patients, rules
from warm_snorkel import WARMClassifier, WARMLabelModel, column_labeling_function
from warm_snorkel.errors import WarmError
from warm_snorkel.methods import QUERYING_METHODS, querying_model
from warm_snorkel.model.active.classes import descriptions_of

NAMES = ["well", "ill", "very ill"]
FRAME, GOLD = patients(150, classes=3)
NAMED_GOLD = pd.Series(np.array(NAMES)[GOLD])


def named(classes=NAMES, lfs=None, **settings):
    model = WARMLabelModel(classes=classes, lfs=lfs or rules(3), **settings)
    model.fit(FRAME)
    return model


@pytest.mark.parametrize("method", QUERYING_METHODS)
def test_classes_set_the_cardinality(method):
    model = querying_model(method, 2, classes={"a": "first", "b": None, "c": ""}, lfs=None)
    assert (model.cardinality, model.classes) == (3, ["a", "b", "c"])


def test_a_name_is_described_by_its_words():
    classes = {"card_arrival": None, "top-up": "", "resetPINCode": None, "URLs": None, "x": "a_b"}
    assert descriptions_of(classes) == ("card arrival", "top up", "reset PIN Code", "URLs", "a_b")


@pytest.mark.parametrize(
    ("settings", "message"),
    [
        ({"classes": "ab"}, "list of names"),
        ({"classes": {"a", "b"}}, "not a set"),
        ({"classes": ["a"]}, "at least two"),
        ({"classes": ["a", "a"]}, "named 'a'"),
        ({"classes": [0, 1]}, "named by text"),
        ({"classes": {"a": 0, "b": 1}}, "description of class 'a'"),
        ({"classes": ["a", "b"], "cardinality": 3}, "2 classes"),
        ({"classes": [f"c{at}" for at in range(1001)]}, "limit is 1,000"),
    ],
)
def test_unfit_classes_are_refused(settings, message):
    with pytest.raises(WarmError, match=message):
        WARMLabelModel(**settings)


def test_names_do_what_ids_do():
    by_name, by_id = named(costs={"ill": 4}), named(costs={1: 4})
    by_name.fit(FRAME, class_balance={"very ill": 1, "well": 5, "ill": 2})
    by_id.fit(FRAME, class_balance=[5, 2, 1])
    by_name.teach(NAMED_GOLD[:6].str.upper().astype("category"))
    by_id.teach(pd.Series(GOLD[:6]))
    pd.testing.assert_frame_equal(by_name.labels(), by_id.labels())
    assert by_name.score(FRAME, NAMED_GOLD) == by_id.score(FRAME, GOLD)
    assert by_name.score(FRAME, [-1, *NAMED_GOLD[1:]]) == by_id.score(FRAME, [-1, *GOLD[1:]])
    rows = by_name.audit_sample(20)
    assert by_name.audit(NAMED_GOLD[rows]) == by_id.audit(pd.Series(GOLD)[rows])
    by_name.set_answers({3: "ill", 4: 2})
    assert by_name.answers.to_dict() == {3: 1, 4: 2}


def test_names_are_not_sorted_into_other_ids():
    matrix = np.array([[0, 1, 2], [3, 0, 4], [5, 6, 0]])
    model = named(costs=pd.DataFrame(matrix, NAMES, NAMES).iloc[[2, 0, 1], [1, 2, 0]])
    assert (model.cost_matrix == matrix).all()
    (other := named()).fit(FRAME, Y_dev=[0, 0, 0, 0, 1, 2, 2])
    model.fit(FRAME, Y_dev=["well"] * 4 + ["ill", "very ill", "very ill", -1])
    np.testing.assert_allclose(model.predict_proba(FRAME), other.predict_proba(FRAME))


def test_labels_have_names_but_for_ties():
    model = named(lfs=rules(3)[2:3])
    model.teach({0: "very ill"})
    assert model.labels().name[0] == "very ill"
    for labels in (model.labels(FRAME[:50]), unanswered := named(lfs=rules(3)[2:3]).labels()):
        assert labels.name.astype(object).fillna("").tolist() == [[*NAMES, ""][at] for at in labels.label]
    assert unanswered.name.isna().any() and "name" not in named(None, cardinality=3).labels()


@pytest.mark.slow
def test_a_thousand_classes_need_no_table_of_rules_by_classes_by_classes(tmp_path):
    gold = np.arange(400) % 200
    lfs = [LabelingFunction(f"is_{c}", lambda x, c: c if x.code == c else -1, {"c": c}) for c in range(200)]
    model = WARMLabelModel(classes=[f"c{at}" for at in range(1000)], lfs=lfs)
    tracemalloc.start()
    try:
        model.fit(pd.DataFrame({"code": gold}))
        model.teach({0: "c0", 1: "c1"})
        assert len(model.get_weights()) == 200
        assert tracemalloc.get_traced_memory()[1] < 200e6  # one such table takes 1,600 MB
    finally:
        tracemalloc.stop()
    model.save(tmp_path / "model.json")
    assert (tmp_path / "model.json").stat().st_size < 20e6


def test_a_name_that_is_a_number_is_not_an_id():
    model = named(["1", "2", "3"])
    model.teach({0: "1", 1: 1})
    assert model.answers.tolist() == [0, 1]


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda model: model.teach({0: "wel"}), "Did you mean 'well'"),
        (lambda model: model.score(FRAME, ["wel"] * len(FRAME)), "Did you mean 'well'"),
        (lambda model: model.fit(FRAME, class_balance={"well": 1, "ill": 1}), "lacks 'very ill'"),
        (lambda _: named(costs={"zzz": 2}), "The classes are 'well', 'ill'"),
        (lambda _: named(costs={"ill": 2, 1: 3}), "each class once"),
    ],
)
def test_an_unknown_name_is_refused(call, message):
    with pytest.raises(WarmError, match=message):
        call(named())


def test_the_classes_are_saved_with_their_descriptions(tmp_path):
    named({"well": "needs no care", "ill": None, "very ill": None}).save(path := tmp_path / "model.json")
    for classes in (None, NAMES):
        (loaded := WARMLabelModel(classes=classes, lfs=rules(3))).load(path)
        assert loaded.classes == NAMES
        loaded.fit(FRAME)
        assert loaded._estimate().learner.options.descriptions == ("needs no care", "ill", "very ill")
    with pytest.raises(WarmError, match="saved with the classes 'well', 'ill'"):
        WARMLabelModel(classes=NAMES[::-1], lfs=rules(3)).load(path)


def test_answers_go_to_another_model_by_name():
    old, new = named(), named(["very ill", "other", "ill", "well"])
    old.teach({0: "well", 1: "very ill"}, by="ann")
    old.teach({1: "ill", 2: "ill"}, by="bo")
    new.teach(pickle.loads(pickle.dumps(old.annotations)))
    assert new.annotations.label.tolist() == [3, 0, 2, 2]
    new.set_answers(old.answers)
    assert [new.classes[each] for each in new.answers] == [NAMES[each] for each in old.answers]
    with pytest.raises(WarmError, match="ambiguous"):
        new.teach(old.answers.replace({0: 3}))
    with pytest.raises(WarmError, match=r"'well' is not a class.*with_classes"):
        named(["healthy", "ill", "very ill"]).teach(old.answers)


def test_the_report_and_the_findings_use_the_names(tmp_path):
    lfs = rules(3)
    lfs[0].params["fast"] = 900.0
    model = named(lfs=lfs)
    assert model.findings().message.str.contains("never votes ill").any()
    model.report(tmp_path / "report.html")
    assert "very ill" in (tmp_path / "report.html").read_text()


def test_a_columns_rule_reads_the_models_classes(tmp_path):
    frame = FRAME.assign(guess=NAMED_GOLD)
    model = WARMLabelModel(classes=NAMES, lfs=[column_labeling_function("guess")])
    model.fit(frame)
    assert (model.votes()[:, 0] == GOLD).all() and model.lfs[0](frame.iloc[0]) == GOLD[0]
    model.save(tmp_path / "model.json")
    for lfs in (model.lfs, [column_labeling_function("guess")]):
        (loaded := WARMLabelModel(lfs=lfs)).load(tmp_path / "model.json")
        assert (loaded.predict(frame) == GOLD).all()


@pytest.mark.parametrize("classes", [NAMES, dict.fromkeys(NAMES, "a patient")])
def test_the_classifier_needs_no_rules(classes):
    balance = dict.fromkeys(NAMES, 1)
    classifier = WARMClassifier(features=["pulse", "fever"], classes=classes, class_balance=balance)
    classifier.fit(FRAME, NAMED_GOLD.astype(object).where(FRAME.index < 40, -1))
    assert classifier.model_.classes == NAMES
    assert (classifier.predict(FRAME) == NAMED_GOLD).mean() > 0.8
