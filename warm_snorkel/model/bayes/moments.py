"""How far to trust each rule before any answer, judged from how the rules overlap.

A *part* is one rule voting one class. Its *skill* s says P(y | part votes) = prior + s * (one-hot - prior).
If two parts are independent given the class, they overlap `1 + s_a * s_b * K_ab` times as often as by
chance, where K_ab is `1 / prior - 1` for parts of one class and -1 otherwise. We fit s to the overlaps.
Where real rules break that assumption, the misfit is measured and the fit falls back on `prec_init`.
"""

from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray
from scipy import sparse

from warm_snorkel.utils.arrays import Floats, Votes, one_hot

SKILL_DEVIATION = 0.25
MAX_PARTS = 1_200  # rarer parts overlap too little to be worth a place in the square tables
NEAR_COPY = (0.7, 0.95)  # correlations between which parts go from independent to one voice
ROUNDS = 40
MIN_SKILL, MAX_SKILL = 0.02, 0.97
FITTED_SHARE = 0.6  # of a vote's weight; the rest is the guess, because dependence makes the fit extreme
CONFLICT_TILT = 0.3


@dataclass(frozen=True)
class Agreement:
    """Tables of shape (rules, classes), with one cell for each part."""

    prior: Floats  # (classes,)
    rate: Floats  # how often the part votes
    skill: Floats
    voice: Floats  # 1 for a part that is alone, 1/3 for each of three copies, 0 if it never votes
    copies: Floats  # how many parts vote exactly as this one does, itself included
    weight: Floats  # the log-odds that a vote adds to its class
    tilt: Floats  # (classes,), added where rules conflict: towards the classes that they often agree on

    def joint_probs(self) -> Floats:
        """P(vote, class), of shape (rules, classes voted, true classes)."""
        given_vote = self.prior + self.skill[:, :, None] * (np.eye(len(self.prior)) - self.prior)
        return self.rate[:, :, None] * given_vote


def fit_agreement(votes: Votes, rate: Floats, prior: Floats, precision: Floats) -> Agreement:
    """Fit to a sample of the pool's votes, given each part's `rate` in the pool and each rule's guess."""
    n_rules, k = rate.shape
    # A stated precision is read as for even classes, so that 0.7 stays helpful under any prior.
    guess = np.repeat(np.clip((precision - 1 / k) / (1 - 1 / k), -0.9, MAX_SKILL), k)
    classes = np.tile(np.arange(k), n_rules)
    skill, voice, copies = guess.copy(), (rate.ravel() > 0).astype(float), np.ones(rate.size)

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
    parts = np.sort(distinct[np.argsort(-rate.ravel()[distinct], kind="stable")[:MAX_PARTS]])
    if len(parts):
        rules_of = sparse.csr_array((np.ones(len(seen)), (original, seen // k)), shape=(rate.size, n_rules))
        one_rule = (rules_of[parts] @ rules_of[parts].T).toarray() > 0
        skill[parts], voice[parts] = _fit_parts(
            _overlaps(fired[:, parts]), len(votes), classes[parts], one_rule, prior, guess[parts]
        )
    skill[seen], voice[seen] = skill[original], voice[original] / copies[seen]
    guessed = _log_odds(guess, prior[classes])
    fitted = np.clip(_log_odds(skill, prior[classes]), -abs(guessed) - 2, abs(guessed) + 2)
    weight = voice * (FITTED_SHARE * fitted + (1 - FITTED_SHARE) * guessed)
    tables = (table.reshape(n_rules, k) for table in (skill, voice, copies, weight))
    tilt = _tilt(fired[:, distinct] @ np.eye(k)[classes[distinct]])
    return Agreement(prior, rate, *tables, tilt=tilt)  # type: ignore[misc]


def _log_odds(skill: Floats, prior: Floats) -> Floats:
    return np.log(np.maximum(1 + skill / (prior * (1 - skill)), 0.01))


def _tilt(tally: Floats) -> Floats:
    agreed = (tally.max(axis=1) >= 2) & (tally.max(axis=1) == tally.sum(axis=1))
    counts = np.bincount(tally[agreed].argmax(axis=1), minlength=tally.shape[1]) + 5
    return CONFLICT_TILT * np.log(counts / counts.min())


def _overlaps(fired: sparse.csc_array) -> Floats:
    if fired.nnz < 0.05 * np.prod(fired.shape):
        return (fired.T @ fired).toarray().astype(float)
    dense = fired.toarray()
    return (dense.T @ dense).astype(float)


def _fit_parts(
    overlaps: Floats,
    n: int,
    classes: NDArray[np.intp],
    one_rule: NDArray[np.bool_],
    prior: Floats,
    guess: Floats,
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
    voice = 1 / alike.sum(axis=1)
    usable = ~one_rule * (1 - alike) * voice
    noise = np.outer(1 - rate + 1 / n, 1 - rate + 1 / n) / chance + 1 / n

    # A part cannot be right more often than its class occurs.
    most = np.clip((prior[classes] / rate - prior[classes]) / (1 - prior[classes]), MIN_SKILL, MAX_SKILL)
    least = -prior[classes] / (1 - prior[classes])
    guess = np.minimum(guess, most)
    skill = guess.copy()
    for step in range(ROUNDS):
        if step % 5 == 0:
            fitted = np.outer(skill, skill) * pattern
            trust = usable * _trust(excess, fitted, noise, usable, np.abs(pattern))
            pull, stiffness = trust * pattern * excess, trust * pattern**2
        target = (pull @ skill + guess / SKILL_DEVIATION**2) / (stiffness @ skill**2 + 1 / SKILL_DEVIATION**2)
        skill = np.clip((skill + target) / 2, least, most)

    explained = np.outer(skill, skill) * pattern * np.outer(odds, odds)
    unexplained = np.sqrt(np.maximum(1 - np.diag(explained), 0.05))
    leftover = (correlation - explained - 2 / np.sqrt(n)) / np.outer(unexplained, unexplained)
    shared = np.maximum(alike, np.clip(leftover, 0, 1) * same_class)
    return skill, 1 / shared.sum(axis=1)


def _trust(excess: Floats, fitted: Floats, noise: Floats, usable: Floats, span: Floats) -> Floats:
    """Weigh each pair by its sampling noise plus the typical misfit, and outlying pairs less."""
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
