"""What a method provides so that `ActiveLabelModel` can run the loop around it."""

from abc import ABC, abstractmethod
from dataclasses import dataclass
from functools import cached_property, partial
from typing import Any

import numpy as np
from scipy import sparse

from warm_snorkel.model.active.acquisition import Acquisition, random_rows, uncertainty_sampling
from warm_snorkel.model.active.decisions import cost_matrix
from warm_snorkel.model.active.fit_options import FitOptions
from warm_snorkel.model.data.answers import AnswerArrays
from warm_snorkel.model.data.encoding import Rows
from warm_snorkel.model.data.pool import Pool
from warm_snorkel.model.data.soft.scales import Scales
from warm_snorkel.rules import ParameterSet, snapped
from warm_snorkel.utils.arrays import Floats, Positions, Votes, one_hot, pair_table
from warm_snorkel.utils.serialization import saved_as


@saved_as("Refinement")
@dataclass(frozen=True)
class Refinement:
    """Parameter values by parameter index, with the ends of their 90% intervals."""

    values: Floats
    low: Floats
    high: Floats


class Predictor(ABC):
    """All that prediction needs, and nothing of the pool.

    A subclass is a dataclass of plain data (see `saved_as`), because it is saved and sent to workers.
    """

    # The exponent on the costs in a decision. Costs overshoot on probabilities that miss the class balance.
    cost_weight: float = 1.0

    @abstractmethod
    def probabilities(self, rows: Rows) -> Floats:
        """(n, classes), each row's from that row alone."""

    @property
    def takes_matrix(self) -> bool:
        """Whether votes alone are enough, even if the model was fitted on a frame that tells more."""
        return False

    @property
    def uses_features(self) -> bool:
        """Whether a row on which no rule votes still has evidence."""
        return False

    def parameter_values(self, scales: Scales) -> Floats:
        """The values at which it reads the rules. Unlike `Estimate.refinement`, they need no search."""
        return scales.initial


class Estimate:
    """A method's result for one set of answers. What few calls need is worked out on first use."""

    def __init__(self, learner: "Learner", predictor: Predictor) -> None:
        self.learner, self.predictor = learner, predictor

    @cached_property
    def reference_probabilities(self) -> Floats:
        return self.predictor.probabilities(self.learner.pool.reference)

    @cached_property
    def refinement(self) -> Refinement:
        initial = self.learner.pool.encoder.scales.initial
        return Refinement(initial, initial, initial)

    @cached_property
    def joint_probs(self) -> Any:
        """P(vote, class) for the refined rules: sparse, of shape (rules * classes voted, true classes)."""
        sample = self.learner.pool.sample
        return joint_of(sample.votes_at(self.refinement.values), self.predictor.probabilities(sample))

    @cached_property
    def class_balance(self) -> Floats:
        return self.predictor.probabilities(self.learner.pool.sample).mean(axis=0)

    @cached_property
    def costs(self) -> Floats:
        """The (true class, predicted class) matrix of what errors cost; its diagonal is 0."""
        options = self.learner.options
        is_estimated = isinstance(options.costs, str) and not options.prior_is_stated
        return cost_matrix(options.costs, self.class_balance if is_estimated else options.prior)

    @property
    def decision_costs(self) -> Floats:
        return self.costs**self.predictor.cost_weight

    @cached_property
    def votes_changed(self) -> Positions:
        """For each rule, on how many of the pool's rows refining changed its vote."""
        return np.sum(self.learner.pool.map(partial(_count_changes, self.refinement.values)), axis=0)

    def left_out(self, answers: AnswerArrays) -> Floats:
        """(answers, classes) probabilities of the answered rows, each as if it had no answer."""
        return self.predictor.probabilities(self.learner.pool.take(answers.positions))

    def query(self, closed: Positions, n: int) -> Positions:
        """The method's query strategy: the best `n` positions that are not `closed`. There are enough."""
        return self.query_by("margin", closed, n)

    def query_by(self, acquisition: Acquisition, closed: Positions, n: int) -> Positions:
        """Like `query`, which None stands for, with the user's `acquisition`."""
        pool, seed = self.learner.pool, self.learner.options.seed
        if acquisition is None:
            return self.query(closed, n)
        if acquisition == "random":
            return random_rows(pool, seed, closed, n)
        return uncertainty_sampling(
            pool, self.predictor.probabilities, self.costs, acquisition, seed, closed, n
        )


def joint_of(votes: Votes, probabilities: Floats) -> sparse.csr_array:
    """`Estimate.joint_probs` for any rows' votes and class probabilities."""
    fired = one_hot(votes, probabilities.shape[1]).T.tocsr()
    pairs = np.flatnonzero(np.diff(fired.indptr))
    return pair_table(pairs, fired[pairs] @ probabilities / len(votes), votes.shape[1])


def cast_and_right(joint: sparse.csr_array) -> tuple[Floats, Floats]:
    """From `joint_probs`: how often each rule votes each class, and how often each rule votes rightly."""
    cells, (size, k) = joint.tocoo(), joint.shape
    right = np.bincount(cells.row // k, cells.data * (cells.row % k == cells.col), size // k)
    return joint.sum(axis=1).reshape(-1, k), right


def _count_changes(values: Floats, rows: Rows, start: int) -> Positions:
    return np.count_nonzero(rows.votes_at(values) != rows.votes, axis=0)


@dataclass(eq=False)
class Learner(ABC):
    """Built once for each `fit`. `learn` leaves it as it was, caches aside."""

    pool: Pool
    parameters: ParameterSet | None
    options: FitOptions

    @property
    def cardinality(self) -> int:
        return self.pool.encoder.cardinality

    @abstractmethod
    def learn(self, answers: AnswerArrays) -> Estimate: ...

    @cached_property
    def standardised_bounds(self) -> tuple[Floats, Floats]:
        """The parameters' bounds, standardised."""
        scales = self.pool.encoder.scales
        if self.parameters is None:
            return scales.start, scales.start
        return scales.standardised(self.parameters.lower), scales.standardised(self.parameters.upper)

    def values_of(self, standardised: Floats) -> Floats:
        """Parameter values, within their bounds and on their grids."""
        values = self.pool.encoder.scales.values(standardised)
        if self.parameters is None:
            return values
        return snapped(
            self.pool.sample.traces or (), np.clip(values, self.parameters.lower, self.parameters.upper)
        )
