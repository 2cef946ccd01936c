"""The classes' names, and other models' probabilities, as evidence."""

import dask.dataframe as dd
import numpy as np
import pandas as pd
import pytest
from scipy.special import expit, softmax
from snorkel.labeling import LabelingFunction

from tests.model.clinic import interview
from warm_snorkel import Embed, RuleError, SoftLabelingFunction, WARMLabelModel

TOPICS = {
    "weather": ["will it rain", "how hot is it", "is a storm coming", "do I need an umbrella", "any snow"],
    "music": ["play some jazz", "put on a song", "skip this track", "start my playlist", "more piano"],
    "food": ["order a pizza", "I am hungry", "find a pasta recipe", "book a dinner", "bake some bread"],
    "travel": ["book a flight", "find a hotel in Rome", "I need a visa", "plan a trip", "a train to Oslo"],
}
ENDINGS = ["", " today", " tomorrow", " please", " for me", " this weekend", " right now", " tonight"]
TEXTS = pd.DataFrame({"text": [a + b for own in TOPICS.values() for a in own for b in ENDINGS]})
TOPIC = np.repeat(np.arange(4), 40)


def accuracy(model, gold):
    return (model.labels().label == gold).mean()


def named(classes, **settings):
    model = WARMLabelModel(classes=classes, features=[Embed("text")], **settings)
    model.fit(TEXTS, progress_bar=False)
    return model


@pytest.mark.slow
class TestNames:
    def test_names_or_descriptions_label_the_rows_before_any_answer(self, tmp_path):
        model = named(dict(zip("abcd", TOPICS, strict=True)))
        assert accuracy(model, TOPIC) > 0.85
        assert model.labels().label.equals(named(list(TOPICS)).labels().label)
        interview(model, TOPIC, 5).save(tmp_path / "model.json")
        loaded = WARMLabelModel()
        loaded.load(tmp_path / "model.json")
        np.testing.assert_allclose(loaded.predict_proba(TEXTS), model.predict_proba(TEXTS), atol=1e-5)

    @pytest.mark.parametrize("order", [[1, 0, 2, 3], [1, 2, 3, 0]])
    def test_misleading_names_do_no_lasting_harm(self, order):
        model = named([list(TOPICS)[at] for at in order])
        assert accuracy(interview(model, TOPIC, 25), TOPIC) > 0.9

    def test_vague_names_give_no_sure_labels(self):
        assert named(["entity", "other", "general", "sundry"]).predict_proba(TEXTS).max() < 0.8
        assert named(list(TOPICS)).predict_proba(TEXTS).max() > 0.9

    def test_a_loose_keyword_does_not_outvote_them(self):
        loose = LabelingFunction("loose", lambda x: 0 if " a " in x.text else -1)
        assert accuracy(named(list(TOPICS), lfs=[loose]), TOPIC) > 0.85

    def test_corrections_do_not_refute_them(self):
        model = named(list(TOPICS))
        before = accuracy(model, TOPIC)
        model.teach({row: TOPIC[row] for row in np.flatnonzero(model.labels().label != TOPIC)[:10]})
        assert accuracy(model, TOPIC) >= before


def classified(k=3, bias=0.0, sharpness=1.0, n=1500):
    """The true log-odds, distorted."""
    rng = np.random.default_rng(0)
    gold = rng.integers(k, size=n)
    logits = 2 * (rng.normal(size=(n, k)) + 2 * np.eye(k)[gold]) + bias * np.eye(k)[0]
    return pd.DataFrame({"p": list(softmax(sharpness * logits, axis=1)), "u": rng.random(n)}), gold


def of_model(df, *others, k=3, **settings):
    model = WARMLabelModel(k, lfs=[SoftLabelingFunction("model", lambda x: x.p), *others], **settings)
    model.fit(df, progress_bar=False)
    return model


def test_a_models_labels_stand_and_its_doubt_guides_the_questions():
    df, _ = classified()
    model, given = of_model(df), np.stack(df.p)
    assert (model.predict(df) == given.argmax(axis=1)).all()
    assert given[model.query(10)].max(axis=1).mean() < 0.6
    assert model.explain(0).share[0] > 0


def test_weak_keywords_do_not_outvote_a_model():
    df, gold = classified()
    weak = [LabelingFunction(f"weak{n}", lambda x, n=n: 0 if x.u < 0.3 + n / 10 else -1) for n in range(4)]
    assert accuracy(of_model(df, *weak), gold) > accuracy(of_model(df), gold) - 0.01


def test_answers_mend_a_models_bias():
    df, gold = classified(bias=4, sharpness=3)
    model = of_model(df)
    before = accuracy(model, gold)
    assert accuracy(interview(model, gold, 60), gold) > before + 0.07


@pytest.mark.parametrize("sharpness", [0.3, 3])
def test_random_answers_mend_a_models_temperature(sharpness):
    df, gold = classified(sharpness=sharpness)
    model = of_model(df)
    model.teach(dict(enumerate(gold[:150])))
    assert abs(model.predict_proba(df).max(axis=1).mean() - accuracy(model, gold)) < 0.07


def test_a_model_may_abstain_and_gives_the_same_on_dask_and_after_load(tmp_path):
    df, gold = classified(k=2, n=300)
    df = pd.DataFrame({"q": np.stack(df.p)[:, 1]}).mask(df.u < 0.1)
    lfs = [SoftLabelingFunction("model", lambda x: [1 - x.q, x.q])]
    model, on_dask, loaded = (WARMLabelModel(lfs=lfs) for _ in range(3))
    model.fit(df)
    assert ((model.labels().source == "no evidence") == df.q.isna()).all()
    on_dask.fit(dd.from_pandas(df, 3))
    on_dask.teach(interview(model, gold, 8).answers)
    model.save(tmp_path / "model.json")
    loaded.load(tmp_path / "model.json")
    for other in (on_dask, loaded):
        np.testing.assert_allclose(other.predict_proba(df), model.predict_proba(df), atol=1e-4)
    assert model.predict_proba(df[df.q.isna()]).shape == (df.q.isna().sum(), 2)


@pytest.mark.parametrize("label", [0, 1])
def test_one_score_speaks_for_both_classes(label):
    scores = pd.DataFrame({"p": np.r_[expit(np.linspace(-4, 4, 200)), np.nan]})
    model = WARMLabelModel(lfs=[SoftLabelingFunction("score", lambda x: x.p, label=label)])
    model.fit(scores)
    assert model.labels().label.tolist() == [1 - label] * 100 + [label] * 100 + [-1]
    assert (model.labels().source[:200] == "model").all()


def test_a_vector_needs_a_probability_for_each_class():
    with pytest.raises(RuleError, match="'model' gives 3 probabilities, but there are 4 classes"):
        of_model(classified()[0], k=4)
