"""One tag's model. It is the binary one, on rows that another tag's model may have encoded."""

import copy
from dataclasses import replace
from typing import Any, Self

from warm_snorkel.label_model import WARMLabelModel
from warm_snorkel.model.active.fit_options import FitOptions
from warm_snorkel.model.active.interfaces import Learner
from warm_snorkel.model.bayes.hyperparameters import FOR_TAGS
from warm_snorkel.model.bayes.learner import BayesLearner
from warm_snorkel.model.data.inputs import Reader
from warm_snorkel.model.data.pool import Pool
from warm_snorkel.rules import ParameterSet
from warm_snorkel.tags.shared_rows import SharedRows


class TagLearner(BayesLearner):
    tuned = FOR_TAGS


class TagModel(WARMLabelModel):
    """Class 1 is that a row has the tag."""

    _saved_as = "TagModel"
    _tag: str
    _shared: SharedRows | None = None  # set before each `fit`

    def _fork(self) -> Self:
        """A copy that goes its own way. All else that it holds is replaced, and never changed."""
        model = copy.copy(self)
        model._offered = dict(self._offered)
        return model

    def _pool(self, reader: Reader, data: Any, features: Any, before: Pool | None = None) -> Pool:
        if self._shared is None or data is not self._shared.data:
            return super()._pool(reader, data, features, before)
        return self._shared.pool(self._tag, reader)

    def _learner(self, pool: Pool, parameters: ParameterSet | None, options: FitOptions) -> Learner:
        learner = TagLearner if pool.encoder.tag_name else BayesLearner
        return learner(pool, parameters, replace(options, descriptions=None))
