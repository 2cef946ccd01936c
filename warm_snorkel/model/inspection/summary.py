"""Each rule's record, as written and as refined."""

from dataclasses import dataclass
from functools import partial
from typing import Any

import numpy as np
import pandas as pd

from warm_snorkel.model.active.interfaces import Estimate
from warm_snorkel.model.data.answers import AnswerArrays
from warm_snorkel.model.data.encoding import Rows
from warm_snorkel.model.inspection.caching import once_per_estimate
from warm_snorkel.model.inspection.precision import Precision, PrecisionEstimator
from warm_snorkel.utils.arrays import Floats, Positions, chunks
from warm_snorkel.utils.concurrency.threads import one_thread


@dataclass(frozen=True)
class RuleStats:
    """How the rules vote on the pool with one set of parameter values. Arrays go by rule."""

    votes: Positions
    on_missing: Positions
    checksums: Positions  # equal for rules that vote alike on every row
    precision: Precision


@once_per_estimate
@one_thread()
def records(estimate: Estimate, answers: AnswerArrays) -> tuple[RuleStats, RuleStats]:
    """As written, and as refined."""
    initial, values = estimate.learner.pool.encoder.scales.initial, estimate.refinement.values
    precision = PrecisionEstimator(estimate, answers)

    def at(values: Floats) -> RuleStats:
        votes, on_missing, checksums = np.sum(estimate.learner.pool.map(partial(_count, values)), axis=0)
        return RuleStats(votes, on_missing, checksums, precision.at(values))

    written = at(initial)
    return written, written if np.array_equal(initial, values) else at(values)


def _count(values: Floats, rows: Rows, start: int) -> Any:
    votes = rows.votes_at(values)
    on_missing, checksums = np.zeros((2, votes.shape[1]), np.int64)
    for rule, trace in enumerate(rows.traces or ()):
        if trace.missing is not None:
            on_missing[rule] = np.count_nonzero(votes[trace.missing, rule] >= 0)
    keys = np.random.default_rng(start).integers(2**62, size=len(rows))
    for chunk in chunks(*votes.shape):
        checksums += keys[chunk] @ votes[chunk]
    return np.array([np.count_nonzero(votes >= 0, axis=0), on_missing, checksums])


def originals(names: dict[int, str], written: RuleStats, refined: RuleStats) -> dict[int, str]:
    """For each rule that copies an earlier one, that one's name."""
    first_written: dict[int, str] = {}
    first_refined: dict[int, str] = {}
    copies = {}
    for rule, name in names.items():
        # Copies as written count too, though refining may have set them slightly apart.
        for first, record in ((first_written, written), (first_refined, refined)):
            if (original := first.setdefault(record.checksums[rule], name)) != name and record.votes[rule]:
                copies[rule] = original
    return copies


def rule_summary(names: dict[int, str], estimate: Estimate, answers: AnswerArrays) -> pd.DataFrame:
    written, refined = records(estimate, answers)
    n_rows, copies = estimate.learner.pool.n_rows, originals(names, written, refined)
    table = {
        "rule": [names[rule] for rule in range(len(names))],
        "coverage": refined.votes / n_rows,
        "weight": refined.precision.value,
        "votes_changed": estimate.votes_changed,
        "answered": refined.precision.answered,
        "agreed": refined.precision.agreed,
        "copy_of": pd.Series([copies.get(rule) for rule in range(len(names))], dtype=object),
        "votes_on_missing": refined.on_missing,
        "weight_low": refined.precision.low,
        "weight_high": refined.precision.high,
        "chance": refined.precision.chance,
        "coverage_before": written.votes / n_rows,
        "weight_before": written.precision.value,
        "answered_before": written.precision.answered,
        "agreed_before": written.precision.agreed,
    }
    return pd.DataFrame(table).iloc[list(names)].reset_index(drop=True)
