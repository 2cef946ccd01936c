"""Rules with `label=`."""

import numpy as np
import pandas as pd
import pytest
import torch
from torch import nn

from warm_snorkel import RuleError, SoftLabelingFunction
from warm_snorkel.rules import ParameterSet, check_refinable, trace_rules


def seeded(build):
    with torch.random.fork_rng():
        torch.manual_seed(1)
        return build()


class ReadsTheRow(nn.Module):
    def __init__(self):
        super().__init__()
        self.norm = nn.BatchNorm1d(2)
        self.classes = nn.Linear(2, 2)

    def forward(self, x):
        features = torch.tensor([[x.a - 4, x.b - 3]], dtype=torch.float64)
        return self.classes(self.norm(features)).softmax(dim=-1)[0, 1]


def network():
    return nn.Sequential(nn.Linear(2, 4), nn.ReLU(inplace=True), nn.Dropout(), nn.Linear(4, 1), nn.Sigmoid())


SCORES = [
    ("torch.sigmoid(w[0] * x.a + w[1] * x.c - k)", {"w": [0.5, 0.5], "k": 4}),
    ("torch.sigmoid(w @ torch.tensor([x.a, x.b]) - k)", {"w": np.array([0.5, 0.5]), "k": 4.0}),
    ("((w * torch.Tensor([x.a, x.c])).sum() - k).sigmoid()", {"w": torch.tensor([0.5, 0.5]), "k": 4.0}),
    ("torch.sigmoid(torch.tensor(x.a) - k).item()", {"k": 5}),
    ("torch.sigmoid(x.a - k) * torch.sigmoid(x.b - k)", {"k": 3}),
    ("torch.min(torch.sigmoid(x.a - k), torch.sigmoid(k - x.b))", {"k": 3.03}),
    ("torch.softmax(torch.stack([w[0] * x.a, w[1] * x.b]), 0)[1]", {"w": [0.1, 0.2]}),
    ("torch.exp(-torch.norm(torch.tensor([x.a, x.b]) - centre) / 5)", {"centre": [4.01, 3]}),
    ("torch.sigmoid((m @ torch.tensor([x.a, x.b])).max(0).values)", {"m": [[1.01, -2], [-1, 0.5]]}),
    ("torch.clamp(k * x.a, 0, 1)", {"k": 0.12}),
    ("1 / (1 + math.exp(-(x.a - k)))", {"k": 5}),
    ("1 / (1 + np.exp(k - x.c))", {"k": 5}),
    ("max(0, min(1, k * x.a))", {"k": 0.12}),
    ("0.9 if x.a > k else torch.sigmoid(x.b - k)", {"k": 4}),
    ("x.a / 10", {}),
    ("0.9 if x.g == 1 else 0.1", {}),
    ("net(torch.tensor([x.a - 4, x.b - 3], dtype=torch.float32) * 3)", {"net": seeded(network)}),
    ("net(x)", {"net": seeded(ReadsTheRow).double()}),
]


def behind_pre(lf):
    return SoftLabelingFunction(lf.name, lf._f, pre=[lambda x: x], params=lf.params, label=lf.label)


@pytest.mark.filterwarnings("ignore:__array_wrap__")  # NumPy on torch's tensors
@pytest.mark.parametrize("by_row", [False, True])
@pytest.mark.parametrize(("source", "params"), SCORES)
def test_scores_vote_and_slope_as_the_body_does(source, params, by_row, frame, rule, same_as_snorkel):
    lf = rule(source, 1, **params)
    lf = behind_pre(lf) if by_row else lf
    parameters = ParameterSet([lf])
    values = parameters.initial
    trace = same_as_snorkel(lf, frame[:40], values * 1.17)
    check_refinable(parameters, [trace])
    assert trace.scored
    for comparison in trace.comparisons:
        step = np.linspace(1, 2, len(values)) * 1e-4
        change = (comparison.margin(values + step) - comparison.margin(values - step)) / 2
        inside = np.abs(comparison.margin(values)) < 29
        predicted = comparison.gradient(values) @ step[list(comparison.param_indices)]
        np.testing.assert_allclose(predicted[inside], change[inside], rtol=0.02, atol=2e-6)


@pytest.mark.parametrize(
    "source",
    [
        "torch.sigmoid(x.a - k)",
        "1 / (1 + math.exp(k - x.a))",
        "torch.sigmoid(torch.tensor([x.a]) - k)[0].item()",
    ],
)
@pytest.mark.filterwarnings("error::DeprecationWarning")
def test_the_margin_is_the_logit_and_keeps_its_slope_when_saturated(source, rule):
    parameters = ParameterSet([rule(source, 0, k=1.0)])
    (trace,) = trace_rules(parameters, pd.DataFrame({"a": [-200, 0, 3, 200, np.nan]}))
    comparison = trace.comparisons[0]
    assert comparison.cut is None
    np.testing.assert_allclose(comparison.margin(parameters.initial), [-201, -1, 2, 199, np.nan])
    np.testing.assert_allclose(comparison.gradient(parameters.initial)[:, 0], [-1, -1, -1, -1, 0])
    assert trace.votes(parameters.initial).tolist() == [-1, -1, 0, 0, -1]


def test_a_score_outside_the_unit_interval_names_its_row(rule):
    df = pd.DataFrame({"a": np.where(np.arange(500) == 77, 11, 1)})
    with pytest.raises(RuleError, match=r"row 77.*'rule'.*score 1.1"):
        trace_rules(ParameterSet([rule("x.a * k", 1, k=0.1)]), df)


def test_torch_state_is_left_alone(numeric, rule):
    net = seeded(network)
    lf = rule("net(torch.tensor([x.a, x.b]).float())", 1, net=net)
    state = torch.random.get_rng_state()
    parameters = ParameterSet([lf])
    (trace,) = trace_rules(parameters, numeric)
    with torch.no_grad():
        assert trace.comparisons[0].gradient(parameters.initial).any()
    lf(numeric.iloc[0])
    assert torch.equal(state, torch.random.get_rng_state())
    assert torch.is_grad_enabled()
    assert all(module.training for module in net.modules())
    assert all(weight.grad is None for weight in net.parameters())
