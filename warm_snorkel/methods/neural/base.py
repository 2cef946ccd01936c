"""What the two label models that train an end model over `features` have in common."""

import copy
from abc import abstractmethod
from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from typing import Any, ClassVar, cast

import numpy as np
from torch import nn

from warm_snorkel.errors import WarmError
from warm_snorkel.methods.neural.networks import EndModel, Network, as_inputs, built, perceptron, seeded
from warm_snorkel.model import ActiveLabelModel
from warm_snorkel.model.active.interfaces import Predictor
from warm_snorkel.model.checkpoint import Record
from warm_snorkel.model.data.encoding import Rows
from warm_snorkel.model.data.pool import Pool
from warm_snorkel.utils.arrays import Floats
from warm_snorkel.utils.concurrency.locking import synchronized
from warm_snorkel.utils.frames import as_pandas, is_frame


@dataclass(frozen=True)
class NeuralPredictor(Predictor):
    end_model: Network
    prior: Floats
    is_trained: bool  # False if there was neither a vote nor an answer to learn from

    @property
    def uses_features(self) -> bool:
        return self.is_trained

    def probabilities(self, rows: Rows) -> Floats:
        if not self.is_trained:
            return np.tile(self.prior, (len(rows), 1))
        probs = self.forward(rows).astype(np.float64)
        if not np.isfinite(probs).all():
            raise WarmError("end_model gave logits that are not finite for some of these rows.")
        return probs / probs.sum(axis=1, keepdims=True)

    @abstractmethod
    def forward(self, rows: Rows) -> Floats:
        """The probabilities, in single precision."""

    def restore(self, end_model: nn.Module) -> None:
        """Rebuild the networks after loading."""
        self.end_model.restore(end_model)


@synchronized
class NeuralLabelModel(ActiveLabelModel):
    _hidden_layers: ClassVar[tuple[int, ...]]

    def __init__(self, cardinality: int = 2, *, end_model: EndModel | None = None, **others: Any) -> None:
        super().__init__(cardinality, **others)
        if not (end_model is None or callable(end_model)):
            raise WarmError(
                f"end_model is a {type(end_model).__name__}. "
                "Give a torch.nn.Module, or a function from (inputs, classes) to one."
            )
        # In a tuple, or torch would take the caller's network for a layer of this model.
        self._given_end_model = (copy.deepcopy(end_model) if isinstance(end_model, nn.Module) else end_model,)

    @property
    def end_model(self) -> nn.Module:
        """A copy of the trained network, from `inputs(df)` to logits. The caller's own is never changed."""
        return copy.deepcopy(self._predictor().end_model.module)

    def inputs(self, df: Any) -> np.ndarray:
        """The `features` of a frame as the end model gets them: (n, width), in single precision."""
        return self._on_frame(_inputs, df)

    def _become(self, record: Record, check_rules: bool) -> None:
        """A file holds weights only, so they go into a new `end_model`."""
        before = dict(vars(self))
        super()._become(record, check_rules)
        try:
            with seeded(self.seed):
                self._predictor().restore(self._builder(self._predictor().end_model.width)())
        except BaseException:
            self.__dict__.update(before)
            raise

    def _predictor(self) -> NeuralPredictor:
        return cast(NeuralPredictor, self._fitted().result.predictor)

    def _on_frame(self, function: Callable[[Rows], np.ndarray], df: Any) -> np.ndarray:
        state, df = self._fitted(), as_pandas(df)
        if not is_frame(df):
            raise WarmError("A vote matrix carries no features. Pass the frame instead.")
        return self._on_rows(function, df, state.encoder)

    def _builder(self, width: int) -> Callable[[], nn.Module]:
        """A function that makes a new, untrained end model."""
        if (given := self._given_end_model[0]) is None:
            return partial(perceptron, [width, *self._hidden_layers, self.cardinality])
        return partial(built, given, width, self.cardinality)

    def _width(self, pool: Pool) -> int:
        name = self._kind()
        if pool.is_matrix:
            raise WarmError(
                f"{name} learns from features, which a vote matrix does not carry. "
                "Build it with `lfs` and `features`, and call `fit(df)` on the frame."
            )
        if not self.features:
            raise WarmError(f"{name} needs features: name the columns that its end model may learn from.")
        if not pool.sample.features.width:
            raise WarmError(
                f"No value or word occurs twice in the features {list(self.features)}. Name others."
            )
        return pool.sample.features.width


def _inputs(rows: Rows) -> np.ndarray:
    return as_inputs(rows.features).numpy()
