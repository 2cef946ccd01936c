"""Tables that show what a fitted model did."""

from collections.abc import Iterator
from functools import partial
from typing import Any, Protocol, cast

import numpy as np
import pandas as pd

from warm_snorkel.errors import WarmError
from warm_snorkel.model.active.interfaces import Estimate, Learner, Refinement
from warm_snorkel.model.data.answers import AnswerArrays
from warm_snorkel.model.data.encoding import Rows
from warm_snorkel.model.data.inputs import Reader
from warm_snorkel.model.data.pool import Pool
from warm_snorkel.utils.arrays import Floats, Positions, chunks
from warm_snorkel.utils.progress import bar
from warm_snorkel.utils.validation import checked_whole

MIN_POINTS, MAX_POINTS = 4, 20
PATH_BUDGET = 2_000  # refits times parameters times classes, which is a few seconds' work


class Explainable(Protocol):
    def shares(self, row: Rows) -> Floats:
        """What each rule, and then the features if there are any, adds to each class's logit on one row."""


def changes(reader: Reader, refinement: Refinement, votes_changed: Positions) -> pd.DataFrame:
    records = []
    for rule, name, parameter, index, before in _parameters(reader):
        interval = float(refinement.low[index]), float(refinement.high[index])
        records.append((name, parameter, before, refinement.values[index], interval, votes_changed[rule]))
    return pd.DataFrame(
        records, columns=["rule", "parameter", "before", "after", "interval", "votes_changed"]
    )


def threshold_paths(
    reader: Reader, learner: Learner, answers: AnswerArrays, points: int | None
) -> pd.DataFrame:
    if points is None:
        cells = len(learner.pool.encoder.scales.initial) * learner.cardinality
        points = int(np.clip(PATH_BUDGET // max(cells, 1), MIN_POINTS, MAX_POINTS))
    points = checked_whole("points", points, least=2)
    records: list[tuple[int, str, str, float]] = []
    if parameters := list(_parameters(reader)):
        counts = np.unique(np.linspace(0, len(answers), points).round().astype(int)).tolist()
        for count in bar(counts, "Refitting", "refit", reader.progress_bar):
            values = learner.learn(answers.take(slice(count))).refinement.values
            records += [
                (count, name, parameter, values[index]) for _, name, parameter, index, _ in parameters
            ]
    return pd.DataFrame(records, columns=["answers", "rule", "parameter", "value"])


def explain(reader: Reader, estimate: Estimate, position: Positions) -> pd.DataFrame:
    row, values = estimate.learner.pool.take(position), estimate.refinement.values.astype(np.float64)
    probabilities = estimate.predictor.probabilities(row)[0]
    first, second = np.argsort(-probabilities, kind="stable")[:2]
    by_class = cast(Explainable, estimate.predictor).shares(row)
    shares, votes = by_class[:, first] - by_class[:, second], row.votes_at(values)[0]
    records = [
        (name, int(votes[rule]), shares[rule], row.traces[rule].because(0, values) if row.traces else "")
        for rule, name in _rules(reader, len(votes))
    ]
    if estimate.predictor.uses_features:
        records.append(("(features)", -1, shares[-1], ""))
    log_odds = np.log(probabilities[first]) - np.log(max(probabilities[second], 1e-300))
    records.append(("(class offsets)", -1, log_odds - sum(record[2] for record in records), ""))
    return pd.DataFrame(records, columns=["rule", "vote", "share", "because"])


def rule_summary(reader: Reader, estimate: Estimate, answers: AnswerArrays, weights: Floats) -> pd.DataFrame:
    pool, values = estimate.learner.pool, estimate.refinement.values
    voting, on_missing, before, after = np.sum(pool.map(partial(_tally, values)), axis=0)
    on_answers = pool.take(answers.positions).votes_at(values)
    first_before: dict[int, str] = {}
    first_after: dict[int, str] = {}
    records = []
    for (rule, name), weight in zip(_rules(reader, len(weights)), weights, strict=True):
        # Copies as written count too, though refining may have set them slightly apart.
        originals = first_after.setdefault(after[rule], name), first_before.setdefault(before[rule], name)
        copied = [other for other in originals if other != name and voting[rule] and pool.counts[rule].any()]
        records.append(
            {
                "rule": name,
                "coverage": voting[rule] / pool.n_rows,
                "weight": weight,
                "votes_changed": estimate.votes_changed[rule],
                "answered": np.count_nonzero(on_answers[:, rule] >= 0),
                "agreed": np.count_nonzero(on_answers[:, rule] == answers.classes),
                "copy_of": copied[0] if copied else None,
                "votes_on_missing": on_missing[rule],
            }
        )
    return pd.DataFrame(records).assign(
        copy_of=pd.Series([record["copy_of"] for record in records], dtype=object)
    )


def _tally(values: Floats, rows: Rows, start: int) -> Any:
    """For each rule: its votes, those on missing values, and checksums of its votes before and after."""
    votes = rows.votes_at(values)
    on_missing = np.zeros(votes.shape[1], np.int64)
    for rule, trace in enumerate(rows.traces or ()):
        if trace.missing is not None:
            on_missing[rule] = np.count_nonzero(votes[trace.missing, rule] >= 0)
    keys = np.random.default_rng(start).integers(2**62, size=len(rows))
    checksums = np.zeros((2, votes.shape[1]), np.int64)
    for chunk in chunks(*votes.shape):
        checksums += [keys[chunk] @ rows.votes[chunk], keys[chunk] @ votes[chunk]]
    return np.array([np.count_nonzero(votes >= 0, axis=0), on_missing, *checksums])


def compared_values(
    reader: Reader, pool: Pool, answers: AnswerArrays, rule: str, parameter: str
) -> pd.Series | None:
    found = [
        (j, index) for j, name, each, index, _ in _parameters(reader) if (name, each) == (rule, parameter)
    ]
    if not found:
        raise WarmError(f"No rule named {rule!r} has a parameter {parameter!r}. `changes()` lists them.")
    (number, index), *_ = found
    extra = np.setdiff1d(answers.positions, pool.sample_positions)
    partitions: list[pd.Series] = []
    for rows in (pool.sample, pool.take(extra).confined())[: 1 + bool(len(extra))]:
        comparisons = rows.traces[number].comparisons if rows.traces else ()
        cut = next((each.cut for each in comparisons if each.cut and each.cut.param_index == index), None)
        if cut is None and not partitions:
            return None
        partitions.append(
            pd.Series(cut.critical, name=cut.quantity) if cut else pd.Series(np.full(len(rows), np.nan))
        )
    values = pd.Series(np.concatenate(partitions), name=partitions[0].name)
    positions = np.r_[pool.sample_positions, extra]
    return values.iloc[np.argsort(positions)].set_axis(pool.index_at(np.sort(positions)))


def _rules(reader: Reader, n_rules: int) -> Iterator[tuple[int, str]]:
    """Each rule's number inside the model and its name, in the caller's order."""
    for column, rule in enumerate(reader.outward(np.arange(n_rules)).tolist()):
        yield rule, f"lf_{column}" if reader.parameters is None else reader.parameters.lfs[rule].name


def _parameters(reader: Reader) -> Iterator[tuple[int, str, str, int, float]]:
    if (parameters := reader.parameters) is not None:
        for rule, name in _rules(reader, len(parameters.lfs)):
            for parameter, index in parameters.named(rule):
                yield rule, name, parameter, index, float(parameters.initial[index])
