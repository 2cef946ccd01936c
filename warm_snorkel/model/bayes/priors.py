"""What the default method learns of the pool before any answer: its three models' priors."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np
import pandas as pd

from warm_snorkel.limits import MAX_CLASSES
from warm_snorkel.model.active.interfaces import Learner
from warm_snorkel.model.bayes.exact.grid_start import MAX_PARAMETERS
from warm_snorkel.model.bayes.exact.prior import ExactPrior
from warm_snorkel.model.bayes.hyperparameters import Hyperparameters
from warm_snorkel.model.bayes.outside import LEADING, Outside
from warm_snorkel.model.bayes.process.kernels import FeatureTerm
from warm_snorkel.model.bayes.process.prior import Inputs, ProcessPrior
from warm_snorkel.model.bayes.vote.moments import fit_agreement
from warm_snorkel.model.bayes.vote.weighted_vote import WeightedVote
from warm_snorkel.model.data.encoding import Rows
from warm_snorkel.utils.arrays import Floats, Positions, closeness, contrast_spread, softmax
from warm_snorkel.utils.hashing import Hashes

MAX_CONFLICT = 0.2  # rules that disagree on more of the rows where they overlap are not precise


@dataclass(frozen=True)
class Fold:
    """Some rows of the pool, with what the models read of them worked out once."""

    positions: Positions
    rows: Rows
    priors: "Priors"

    @cached_property
    def inputs(self) -> Inputs:
        return self.priors.process.inputs(self.rows)

    @cached_property
    def vote_logits(self) -> Floats:
        return sum(
            (term.logits(self.rows) for term in self.priors.beside_vote), self.priors.vote.logits(self.rows)
        )

    @cached_property
    def twins(self) -> tuple[Positions, Hashes]:
        """The rows that the model cannot tell from another, by their draws, and their contents."""
        hashes = self.rows.row_hashes
        rows = np.flatnonzero(pd.Index(hashes.content).duplicated(keep=False))
        rows = rows[np.argsort(hashes.take(rows).draws(self.priors.seed))]
        return rows, hashes.content[rows]


class Priors:
    def __init__(self, learner: Learner, tuned: Hyperparameters, descriptions: Sequence[str] | None) -> None:
        pool, options = learner.pool, learner.options
        self._pool, self._bounds, self.tuned = pool, learner.standardised_bounds, tuned
        self.seed = options.seed
        rate, votes = pool.counts / pool.n_rows, pool.sample.votes
        stated = options.prior if options.prior_is_stated else None
        self.outside = Outside(pool, descriptions, tuned)
        agreement = fit_agreement(votes, rate, stated, options.precision, tuned)
        self.agreement = self.outside.judge(agreement, pool.reference)
        cast = votes[np.count_nonzero(votes >= 0, axis=1) > 1]
        conflicts = cast.max(axis=1, initial=0) > cast.view(np.uint16).min(axis=1, initial=MAX_CLASSES)
        self._are_precise = conflicts.sum() <= MAX_CONFLICT * len(cast)
        self.vote = WeightedVote.of(self.agreement, options.prior_is_stated)
        precision = options.precision.mean() if len(options.precision) else 1.0
        has_only_name = ~pool.counts.any(axis=0) & (self.outside.name_trust > 0)
        of_name = tuned.name_doubt * (1 - self.outside.name_trust)
        misleads = np.where(has_only_name, of_name, tuned.vote_doubt * (1 - precision))
        self.vote_doubt = misleads * (1 - self.outside.trust) * self.agreement.prior
        self.beside_vote: list[FeatureTerm] = []
        if leads := self.outside.trust > LEADING:  # so no consensus of the rules stands against it
            self.vote = replace(self.vote, duplicate_weight=0 * self.vote.duplicate_weight)
        if self.outside.trust:
            gain = tuned.unanswered_gain if leads and pool.reference.features.width else 0
            own = self.process.self_trained.scaled(gain)
            self.beside_vote.append(self.process.with_outside(own, self.process.centres()))
        if not leads and pool.reference.features.width:
            features = self._features_beside_vote()
            self.vote = replace(self.vote, features=features, min_standing=1 if self._are_precise else 2)
        self.reference = Fold(pool.reference_positions, pool.reference, self)
        self._folds: dict[int, Fold] = {}

    def _features_beside_vote(self) -> FeatureTerm:
        """The self-trained logits, which may move rows between the classes but keep the vote's shares."""
        rows, process, k = self._pool.reference, self.process, len(self.agreement.prior)
        # The rules on a table already read its best columns, unless there are many classes to tell apart.
        gain = self.tuned.unanswered_gain * (1 if process.reads_text else min(k / 8, 1))
        features = process.self_trained.scaled(gain)
        votes, own = self.vote.logits(rows), features.logits(rows)
        is_decided = (closeness(votes) < -1e-6) & (rows.votes >= 0).any(axis=1)
        if not (is_decided.any() and process.rules.is_voted.all()):
            return features
        voted = np.bincount(votes[is_decided].argmax(axis=1), minlength=k) + 1
        found = np.bincount((votes + own).argmax(axis=1), minlength=k) + 1
        trust = min(3 / k, 1) ** 1.5  # among many classes, the vote's shares tell little of the pool's
        offsets = _offsets_for(voted**trust * found ** (1 - trust), votes + own, contrast_spread(own) / 4)
        return replace(features, offsets=(features.offsets + offsets).astype(np.float32))

    @cached_property
    def process(self) -> ProcessPrior:
        return ProcessPrior(self._pool.reference, self.agreement, self.outside, self.tuned)

    @cached_property
    def exact(self) -> ExactPrior | None:
        """None where there is nothing to move, or where many thresholds conflict: those are not all exact."""
        n_parameters = len(self._pool.encoder.scales.initial)
        if (
            not n_parameters
            or self._pool.is_matrix
            or (n_parameters > MAX_PARAMETERS and not self._are_precise)
        ):
            return None
        return ExactPrior(self._pool.reference, self._bounds, self.agreement, self.tuned)

    def fold(self, turn: int) -> Fold:
        """Questions come from one part of the sample after another, so that each costs little."""
        n_folds = -(-len(self._pool.sample) // len(self.reference.rows))
        if n_folds == 1:
            return self.reference
        if (first := turn % n_folds) not in self._folds:
            some = np.arange(first, len(self._pool.sample), n_folds)
            self._folds[first] = Fold(self._pool.sample_positions[some], self._pool.sample.take(some), self)
        return self._folds[first]


def _offsets_for(sizes: Floats, logits: Floats, temperature: float) -> Floats:
    """What to add to (n, classes) logits for labels in these proportions, by Sinkhorn's scaling."""
    offsets = np.zeros(len(sizes))
    for _ in range(30):
        shares = softmax((logits + offsets) / temperature).mean(axis=0)
        offsets += temperature * np.log(sizes / sizes.sum() / (shares + 1e-9))
    return offsets
