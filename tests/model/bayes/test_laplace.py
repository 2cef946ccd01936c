"""The exact model's Jacobian and Laplace solver, against torch's automatic derivatives."""

import numpy as np
import pandas as pd
import pytest
import torch

from warm_snorkel import SoftLabelingFunction, WARMLabelModel
from warm_snorkel.model.bayes.exact.jacobian import Design
from warm_snorkel.model.bayes.exact.laplace import Jacobian, find_mode
from warm_snorkel.model.bayes.likelihood import Likelihood
from warm_snorkel.model.bayes.logits import WIDTHS


def dense(jacobian, size):
    return jacobian.forward(np.eye(size))


@pytest.mark.parametrize("k", [2, 3])
def test_the_jacobian_is_that_of_the_logits(k):
    df = pd.DataFrame(np.random.default_rng(0).normal(size=(80, 2)), columns=["a", "b"])
    lfs = [
        SoftLabelingFunction(
            "a", lambda x, s, t: 1 if x.a > s and x.b < t else -1, params={"s": 0.2, "t": 0.5}
        ),
        SoftLabelingFunction("b", lambda x, u: k - 1 if x.b > u else -1, params={"u": 0.9}),
        SoftLabelingFunction("c", lambda x: 0 if x.a < -1 else -1),
    ]
    model = WARMLabelModel(k, lfs=lfs)
    model.fit(df)
    priors = model._estimate().priors
    prior, rows = priors.exact, priors.reference.rows
    scales, as_tensor = rows.encoder.scales, lambda values: torch.tensor(np.asarray(values, float))
    source = df.iloc[priors.reference.positions]
    za, zb, zu = (as_tensor(scales.ranks[at].score(source[name])) for at, name in enumerate("abb"))
    plain = as_tensor(source.a < -1)

    def logits(x):
        s, t, u = as_tensor(prior.parameter_mean) + as_tensor(prior.parameter_sd) * x[:3]
        margins = torch.stack([torch.minimum(za - s, t - zb), zu - u])
        narrow, wide = (torch.sigmoid(margins / float(width)) for width in WIDTHS)
        silence = (1 - narrow.max(dim=0).values) * (1 - plain)
        basis = torch.vstack([narrow, wide, silence, torch.ones(80), plain])
        own = as_tensor(prior.table_sd) * x[5:].reshape(-1, k)
        return basis.T @ (as_tensor(prior.mean) + as_tensor(prior.directions) @ x[3:5] + own)

    x = 0.3 * np.random.default_rng(1).normal(size=prior.size)
    found, jacobian = Design(prior, rows).at(x)
    np.testing.assert_allclose(found, logits(as_tensor(x)), atol=1e-3)
    expected = torch.autograd.functional.jacobian(logits, as_tensor(x), vectorize=True)
    np.testing.assert_allclose(dense(jacobian(), prior.size), expected, atol=2e-2, rtol=1e-3)


@pytest.mark.parametrize(("n", "k"), [(25, 2), (20, 4), (150, 3)])  # the last takes conjugate gradients
def test_the_mode_covariance_and_evidence_are_laplaces(n, k):
    random = np.random.default_rng(k)
    jacobian = Jacobian(
        random.normal(size=(n, k, 2)), random.normal(size=(n, 3)), random.uniform(0.3, 1, (3, k))
    )
    size, classes = 2 + 3 * k, random.integers(k, size=n)
    matrix = dense(jacobian, size)
    residuals = random.normal(size=(n, k, 1))
    np.testing.assert_allclose(jacobian.backward(residuals)[:, 0], np.tensordot(residuals[..., 0], matrix))

    def log_joint(x):
        logs = torch.log_softmax(torch.tensor(matrix) @ x, dim=1)
        return logs[np.arange(n), classes].sum() - x @ x / 2

    posterior = find_mode(
        lambda x: (matrix @ x, lambda: jacobian), Likelihood(classes, np.zeros(n)), np.zeros(size)
    )
    mode = torch.tensor(posterior.mode)
    gradient = torch.autograd.functional.jacobian(log_joint, mode).numpy()
    precision = -torch.autograd.functional.hessian(log_joint, mode).numpy()
    assert gradient @ np.linalg.solve(precision, gradient) < 0.02  # twice the nats left to gain
    np.testing.assert_allclose(posterior.shrink(np.eye(size)), np.linalg.inv(precision), atol=1e-8)
    assert posterior.log_evidence == pytest.approx(
        float(log_joint(mode)) - np.linalg.slogdet(precision)[1] / 2
    )
