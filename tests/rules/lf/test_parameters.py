import pickle

import cloudpickle
import numpy as np
import pytest
import torch
from snorkel.labeling import LabelingFunction

from warm_snorkel import LimitError, Param, RuleError, SoftLabelingFunction
from warm_snorkel.limits import MAX_PARAMETERS, MAX_RULES
from warm_snorkel.rules import ParameterSet


def soft(name, **params):
    return SoftLabelingFunction(name, lambda x, **_: -1, params=params)


def test_every_number_gets_a_named_slot():
    net = torch.nn.Sequential(torch.nn.Linear(2, 1))
    net[0].bias.requires_grad_(False)
    lf = soft("r", t=Param(1, bounds=(0, None)), w=[2, 3.5], m=np.eye(1), by={"F": 4}, net=net)
    parameters = pickle.loads(cloudpickle.dumps(ParameterSet([LabelingFunction("plain", len), lf])))
    names = ["t", "w[0]", "w[1]", "m[0, 0]", "by['F']", "net.0.weight[0, 0]", "net.0.weight[0, 1]"]
    assert parameters.named(0) == []
    assert parameters.named(1) == list(zip(names, range(7), strict=True))
    assert parameters.initial.tolist() == [1, 2, 3.5, 1, 4, *net[0].weight[0].tolist()]
    assert parameters.lower.tolist() == [0] + [-np.inf] * 6
    assert parameters.upper.tolist() == [np.inf] * 7


def test_sharing_and_bounds_survive_refinement():
    shared, net = Param([1, 2], bounds=(0, 9)), torch.nn.Linear(1, 1)
    parameters = ParameterSet([soft("a", t=shared, net=net, own=1), soft("b", u=shared, net=net, own=1)])
    assert len(parameters.initial) == 6
    first, second = parameters.refined(parameters.initial + 1)
    assert first.params["t"] == second.params["u"] == [2.0, 3.0]
    assert first.params["net"] is second.params["net"] is not net
    again = ParameterSet([first, second])
    np.testing.assert_allclose(again.initial, parameters.initial + 1, rtol=1e-6)
    np.testing.assert_array_equal(again.upper, parameters.upper)


def test_only_moved_values_change_type():
    given = {"t": 2**60 + 1, "u": 3, "w": (1, 2), "a": np.array([1, 2]), "v": torch.ones(1)}
    parameters = ParameterSet([soft("r", **given)])
    (lf,) = parameters.refined(parameters.initial + np.array([0, 1, 0, 0.5, 0.5, 0, 1]))
    assert lf.params["t"] == 2**60 + 1
    assert repr((lf.params["u"], lf.params["w"])) == "(4.0, (1, 2.5))"
    assert lf.params["a"].tolist() == [1.5, 2.0]
    assert torch.equal(lf.params["v"], torch.tensor([2.0]))


def test_the_callers_rules_and_the_snapshot_are_independent():
    net, w = torch.nn.Linear(1, 1), [1.0]
    weight = net.weight.item()
    lf = soft("r", w=w, net=net)
    parameters = ParameterSet([lf])
    parameters.refined(parameters.initial + 1)
    assert (w, net.weight.item()) == ([1.0], weight)
    w[0] = 5.0
    torch.nn.init.zeros_(net.weight)
    (kept,) = parameters.refined(parameters.initial)
    assert (kept.params["w"], kept.params["net"].weight.item()) == ([1.0], weight)


def test_bad_lists_of_rules():
    with pytest.raises(RuleError, match="2 are named 'r'"):
        ParameterSet([soft("r"), soft("r")])
    with pytest.raises(RuleError, match=r"lfs\[0\] \(len\).*Decorate"):
        ParameterSet([len])
    with pytest.raises(RuleError, match="Give a list"):
        ParameterSet(soft("r"))
    with pytest.raises(LimitError, match="rules"):
        ParameterSet([LabelingFunction(str(at), len) for at in range(MAX_RULES + 1)])
    with pytest.raises(LimitError, match="'w' of rule 'r'"):
        ParameterSet([soft("r", w=np.zeros(MAX_PARAMETERS + 1))])
