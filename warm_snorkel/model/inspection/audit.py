"""Accuracy, precision and recall, from answers about rows drawn at random within each predicted class.

Each predicted class is a stratum, and so are the ties. Within one, rows come in the order of a seeded hash.
Estimates weigh each stratum by its size, so any part of the sample will do, and so will a plain random one.
"""

import math
from functools import partial
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
from scipy.special import betaincinv, xlogy

from warm_snorkel.errors import WarmError
from warm_snorkel.model.active.decisions import predicted
from warm_snorkel.model.active.interfaces import Estimate, Predictor
from warm_snorkel.model.data.encoding import Rows
from warm_snorkel.model.resume.answer_log import AnswerLog
from warm_snorkel.utils.arrays import Floats, Mask, Positions

AUDIT_STREAM = 2**32  # keeps the draw apart from that of acquisition="random"
EVEN_SHARE = 0.7  # of the sample goes to the classes equally, and the rest by their sizes
TAIL = 0.05
WIDEST, FEWEST, ENOUGH = 0.4, 10, 30  # the interval and the rows that give a figure, and the rows to aim for
QUANTILES = (np.arange(100) + 0.5) / 100
MIN_LOG_RATIO, MIN_THINNING = 6.0, 3.0  # from which a stratum's last rows count as drawn for another


class _Accuracy(NamedTuple):
    accuracy: float
    low: float
    high: float
    rows: int


class Audit(_Accuracy):
    """The tuple `accuracy, low, high, rows` for the unanswered rows, and more. Intervals hold 90%.

    Attributes
    ----------
    by_class
        `predicted` (its share of the rows), `audited`, and `precision` and `recall`, each with its `_low`
        and `_high`. NaN is unknown. `rows` had the label; `missed` and `false_alarms` count rows too, and
        have only their `_low` and `_high`.
    answers
        The audited rows' answers.
    taught
        How many answers the model had learned from.
    """

    by_class: pd.DataFrame
    answers: pd.Series
    taught: int

    @property
    def precision(self) -> pd.Series:
        return self.by_class["precision"]

    @property
    def recall(self) -> pd.Series:
        return self.by_class["recall"]

    @property
    def more_needed(self) -> int:
        """About how many more rows it takes for the accuracy to mean something; 0 if there are enough."""
        if self.high - self.low <= WIDEST and self.rows >= FEWEST:
            return 0
        n_labels = int((self.by_class["predicted"] > 0).sum())
        return math.ceil(max(ENOUGH, 2 * n_labels, 1.5 * self.rows)) - self.rows

    def __repr__(self) -> str:
        by_class = getattr(self, "by_class", None)
        return super().__repr__() + ("" if by_class is None else f"\n{by_class.round(3).to_string()}")


def draw_audit(estimate: Estimate, answer_log: AnswerLog, n: int) -> Positions:
    """Skipped rows keep their turn, so skipping each row in turn goes through the same sample."""
    skipped = np.fromiter(answer_log.skips, np.intp)
    partitions = _scan(estimate, answer_log, partial(_first_of_strata, n + len(skipped)))
    sizes = np.sum([each[0] for each in partitions], axis=0)
    positions, strata, draws = (np.concatenate([each[at] for each in partitions]) for at in (1, 2, 3))
    is_class = (sizes > 0) & (np.arange(len(sizes)) < len(sizes) - 1)
    shares = EVEN_SHARE * is_class / max(is_class.sum(), 1) + (1 - EVEN_SHARE) * sizes / max(sizes.sum(), 1)
    order = positions[np.lexsort((draws, _ranks(strata, draws) / shares[strata]))]
    return order[~np.isin(order, skipped)][:n]


