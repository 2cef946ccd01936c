"""The default method after some answers: its three models, averaged by their evidence."""

from functools import cached_property
from typing import Any

import numpy as np

from warm_snorkel.model.active.interfaces import Estimate, Learner, Refinement
from warm_snorkel.model.bayes.exact.model import ExactPosterior
from warm_snorkel.model.bayes.likelihood import Likelihood
from warm_snorkel.model.bayes.logits import Logits, LogitTerm
from warm_snorkel.model.bayes.priors import Fold, Priors
from warm_snorkel.model.bayes.process.model import ProcessPosterior
from warm_snorkel.model.bayes.queries import LookAhead, contrasts_of
from warm_snorkel.model.data.answers import AnswerArrays
from warm_snorkel.model.data.encoding import Rows
from warm_snorkel.model.thresholds.labels import centred_draws
from warm_snorkel.model.thresholds.search import refine_thresholds
from warm_snorkel.utils.arrays import Floats, Positions, softmax
from warm_snorkel.utils.concurrency.threads import one_thread

VOTE, PROCESS, EXACT = range(3)
MIN_WEIGHT = 0.02  # a model with less is left out
MIN_COST_WEIGHT = 0.07  # costs always settle the close calls
DRAWS, MIN_DRAWS = 64, 8
DRAWN_CELLS = 4_096  # classes times draws, for each row


