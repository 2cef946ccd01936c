"""Torch networks over `features`: their input, their training, and their weights as plain arrays."""

import copy
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from itertools import pairwise
from typing import Self

import numpy as np
import torch
from torch import Tensor, nn

from warm_snorkel.errors import WarmError
from warm_snorkel.model.data.features.coders import Features
from warm_snorkel.utils.arrays import Floats, Positions, chunks
from warm_snorkel.utils.concurrency.random_state import global_generators_restored
from warm_snorkel.utils.serialization import saved_as

# A network from (n, inputs) to (n, classes) logits, or a function from those two sizes to one.
EndModel = nn.Module | Callable[[int, int], nn.Module]

BATCH = 128
DROPOUT = 0.3


@contextmanager
def seeded(seed: int) -> Iterator[None]:
    """Layers draw from torch's global generator, so it is borrowed and put back."""
    with global_generators_restored(), torch.inference_mode(False), torch.enable_grad():
        torch.default_generator.manual_seed(seed % 2**63)
        yield


def as_inputs(features: Features) -> Tensor:
    blocks = [features.dense, features.tokens.toarray()] if features.tokens.shape[1] else [features.dense]
    return torch.from_numpy(np.ascontiguousarray(np.hstack(blocks, dtype=np.float32)))


def perceptron(sizes: Sequence[int], *, batch_norm: bool = False) -> nn.Sequential:
    """ReLU layers with dropout. The last one starts at zero, so that it starts with no opinion."""
    layers: list[nn.Module] = []
    for before, after in pairwise(sizes[:-1]):
        norm = [nn.BatchNorm1d(after)] if batch_norm else []
        layers += [nn.Linear(before, after), *norm, nn.ReLU(), nn.Dropout(DROPOUT)]
    last = nn.Linear(sizes[-2], sizes[-1])
    nn.init.zeros_(last.weight)
    nn.init.zeros_(last.bias)
    return nn.Sequential(*layers, last).float()


def built(end_model: EndModel, width: int, cardinality: int) -> nn.Module:
    """A private copy of the network, checked against the sizes."""
    module = end_model if isinstance(end_model, nn.Module) else end_model(width, cardinality)
    if not isinstance(module, nn.Module):
        raise WarmError(f"end_model returned a {type(module).__name__}. It must return a torch.nn.Module.")
    module = copy.deepcopy(module).to("cpu", torch.float32).eval()
    needed = (
        f"end_model must turn (rows, {width}) encoded features into (rows, {cardinality}) logits, but {{}}. "
        "If the width is not known in advance, pass a function from (inputs, classes) to the network."
    )
    try:
        with torch.no_grad():
            logits = module(torch.zeros(3, width, dtype=torch.float32))
    except RuntimeError as error:
        raise WarmError(needed.format(f"it failed: {error}")) from error
    if (found := tuple(getattr(logits, "shape", ()))) != (3, cardinality):
        raise WarmError(needed.format(f"for 3 rows it gave the shape {found}"))
    if not any(weight.requires_grad for weight in module.parameters()):
        raise WarmError("end_model has no weights to train.")
    return module


def adam(module: nn.Module, rate: float, decay: float = 0.0) -> torch.optim.Adam:
    return torch.optim.Adam(module.parameters(), lr=rate, weight_decay=decay, fused=True)


def batches(n_rows: int, steps: int) -> Iterator[Positions]:
    """Random batches, always of full size, which batch normalisation needs."""
    for _ in range(steps if n_rows else 0):
        yield torch.randint(n_rows, (BATCH,)).numpy()


def step(optimizer: torch.optim.Optimizer, loss: Tensor) -> None:
    if not loss.isfinite():
        raise WarmError(
            "Training gave a loss that is not a number. Check that end_model returns finite logits."
        )
    optimizer.zero_grad()
    loss.backward()
    optimizer.step()


def in_chunks(function: Callable[[slice], Tensor], n_rows: int, width: int) -> Floats:
    """Join `function`'s results on chunks of the rows, so that wide features are never all dense."""
    with torch.no_grad():
        return torch.cat([function(chunk) for chunk in chunks(max(n_rows, 1), max(width, 64))]).numpy()


@saved_as("Network")
@dataclass
class Network:
    """A trained network. Only its weights are saved; `restore` puts them back into a new one."""

    weights: dict[str, np.ndarray]
    width: int

    @classmethod
    def of(cls, module: nn.Module, width: int) -> Self:
        network = cls({name: tensor.numpy() for name, tensor in module.state_dict().items()}, width)
        network.module = module.eval()
        return network

    def restore(self, module: nn.Module) -> None:
        try:
            module.load_state_dict({name: torch.from_numpy(array) for name, array in self.weights.items()})
        except RuntimeError as error:
            raise WarmError(
                "The file's weights do not fit this model's network. "
                "Build the model with the end_model that it was saved with."
            ) from error
        self.module: nn.Module = module.eval()
