"""How far to trust each rule before any answer, judged from how the rules overlap.

An LF-class *pair* is one rule voting one class. Its accuracy above chance, s, says that
P(y | it votes) = prior + s * (one-hot - prior). Two pairs that are independent given the class overlap
`1 + s_a * s_b * K_ab` times as often as by chance, where K_ab is `1 / prior - 1` within a class and -1
otherwise. We fit s to the overlaps. Where real rules break that assumption, the misfit is measured and the
fit falls back on `prec_init`.
"""

from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray
from scipy import sparse

from warm_snorkel.model.bayes.hyperparameters import Hyperparameters
from warm_snorkel.model.bayes.vote.balance import estimate_balance
from warm_snorkel.utils.arrays import Floats, Votes, one_hot, pair_table

MAX_PAIRS = 1_200  # rarer pairs overlap too little to be worth a place in the square tables
NEAR_COPY = (0.7, 0.95)  # correlations between which pairs go from independent to one weight
ROUNDS = 40
MIN_ACCURACY, MAX_ACCURACY = 0.02, 0.97


@dataclass(frozen=True)
class Agreement:
    """Tables of shape (rules, classes), with one cell for each pair."""

    prior: Floats  # (classes,)
    precision: Floats  # (rules,): as guessed
    rate: Floats  # how often the pair votes
    accuracy: Floats  # above chance
    redundancy: Floats  # 1 for a pair that is alone, 1/3 for each of three copies, 0 if it never votes
    copies: Floats  # how many pairs vote exactly as this one does, itself included
    weight: Floats  # the log-odds that a vote adds to its class
    conflict_prior: Floats  # (classes,), added where rules conflict: towards those that they often agree on

    def joint_probs(self) -> Any:
        """As `Estimate.joint_probs`."""
        pairs, k = np.flatnonzero(self.rate), len(self.prior)
        given_vote = self.prior + self.accuracy.take(pairs)[:, None] * (np.eye(k)[pairs % k] - self.prior)
        return pair_table(pairs, self.rate.take(pairs)[:, None] * given_vote, len(self.rate))


