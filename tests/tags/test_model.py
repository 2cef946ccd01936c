import copy
import pickle

import numpy as np
import pandas as pd
import polars as pl
import pytest
from snorkel.labeling import LabelingFunction

from tests.tags.support import TAGS, ask, fitted, gold, tickets, truth
from tests.tags.ticket_rules import lfs
from warm_snorkel import Embed, LimitError, NotFittedError, WarmError, WARMLabelModel, WARMMultiLabelModel

TABLE = tickets()


@pytest.fixture(scope="module")
def taught():
    return ask(fitted(TABLE), 25)


@pytest.fixture
def model(taught):
    return copy.deepcopy(taught)


@pytest.mark.parametrize(
    "table",
    [
        TABLE,
        TABLE.sort_values("waited").set_axis([f"t{number}" for number in range(300)]),
        pd.concat([TABLE, TABLE[:100]], ignore_index=True),
        TABLE.assign(capitals=TABLE["capitals"].mask(TABLE.index % 10 == 0)),
    ],
    ids=["clean", "sorted", "duplicated", "gaps"],
)
def test_one_run_of_questions_refines_the_rules_of_every_tag(table):
    model = fitted(table)
    assert (model.predict() == gold(table)).all(axis=1).mean() < 0.6
    ask(model, 25)
    assert (model.predict() == gold(table)).all(axis=1).mean() > 0.9
    after = model.changes().set_index("tag")["after"]
    assert (after["urgent"], after["angry"]) == (pytest.approx(48, abs=3), pytest.approx(0.6, abs=0.05))
    assert model.lfs["urgent"][0].params["hours"] == after["urgent"]


def test_each_tag_is_the_binary_model_of_the_same_answers(model):
    binary = WARMLabelModel(lfs=lfs["urgent"])
    binary.fit(TABLE)
    said = model.answers.map(lambda tags: int("urgent" in tags))
    binary.teach(pd.DataFrame({"label": said, "annotator": None, "origin": "asked"}))
    assert model.predict_proba()[:, 1] == pytest.approx(binary.predict_proba(TABLE)[:, 1], abs=0.01)
    assert model["Urgent"].changes().equals(binary.changes())
    model["urgent"].teach(dict.fromkeys(model.query(1), 1))
    assert len(model["urgent"].answers) == 25


def test_labels_follow_the_answers_and_new_rows_are_labelled(model):
    (row,) = model.query(1)
    model.teach({row: []})
    labels = model.labels()
    assert list(labels) == [*TAGS, *(f"p_{tag}" for tag in TAGS), "source"]
    assert labels.loc[row].tolist() == [0, 0, 0, 0, 0, 0, "answer"]
    new = tickets(80, seed=1).set_axis(range(1_000, 1_080))
    assert (model.labels(new)[TAGS].to_numpy() == gold(new)).mean() > 0.95
    assert model.predict_proba(pl.from_pandas(new)) == pytest.approx(model.labels(new).filter(like="p_"))
    assert model.predict(new[:0]).shape == (0, 3)
    model.fit(pd.concat([TABLE, new]))
    assert len(model.labels()) == 380 and model.answers[row] == []


@pytest.mark.parametrize(
    ("wrong", "words"),
    [
        (["urgnet"], "Did you mean 'urgent'"),
        ("urgent", r"\['urgent'\]"),
        (1, "list"),
        (None, "list"),
        ([1, 0, 1], "list"),
    ],
)
def test_a_bad_answer_is_named_and_nothing_is_lost(model, taught, wrong, words):
    first, second = model.query(2)
    with pytest.raises(WarmError, match=words):
        model.teach({first: ["angry"], second: wrong})
    assert model.answers.equals(taught.answers) and model.labels().equals(taught.labels())


@pytest.mark.parametrize(
    ("tags", "settings", "words"),
    [
        (TAGS, {"lfs": lfs["urgent"]}, "each tag's rules"),
        (TAGS, {"lfs": lfs | {"urgnet": []}}, "Did you mean 'urgent'"),
        (TAGS, {"lfs": {"urgent": lfs["urgent"]}}, "Nothing tells of"),
        (TAGS, {"lfs": lfs, "costs": {"late": 3}}, "late"),
        (["a", "A"], {"features": ["text"]}, "letter case"),
        (["a", "p_a"], {"features": ["text"]}, "use the name 'p_a'"),
        ([f"tag {number}" for number in range(501)], {"features": ["text"]}, "500"),
    ],
)
def test_bad_settings_are_refused(tags, settings, words):
    with pytest.raises(WarmError, match=words):
        WARMMultiLabelModel(tags, **settings)


def test_an_unfitted_model_says_so():
    with pytest.raises(NotFittedError):
        WARMMultiLabelModel(TAGS, lfs=lfs).query(1)


def test_skips_and_withdrawals_reach_every_tag(model, taught):
    first, second = model.query(2)
    model.skip([first])
    model.teach(pd.Series({second: {"angry", "Refund"}}))
    assert model.answers[second] == ["refund", "angry"] and list(model.skipped) == [first]
    assert len({*model.query(1_000)} - {first, second}) == 300 - 27
    model.forget([first, second])
    assert model.predict_proba() == pytest.approx(taught.predict_proba())


