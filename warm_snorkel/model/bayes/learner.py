"""The default method: one posterior over thresholds, weights, class offsets and features.

`docs/default-method.md` gives the mathematics.
"""

from dataclasses import dataclass, replace
from functools import cached_property, partial

import numpy as np

from warm_snorkel.model.active.fit_options import FitOptions
from warm_snorkel.model.active.interfaces import Estimate, Learner, Progress, Refinement
from warm_snorkel.model.bayes.error_reduction import Leads, expected_gains, pick_targets
from warm_snorkel.model.bayes.grid_start import scan
from warm_snorkel.model.bayes.hyperparameters import EXACT, HINTS
from warm_snorkel.model.bayes.jacobian import Design
from warm_snorkel.model.bayes.laplace import Likelihood, Posterior, find_mode
from warm_snorkel.model.bayes.logits import Mixture
from warm_snorkel.model.bayes.moments import fit_agreement
from warm_snorkel.model.bayes.prior import Prior
from warm_snorkel.model.bayes.temperature import coherence, sharpness
from warm_snorkel.model.bayes.weighted_vote import Unanswered
from warm_snorkel.model.data.answers import AnswerArrays
from warm_snorkel.model.data.encoding import Rows
from warm_snorkel.model.data.pool import Pool
from warm_snorkel.model.thresholds.search import recentre
from warm_snorkel.rules import ParameterSet
from warm_snorkel.utils.arrays import Floats, chunks, softmax, systematic_sample
from warm_snorkel.utils.progress import bar
from warm_snorkel.utils.threads import one_thread

MIN_BELIEVED = 0.02
DRAWS = 64
TYPICAL_ROWS = 96
LABEL_SHARPNESS = 2.5  # between the drawn probabilities and their most likely classes
MAX_FOLDS = 32
BLUR = 5.0  # widens the steps for a first search, in which thresholds feel answers from afar
REALISED = 0.55  # the share of the look-ahead's gain that came true on the tuning sets
SETTLED_GAIN = 0.003
MIN_ANSWERS_PER_CLASS = 5


@dataclass(frozen=True)
class _Account:
    """One belief, after the answers."""

    prior: Prior
    posterior: Posterior
    weight: float


class BayesLearner(Learner):
    has_second_opinion = True

    def __init__(self, pool: Pool, parameters: ParameterSet | None, options: FitOptions) -> None:
        super().__init__(pool, parameters, options)
        rate = pool.counts / pool.n_rows
        self.agreement = fit_agreement(pool.sample.votes, rate, options.prior, options.precision)

    @cached_property
    def priors(self) -> list[Prior]:
        beliefs = (HINTS, EXACT) if len(self.pool.encoder.soft_parts) else (HINTS,)
        return [Prior(self, self.agreement, belief) for belief in beliefs]

    @cached_property
    def typical_rows(self) -> Rows:
        return self.pool.reference.take(systematic_sample(len(self.pool.reference), TYPICAL_ROWS))

    @cached_property
    def coherence(self) -> float | None:
        return coherence(self.pool.reference)

    @one_thread()
    def learn(self, answers: AnswerArrays) -> Estimate:
        if not len(answers):
            return Unanswered(self, self.agreement)
        answers = answers.in_order(self.pool)
        rows = self.pool.take(answers.positions)
        posteriors = [_fit(prior, rows, answers) for prior in self.priors]
        odds = np.log([prior.belief.odds for prior in self.priors])
        weights = softmax((odds + [posterior.log_evidence for posterior in posteriors])[None])[0]
        kept = [each for each in np.argsort(-weights, kind="stable") if weights[each] > MIN_BELIEVED]
        accounts = [_Account(self.priors[i], posteriors[i], weights[i] / weights[kept].sum()) for i in kept]
        return BayesEstimate(self, accounts)


def _fit(prior: Prior, rows: Rows, answers: AnswerArrays) -> Posterior:
    design, likelihood = Design(prior, rows), Likelihood(answers.classes, prior.belief.slip_rate)
    start = np.zeros(prior.size)
    if len(prior.unit_mean):
        start = find_mode(partial(design.at, blur=BLUR), likelihood, start).mode
    posterior = find_mode(design.at, likelihood, start)
    if prior.belief == EXACT and (scanned := scan(prior, rows, answers.classes)) is not None:
        return max(posterior, find_mode(design.at, likelihood, scanned), key=lambda each: each.log_joint)
    return posterior