def grade(estimate: Estimate, answer_log: AnswerLog, answers: dict[int, int]) -> Audit:
    """A tie counts as wrong."""
    if not answers:
        raise WarmError("An audit needs answers. Get the rows to ask about from `audit_sample`.")
    if taught := [answer_log.names[position] for position in answers if position in answer_log.classes]:
        raise WarmError(
            f"The model was taught row {taught[0]!r}, so that row cannot test it. "
            "Audit the rows from `audit_sample` first, and teach them afterwards."
        )
    pool, k = estimate.learner.pool, estimate.learner.cardinality
    positions, classes = np.fromiter(answers, np.intp), np.fromiter(answers.values(), np.intp)
    strata, draws = _stratify(
        estimate.predictor, estimate.decision_costs, estimate.learner.options.seed, pool.take(positions)
    )
    passed = np.setdiff1d(np.fromiter(answer_log.skips, np.intp), positions)
    partitions = _scan(estimate, answer_log, partial(_count_earlier, strata, draws, passed))
    sizes, ranks = (np.sum(each, axis=0) for each in zip(*partitions, strict=True))
    kept = _drawn_for_stratum(strata, ranks)
    counts = np.zeros((k + 1, k))
    np.add.at(counts, (strata[kept], classes[kept]), 1)
    shares, audited = sizes / sizes.sum(), counts.sum(axis=1)

    right = np.r_[np.diag(counts), 0]
    accuracy, low, high = _weighted_share(shares[:k], right[:k], audited[:k], np.array([TAIL]))
    audit = Audit(accuracy, float(low[0]), float(high[0]), len(answers))
    audit.by_class = pd.DataFrame([_of_class(each, sizes, counts) for each in range(k)]).rename_axis("class")
    audit.answers = pd.Series(classes, pool.index_at(positions), name="label")
    audit.taught = len(answer_log.classes)
    return audit


def of_random_rows(is_right: Mask) -> Audit:
    """The accuracy alone, from a plain random sample."""
    hits, audited = np.array([[is_right.sum()], [len(is_right)]], float)
    accuracy, low, high = _weighted_share(np.ones(1), hits, audited, np.array([TAIL]))
    return Audit(accuracy, float(low[0]), float(high[0]), len(is_right))


def _of_class(label: int, sizes: Positions, counts: Floats) -> dict[str, float]:
    shares = sizes / sizes.sum()
    audited, own = counts.sum(axis=1), np.arange(len(shares)) == label
    hits = counts[:, label]
    precision = _weighted_share(np.ones(1), hits[own], audited[own], np.array([TAIL]))
    found, found_low, found_high = _weighted_share(shares[own], hits[own], audited[own], QUANTILES)
    missed, missed_low, missed_high = _weighted_share(shares[~own], hits[~own], audited[~own], QUANTILES)
    _, fewest, most = _weighted_share(shares[~own], hits[~own], audited[~own], np.array([TAIL]))

    def recall_end(found: Floats, missed: Floats, level: float) -> float:
        """Melds the two confidence distributions (Fay, Proschan and Brittain 2015)."""
        total = found[:, None] + missed
        return float(
            np.quantile(np.where(total > 0, found[:, None] / np.maximum(total, 1e-300), level > 0.5), level)
        )

    return {
        "predicted": shares[label],
        "audited": int(audited[label]),
        "precision": precision[0],
        "precision_low": precision[1][0] if audited[label] else np.nan,
        "precision_high": precision[2][0] if audited[label] else np.nan,
        "recall": found / (found + missed) if found + missed > 0 else np.nan,
        "recall_low": recall_end(found_low, missed_high, TAIL),
        "recall_high": recall_end(found_high, missed_low, 1 - TAIL),
        "rows": int(sizes[label]),
        "missed_low": round(fewest[0] * sizes.sum()),
        "missed_high": round(most[0] * sizes.sum()),
        "false_alarms_low": round((1 - precision[2][0]) * sizes[label]),
        "false_alarms_high": round((1 - precision[1][0]) * sizes[label]),
    }


def _weighted_share(
    weights: Floats, hits: Floats, audited: Floats, tails: Floats
) -> tuple[float, Floats, Floats]:
    """The weighted sum of the strata's hit rates, and its lower and upper bounds for some tail probabilities.

    The bounds are Clopper and Pearson's, at Kish's effective sample size. They allow any rate for a stratum
    with no audited row, for which the estimate takes the others' mean.
    """
    seen = audited > 0
    known, unknown = weights[seen].sum(), weights[~seen].sum()
    if not known:
        return np.nan if unknown else 0.0, np.zeros(len(tails)), np.full(len(tails), unknown)
    rate = float(weights[seen] @ (hits[seen] / audited[seen]) / known)
    size = known**2 / (weights[seen] ** 2 / audited[seen]).sum()
    successes, failures = rate * size, (1 - rate) * size
    low = betaincinv(successes, failures + 1, tails) if successes > 1e-9 else np.zeros(len(tails))
    high = betaincinv(successes + 1, failures, 1 - tails) if failures > 1e-9 else np.ones(len(tails))
    return min(rate * (known + unknown), 1.0), known * low, np.minimum(known * high + unknown, 1.0)


