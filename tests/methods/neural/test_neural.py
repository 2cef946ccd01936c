"""ASTRA and WeaSEL."""

from functools import partial

import numpy as np
import pandas as pd
import pytest
import torch
from snorkel.labeling import LabelingFunction
from torch import nn

from benchmarks.tasks import two_clusters
from warm_snorkel import WarmError
from warm_snorkel.methods import ASTRA, Candidate, WeaSEL

both = pytest.mark.parametrize("method", [ASTRA, partial(WeaSEL, steps=150)], ids=["astra", "weasel"])


def column_rule(name):
    return LabelingFunction(name, lambda x: int(x[name]))


def network(inputs=4, classes=2):
    return nn.Sequential(nn.Linear(inputs, 8), nn.BatchNorm1d(8), nn.Tanh(), nn.Linear(8, classes))


@both
def test_rows_that_no_rule_covers_are_labelled_from_their_words(method, messages):
    frame, gold = messages
    words = {"lunch": 0, "train": 0, "prize": 1, "cash": 1}
    model = method(lfs=[Candidate("word", "text", *pair).lf() for pair in words.items()], features=["text"])
    model.fit(frame)
    uncovered = (model.votes() < 0).all(axis=1)
    assert uncovered.mean() > 0.3
    assert (model.predict(frame) == gold)[uncovered].mean() > 0.9
    assert set(model.labels().source) == {"model"}


@both
def test_with_no_vote_and_no_answer_there_is_no_evidence(method, clusters):
    frame = clusters()[0]
    model = method(lfs=[LabelingFunction("silent", lambda x: -1)], features=list(frame), end_model=network)
    model.fit(frame)
    assert set(model.labels().source) == {"no evidence"}
    assert (model.predict(frame) == -1).all()


@both
def test_a_copy_of_the_users_network_is_trained_and_saved_as_weights(method, clusters, tmp_path):
    frame, gold, rules = clusters()
    with torch.random.fork_rng():
        torch.manual_seed(0)
        own = network().double()
    before = own[0].weight.clone()
    model = method(lfs=rules, features=list(frame), end_model=own)
    model.fit(frame)
    assert torch.equal(own[0].weight, before)
    assert isinstance(model.end_model[2], nn.Tanh)
    logits = model.end_model(torch.from_numpy(model.inputs(frame)))
    assert (logits.argmax(dim=1).numpy() == gold).mean() > 0.95

    model.save(path := tmp_path / "model.json")
    loaded = method(lfs=rules, end_model=network)
    loaded.load(path)
    np.testing.assert_array_equal(loaded.predict_proba(frame), model.predict_proba(frame))

    other = method(lfs=rules, features=["x0"])
    other.fit(frame)
    expected = other.predict_proba(frame)
    with pytest.raises(WarmError, match="end_model that it was saved with"):
        other.load(path)
    assert other.features == ("x0",)
    np.testing.assert_array_equal(other.predict_proba(frame), expected)


class Overflowing(nn.Linear):
    def forward(self, inputs):
        return super().forward(inputs) / 0


@both
@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"end_model": network(inputs=7)}, r"\(rows, 4\) encoded features"),
        ({"end_model": network(classes=1)}, r"gave the shape \(3, 1\)"),
        ({"end_model": "mlp"}, "end_model is a str"),
        ({"end_model": lambda inputs, classes: None}, "returned a NoneType"),
        ({"end_model": network().requires_grad_(False)}, "no weights to train"),
        ({"end_model": Overflowing}, "finite logits"),
        ({"features": None}, "needs features"),
        ({"features": ["name"]}, "occurs twice"),
    ],
)
def test_bad_settings_are_named(method, options, message, clusters):
    frame, _, rules = clusters()
    named = frame.assign(name=frame.index.str.replace(" ", ""))
    with pytest.raises(WarmError, match=message):
        method(lfs=rules, **{"features": list(frame), **options}).fit(named)


def test_astra_trusts_each_rule_where_it_is_right():
    random = np.random.default_rng(0)
    gold, site = random.integers(2, size=(2, 1_000))
    noise = random.integers(2, size=(2, 1_000))
    frame = pd.DataFrame({"site": site, "north": np.where(site, gold, noise[0])})
    frame["south"] = np.where(site, noise[1], gold)
    model = ASTRA(lfs=[column_rule("north"), column_rule("south")], features=["site"])
    model.fit(frame)
    assert (model.predict(frame) == gold).mean() < 0.8
    model.teach(dict(enumerate(gold[:100])))
    # The student sees only the site, so the gain is the teacher's alone.
    assert (model.predict(frame) == gold).mean() > 0.97
    north, south = model.attention(frame).T
    assert ((north > south) == site).all()


def test_astra_self_training_carries_the_rules_to_rows_that_the_answers_miss(messages):
    frame, gold = messages
    words = {"lunch": 0, "train": 0, "prize": 1, "cash": 1}
    rules = [Candidate("word", "text", *pair).lf() for pair in words.items()]
    accuracy = {}
    for rounds in (0, 2):
        model = ASTRA(lfs=rules, features=["text"], rounds=rounds)
        model.fit(frame)
        model.teach({int(gold.argmin()): 0, int(gold.argmax()): 1})
        accuracy[rounds] = (model.predict(frame) == gold)[(model.votes() < 0).all(axis=1)].mean()
    assert accuracy[2] > accuracy[0] + 0.03


def test_astra_balances_its_labels_to_the_class_balance():
    frame = pd.DataFrame({"value": np.random.default_rng(0).normal(size=1_000)})
    frame["vote"] = frame.value + np.random.default_rng(1).normal(size=1_000) > 1.5
    shares = []
    for balance in ([0.5, 0.5], [0.95, 0.05]):
        model = ASTRA(lfs=[column_rule("vote")], features=["value"])
        model.fit(frame, class_balance=balance)
        shares.append(model.end_model(torch.from_numpy(model.inputs(frame))).argmax(dim=1).float().mean())
    assert shares[0] > 2 * frame.vote.mean() > 2 * shares[1]


def test_weasels_encoder_finds_the_one_good_rule_among_noise():
    frame, gold = two_clusters(2_000, 1)
    votes = pd.DataFrame(np.random.default_rng(0).integers(2, size=(2_000, 8))).add_prefix("noise_")
    frame = frame.join(votes := votes.assign(good=frame.x2 < 0.4))
    belief = {}
    for temperature in (2, 1e9):  # the second weighs all rules alike, whatever the encoder says
        model = WeaSEL(lfs=[*map(column_rule, votes)], features=["x1", "x2"], temperature=temperature)
        model.fit(frame)
        belief[temperature] = model.predict_proba(frame)[np.arange(2_000), gold].mean()
        assert (model.predict(frame) == gold).mean() > 0.93
    assert belief[2] > belief[1e9] + 0.05


@pytest.mark.parametrize(
    ("call", "argument"), [("query", 1), ("teach", {"row 0": 1}), ("skip", "row 0"), ("set_answers", {})]
)
def test_weasel_takes_no_answers(call, argument, clusters):
    frame, _, rules = clusters()
    model = WeaSEL(lfs=rules, features=list(frame), steps=1)
    model.fit(frame)
    with pytest.raises(WarmError, match="takes no answers"):
        getattr(model, call)(argument)