class BayesEstimate(Estimate):
    predictor: Mixture

    def __init__(self, learner: BayesLearner, accounts: list[_Account]) -> None:
        self._accounts = accounts
        scorers = tuple(account.prior.scorer(account.posterior.mode) for account in accounts)
        mixture = Mixture(scorers, np.array([account.weight for account in accounts]))
        super().__init__(learner, mixture)
        self._logits = mixture.logits(learner.pool.reference)
        picked, self._shares = pick_targets(softmax(self._logits))
        self._targets = self._leads(learner.pool.reference.take(picked))
        variance = float(self._leads(learner.typical_rows).variance.mean())
        factor = sharpness(
            variance, learner.coherence, len(accounts[0].posterior.logits), learner.cardinality
        )
        self.predictor = replace(mixture, sharpness=factor)

    @cached_property
    def reference_probabilities(self) -> Floats:
        return softmax(self.predictor.sharpness * self._logits)

    @cached_property
    @one_thread()
    def refinement(self) -> Refinement:
        learner, initial = self.learner, self.learner.pool.encoder.scales.initial
        if learner.parameters is None or learner.pool.is_matrix or not len(initial):
            return Refinement(initial, initial, initial)
        standardised, logits = self._draws()
        low, high = (learner.values_of(end) for end in np.quantile(standardised, [0.05, 0.95], axis=0))
        posterior = Refinement(learner.values_of(self.predictor.scorers[0].standardised), low, high)
        labels = np.exp(LABEL_SHARPNESS * (logits - logits.max(axis=1, keepdims=True)))
        labels /= labels.sum(axis=1, keepdims=True)
        return recentre(learner.pool.reference, learner.parameters, labels, posterior)

    def utilities(self, candidates: Rows) -> Floats:
        return expected_gains(self._leads(candidates), self._targets, self._shares)

    def left_out(self, answers: AnswerArrays) -> Floats:
        n_folds = min(len(answers), MAX_FOLDS if len(answers) * self.learner.cardinality <= 400 else 5)
        fold = np.argsort(answers.order(self.learner.pool)) % n_folds
        probabilities = np.empty((len(answers), self.learner.cardinality))
        for each in bar(range(n_folds), "Checking answers", "refit", self.learner.options.progress_bar):
            others = self.learner.learn(answers.take(np.flatnonzero(fold != each)))
            rows = self.learner.pool.take(answers.positions[fold == each])
            probabilities[fold == each] = others.predictor.probabilities(rows)
        return probabilities

    def progress(self, answers: AnswerArrays) -> Progress:
        if len(answers) == self.learner.pool.n_rows:
            return Progress(len(answers), 0.0, True)
        gain = REALISED * float(expected_gains(self._targets, self._targets, self._shares, answers=10).max())
        enough = len(answers) >= MIN_ANSWERS_PER_CLASS * self.learner.cardinality
        return Progress(len(answers), gain, enough and gain < SETTLED_GAIN)

    def _leads(self, rows: Rows) -> Leads:
        account = self._accounts[0]
        logits, tangent = Design(account.prior, rows).at(account.posterior.mode)
        if len(self._accounts) > 1:
            logits = self.predictor.logits(rows)
        return Leads.of(account.posterior, logits, tangent())

    def _draws(self) -> tuple[Floats, Floats]:
        """Posterior draws: (draws, parameters) units, and the reference rows' (n, classes, draws) logits."""
        random, rows = np.random.default_rng(self.learner.options.seed), self.learner.pool.reference
        counts = np.diff(np.round(np.cumsum(self.predictor.weights) * DRAWS), prepend=0).astype(int)
        standardised: list[Floats] = []
        logits = np.empty((len(rows), self.learner.cardinality, DRAWS), np.float32)
        for account, count in zip(self._accounts, counts, strict=True):
            prior, mode = account.prior, account.posterior.mode
            deviations = account.posterior.deviations(count, random)
            for chunk in chunks(len(rows), len(prior.unit_mean)):
                # Linearised, as the posterior is: the exact logits of such draws stray from the answers.
                at_mode, tangent = Design(prior, rows.take(chunk)).at(mode)
                logits[chunk, :, len(standardised) : len(standardised) + count] = at_mode[
                    ..., None
                ] + tangent().forward(deviations)
            standardised += [prior.standardised(mode + deviation) for deviation in deviations.T]
        return np.array(standardised), logits