def _drawn_for_stratum(strata: Positions, ranks: Positions) -> Mask:
    """Leave out rows that were drawn for a rarer class, which later answers then took them from.

    Such rows are hard ones, and would count for far too many. They show as a sudden thinning of the audited
    rows, late in their new stratum's order. The test sees no answer, so it cannot bias a fresh sample.
    """

    def log_likelihood(audited: Any, passed: Any) -> Floats:
        return xlogy(audited, audited / passed) + xlogy(passed - audited, 1 - audited / passed)

    kept = np.ones(len(strata), bool)
    for stratum in np.flatnonzero(np.bincount(strata) > 1):
        members = np.flatnonzero(strata == stratum)
        members = members[np.argsort(ranks[members])]
        n, reached = len(members), np.maximum(ranks[members] + 1, np.arange(1, len(members) + 1))
        early = np.arange(1, n), reached[:-1]
        late = n - early[0], np.maximum(reached[-1] - early[1], n - early[0])
        ratios = log_likelihood(*early) + log_likelihood(*late) - log_likelihood(n, reached[-1])
        ratios[early[0] / early[1] < MIN_THINNING * late[0] / late[1]] = 0
        if ratios.max() > MIN_LOG_RATIO:
            kept[members[ratios.argmax() + 1 :]] = False
    return kept


def _stratify(predictor: Predictor, costs: Floats, seed: int, rows: Rows) -> tuple[Positions, Floats]:
    """Each row's stratum, the last of which holds the ties, and its draw."""
    labels = predicted(costs, "abstain", predictor.probabilities(rows))
    return labels % (rows.encoder.cardinality + 1), rows.row_hashes.draws(seed + AUDIT_STREAM)


def _scan(estimate: Estimate, answer_log: AnswerLog, function: Any) -> list[Any]:
    """Call `function(strata sizes, positions, strata, draws)` on each partition's unanswered rows."""
    stratify = partial(_stratify, estimate.predictor, estimate.decision_costs, estimate.learner.options.seed)
    return estimate.learner.pool.skim(
        partial(_on_unanswered, function, stratify, answer_log.answers.positions)
    )


def _on_unanswered(function: Any, stratify: Any, answered: Positions, rows: Rows, start: int) -> Any:
    positions = np.arange(start, start + len(rows))
    unanswered = ~np.isin(positions, answered)
    strata, draws = (each[unanswered] for each in stratify(rows))
    sizes = np.bincount(strata, minlength=rows.encoder.cardinality + 1)
    return function(sizes, positions[unanswered], strata, draws)


def _first_of_strata(n: int, sizes: Positions, positions: Positions, strata: Positions, draws: Floats) -> Any:
    near = np.flatnonzero(draws * sizes[strata] < 2 * n + 100)  # all but surely holds the first n of each
    first = near[_ranks(strata[near], draws[near]) < n]
    return sizes, positions[first], strata[first], draws[first]


def _count_earlier(
    own_strata: Positions,
    own_draws: Floats,
    passed: Positions,
    sizes: Positions,
    positions: Positions,
    strata: Positions,
    draws: Floats,
) -> Any:
    """For each audited row, how many rows of its stratum come before it and were not skipped."""
    keys = np.sort((strata + draws)[~np.isin(positions, passed)])
    return sizes, np.searchsorted(keys, own_strata + own_draws) - np.searchsorted(keys, own_strata)


def _ranks(strata: Positions, draws: Floats) -> Positions:
    order = np.lexsort((draws, strata))
    ranks = np.empty(len(order), np.intp)
    ranks[order] = np.arange(len(order)) - np.searchsorted(strata[order], strata[order])
    return ranks
