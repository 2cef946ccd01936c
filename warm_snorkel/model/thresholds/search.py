"""The thresholds that we show: those at which the crisp rules best separate the model's own labels.

The posterior's thresholds will not do, because weights and features make up for a wrong one. A rule is
judged by Youden's J, which favours no class: first its own, then with that of the rules' majority vote, so
that two rules on one column do not collapse into one. Each posterior draw of the labels has its own best
threshold, and their spread is the interval.
"""

from collections import defaultdict
from dataclasses import dataclass
from functools import reduce

import numpy as np
from scipy import sparse

from warm_snorkel.model.active.interfaces import Refinement
from warm_snorkel.model.data.encoding import Rows
from warm_snorkel.model.thresholds.gradient import fit_jointly
from warm_snorkel.rules import ParameterSet
from warm_snorkel.utils.arrays import Floats, Positions, Votes

GRID = 24
MAX_SEARCHED = 8  # parameters in one rule; those of a larger rule move together
REACH = 4.0  # how far, once standardised, a parameter that is no threshold is looked for
FINE_GRID = 257
MAJORITY_WEIGHT = 2.0  # the weight of the majority vote's J beside the rule's own
WIDENING_PENALTY = 0.4  # in J, for voting on every row
CREDIBLE = 0.5  # deviations by which a move must gain
MIN_J = 0.02  # a rule whose J cannot reach this has no best threshold
TAIL = 0.05
STRETCH = 0.6  # of an interval, in ranks: where classes overlap, the mode makes the boundary look too sharp


@dataclass(frozen=True)
class _Move:
    value: float
    low: float
    high: float
    gain: float


def recentre(rows: Rows, parameters: ParameterSet, labels: Floats, posterior: Refinement) -> Refinement:
    """`labels` holds draws of the class probabilities of `rows`, as (n, classes, draws)."""
    search = _Search(rows, parameters, labels, posterior.values)
    low, high = posterior.low.copy(), posterior.high.copy()
    counts = [len(parameters.named(rule)) for rule in range(len(parameters.lfs))]
    sizes = {index: max(counts[rule] for rule in rules) for index, rules in search.users.items()}
    alone = [index for index, size in sizes.items() if size == 1]
    coupled = [index for index, size in sizes.items() if 1 < size <= MAX_SEARCHED]
    if many := [index for index, size in sizes.items() if size > MAX_SEARCHED]:
        search.move_together(many)
    # Where parameters can stand in for each other, the one that gains most moves first.
    coupled.sort(key=lambda index: -search.best_move(index, 0).gain)
    gains = {index: search.make_move(index, 0).gain for index in coupled + alone}
    # A rule that had to move far is the first to give way to the others.
    for index in sorted(gains, key=lambda index: -gains[index]):
        move = search.make_move(index, MAJORITY_WEIGHT)
        low[index], high[index] = move.low, move.high
    return Refinement(search.values, np.minimum(low, search.values), np.maximum(high, search.values))


