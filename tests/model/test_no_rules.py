"""With features, a model needs no rules."""

import dask.dataframe as dd
import numpy as np
import pandas as pd
import pytest
from snorkel.labeling import LabelingFunction

from warm_snorkel import WARMLabelModel
from warm_snorkel.errors import WarmError
from warm_snorkel.methods import WeaSEL

Y = np.arange(240) % 3
FRAME = pd.DataFrame(np.random.default_rng(0).normal(size=(240, 3)) + 4 * np.eye(3)[Y], columns=list("abc"))


def taught(**settings):
    model = WARMLabelModel(3, features=list("abc"), **settings)
    model.fit(FRAME)
    for _ in range(5):
        model.teach({row: int(Y[row]) for row in model.query(3)})
    return model


@pytest.mark.parametrize("lfs", [None, []])
def test_features_alone_learn_and_resume(lfs, tmp_path):
    model = taught(lfs=lfs)
    assert (model.labels().label == Y).mean() > 0.9
    model.save(tmp_path / "model.json")
    loaded = WARMLabelModel()
    loaded.load(tmp_path / "model.json")
    np.testing.assert_allclose(loaded.predict_proba(FRAME), model.predict_proba(FRAME), atol=1e-6)
    loaded.fit(FRAME)
    assert loaded.query(2) == model.query(2)


def test_a_frame_needs_rules_or_features():
    with pytest.raises(WarmError, match="features"):
        WARMLabelModel().fit(FRAME)
    with pytest.raises(WarmError, match="Without features"):
        WARMLabelModel(lfs=[])


@pytest.mark.parametrize("answers", [0, 20])
def test_every_call_works(answers, tmp_path):
    model = WARMLabelModel(classes=["x", "y", "z"], features=list("abc"))
    model.fit(FRAME)
    model.teach(pd.Series(Y[:answers]))
    for table in (model.changes(), model.changed_votes(), model.findings(), model.rule_summary()):
        assert table.empty
    assert model.threshold_paths().empty and model.drift(FRAME[:100]).empty and model.lfs == []
    assert model.drift(FRAME.assign(a=FRAME.a + 50)).name.tolist() == ["a"]
    assert model.votes().shape == (240, 0) and model.votes(FRAME[:5]).shape == (5, 0)
    assert model.get_weights().shape == (0,) and model.get_conditional_probs().shape == (0, 4, 3)
    assert model.explain(0).rule.tolist() == ["(features)", "(class offsets)"]
    assert model.explain(0, FRAME[:5]).equals(model.explain(0))
    assert len(model.surprises()) == answers and len(model.answers_to_recheck(3)) == min(answers, 3)
    assert model.progress().answers == answers and model.feature_share() == bool(answers)
    assert (len(model.training_set()[0]) > 200) == bool(answers)
    assert model.audit(pd.Series(Y)[model.audit_sample(10)]).rows == 10
    assert len(model.without_pool().labels(FRAME[:5])) == 5
    model.report(tmp_path / "report.html")
    page = (tmp_path / "report.html").read_text()
    assert "A model with no rules labelled" in page and "A rule looks" not in page
    assert model._repr_html_()
    widget = model.annotate()
    row = widget.row
    widget.answer("y")
    assert model.answers[row] == 1 and [each["name"] for each in widget.question["classes"]] == model.classes


def test_a_method_that_takes_no_answers_needs_rules():
    with pytest.raises(WarmError, match="Give it `lfs`"):
        WeaSEL(3, features=["a"]).fit(FRAME)


def test_rules_come_and_go():
    model = taught()
    ruled = model.with_rules([LabelingFunction("high", lambda x: 0 if x.a > 2 else -1)])
    assert ruled.answers.equals(model.answers) and len(ruled.rule_summary()) == 1
    for none in (None, []):
        np.testing.assert_allclose(ruled.with_rules(none).predict_proba(FRAME), model.predict_proba(FRAME))


def test_dask_gives_the_same_model():
    frame, models = dd.from_pandas(FRAME, npartitions=3), []
    for data in (frame, FRAME):
        model = WARMLabelModel(classes=["x", "y", "z"], features=list("abc"))
        model.fit(data)
        model.teach(pd.Series(Y[:20]))
        models.append(model.with_classes(["z", "x"], merged={"y": "x"}))
    assert models[0].query(3) == models[1].query(3)
    pd.testing.assert_frame_equal(models[0].labels().compute(), models[1].labels(), atol=1e-4)
    assert len(models[0].labels(frame[frame.a > 0]).compute()) == (FRAME.a > 0).sum()
