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
from warm_snorkel.model.thresholds.gradient import distil
from warm_snorkel.rules import ParameterSet
from warm_snorkel.utils.arrays import Floats, Positions, Votes

GRID = 24
MAX_SEARCHED = 8  # parameters in one rule; those of a larger rule move together
REACH, FINE_GRID = (
    4.0,
    257,
)  # how many units away a parameter that is no threshold is looked for, and in what steps
TEAMWORK = 2.0  # the weight of the majority vote's J beside the rule's own
PRICE = 0.4  # in J, of voting on every row: a rule widens only where it beats chance by about these log-odds
CREDIBLE = 0.5  # deviations by which a move must gain
MIN_USE = 0.02  # a rule whose J cannot reach this has no best threshold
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
    sizes = {param_index: max(counts[rule] for rule in rules) for param_index, rules in search.users.items()}
    alone = [param_index for param_index, size in sizes.items() if size == 1]
    tangled = [param_index for param_index, size in sizes.items() if 1 < size <= MAX_SEARCHED]
    if many := [param_index for param_index, size in sizes.items() if size > MAX_SEARCHED]:
        search.move_together(many)
    # Where parameters can stand in for each other, the one that gains most moves first.
    tangled.sort(key=lambda param_index: -search.best_move(param_index, 0).gain)
    gains = {param_index: search.make_move(param_index, 0).gain for param_index in tangled + alone}
    # A rule that had to move far is the first to give way to the others.
    for param_index in sorted(gains, key=lambda param_index: -gains[param_index]):
        move = search.make_move(param_index, TEAMWORK)
        low[param_index], high[param_index] = move.low, move.high
    return Refinement(search.values, np.minimum(low, search.values), np.maximum(high, search.values))


