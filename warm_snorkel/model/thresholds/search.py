"""The thresholds that we show: those at which the crisp rules best separate the model's own labels.

The posterior's thresholds will not do, because weights and features make up for a wrong one. Each parameter
moves in turn: first for its rules' own score, then also for that of the majority vote, so that two rules on
one column do not collapse into one. Each draw of the labels has its own best value, which gives the interval.
"""

from collections import Counter, defaultdict
from typing import Any, NamedTuple

import numpy as np

from warm_snorkel.model.active.interfaces import Refinement
from warm_snorkel.model.data.encoding import Rows
from warm_snorkel.model.thresholds.gradient import fit_jointly
from warm_snorkel.model.thresholds.objective import WIDENING, Objective
from warm_snorkel.rules import ParameterSet, allowed_values, best_settings, breakpoints, snapped
from warm_snorkel.utils.arrays import Floats, Positions, Vote, Votes
from warm_snorkel.utils.rounding import round_between

MAJORITY = 2.0  # the weight of the majority vote's score beside the rule's own
CREDIBLE = 0.8  # deviations by which a move must gain; up to twice that where the guess may be exact
MIN_SCORE = 0.02  # a rule that cannot reach this has no best threshold
USEFUL = 1.0  # deviations by which it must
PLATEAU = 0.7  # deviations of the best score within which a value counts as best too
STRETCH = 0.6  # of an interval, in ranks: the model sees a blurred boundary as too sharp
GRID = 20
MAX_SEARCHED = 8  # parameters in one rule; those of a larger rule move together
REACH = 4.0  # how far, once standardised, a parameter that is no threshold is looked for
FINE_GRID = 257
TAIL = 0.05
MIN_MARGIN = 0.002  # of all ranks, around an interval: the model cannot place a boundary to the row
TIE = 1e-5


class _Move(NamedTuple):
    value: float
    low: float
    high: float
    gain: float


def refine_thresholds(
    rows: Rows, parameters: ParameterSet, draws: Floats, costs: Floats, start: Refinement, exactness: float
) -> Refinement:
    """`draws` holds the class probabilities of `rows`, as (n, classes, draws).

    `exactness` is the probability that the rules are exact once their thresholds are right.
    """
    search = _Search(rows, parameters, draws, costs, start.values, exactness)
    search.move_jointly()
    # Where parameters can stand in for each other, the one that gains most moves first.
    coupled = sorted(search.with_size(2, MAX_SEARCHED), key=lambda index: -search.best_move(index, 0).gain)
    gains = {index: search.make_move(index, 0).gain for index in coupled + search.with_size(1, 1)}
    low, high = start.low.copy(), start.high.copy()
    # A rule that had to move far is the first to give way to the others.
    for index in sorted(gains, key=lambda index: -gains[index]):
        _, low[index], high[index], _ = search.make_move(index, MAJORITY)
    values = snapped(search.traces, search.values)
    return _around(values[search.originals], low[search.originals], high[search.originals])


def threshold_intervals(rows: Rows, parameters: ParameterSet, draws: Floats, costs: Floats) -> Refinement:
    """Like `refine_thresholds`, but the values stay as written. Those of a large rule get NaN."""
    search = _Search(rows, parameters, draws, costs, parameters.initial, exactness=0)
    low, high = np.full((2, len(parameters.initial)), np.nan)
    for index in search.with_size(1, MAX_SEARCHED):
        _, low[index], high[index], _ = search.best_move(index, 0)
    return _around(parameters.initial, low[search.originals], high[search.originals])


def _around(values: Floats, low: Floats, high: Floats) -> Refinement:
    return Refinement(values, np.minimum(low, values), np.maximum(high, values))