def fit_agreement(
    votes: Votes, rate: Floats, stated_prior: Floats | None, precision: Floats, tuned: Hyperparameters
) -> Agreement:
    """Fit to a sample of the pool's votes, given each pair's `rate` in the pool and each rule's guess."""
    n_rules, k = rate.shape
    prior = estimate_balance(votes, rate) if stated_prior is None else stated_prior
    # A stated precision is read as for even classes, so that 0.7 stays helpful under any prior.
    guess = np.repeat(np.clip((precision - 1 / k) / (1 - 1 / k), -0.9, MAX_ACCURACY), k)
    classes = np.tile(np.arange(k), n_rules)
    if stated_prior is None:
        # The balance came from reading it as the accuracy of rules that vote every class.
        odds = k * prior[classes] * np.maximum(guess, 0) / (1 - guess)
        guess = np.where(np.repeat((rate > 0).all(axis=1), k) & (guess > 0), odds / (1 + odds), guess)
    accuracy, redundancy, copies = guess.copy(), (rate.ravel() > 0).astype(float), np.ones(rate.size)

    fired = one_hot(votes, k).tocsc()
    seen = np.flatnonzero(np.diff(fired.indptr))
    first_with: dict[tuple[object, ...], np.intp] = {}
    original = np.array(
        [
            first_with.setdefault(
                (classes[p], rate.flat[p], fired.indices[fired.indptr[p] : fired.indptr[p + 1]].tobytes()), p
            )
            for p in seen
        ],
        dtype=np.intp,
    )
    copies[seen] = np.bincount(original, minlength=rate.size)[original]
    distinct = np.unique(original)
    pairs = np.sort(distinct[np.argsort(-rate.ravel()[distinct], kind="stable")[:MAX_PAIRS]])
    if len(pairs):
        rules_of = sparse.csr_array((np.ones(len(seen)), (original, seen // k)), shape=(rate.size, n_rules))
        one_rule = (rules_of[pairs] @ rules_of[pairs].T).toarray() > 0
        accuracy[pairs], redundancy[pairs] = _fit_pairs(
            _overlaps(fired[:, pairs]),
            len(votes),
            classes[pairs],
            one_rule,
            prior,
            guess[pairs],
            tuned.accuracy_sd,
        )
    accuracy[seen], redundancy[seen] = accuracy[original], redundancy[original] / copies[seen]
    guessed = _log_odds(guess, prior[classes])
    fitted = np.clip(_log_odds(accuracy, prior[classes]), -abs(guessed) - 2, abs(guessed) + 2)
    weight = redundancy * (tuned.fitted_share * fitted + (1 - tuned.fitted_share) * guessed)
    tables = (table.reshape(n_rules, k) for table in (accuracy, redundancy, copies, weight))
    conflict_prior = tuned.conflict_prior * _conflict_prior(fired[:, distinct] @ np.eye(k)[classes[distinct]])
    return Agreement(prior, precision, rate, *tables, conflict_prior=conflict_prior)  # type: ignore[misc]


def _log_odds(accuracy: Floats, prior: Floats) -> Floats:
    return np.log(np.maximum(1 + accuracy / (prior * (1 - accuracy)), 0.01))


def _conflict_prior(tally: Floats) -> Floats:
    agreed = (tally.max(axis=1) >= 2) & (tally.max(axis=1) == tally.sum(axis=1))
    counts = np.bincount(tally[agreed].argmax(axis=1), minlength=tally.shape[1]) + 5
    return np.log(counts / counts.min())


def _overlaps(fired: sparse.csc_array) -> Floats:
    if fired.nnz < 0.05 * np.prod(fired.shape):
        return (fired.T @ fired).toarray().astype(float)
    dense = fired.toarray()
    return (dense.T @ dense).astype(float)


def _fit_pairs(
    overlaps: Floats,
    n: int,
    classes: NDArray[np.intp],
    one_rule: NDArray[np.bool_],
    prior: Floats,
    guess: Floats,
    accuracy_sd: float,
) -> tuple[Floats, Floats]:
    rate = np.diag(overlaps) / n
    chance = n * np.outer(rate, rate)
    excess = overlaps / chance - 1
    odds = np.sqrt(rate / np.maximum(1 - rate, 1 / n))
    correlation = excess * np.outer(odds, odds)
    same_class = classes[:, None] == classes
    pattern = np.where(same_class, 1 / prior[classes] - 1, -1.0)

    alike = np.clip((correlation - NEAR_COPY[0]) / (NEAR_COPY[1] - NEAR_COPY[0]), 0, 1) * same_class
    np.fill_diagonal(alike, 1)
    redundancy = 1 / alike.sum(axis=1)
    usable = ~one_rule * (1 - alike) * redundancy
    noise = np.outer(1 - rate + 1 / n, 1 - rate + 1 / n) / chance + 1 / n

    # A pair cannot be right more often than its class occurs.
    most = np.clip(
        (prior[classes] / rate - prior[classes]) / (1 - prior[classes]), MIN_ACCURACY, MAX_ACCURACY
    )
    least = -prior[classes] / (1 - prior[classes])
    guess = np.minimum(guess, most)
    accuracy = guess.copy()
    for step in range(ROUNDS):
        if step % 5 == 0:
            fitted = np.outer(accuracy, accuracy) * pattern
            trust = usable * _trust(excess, fitted, noise, usable, np.abs(pattern))
            pull, stiffness = trust * pattern * excess, trust * pattern**2
        target = (pull @ accuracy + guess / accuracy_sd**2) / (stiffness @ accuracy**2 + 1 / accuracy_sd**2)
        accuracy = np.clip((accuracy + target) / 2, least, most)

    explained = np.outer(accuracy, accuracy) * pattern * np.outer(odds, odds)
    unexplained = np.sqrt(np.maximum(1 - np.diag(explained), 0.05))
    leftover = (correlation - explained - 2 / np.sqrt(n)) / np.outer(unexplained, unexplained)
    shared = np.maximum(alike, np.clip(leftover, 0, 1) * same_class)
    return accuracy, 1 / shared.sum(axis=1)


def _trust(excess: Floats, fitted: Floats, noise: Floats, usable: Floats, span: Floats) -> Floats:
    """Weigh each overlap by its sampling noise plus the typical misfit, and outlying ones less."""
    noise = noise * np.maximum(1 + fitted, 0.3)
    squared = (excess - fitted) ** 2 / span
    noise = noise / span
    misfit = 1.0
    for _ in range(4):
        trust = 1 / (noise + misfit)
        trust *= 5 / (4 + squared * trust)
        weight = usable * trust**2
        misfit = max(float((weight * (squared - noise)).sum() / (weight.sum() + 1e-12)), 0.0)
    trust = 1 / (noise + misfit)
    return trust * 5 / (4 + squared * trust) / span
