"""What every label model promises, whatever its method."""

import json
import logging
import random
import subprocess
import sys
from functools import partial

import dask.dataframe as dd
import numpy as np
import pandas as pd
import pytest
import torch
from snorkel.labeling import LabelingFunction
from snorkel.labeling.model import LabelModel

from warm_snorkel import ColumnarLFApplier, NotFittedError, WarmError, WARMLabelModel
from warm_snorkel.methods import ASTRA, QUERYING_METHODS, ActiveWeaSuL, Nashaat, WeaSEL, querying_model

MODELS = {
    "bayes": WARMLabelModel,
    "paper": partial(WARMLabelModel, method="paper"),
    "active-weasul": ActiveWeaSuL,
    "nashaat": Nashaat,
    "astra": partial(ASTRA, rounds=1),
    "weasel": partial(WeaSEL, steps=60),
}
NEURAL = ("astra", "weasel")
every_model = pytest.mark.parametrize("name", MODELS)
querying = pytest.mark.parametrize("name", QUERYING_METHODS)


def build(name, frame, rules, k=2, **options):
    features = list(frame) if name in NEURAL else None
    return MODELS[name](cardinality=k, lfs=rules, features=features, **options)


def fitted(name, frame, rules, k=2, answers=None, **options):
    model = build(name, frame, rules, k, **options)
    model.fit(frame)
    if answers is not None and name in QUERYING_METHODS:
        model.teach(answers)
    return model


def assert_probabilities(probabilities, shape):
    assert probabilities.shape == shape
    assert (probabilities >= 0).all()
    np.testing.assert_allclose(probabilities.sum(axis=1), 1)


def test_the_list_of_methods_costs_no_torch_import():
    code = "import sys; from warm_snorkel.methods import QUERYING_METHODS; sys.exit('torch' in sys.modules)"
    assert subprocess.run([sys.executable, "-c", code]).returncode == 0


def test_each_name_builds_its_model(clusters):
    rules = clusters()[2]
    built = [querying_model(name, 3, lfs=rules, seed=4) for name in QUERYING_METHODS]
    assert [type(model) for model in built] == [WARMLabelModel, WARMLabelModel, ActiveWeaSuL, Nashaat, ASTRA]
    assert [model.method for model in built[:2]] == ["bayes", "paper"]
    assert {(model.cardinality, model.seed) for model in built} == {(3, 4)}
    with pytest.raises(WarmError, match=r"'weasel' is unknown.*active-weasul"):
        querying_model("weasel", 2, lfs=rules)


@every_model
@pytest.mark.parametrize("k", [2, 4])
def test_it_labels_new_rows_well(name, k, clusters):
    frame, gold, rules = clusters(k)
    model = fitted(name, frame, rules, k, gold[:20])
    new, new_gold, _ = clusters(k, seed=1)
    assert isinstance(model, LabelModel)
    assert_probabilities(model.predict_proba(new), (300, k))
    assert (model.predict(new) == new_gold).mean() > 0.8
    assert model.score(new, new_gold)["accuracy"] > 0.85
    np.testing.assert_allclose(model.predict_proba(new[5:6]), model.predict_proba(new)[5:6], atol=1e-5)
    assert model.predict_proba(new[:0]).shape == (0, k)
    assert model.get_weights().shape == (2 * k,)
    assert model.labels().index.equals(frame.index)
    assert [lf.params for lf in rules] == [{"cut": 2.0}] * 2 * k


@every_model
@pytest.mark.parametrize(
    "votes",
    [[-1], [1], [0, 0, 0], [0, 1], [0, 4, -1], ["x", "x", "x"], ["x"]],
    ids=lambda votes: "_".join(map(str, votes)),
)
def test_useless_rules_still_give_probabilities(name, votes, clusters):
    frame = clusters(n_rows=40)[0]
    rules = [
        LabelingFunction(f"rule_{at}", lambda x, vote=vote: int(x.x0 > 1) if vote == "x" else vote)
        for at, vote in enumerate(votes)
    ]
    model = fitted(name, frame, rules, 5, {"row 0": 1, "row 1": 3})
    assert_probabilities(model.predict_proba(frame), (40, 5))
    if name in QUERYING_METHODS:
        assert len(set(model.query(100))) == 38


@every_model
def test_one_row_is_enough(name, clusters):
    frame, gold, rules = clusters(n_rows=1)
    assert_probabilities(fitted(name, frame, rules, answers=gold).predict_proba(frame), (1, 2))


@every_model
def test_a_seed_repeats_and_global_state_is_left_alone(name, clusters):
    def state():
        root = logging.getLogger()
        generators = random.getstate(), np.random.get_state()[1].tolist(), torch.get_rng_state().tolist()
        return generators, np.random.get_state()[2], root.level, root.handlers[:]

    frame, gold, rules = clusters()
    before = state()
    first = fitted(name, frame, rules, answers=gold[:6], seed=3).predict_proba(frame)
    assert state() == before
    torch.rand(1)
    with torch.no_grad():
        second = fitted(name, frame, rules, answers=gold[:6], seed=3).predict_proba(frame)
    np.testing.assert_array_equal(first, second)