class _Search:
    def __init__(self, rows: Rows, parameters: ParameterSet, labels: Floats, values: Floats) -> None:
        self.traces, self.parameters, self.scales = rows.traces or (), parameters, rows.encoder.scales
        self.rows = rows
        self.users: dict[int, list[int]] = defaultdict(list)
        for rule in range(len(self.traces)):
            for index in dict.fromkeys(index for _, index in parameters.named(rule)):
                self.users[index].append(rule)
        n, k, draws = labels.shape
        share = np.clip(labels.mean(axis=0), 1 / max(n, 2), 1 - 1 / max(n, 2))
        self.j_per_vote = ((labels - share) / (n * share * (1 - share))).reshape(
            n * k, draws
        )  # of a vote, to J
        self.mean_j_per_vote = self.j_per_vote.mean(axis=1).reshape(n, k).T
        self.classes = np.arange(k, dtype=np.int8)[:, None]
        self.values = values.copy()
        self.best_j: dict[int, float] = {}  # by parameter index: the J that its rules reach on their own
        self.written_votes = np.count_nonzero(rows.votes >= 0, axis=0)
        self.tally = self._tally(rows.votes_at(values).T)

    def move_together(self, param_indices: list[int]) -> None:
        bounds = np.array([self.parameters.lower, self.parameters.upper])
        moved = self.values.copy()
        moved[param_indices] = fit_jointly(
            self.rows, self.mean_j_per_vote, WIDENING_PENALTY, self.values, param_indices, bounds
        )
        # Soft votes blur sharp corners, so the crisp votes have the last word.
        self.values = max(self.values, moved, key=self._crisp_score)
        self.tally = self._tally(self.rows.votes_at(self.values).T)

    def _crisp_score(self, values: Floats) -> float:
        votes = self.rows.votes_at(values)
        return self._own_score(votes.T) - float(_widening_penalty(votes.T[:, None], self.written_votes)[0])

    def _own_score(self, votes: Votes) -> float:
        """The summed J of (rules, n) votes."""
        return float((self._tally(votes) * self.mean_j_per_vote).sum())

    def make_move(self, index: int, majority_weight: float) -> _Move:
        move = self.best_move(index, majority_weight)
        before, after = self._votes(index, np.array([self.values[index], move.value])).transpose(1, 0, 2)
        self.tally += self._tally(after) - self._tally(before)
        self.values[index] = move.value
        return move

    def best_move(self, index: int, majority_weight: float) -> _Move:
        edges, written = self._edges(index), float(self.parameters.initial[index])
        if len(edges) < 2:
            return _Move(written, written, written, 0.0)
        middles = (edges[:-1] + edges[1:]) / 2
        gaps = _evenly(0, len(middles) - 1)
        scores = self._scores(index, middles[gaps], majority_weight)
        if len(gaps) < len(middles):  # look closer where the draws put it
            peaks = np.sort(scores.argmax(axis=0))
            first, last = peaks[len(peaks) // 30], peaks[-1 - len(peaks) // 30]
            closer = _evenly(gaps[max(first - 1, 0)], gaps[min(last + 1, len(gaps) - 1)])
            gaps, kept = np.unique(np.r_[gaps, closer], return_index=True)
            scores = np.vstack([scores, self._scores(index, middles[closer], majority_weight)])[kept]
        best = int(scores.mean(axis=1).argmax())
        value = _roundest(edges[gaps[best]], edges[gaps[best] + 1])
        gains = scores[best] - self._scores(index, np.array([written]), majority_weight)[0]
        if not majority_weight:
            self.best_j[index] = self._own_score(self._votes(index, np.array([value]))[:, 0])
        if self.best_j.get(index, 0) < MIN_J or gains.mean() <= max(CREDIBLE * gains.std(), 1e-5):
            value = written
        leading = scores >= scores.max(axis=0) - 1e-5  # on a plateau, every point is as good
        lowest = np.quantile(leading.argmax(axis=0), TAIL, method="lower")
        highest = np.quantile(len(gaps) - 1 - leading[::-1].argmax(axis=0), 1 - TAIL, method="higher")
        ends = gaps[[lowest, highest]]
        low, high = np.clip(ends + (STRETCH * (ends - ends.mean())).astype(int), 0, len(middles) - 1)
        return _Move(value, edges[low], edges[high + 1], gains.mean())

    def _edges(self, index: int) -> Floats:
        """Rising values, between any neighbouring two of which the votes stay the same."""
        cuts = [
            c.cut
            for rule in self.users[index]
            for c in self.traces[rule].comparisons
            if index in c.param_indices
        ]
        edges = np.hstack([np.empty(0), *(cut.critical for cut in cuts if cut is not None)])
        if cuts and index not in self.scales.ranks:
            centres = np.array([self.scales.initial[index], self.values[index]])
            reach = REACH * self.scales.steps[index]
            edges = np.linspace(centres.min() - reach, centres.max() + reach, FINE_GRID)
        lower, upper = self.parameters.lower[index], self.parameters.upper[index]
        return np.unique(np.clip(edges[np.isfinite(edges)], lower, upper))

    def _scores(self, index: int, candidates: Floats, majority_weight: float) -> Floats:
        """(candidates, draws): the gain in J over the parameter's present value."""
        votes = self._votes(index, np.r_[self.values[index], candidates])
        # Few votes differ between neighbouring candidates, so sum only the differences.
        step, row = np.divmod(np.flatnonzero((votes[:, 1:] != votes[:, :-1]).any(axis=0)), votes.shape[2])
        cells, flat = step * votes.shape[2] + row, votes.reshape(len(votes), -1)
        before, after = (self._tally(flat.take(at, axis=1)) for at in (cells, cells + votes.shape[2]))
        change = after - before
        if majority_weight:
            others = self.tally.take(row, axis=1) - self._tally(votes[:, 0].take(row, axis=1))
            change += majority_weight * (_winners(others + after) - _winners(others + before))
        k = len(self.classes)
        which, voted = np.divmod(np.flatnonzero(change.T != 0), k)
        starts = np.searchsorted(step[which], np.arange(len(candidates) + 1))
        differences = sparse.csr_array(
            (change[voted, which], row[which] * k + voted, starts),
            shape=(len(candidates), len(self.j_per_vote)),
        )
        cost = _widening_penalty(votes, self.written_votes[self.users[index]])
        return np.cumsum(differences @ self.j_per_vote, axis=0, dtype=float) - (cost[1:] - cost[0])[:, None]

    def _votes(self, index: int, candidates: Floats) -> Votes:
        """(rules that use the parameter, candidates, n)."""
        votes = np.full((len(self.users[index]), len(candidates), self.tally.shape[1]), -1, np.int8)
        for own, rule in zip(votes, self.users[index], strict=True):
            trace = self.traces[rule]
            outcomes = [each.holds_along(self.values, index, candidates) for each in trace.comparisons]
            for label, terms in trace.terms.items():
                met = reduce(np.logical_or, (term.met(outcomes, trace.size) for term in terms))
                own += met.view(np.int8) * np.int8(label + 1)
        return votes

    def _tally(self, votes: Votes) -> Floats:
        """(rules, n) votes to (classes, n) counts."""
        return (votes[:, None] == self.classes).sum(axis=0, dtype=np.float32)


def _widening_penalty(votes: Votes, written_votes: Positions) -> Floats:
    """For each candidate in (rules, candidates, n) votes, the penalty for voting more than as written."""
    added = np.count_nonzero(votes >= 0, axis=2) - written_votes[:, None]
    return WIDENING_PENALTY * np.maximum(added, 0).sum(axis=0) / votes.shape[2]


def _winners(tally: Floats) -> Floats:
    leading = tally == tally.max(axis=0)
    return leading / leading.sum(axis=0, dtype=np.float32)


def _evenly(first: int, last: int) -> Positions:
    return np.unique(np.linspace(first, last, GRID).round().astype(np.intp))


def _roundest(low: float, high: float) -> float:
    """The number with the fewest digits in the middle half of a gap."""
    middle = float(low + high) / 2
    spellings = (float(f"{middle:.{digits}g}") for digits in range(1, 18))
    return next(each for each in spellings if abs(each - middle) <= (high - low) / 4)