def test_a_dear_tag_is_given_more_often_and_the_others_as_before():
    models = [fitted(TABLE, costs=costs) for costs in (None, {"urgent": 30})]
    for model in models:
        model.teach({row: truth(TABLE.loc[row]) for row in model.audit_sample(25)})
    plain, dear = (model.predict().sum(axis=0) for model in models)
    assert dear[1] > plain[1] and dear[[0, 2]].tolist() == plain[[0, 2]].tolist()


def test_a_careless_expert_is_trusted_less():
    model, right = fitted(TABLE), {row: truth(TABLE.loc[row]) for row in range(30)}
    for name in ("first", "second"):
        model.teach(right, by=name)
    model.teach(
        right | {row: [tag for tag in TAGS if tag not in right[row]] for row in range(12)}, by="third"
    )
    accuracy = model.annotators().set_index("annotator")["accuracy"]
    assert accuracy["third"] < accuracy["first"] - 0.2 and model.answers.to_dict() == right
    assert model.disagreements()["disagreed"].tolist() == [12, 12, 0]
    again = fitted(TABLE)
    again.teach(model.annotations)
    assert again.labels().equals(model.labels())


def test_a_slip_in_one_tag_is_the_first_to_recheck(model):
    row = next(row for row in TABLE.query("waited < 5").index if row not in model.answers)
    model.teach({row: [*truth(TABLE.loc[row]), "urgent"]})
    assert model.answers_to_recheck(1)["tag"].to_dict() == {row: "urgent"}


def test_an_audit_counts_the_rows_with_every_tag_right():
    model = fitted(TABLE)
    rows = model.audit_sample(60)
    audit = model.audit({row: truth(TABLE.loc[row]) for row in rows})
    assert audit.accuracy == pytest.approx((model.predict()[rows] == gold(TABLE)[rows]).all(axis=1).mean())
    assert audit.by_class["recall"].to_dict() == dict.fromkeys(TAGS, 1) and model.last_audit is audit
    assert audit.by_class["precision"]["urgent"] < 0.8


def test_other_rules_keep_the_answers(model):
    parcel = LabelingFunction("parcel", lambda x: 0 if "parcel" in x.text else -1)
    other = model.with_rules(lfs | {"refund": [*lfs["refund"], parcel]})
    assert other.answers.equals(model.answers) and len(model.lfs["refund"]) == 1
    assert other.rule_summary()["tag"].tolist() == ["refund", *TAGS]
    assert other.predict_proba()[:, 1:] == pytest.approx(model.predict_proba()[:, 1:])


@pytest.mark.parametrize("features", [None, ["text", "waited"]])
def test_a_saved_model_predicts_at_once_and_resumes(tmp_path, features):
    model = ask(fitted(TABLE, features=features), 8)
    model.skip(model.query(1))
    model.save(tmp_path / "model.json")
    loaded = WARMMultiLabelModel(TAGS[::-1], lfs=lfs, features=features)
    loaded.load(tmp_path / "model.json")
    assert loaded.predict_proba(TABLE)[:, ::-1] == pytest.approx(model.predict_proba(), abs=1e-5)
    loaded.fit(TABLE)
    assert loaded.query(3) == model.query(3) and loaded.skipped.equals(model.skipped)
    with pytest.raises(WarmError, match="has the tags"):
        WARMMultiLabelModel(["refund"], features=["text"]).load(tmp_path / "model.json")
    with pytest.raises(WarmError, match="class that saved it"):
        WARMLabelModel(lfs=lfs["urgent"]).load(tmp_path / "model.json")


def test_a_pickled_model_goes_on():
    model = WARMMultiLabelModel(TAGS, features=["text", "waited"])
    model.fit(TABLE)
    assert pickle.loads(pickle.dumps(ask(model, 5))).query(3) == model.query(3)


def test_each_text_is_embedded_once_for_all_the_tags():
    seen = []

    def embed(cells):
        seen.extend(cells)
        return np.array([[len(cell), "money" in cell] for cell in cells], float)

    ask(fitted(TABLE, features=[Embed("text", embed)]), 3).with_rules(lfs).labels()
    assert len(TABLE) <= len(seen) < 1.2 * len(TABLE)


def test_rows_that_one_tag_cannot_tell_apart_are_not_twins_for_another():
    table = tickets(6_000).sort_values("waited")
    model = fitted(table)
    assert len(set(model["angry"].rows(model["angry"].query(5))["capitals"])) == 5
    assert (ask(model, 25).predict() == gold(table)).all(axis=1).mean() > 0.9


def test_too_many_rows_times_tags_are_refused_before_any_work():
    model = WARMMultiLabelModel([f"tag{n}" for n in range(100)], features=["size"])
    with pytest.raises(LimitError, match="rows times tags"):
        model.fit(pd.DataFrame({"size": np.zeros(500_001)}))