@every_model
def test_a_file_of_plain_data_restores_it(name, clusters, tmp_path):
    frame, gold, rules = clusters(3)
    model = fitted(name, frame, rules, 3, gold[:8], seed=5)
    model.save(path := tmp_path / "model.json")
    assert json.loads(path.read_text())["format"] == "warm-snorkel model"
    loaded = MODELS[name](lfs=rules[::-1])
    loaded.load(path)
    np.testing.assert_allclose(loaded.predict_proba(frame), model.predict_proba(frame))
    np.testing.assert_array_equal(loaded.votes(frame), model.votes(frame)[:, ::-1])
    loaded.fit(frame)
    np.testing.assert_allclose(loaded.predict_proba(frame), model.predict_proba(frame), atol=1e-6)
    if name in QUERYING_METHODS:
        assert loaded.answers.equals(model.answers)
        assert loaded.query(3) == model.query(3)
    with pytest.raises(WarmError, match="class"):
        (Nashaat if name != "nashaat" else ActiveWeaSuL)(lfs=rules).load(path)


@every_model
def test_it_needs_fit_first(name, clusters):
    frame, _, rules = clusters()
    with pytest.raises(NotFittedError):
        build(name, frame, rules).predict_proba(frame)


@every_model
def test_a_vote_matrix_is_taken_unless_features_are_needed(name, clusters):
    frame, gold, rules = clusters()
    L, model = ColumnarLFApplier(rules).apply(frame), MODELS[name]()
    if name in NEURAL:
        with pytest.raises(WarmError, match="vote matrix does not carry"):
            model.fit(L)
        return
    model.fit(L)
    model.teach(dict(enumerate(gold[:20])))
    assert all(row in range(20, 300) for row in model.query(4))
    assert (model.predict(L) == gold).mean() > 0.8


@every_model
def test_a_dask_frame_gives_the_same_model(name, clusters):
    frame, gold, rules = clusters()
    frame, gold = frame.reset_index(drop=True), gold.reset_index(drop=True)
    whole = fitted(name, frame, rules, answers=gold[:6])
    spread = build(name, frame, rules)
    spread.fit(pieces := dd.from_pandas(frame, npartitions=3), progress_bar=False)
    if name in QUERYING_METHODS:
        spread.teach(gold[:6])
        assert spread.query(8) == whole.query(8)
    np.testing.assert_allclose(spread.predict_proba(pieces).compute(), whole.predict_proba(frame), atol=1e-4)


@querying
def test_the_question_loop(name, clusters):
    frame, gold, rules = clusters()
    model = fitted(name, frame, rules)
    batch = model.query(5)
    assert len(set(batch)) == 5
    assert model.query(1) == batch[:1]
    model.skip(batch[0])
    model.teach(flipped := 1 - gold[batch[1:3]])
    assert model.answers.to_dict() == flipped.to_dict()
    assert model.labels().label[flipped.index].tolist() == flipped.tolist()
    assert set(model.query(1_000)) == set(frame.index) - set(batch[:3])
    before = model.predict_proba(frame)
    with pytest.raises(WarmError, match="a class is a number"):
        model.teach({batch[3]: 0, batch[4]: 2})
    assert len(model.answers) == 2
    np.testing.assert_array_equal(model.predict_proba(frame), before)


@querying
def test_answers_change_the_model_and_forgetting_undoes_them(name, clusters):
    frame, gold, rules = clusters()
    model = fitted(name, frame, rules)
    before = model.predict_proba(frame)
    model.teach(gold[model.query(6)])
    assert not np.allclose(model.predict_proba(frame), before)
    model.forget(model.answers.index)
    np.testing.assert_array_equal(model.predict_proba(frame), before)


@pytest.mark.parametrize("name", [name for name in QUERYING_METHODS if name != "paper"])
def test_the_order_of_answers_does_not_matter(name, clusters):
    frame, gold, rules = clusters()
    forwards, backwards = (fitted(name, frame, rules, answers=part) for part in (gold[:9], gold[:9][::-1]))
    np.testing.assert_array_equal(forwards.predict_proba(frame), backwards.predict_proba(frame))


@querying
def test_another_acquisition_replaces_its_own(name, clusters):
    frame, _, rules = clusters()
    model = fitted(name, frame, rules, acquisition=lambda probabilities: probabilities[:, 1])
    probabilities = pd.Series(model.predict_proba(frame)[:, 1], frame.index)
    assert probabilities[model.query(1)[0]] == probabilities.max()
