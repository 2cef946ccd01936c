"""What refining changed: the parameters, their way there, and the votes."""

from collections.abc import Sequence

import numpy as np
import pandas as pd

from warm_snorkel.errors import WarmError
from warm_snorkel.model.active.interfaces import Estimate, Refinement
from warm_snorkel.model.bayes.estimate import BayesEstimate
from warm_snorkel.model.data.answers import AnswerArrays
from warm_snorkel.model.data.inputs import Reader
from warm_snorkel.model.inspection.caching import once_per_estimate
from warm_snorkel.model.inspection.names import named_parameters, named_rules
from warm_snorkel.model.thresholds.search import threshold_intervals
from warm_snorkel.rules import RuleTrace
from warm_snorkel.rules.graph.trace import SolvedThreshold
from warm_snorkel.utils.arrays import Floats, Positions
from warm_snorkel.utils.concurrency.threads import one_thread
from warm_snorkel.utils.progress import bar
from warm_snorkel.utils.validation import checked_whole

MIN_POINTS, MAX_POINTS = 4, 20
PATH_BUDGET = 2_000  # refits times parameters times classes, which is a few seconds' work


def changes(reader: Reader, refinement: Refinement, votes_changed: Positions) -> pd.DataFrame:
    records = []
    for rule, rule_name, name, index, written in named_parameters(reader):
        interval = float(refinement.low[index]), float(refinement.high[index])
        assert reader.parameters is not None
        before, after = (reader.parameters.shown(index, each) for each in (written, refinement.values[index]))
        # Other choices have no order. Tuples are equal only if their NaNs are one object.
        if not isinstance(before, float) or np.isnan(interval).all():
            interval = np.nan, np.nan
        records.append((rule_name, name, before, after, interval, votes_changed[rule]))
    return pd.DataFrame(
        records, columns=["rule", "parameter", "before", "after", "interval", "votes_changed"]
    )


@once_per_estimate
@one_thread()
def before_any_answer(estimate: Estimate, answers: AnswerArrays) -> Refinement:
    """The values as written, with the prior's intervals. Prediction never waits for those."""
    pool, parameters = estimate.learner.pool, estimate.learner.parameters
    if (
        not isinstance(estimate, BayesEstimate)
        or pool.is_matrix
        or parameters is None
        or not len(parameters.initial)
    ):
        return estimate.refinement
    return threshold_intervals(
        pool.reference, parameters, estimate.label_draws(pool.reference), estimate.costs
    )


def threshold_paths(
    reader: Reader, estimate: Estimate, answers: AnswerArrays, points: int | None
) -> pd.DataFrame:
    learner = estimate.learner
    initial = learner.pool.encoder.scales.initial
    if points is None:
        points = int(
            np.clip(PATH_BUDGET // max(len(initial) * learner.cardinality, 1), MIN_POINTS, MAX_POINTS)
        )
    points = checked_whole("points", points, least=2)
    records: list[tuple[int, str, str, float]] = []
    if parameters := named_parameters(reader):
        counts = np.unique(np.linspace(0, len(answers), points).round().astype(int)).tolist()
        for count in bar(counts, "Refitting", "refit", reader.progress_bar):
            values = initial
            if count:
                refit = estimate if count == len(answers) else learner.learn(answers.take(slice(count)))
                values = refit.refinement.values
            records += [(count, each.rule_name, each.name, values[each.param_index]) for each in parameters]
    return pd.DataFrame(records, columns=["answers", "rule", "parameter", "value"])


def changed_votes(reader: Reader, estimate: Estimate, n: int) -> pd.DataFrame:
    pool = estimate.learner.pool
    before, after = pool.sample.votes, pool.sample.votes_at(estimate.refinement.values)
    draws = pool.sample.row_hashes.draws(estimate.learner.options.seed)
    names, records = named_rules(reader, before.shape[1]), []
    for rule in names:
        changed = np.flatnonzero(before[:, rule] != after[:, rule])
        records += [(rule, row) for row in changed[np.argsort(draws[changed])[:n]]]
    rules, rows = np.array(records, np.intp).reshape(-1, 2).T
    return pd.DataFrame(
        {
            "rule": [names[rule] for rule in rules],
            "row": pool.index_at(pool.sample_positions[rows]).to_flat_index(),
            "before": before[rows, rules].astype(np.int64),
            "after": after[rows, rules].astype(np.int64),
        }
    )


def solved_threshold(trace: RuleTrace, index: int) -> SolvedThreshold | None:
    """The first comparison in which a parameter is a plain threshold."""
    return next((each.cut for each in trace.comparisons if each.cut and each.cut.param_index == index), None)


def compared_values(
    reader: Reader, estimate: Estimate, answers: AnswerArrays, rule: str, parameter: str
) -> pd.Series | None:
    names = {} if reader.parameters is None else {lf.name: at for at, lf in enumerate(reader.parameters.lfs)}
    own = dict(reader.parameters.named(names[rule])) if reader.parameters and rule in names else {}
    if parameter not in own:
        raise WarmError(f"No rule named {rule!r} has a parameter {parameter!r}. `changes()` lists them.")
    pool, number, index = estimate.learner.pool, names[rule], own[parameter]
    if not pool.sample.traces or (cut := solved_threshold(pool.sample.traces[number], index)) is None:
        return None
    order, labels, outside = _sample_and_answered(estimate, answers)
    more = solved_threshold(outside[number], index) if outside else None
    values = np.r_[cut.critical, more.critical if more else np.full(len(order) - len(cut.critical), np.nan)]
    series = pd.Series(values[order], labels, name=cut.quantity)
    if sides := _votes_by_side(pool.sample.traces[number], cut, pool.encoder.scales.initial):
        series.attrs["votes"] = sides
    return series


@once_per_estimate
def _sample_and_answered(
    estimate: Estimate, answers: AnswerArrays
) -> tuple[Positions, pd.Index, Sequence[RuleTrace]]:
    """How to put those rows in the pool's order, their labels, and the traces of those outside the sample."""
    pool = estimate.learner.pool
    extra = np.setdiff1d(answers.positions, pool.sample_positions)
    positions = np.r_[pool.sample_positions, extra]
    traces = (pool.take(extra).confined().traces or ()) if len(extra) else ()
    return np.argsort(positions), pool.index_at(np.sort(positions)), traces


def _votes_by_side(trace: RuleTrace, cut: SolvedThreshold, initial: Floats) -> tuple[int, ...] | None:
    """The votes above and below the threshold, if the rule is that one comparison."""
    compared = np.isfinite(cut.critical)
    known = compared if trace.missing is None else compared | trace.missing
    if len(trace.comparisons) != 1 or not known.all():
        return None
    is_own = np.arange(len(initial)) == cut.param_index
    sides = [np.unique(trace.votes(np.where(is_own, end, initial))[compared]) for end in (-np.inf, np.inf)]
    return tuple(int(side[0]) for side in sides) if all(len(side) == 1 for side in sides) else None