class BayesEstimate(Estimate):
    predictor: Logits

    def __init__(
        self, learner: Learner, priors: Priors, answers: AnswerArrays, fair: "BayesEstimate | None" = None
    ) -> None:
        """If the `answers` end in imputed ones, `fair` is the estimate that the real evidence supports."""
        self.learner, self.priors, self.answers, self._fair = learner, priors, answers, fair
        self._order = answers.order(learner.pool)
        self._sorted = answers.take(self._order)
        self._answered = Fold(self._sorted.positions, learner.pool.take(self._sorted.positions), priors)
        self._exact: ExactPosterior | None = None
        self.weights = self._scales = np.eye(3)[VOTE]
        if len(answers):
            self._weigh()
        of_vote: list[LogitTerm] = [priors.vote, *priors.beside_vote]
        terms = [(term, self._scales[VOTE]) for term in of_vote]
        if self._scales[PROCESS]:
            terms += [(term, self._scales[PROCESS]) for term in self._process.terms]
        if self._exact is not None:
            terms.append((self._exact.term, self._scales[EXACT]))
        kept, scales = zip(*(each for each in terms if each[1]), strict=True)
        known = len(self.fair.answers) / priors.tuned.trusted_answers
        doubt = priors.vote_doubt * self.weights[VOTE] / (1 + known)
        cost_weight = 1.0 if learner.options.prior_is_stated else float(np.clip(known, MIN_COST_WEIGHT, 1))
        takes_matrix = not (len(answers) or priors.beside_vote)
        super().__init__(learner, Logits(kept, np.array(scales), 1.0, takes_matrix, doubt, cost_weight))

    def _weigh(self) -> None:
        """The vote as written is the whole model with no answers, and its prior odds fall as they come."""
        priors, tuned, n = self.priors, self.priors.tuned, len(self._sorted)
        evidence = np.array([-np.inf, self._process.log_evidence, -np.inf])
        can_be_whole_truth = priors.process.rules.is_voted.all() and not priors.outside.trust
        if can_be_whole_truth:
            likelihood = Likelihood.of(self._sorted, tuned.hints.slip_rate)
            of_vote = likelihood.log(softmax(self._answered.vote_logits)).sum()
            evidence[VOTE] = of_vote + np.log(tuned.vote_odds / n)
        if priors.exact is not None:
            self._exact = ExactPosterior(priors.exact, self._answered.rows, self._sorted)
            evidence[EXACT] = self._exact.laplace.log_evidence + np.log(tuned.exact_odds)
        weights = softmax(evidence[None])[0]
        weights = np.maximum(weights - MIN_WEIGHT, 0)
        self.weights = weights / weights.sum()
        self._scales = self.weights * [1, self._process.sharpness, 1]

    @cached_property
    def _process(self) -> ProcessPosterior:
        return ProcessPosterior(self.priors.process, self._answered.inputs, self._sorted)

    @property
    def fair(self) -> "BayesEstimate":
        return self._fair or self

    @cached_property
    def _on_reference(self) -> Floats:
        return self._process.logits(self.priors.reference.inputs)

    @cached_property
    def reference_probabilities(self) -> Floats:
        """What `predictor` gives, from what is already known of those rows."""
        fold, (vote, process, exact) = self.priors.reference, self._scales.tolist()
        logits = vote * fold.vote_logits + (process * self._on_reference if process else 0)
        logits = logits + (exact * self._exact.term.logits(fold.rows) if self._exact and exact else 0)
        return self.predictor.of_logits(logits)

    @cached_property
    def joint_probs(self) -> Any:
        return self.priors.agreement.joint_probs() if not len(self.answers) else super().joint_probs

    @cached_property
    def class_balance(self) -> Floats:
        return self.priors.agreement.prior if not len(self.answers) else super().class_balance

    @one_thread()
    def label_draws(self, rows: Rows) -> Floats:
        """(n, classes, draws) posterior draws of the class probabilities, joint over any rows."""
        seed, fold = self.learner.options.seed, Fold(np.empty(0, np.intp), rows, self.priors)
        count = min(max(DRAWN_CELLS // self.learner.cardinality, MIN_DRAWS), DRAWS)
        n_exact, draws = round(self.weights[EXACT] * count), []
        if self._exact is not None and n_exact:
            draws.append(self._exact.logit_draws(rows, n_exact, seed))
        if n_exact < count:
            deviations = self.fair._process.deviations(fold.inputs, count - n_exact, seed)
            draws.append(self._process.logits(fold.inputs)[:, :, None].astype(np.float32) + deviations)
        logits = np.concatenate(draws, axis=2, dtype=np.float32)
        logits -= logits.max(axis=1, keepdims=True)
        np.exp(np.maximum(logits, -60, out=logits), out=logits)
        logits /= logits.sum(axis=1, keepdims=True)
        return logits

    @cached_property
    @one_thread()
    def refinement(self) -> Refinement:
        learner, initial = self.learner, self.learner.pool.encoder.scales.initial
        posterior = Refinement(initial, *np.full((2, len(initial)), np.nan))
        if learner.parameters is None or learner.pool.is_matrix or not len(initial) or not len(self.answers):
            return posterior
        if self._exact is not None:
            ends = np.quantile(self._exact.parameter_draws(DRAWS, learner.options.seed), [0.05, 0.95], axis=0)
            start = learner.values_of(self._exact.term.standardised) if self.weights[EXACT] > 0.5 else initial
            posterior = Refinement(start, *map(learner.values_of, ends))
        rows, positions = learner.pool.reference, learner.pool.reference_positions
        draws = centred_draws(self.label_draws(rows), self.reference_probabilities, positions, self.answers)
        are_exact = float(1 - self.weights[PROCESS])  # as written, or once their thresholds are right
        return refine_thresholds(rows, learner.parameters, draws, self.costs, posterior, are_exact)

    def left_out(self, answers: AnswerArrays) -> Floats:
        """Under the models that can learn, for the vote as written would blame an answer for its threshold.

        The exact model needs no refit for this: an answer that it takes for a slip does not move it.
        """
        if not len(answers):
            return np.empty((0, self.learner.cardinality))
        logits = self._process.sharpness * self._process.left_out
        if self._exact is not None and (exact := self.weights[EXACT]):
            share = exact / (exact + self.weights[PROCESS])
            logits = (1 - share) * logits + share * self._exact.term.logits(self._answered.rows)
        return softmax(logits)[np.argsort(self._order)[: len(answers)]]

    def influence(self, answers: AnswerArrays) -> Floats:
        """For each answer, the share of the labels that would change without it."""
        process, shares = self._process, np.zeros(len(self.answers))
        logits = self._on_reference * process.sharpness
        contrasts, gaps = contrasts_of(softmax(logits), self.costs)[:2]
        shares[process.subset] = (
            process.pulls(self.priors.reference.inputs, contrasts) * process.sharpness > gaps[:, None]
        ).mean(axis=0)
        return shares[np.argsort(self._order)[: len(answers)]]

    @cached_property
    def _look_ahead(self) -> LookAhead:
        """Under the likelier of the two models that can learn."""
        fold, exact, process = self.priors.fold(len(self.answers)), self._exact, self._process
        posterior = exact if exact is not None and self.weights[EXACT] > self.weights[PROCESS] else process
        if isinstance(posterior, ExactPosterior):
            logits = posterior.term.logits(fold.rows)
        else:
            logits = self._on_reference if fold is self.priors.reference else process.logits(fold.inputs)
        relevance = process.sites.radial.relevance
        return LookAhead(self, fold, self._answered, self._sorted.classes, posterior, logits, relevance)

    def query(self, closed: Positions, n: int) -> Positions:
        picked = self.fair._look_ahead.query(closed, n)
        if len(picked) == n:
            return picked
        return np.r_[picked, self.query_by("margin", np.r_[closed, picked], n - len(picked))]
