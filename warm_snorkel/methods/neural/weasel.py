"""WeaSEL (Rühling Cachay et al. 2021). `docs/methods.md` lists our departures."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any, NoReturn

import numpy as np
import torch
from torch import Tensor, nn
from torch.nn.functional import cross_entropy

from warm_snorkel.errors import WarmError
from warm_snorkel.methods.neural.base import NeuralLabelModel, NeuralPredictor
from warm_snorkel.methods.neural.networks import (
    Network,
    adam,
    as_inputs,
    batches,
    in_chunks,
    perceptron,
    seeded,
    step,
)
from warm_snorkel.model.active.fit_options import FitOptions
from warm_snorkel.model.active.interfaces import Estimate, Learner
from warm_snorkel.model.data.answers import AnswerArrays
from warm_snorkel.model.data.encoding import Rows
from warm_snorkel.model.data.pool import Pool
from warm_snorkel.rules import ParameterSet
from warm_snorkel.utils.arrays import Floats
from warm_snorkel.utils.serialization import saved_as
from warm_snorkel.utils.validation import checked_number, checked_whole

ENCODER_LAYERS = (70, 70)
ENCODER_RATE = 1e-4  # a faster encoder learns to pick whichever rule flatters the end model
END_MODEL_RATE = 3e-3
WEIGHT_DECAY = 7e-7


@saved_as("EndModelVote")
@dataclass(frozen=True)
class EndModelPredictor(NeuralPredictor):
    def forward(self, rows: Rows) -> Floats:
        def on(chunk: slice) -> Tensor:
            return self.end_model.module(as_inputs(rows.features.take(chunk))).softmax(dim=1)

        return in_chunks(on, len(rows), rows.features.width)


class WeaSEL(NeuralLabelModel):
    """An encoder that weighs the rules row by row and an end model over `features` teach each other.

    It takes no answers. Predictions are the end model's, so they need no rule to vote.

    Parameters
    ----------
    cardinality, lfs, features, seed
        As in `WARMLabelModel`, but `features` is needed and thresholds are never moved.
    end_model
        A torch network from (n, inputs) to (n, classes) logits, or a function from those two sizes to one.
    steps
        The number of training batches.
    temperature
        Of the softmax over the rules. The higher it is, the more evenly they are weighed.

    Examples
    --------
    >>> import pandas as pd
    >>> from snorkel.labeling import LabelingFunction
    >>> df = pd.DataFrame({"temperature": [36 + tenths / 10 for tenths in range(50)]})
    >>> hot = LabelingFunction("hot", lambda x: 1 if x.temperature > 40 else -1)
    >>> cool = LabelingFunction("cool", lambda x: 0 if x.temperature < 37 else -1)
    >>> model = WeaSEL(lfs=[hot, cool], features=["temperature"], steps=50)
    >>> model.fit(df)
    >>> model.predict(pd.DataFrame({"temperature": [37.3, 39.7]})).tolist()
    [0, 1]
    """

    _settings = (*NeuralLabelModel._settings, "steps", "temperature")
    _saved_as = "WeaSEL"
    _hidden_layers = (50, 50, 25)

    def __init__(
        self, cardinality: int = 2, *, steps: int = 300, temperature: float = 2.0, **others: Any
    ) -> None:
        super().__init__(cardinality, **others)
        self.steps: int = checked_whole("steps", steps, least=1)
        self.temperature: float = checked_number("temperature", temperature, 1e-12)

    def _refuse(self, *_: Any, **__: Any) -> NoReturn:
        raise WarmError(
            "WeaSEL asks no questions and takes no answers. For those, use WARMLabelModel or ASTRA."
        )

    query = teach = set_answers = skip = _refuse

    def _learner(self, pool: Pool, parameters: ParameterSet | None, options: FitOptions) -> Learner:
        new_end_model = self._builder(self._width(pool))
        if not len(pool.counts):
            raise WarmError("WeaSEL learns from rules, and takes no answers. Give it `lfs`.")
        return JointTrainer(pool, parameters, options, new_end_model, self.steps, self.temperature)


class RuleEncoder(nn.Module):
    """From a row's votes and features to the logits of its weighted vote."""

    def __init__(self, width: int, n_rules: int, prior: Floats, temperature: float) -> None:
        super().__init__()
        self.scores = perceptron([n_rules + width, *ENCODER_LAYERS, n_rules * len(prior)], batch_norm=True)
        self.log_prior, self.temperature = torch.tensor(np.log(prior), dtype=torch.float32), temperature

    def forward(self, inputs: Tensor, votes: Tensor) -> Tensor:
        n_rules, k = votes.shape[1], len(self.log_prior)
        scores = self.scores(torch.cat([votes.float(), inputs], dim=1)).view(-1, k, n_rules)
        weights = k * n_rules**0.5 * torch.softmax(scores / self.temperature, dim=2)
        return self.log_prior + (weights * (votes[:, None, :] == torch.arange(k)[:, None])).sum(dim=2)


@dataclass(eq=False)
class JointTrainer(Learner):
    new_end_model: Callable[[], nn.Module]
    steps: int
    temperature: float

    def learn(self, answers: AnswerArrays) -> Estimate:
        sample, prior = self.pool.sample, self.options.prior
        covered, width = np.flatnonzero((sample.votes >= 0).any(axis=1)), sample.features.width
        with seeded(self.options.seed):
            end_model = self.new_end_model().train()
            encoder = RuleEncoder(width, len(self.pool.counts), prior, self.temperature)
            encoder_optimizer = adam(encoder, ENCODER_RATE, WEIGHT_DECAY)
            end_optimizer = adam(end_model, END_MODEL_RATE, WEIGHT_DECAY)
            for batch in batches(len(covered), self.steps):
                inputs = as_inputs(sample.features.take(covered[batch]))
                by_rules = encoder(inputs, torch.from_numpy(sample.votes[covered[batch]]))
                by_features = end_model(inputs)
                step(encoder_optimizer, cross_entropy(by_rules, by_features.detach().softmax(dim=1)))
                step(end_optimizer, cross_entropy(by_features, by_rules.detach().softmax(dim=1)))
        return Estimate(self, EndModelPredictor(Network.of(end_model, width), prior, bool(len(covered))))
