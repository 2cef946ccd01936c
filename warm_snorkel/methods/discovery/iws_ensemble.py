"""IWS's model of the expert: a bagged ensemble of small networks, from a rule's votes to P(useful)."""

from itertools import pairwise

import numpy as np
import torch
from torch import Tensor
from torch.nn.functional import binary_cross_entropy_with_logits

from warm_snorkel.methods.neural.networks import in_chunks, seeded
from warm_snorkel.utils.arrays import Floats

MEMBERS = 50
HIDDEN = (10, 10)
EPOCHS = 200
RATE = 1e-3
WEIGHT_DECAY = 1e-4


def usefulness(
    judged: Floats, verdicts: Floats, weights: Floats, candidates: Floats, seed: int
) -> tuple[Floats, Floats]:
    """The ensemble's mean and standard deviation for each of the `candidates`, given as (n, dimensions)."""
    with seeded(seed):
        sizes = [judged.shape[1], *HIDDEN, 1]
        layers = [_layer(before, after) for before, after in pairwise(sizes)]
        # A bootstrap sample is a count for each verdict, so that all the members train as one batch.
        n = len(judged)
        draws = np.random.default_rng(seed).multinomial(n, np.ones(n) / n, MEMBERS)
        sample_weights, inputs = _tensor(draws * weights / n), _tensor(judged)
        targets = _tensor(verdicts).expand(MEMBERS, -1)
        tensors = [tensor for layer in layers for tensor in layer]
        optimizer = torch.optim.Adam(tensors, lr=RATE, weight_decay=WEIGHT_DECAY, fused=True)
        for _ in range(EPOCHS):
            optimizer.zero_grad()
            logits = _logits(layers, inputs)
            binary_cross_entropy_with_logits(logits, targets, sample_weights, reduction="sum").backward()
            optimizer.step()

    def moments(chunk: slice) -> Tensor:
        members = _logits(layers, _tensor(candidates[chunk])).sigmoid()
        return torch.column_stack([members.mean(dim=0), members.std(dim=0)])

    mean, deviation = in_chunks(moments, len(candidates), MEMBERS * HIDDEN[0]).astype(float).T
    return mean, deviation


def _layer(before: int, after: int) -> list[Tensor]:
    """Every member's weights and bias, as `torch.nn.Linear` starts them."""
    bound = before**-0.5
    blanks = (torch.empty(MEMBERS, rows, after, dtype=torch.float32) for rows in (before, 1))
    return [blank.uniform_(-bound, bound).requires_grad_() for blank in blanks]


def _tensor(array: Floats) -> Tensor:
    return torch.tensor(array, dtype=torch.float32)


def _logits(layers: list[list[Tensor]], inputs: Tensor) -> Tensor:
    """(members, n)."""
    signal = inputs.expand(MEMBERS, -1, -1)
    for weight, bias in layers[:-1]:
        signal = torch.baddbmm(bias, signal, weight).relu()
    weight, bias = layers[-1]
    return torch.baddbmm(bias, signal, weight)[:, :, 0]
