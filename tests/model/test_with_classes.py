"""Classes that are added, renamed, reordered or merged halfway."""

import copy
import pickle

import numpy as np
import pandas as pd
import pytest
from snorkel.labeling import LabelingFunction, PandasLFApplier

from tests.model.clinic import interview, patients, rules, score_rule
from warm_snorkel import ColumnarLFApplier, SoftLabelingFunction, WARMLabelModel, column_labeling_function
from warm_snorkel.errors import RuleError, WarmError
from warm_snorkel.methods import Nashaat

NAMES = ["well", "ill", "grave"]
FRAME, GOLD = patients(150, classes=3)
FRAME["guess"] = np.array(NAMES)[GOLD]
CHANGES = {  # the new classes, `merged`, and each old class's new id
    "added": ([*NAMES, "other"], None, [0, 1, 2]),
    "renamed": (["fit", "ill", "grave"], {"well": "fit"}, [0, 1, 2]),
    "reordered": (["other", "grave", "well", "ill"], None, [2, 3, 1]),
    "merged": (["ill", "well"], {"grave": "ill"}, [1, 0, 0]),
    "swapped": (NAMES, {"well": "ill", "ill": "well"}, [1, 0, 2]),
}


def forecast(x):
    return [0.6, 0.3, 0.1] if x.pulse < 80 else [0.1, 0.3, 0.6]


def all_kinds():
    return [
        *rules(3),
        score_rule(),
        SoftLabelingFunction("forecast", forecast),
        column_labeling_function("guess"),
    ]


def fitted(lfs, classes=NAMES, **settings):
    model = WARMLabelModel(3, classes=classes, lfs=lfs, **settings)
    model.fit(FRAME)
    return model


def translated(votes, ids):
    return np.array([*ids, -1])[votes]


@pytest.mark.parametrize("change", CHANGES)
def test_rules_vote_for_the_class_that_they_meant(change, tmp_path):
    (classes, merged, ids), old = CHANGES[change], fitted(all_kinds())
    new, expected = old.with_classes(classes, merged), translated(old.votes(), ids)
    assert (new.classes, old.classes) == (classes, NAMES)
    assert (new.votes() == expected).all()
    for applier in (PandasLFApplier, ColumnarLFApplier):
        assert (applier(new.lfs).apply(FRAME[:30], progress_bar=False) == expected[:30]).all()
    new.save(tmp_path / "model.json")
    for lfs in (all_kinds(), new.lfs):
        (loaded := WARMLabelModel(lfs=lfs)).load(tmp_path / "model.json")
        assert (loaded.votes(FRAME[:30]) == expected[:30]).all()
        np.testing.assert_allclose(loaded.predict_proba(FRAME[:30]), new.predict_proba(FRAME)[:30], atol=1e-5)
    (anew := WARMLabelModel(classes=classes, lfs=new.lfs)).fit(FRAME)
    np.testing.assert_allclose(anew.predict_proba(FRAME), new.predict_proba(FRAME))


def test_nothing_that_was_taught_is_lost_and_going_back_gives_the_same_model(tmp_path):
    old = interview(fitted(rules(3)), GOLD, 4)
    old.teach({140: "ill", 141: "well"}, by="ann")
    old.teach({140: "grave"}, by="bo")
    old.skip(old.query(1))
    (asked,) = old.query(1)
    new = old.with_classes(["ill", "well"], merged={"grave": "ill"})
    assert new.annotations.label.tolist() == translated(old.annotations.label, [1, 0, 0]).tolist()
    assert new.annotations.annotator.equals(old.annotations.annotator)
    assert new.origins.equals(old.origins) and new.skipped.equals(old.skipped) and new.disputes().empty
    new.teach({asked: "ill"})
    assert new.origins[asked] == "asked" and asked not in old.answers
    new.report(tmp_path / "report.html")
    assert "def racing" in (tmp_path / "report.html").read_text()
    back = pickle.loads(pickle.dumps(old.with_classes(NAMES[::-1]))).with_classes(NAMES)
    np.testing.assert_allclose(back.predict_proba(FRAME), old.predict_proba(FRAME))