class _Search:
    def __init__(self, rows: Rows, parameters: ParameterSet, labels: Floats, values: Floats) -> None:
        self.traces, self.parameters, self.scales = rows.traces or (), parameters, rows.encoder.scales
        self.rows = rows
        self.users: dict[int, list[int]] = defaultdict(list)
        for rule in range(len(self.traces)):
            for param_index in dict.fromkeys(param_index for _, param_index in parameters.named(rule)):
                self.users[param_index].append(rule)
        n, k, draws = labels.shape
        share = np.clip(labels.mean(axis=0), 1 / max(n, 2), 1 - 1 / max(n, 2))
        self.worth = ((labels - share) / (n * share * (1 - share))).reshape(n * k, draws)  # of a vote, to J
        self.mean_worth = self.worth.mean(axis=1).reshape(n, k).T
        self.classes = np.arange(k, dtype=np.int8)[:, None]
        self.values = values.copy()
        self.use: dict[int, float] = {}  # by parameter index: the J that its rules reach on their own
        self.written_votes = np.count_nonzero(rows.votes >= 0, axis=0)
        self.tally = self._tally(rows.votes_at(values).T)

    def move_together(self, param_indices: list[int]) -> None:
        bounds = np.array([self.parameters.lower, self.parameters.upper])
        moved = self.values.copy()
        moved[param_indices] = distil(self.rows, self.mean_worth, PRICE, self.values, param_indices, bounds)
        # Soft votes blur sharp corners, so the crisp votes have the last word.
        self.values = max(self.values, moved, key=self._crisp_merit)
        self.tally = self._tally(self.rows.votes_at(self.values).T)

    def _crisp_merit(self, values: Floats) -> float:
        votes = self.rows.votes_at(values)
        return self._own_merit(votes.T) - float(_price(votes.T[:, None], self.written_votes)[0])

    def _own_merit(self, votes: Votes) -> float:
        """The summed J of (rules, n) votes."""
        return float((self._tally(votes) * self.mean_worth).sum())

    def make_move(self, param_index: int, teamwork: float) -> _Move:
        move = self.best_move(param_index, teamwork)
        before, after = self._votes(param_index, np.array([self.values[param_index], move.value])).transpose(
            1, 0, 2
        )
        self.tally += self._tally(after) - self._tally(before)
        self.values[param_index] = move.value
        return move

    def best_move(self, param_index: int, teamwork: float) -> _Move:
        edges, written = self._edges(param_index), float(self.parameters.initial[param_index])
        if len(edges) < 2:
            return _Move(written, written, written, 0.0)
        middles = (edges[:-1] + edges[1:]) / 2
        gaps = _evenly(0, len(middles) - 1)
        merits = self._merits(param_index, middles[gaps], teamwork)
        if len(gaps) < len(middles):  # look closer where the draws put it
            peaks = np.sort(merits.argmax(axis=0))
            first, last = peaks[len(peaks) // 30], peaks[-1 - len(peaks) // 30]
            closer = _evenly(gaps[max(first - 1, 0)], gaps[min(last + 1, len(gaps) - 1)])
            gaps, kept = np.unique(np.r_[gaps, closer], return_index=True)
            merits = np.vstack([merits, self._merits(param_index, middles[closer], teamwork)])[kept]
        best = int(merits.mean(axis=1).argmax())
        value = _roundest(edges[gaps[best]], edges[gaps[best] + 1])
        gains = merits[best] - self._merits(param_index, np.array([written]), teamwork)[0]
        if not teamwork:
            self.use[param_index] = self._own_merit(self._votes(param_index, np.array([value]))[:, 0])
        if self.use.get(param_index, 0) < MIN_USE or gains.mean() <= max(CREDIBLE * gains.std(), 1e-5):
            value = written
        leading = merits >= merits.max(axis=0) - 1e-5  # on a plateau, every point is as good
        lowest = np.quantile(leading.argmax(axis=0), TAIL, method="lower")
        highest = np.quantile(len(gaps) - 1 - leading[::-1].argmax(axis=0), 1 - TAIL, method="higher")
        ends = gaps[[lowest, highest]]
        low, high = np.clip(ends + (STRETCH * (ends - ends.mean())).astype(int), 0, len(middles) - 1)
        return _Move(value, edges[low], edges[high + 1], gains.mean())

    def _edges(self, param_index: int) -> Floats:
        """Rising values, between any neighbouring two of which the votes stay the same."""
        cuts = [
            c.cut
            for rule in self.users[param_index]
            for c in self.traces[rule].comparisons
            if param_index in c.param_indices
        ]
        edges = np.hstack([np.empty(0), *(cut.critical for cut in cuts if cut is not None)])
        if cuts and param_index not in self.scales.ranks:
            centres = np.array([self.scales.initial[param_index], self.values[param_index]])
            reach = REACH * self.scales.steps[param_index]
            edges = np.linspace(centres.min() - reach, centres.max() + reach, FINE_GRID)
        lower, upper = self.parameters.lower[param_index], self.parameters.upper[param_index]
        return np.unique(np.clip(edges[np.isfinite(edges)], lower, upper))

    def _merits(self, param_index: int, candidates: Floats, teamwork: float) -> Floats:
        """(candidates, draws): the gain in J over the parameter index's present value."""
        votes = self._votes(param_index, np.r_[self.values[param_index], candidates])
        # Few votes differ between neighbouring candidates, so sum only the differences.
        step, row = np.divmod(np.flatnonzero((votes[:, 1:] != votes[:, :-1]).any(axis=0)), votes.shape[2])
        cells, flat = step * votes.shape[2] + row, votes.reshape(len(votes), -1)
        before, after = (self._tally(flat.take(at, axis=1)) for at in (cells, cells + votes.shape[2]))
        change = after - before
        if teamwork:
            others = self.tally.take(row, axis=1) - self._tally(votes[:, 0].take(row, axis=1))
            change += teamwork * (_winners(others + after) - _winners(others + before))
        k = len(self.classes)
        which, voted = np.divmod(np.flatnonzero(change.T != 0), k)
        starts = np.searchsorted(step[which], np.arange(len(candidates) + 1))
        differences = sparse.csr_array(
            (change[voted, which], row[which] * k + voted, starts), shape=(len(candidates), len(self.worth))
        )
        cost = _price(votes, self.written_votes[self.users[param_index]])
        return np.cumsum(differences @ self.worth, axis=0, dtype=float) - (cost[1:] - cost[0])[:, None]

    def _votes(self, param_index: int, candidates: Floats) -> Votes:
        """(rules that use the parameter index, candidates, n)."""
        votes = np.full((len(self.users[param_index]), len(candidates), self.tally.shape[1]), -1, np.int8)
        for own, rule in zip(votes, self.users[param_index], strict=True):
            trace = self.traces[rule]
            outcomes = [each.holds_along(self.values, param_index, candidates) for each in trace.comparisons]
            for label, terms in trace.terms.items():
                met = reduce(np.logical_or, (term.met(outcomes, trace.size) for term in terms))
                own += met.view(np.int8) * np.int8(label + 1)
        return votes

    def _tally(self, votes: Votes) -> Floats:
        """(rules, n) votes to (classes, n) counts."""
        return (votes[:, None] == self.classes).sum(axis=0, dtype=np.float32)


def _price(votes: Votes, written_votes: Positions) -> Floats:
    """For each candidate in (rules, candidates, n) votes, the price of voting more often than as written."""
    added = np.count_nonzero(votes >= 0, axis=2) - written_votes[:, None]
    return PRICE * np.maximum(added, 0).sum(axis=0) / votes.shape[2]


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