class _Search:
    def __init__(
        self,
        rows: Rows,
        parameters: ParameterSet,
        draws: Floats,
        costs: Floats,
        values: Floats,
        exactness: float,
    ) -> None:
        self.rows, self.traces, self.parameters = rows, rows.traces or (), parameters
        self.objective = Objective(draws, costs, rows.votes, exactness)
        self.credible = CREDIBLE * (1 + exactness)
        self.users: dict[int, list[int]] = defaultdict(list)  # the rules that use each parameter
        self.sizes: dict[int, int] = defaultdict(int)  # the most parameters that one of those has
        self.originals, self.distinct = _without_copies(rows, parameters)
        for rule in self.distinct:
            own = dict.fromkeys(index for _, index in parameters.named(rule))
            for index in own:
                self.users[index].append(rule)
                self.sizes[index] = max(self.sizes[index], len(own))
        self.values = snapped(self.traces, values).copy()
        self.is_useful: dict[int, bool] = {}  # whether any value of a parameter makes its rules beat chance
        self.tally = np.zeros((self.objective.k, len(rows)), np.float32)

    def with_size(self, least: int, most: float) -> list[int]:
        return [index for index, size in self.sizes.items() if least <= size <= most]

    def move_jointly(self) -> None:
        """Move the parameters that make sense only together: those of grids, bands and large rules."""
        gains = self.objective.gains @ np.full(self.objective.n_draws, 1 / self.objective.n_draws, np.float32)
        self._take_if_better(best_settings(self.traces, gains, self.values, self.parameters))
        if many := self.with_size(MAX_SEARCHED + 1, np.inf):
            bounds, moved = np.array([self.parameters.lower, self.parameters.upper]), self.values.copy()
            moved[many] = fit_jointly(self.rows, gains, WIDENING, self.values, many, bounds)
            # Soft votes blur sharp corners, so the crisp votes have the last word.
            self._take_if_better(snapped(self.traces, moved))
        self.tally = self.objective.tally(self.rows.votes_at(self.values).T[self.distinct])

    def _take_if_better(self, values: Floats) -> None:
        moved = np.flatnonzero(values != self.values).tolist()
        if rules := sorted({rule for index in moved for rule in self.users.get(index, ())}):
            votes = [[self.traces[rule].votes(each) for each in (self.values, values)] for rule in rules]
            scores, penalties = self._own_scores(rules, np.array(votes))
            if (scores.mean(axis=1) - penalties).argmax():
                self.values = values.copy()

    def make_move(self, index: int, majority: float) -> _Move:
        move = self.best_move(index, majority)
        if move.value != self.values[index]:
            votes = self._votes(index, np.array([self.values[index], move.value]))
            self.tally += self.objective.tally(votes[:, 1]) - self.objective.tally(votes[:, 0])
            self.values[index] = move.value
        return move

    def best_move(self, index: int, majority: float) -> _Move:
        (lows, highs), written = self._gaps(index), float(self.parameters.initial[index])
        if not len(lows):
            return _Move(written, np.nan, np.nan, 0.0)
        middles = (lows + highs) / 2
        if np.array_equal(lows, highs) and written not in lows:  # no body ran there with the other values
            written = float(self.values[index])
        tried = _evenly(0, len(middles) - 1)
        results = self._scores(index, np.r_[middles[tried], written], majority)
        as_written, results = results[:, -1], results[:, :-1]
        if len(tried) < len(middles):  # look closer at the best, and where the draws put it
            peaks, best = np.sort(results[1].argmax(axis=0)), results[2].mean(axis=1).argmax()
            first, last = peaks[len(peaks) // 30], peaks[-1 - len(peaks) // 30]
            ends = tried[np.clip([first - 1, last + 1, best - 1, best + 1], 0, len(tried) - 1)]
            closer = np.setdiff1d(
                np.r_[_evenly(ends[0], ends[1]), _evenly(ends[2], ends[3], GRID // 2)], tried
            )
            if len(closer):
                results = np.hstack([results, self._scores(index, middles[closer], majority)])
                tried, order = np.unique(np.r_[tried, closer], return_index=True)
                results = results[:, order]
        own, scores, penalised = results
        best = int(penalised.mean(axis=1).argmax())
        low, high, gains = lows[tried[best]], highs[tried[best]], penalised[best] - as_written[2]
        if not majority:
            self.is_useful[index] = own[best].mean() - USEFUL * own[best].std() > MIN_SCORE
        value = written
        if self.is_useful.get(index) and gains.mean() > max(self.credible * gains.std(), TIE):
            value = round_between(low + (high - low) / 4, high - (high - low) / 4)
        first, last = self._interval(tried, scores, len(middles))
        return _Move(value, lows[first], highs[last], gains.mean())

    def _interval(self, tried: Positions, scores: Floats, n_gaps: int) -> Positions:
        peaks = scores.max(axis=0)
        leading = scores >= peaks - PLATEAU * peaks.std() - TIE
        outer = int(TAIL * (scores.shape[1] - 1))
        lowest, highest = (np.sort(each.argmax(axis=0))[outer] for each in (leading, leading[::-1]))
        ends = tried[[lowest, -1 - highest]]
        margin = int(STRETCH * (ends[1] - ends[0]) / 2 + MIN_MARGIN * n_gaps)
        return np.clip(ends + np.array([-margin, margin]), 0, n_gaps - 1)

    def _gaps(self, index: int) -> tuple[Floats, Floats]:
        """The rising ends of the ranges within which the votes stay the same. A grid's are single values."""
        traces, scales = [self.traces[rule] for rule in self.users[index]], self.rows.encoder.scales
        if (allowed := allowed_values(traces, index, self.values)) is not None:
            return allowed, allowed
        if not len(edges := breakpoints(traces, index, self.values)):
            centres, reach = (scales.initial[index], self.values[index]), REACH * scales.steps[index]
            edges = np.linspace(min(centres) - reach, max(centres) + reach, FINE_GRID)
        edges = np.clip(edges, self.parameters.lower[index], self.parameters.upper[index])
        is_gap = edges[:-1] < edges[1:]
        return edges[:-1][is_gap], edges[1:][is_gap]

    def _scores(self, index: int, candidates: Floats, majority: float) -> Floats:
        """(3, candidates, draws): the rules' own scores, then plus the majority's, then less penalties."""
        votes = self._votes(index, np.r_[self.values[index], candidates])
        own, penalties = self._own_scores(self.users[index], votes[:, 1:])
        scores = own + majority * self.objective.of_majority(self.tally, votes) if majority else own
        return np.array([own, scores, scores - penalties[:, None]])

    def _own_scores(self, rules: list[int], votes: Votes) -> tuple[Floats, Floats]:
        """`Objective.of_rule`, summed over (rules, candidates, n) votes."""
        scores, penalties = zip(
            *(
                self.objective.of_rule(
                    rule, {label: own == label for label in self.traces[rule].terms or [0]}
                )
                for rule, own in zip(rules, votes, strict=True)
            ),
            strict=True,
        )
        return np.sum(scores, axis=0), np.sum(penalties, axis=0)

    def _votes(self, index: int, candidates: Floats) -> Votes:
        """(rules that use the parameter, candidates, n)."""
        votes = np.full((len(self.users[index]), len(candidates), len(self.rows)), -1, Vote)
        for own, rule in zip(votes, self.users[index], strict=True):
            trace = self.traces[rule]
            outcomes = [each.holds_along(self.values, index, candidates) for each in trace.comparisons]
            for label in trace.terms:
                own += trace.met(label, outcomes) * Vote(label + 1)
        return votes


def _without_copies(rows: Rows, parameters: ParameterSet) -> tuple[Positions, list[int]]:
    """For each parameter, the one that it copies, or itself; and the rules that copy no other.

    Refined apart, a copy would move away from its original, only to be different.
    """
    traces, initial = rows.traces or (), parameters.initial
    owned = [list(dict.fromkeys(index for _, index in parameters.named(rule))) for rule in range(len(traces))]
    n_users, originals = Counter(index for own in owned for index in own), np.arange(len(initial))
    alike, distinct = defaultdict[bytes, list[int]](list), []

    def shape(rule: int) -> list[list[Any]]:
        edges = (breakpoints([traces[rule]], index, initial).tolist() for index in owned[rule])
        return [list(traces[rule].terms), *edges]

    for rule, own in enumerate(owned):
        is_free = own and all(n_users[index] == 1 for index in own)
        written = (each[own].tobytes() for each in (initial, parameters.lower, parameters.upper))
        earlier = alike[b"".join([*written, rows.votes[:, rule].tobytes()])] if is_free else []
        if twins := [other for other in earlier if shape(other) == shape(rule)]:
            originals[own] = owned[twins[0]]
        else:
            earlier.append(rule)
            distinct.append(rule)
    return originals, distinct


def _evenly(first: int, last: int, count: int = GRID) -> Positions:
    if last - first < count:
        return np.arange(first, last + 1)
    return first + np.arange(count) * (last - first) // (count - 1)