def test_an_unchanged_rule_keeps_its_meaning_beside_a_new_one():
    old = fitted(rules(3))
    new = old.with_classes(NAMES[::-1])
    edited = LabelingFunction("smokes", lambda x: 0 if x.smoker else -1)
    for lfs in (rules(3), new.lfs, copy.deepcopy(new.lfs)):
        votes = new.with_rules([*lfs[:3], edited]).votes()
        assert (votes[:, :3] == translated(old.votes()[:, :3], [2, 1, 0])).all()
        assert set(votes[:, 3]) == {-1, 0}


def test_costs_shares_and_descriptions_go_by_name():
    old = fitted(
        rules(3), {"well": "needs no care", "ill": None, "grave": "dying"}, costs={"well": 2, "grave": 9}
    )
    old.fit(FRAME, class_balance=[6, 2, 1])
    new = old.with_classes(["other", "ill", "fit"], merged={"grave": "ill", "well": "fit"})
    options = new._estimate().learner.options
    assert new.costs == {2: 2} and options.descriptions == ("other", "ill", "needs no care")
    np.testing.assert_allclose(options.prior * 13.5, [4.5, 3, 6])
    matrix = fitted(rules(3), costs=[[0, 2, 3], [4, 0, 5], [6, 7, 0]])
    new = matrix.with_classes(["grave", "other", "well"], merged={"ill": "well"})
    assert new.cost_matrix.tolist() == [[0, 2, 6], [2, 0, 2], [3, 2, 0]]


def test_probabilities_are_added_up_and_leave_room_for_a_new_class():
    old = fitted([SoftLabelingFunction("forecast", forecast)])
    new = old.with_classes(["ill", "other", "well"], merged={"grave": "ill"})
    (trace,) = new._estimate().learner.pool.take(np.flatnonzero(FRAME.pulse < 80)[:1]).traces
    np.testing.assert_allclose(trace.probabilities, [[0.4 * 2 / 3, 1 / 3, 0.6 * 2 / 3]], atol=1e-6)


def test_classes_without_names_keep_their_ids():
    old = fitted(rules(3), None)
    assert (old.with_classes(NAMES).votes() == old.votes()).all()
    assert (old.with_classes(NAMES[:2], merged={2: "ill"}).votes() == old.votes().clip(max=1)).all()


def test_a_class_in_use_cannot_be_left_out():
    model = fitted([LabelingFunction("age", lambda x: 2 if x.age > 200 else int(x.age > 50))])
    with pytest.raises(WarmError, match=r"'well' has votes.*Did you mean 'wel'"):
        model.with_classes(["wel", "ill", "grave"])
    with pytest.raises(RuleError, match="'grave', which is no longer a class"):
        model.with_classes(NAMES[:2]).predict(FRAME.assign(age=300))
    model.teach({0: "grave"})
    with pytest.raises(WarmError, match="'grave' has answers"):
        model.with_classes(NAMES[:2])
    for merged in ({"grave": "il"}, {"gave": "ill"}, {"grave": 7}, ["grave"]):
        with pytest.raises(WarmError, match="merged"):
            model.with_classes(NAMES[:2], merged)


def test_a_vote_matrix_takes_only_changes_that_keep_its_ids():
    (model := WARMLabelModel(classes=NAMES)).fit(votes := fitted(rules(3)).votes())
    model.teach({0: "ill"})
    new = model.with_classes(["fit", *NAMES[1:], "other"], {"well": "fit"})
    assert new.predict_proba(votes).shape == (150, 4) and new.answers.equals(model.answers)
    with pytest.raises(WarmError, match="old ids"):
        model.with_classes(NAMES[::-1])


def test_a_formula_for_two_classes_takes_no_third():
    (model := Nashaat(lfs=rules(), normalize=False)).fit(FRAME)
    with pytest.raises(WarmError, match="two classes only"):
        model.with_classes(NAMES)


def test_answered_rows_that_left_the_pool_stay():
    model = fitted(rules(3))
    model.teach({0: "grave"})
    model.fit(FRAME[10:])
    new = model.with_classes(NAMES[::-1])
    assert new.answers.to_dict() == {0: 0}
    pd.testing.assert_frame_equal(new.rows([0]), FRAME[:1])
