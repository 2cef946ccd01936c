"""Rules as smooth functions of their parameters.

Each parameter is standardised by the pool's own spread. Each LF-class pair (a rule voting one class) then
has a signed margin on each row, positive where it votes. Zadeh's operators are min, max and negation on
margins, and the soft vote is `sigmoid(margin / WIDTH)`.
"""

from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Self

import numpy as np
from numpy.typing import NDArray
from scipy import sparse

from warm_snorkel.model.data.soft.grid_margins import DECIDED, GridTable, distances_to_change
from warm_snorkel.model.data.soft.scales import Scales
from warm_snorkel.rules import Comparison, RuleTrace
from warm_snorkel.rules.graph.grid import Grid
from warm_snorkel.rules.grid.comparison import Gridded
from warm_snorkel.utils.arrays import Floats, Mask, Positions, Votes, chunks

WIDTH = 0.3
CERTAIN = 50.0  # the margin of an outcome that no parameter can change


class _Groups:
    """Consecutive runs of an array's rows, each to be reduced to one row."""

    def __init__(self, sizes: Sequence[int]) -> None:
        counts = np.array(sizes, dtype=np.intp)
        self.owner = np.repeat(np.arange(len(counts)), counts)
        self._first = np.cumsum(counts) - counts
        self._longer = [np.flatnonzero(counts > depth) for depth in range(1, counts.max(initial=0))]

    def reduce(self, operator: np.ufunc, rows: Floats) -> Floats:
        if not self._longer:
            return rows
        reduced = rows[self._first]
        for depth, groups in enumerate(self._longer, start=1):
            reduced[groups] = operator(reduced[groups], rows[self._first[groups] + depth])
        return reduced


@dataclass(frozen=True)
class _Logic:
    """How the rows of a `SoftRules` table combine. Solved thresholds (cuts) come first, then masks."""

    cut_parameters: Positions
    cut_signs: Floats
    literal_rows: Positions
    literal_signs: Floats  # (literals, 1)
    terms: _Groups
    pairs: _Groups
    others: tuple[tuple[int, int, float], ...]  # (trace, comparison, spread)

    def literals(self, compared: Floats) -> Floats:
        literals = compared[self.literal_rows]
        literals *= self.literal_signs
        return literals

    def margins(self, compared: Floats) -> Floats:
        return self.pairs.reduce(np.maximum, self.terms.reduce(np.minimum, self.literals(compared)))

    @cached_property
    def pair_of_literal(self) -> Positions:
        return self.pairs.owner[self.terms.owner]

    @cached_property
    def cut_literals(self) -> tuple[Positions, Positions, Floats]:
        """The literals that are cuts, their parameter indices, and their margins' slopes."""
        literals = np.flatnonzero(self.literal_rows < len(self.cut_parameters))
        cuts = self.literal_rows[literals]
        return literals, self.cut_parameters[cuts], -self.cut_signs[cuts] * self.literal_signs[literals, 0]


@dataclass(frozen=True)
class SoftRules:
    """The margins of the refinable LF-class pairs, on some rows."""

    scales: Scales
    logic: _Logic
    table: NDArray[np.float32]  # (cuts and masks, n): what does not change with the parameters
    traces: tuple[RuleTrace, ...]  # only those with comparisons that are not in the table
    grids: tuple[GridTable, ...] = ()  # for the rows of the table that change along a grid

    @classmethod
    def of_traces(cls, traces: Sequence[RuleTrace], pairs: Positions, scales: Scales, n_rows: int) -> Self:
        """Soften the (rule, class) pairs in `pairs`."""
        cuts: list[Comparison] = []
        masks: dict[int, Mask | Gridded] = {}
        others: list[tuple[int, int, float]] = []
        kept: list[RuleTrace] = []
        place: dict[tuple[int, int], tuple[str, int]] = {}
        for rule in dict.fromkeys(pairs[:, 0].tolist()):
            first_other = len(others)
            for number, comparison in enumerate(traces[rule].comparisons):
                if isinstance(comparison, Gridded) and comparison.recorded:
                    place[rule, number] = "mask", id(comparison)
                    masks[id(comparison)] = comparison
                elif _solved(comparison)[0] in scales.ranks:
                    place[rule, number] = "cut", len(cuts)
                    cuts.append(comparison)
                else:
                    place[rule, number] = "other", len(others)
                    others.append(
                        (len(kept), number, scales.spreads.get((rule, *comparison.param_indices), 1.0))
                    )
            if len(others) > first_other:
                kept.append(traces[rule])

        everywhere = np.ones(n_rows, bool)

        def on(mask: Mask) -> tuple[str, int]:
            masks.setdefault(id(mask), mask)
            return "mask", id(mask)

        formulas = [
            [
                [(place[rule, number], outcome) for number, outcome in term.literals]
                + ([] if term.rows is None else [(on(term.rows), True)])
                or [(on(everywhere), True)]
                for term in traces[rule].terms.get(voted, ())
            ]
            or [[(on(everywhere), False)]]
            for rule, voted in pairs.tolist()
        ]
        keys = [("cut", i) for i in range(len(cuts))] + [("mask", key) for key in masks]
        row_of = {key: row for row, key in enumerate(keys + [("other", i) for i in range(len(others))])}
        literals = [literal for terms in formulas for term in terms for literal in term]
        logic = _Logic(
            cut_parameters=np.array([_solved(each)[0] for each in cuts], np.intp),
            cut_signs=np.array([1 if _solved(each)[1] else -1 for each in cuts], np.float32),
            literal_rows=np.array([row_of[key] for key, _ in literals], np.intp),
            literal_signs=np.array([1 if outcome else -1 for _, outcome in literals], np.float32)[:, None],
            terms=_Groups([len(term) for terms in formulas for term in terms]),
            pairs=_Groups([len(terms) for terms in formulas]),
            others=tuple(others),
        )
        table = np.zeros((len(keys), n_rows), np.float32)
        by_grid: dict[Grid, dict[int, Floats]] = defaultdict(dict)
        for row, source in enumerate([*cuts, *masks.values()]):
            if isinstance(source, Gridded):
                by_grid[source.grid][row] = _grid_scores(source, scales)
            else:
                table[row] = (
                    _cut_scores(source, scales) if isinstance(source, Comparison) else _certainly(source)
                )
        grids = (
            GridTable(grid, np.array(list(own)), np.stack(list(own.values()), 1))
            for grid, own in by_grid.items()
        )
        return cls(scales, logic, table, tuple(kept), tuple(grids))

    @classmethod
    def of_votes(cls, votes: Votes, pairs: Positions, scales: Scales) -> Self:
        """Replace the rules where only their crisp votes are known."""
        single, no_cuts = _Groups([1] * len(pairs)), np.empty(0, np.intp)
        signs = np.ones((len(pairs), 1), np.float32)
        logic = _Logic(no_cuts, signs[:0, 0], np.arange(len(pairs)), signs, single, single, ())
        return cls(scales, logic, _certainly((votes[:, pairs[:, 0]] == pairs[:, 1]).T), ())

    def take(self, rows: Positions | slice) -> Self:
        traces, grids = tuple(t.take(rows) for t in self.traces), tuple(g.take(rows) for g in self.grids)
        return replace(self, table=self.table[:, rows], traces=traces, grids=grids)

    def as_scores(self) -> Self:
        """Scale the margins of `label=` rules so that their soft votes are their own scores."""
        if not any(trace.scored for trace in self.traces):
            return self
        others = tuple(
            (trace, number, 1 / WIDTH if self.traces[trace].scored else spread)
            for trace, number, spread in self.logic.others
        )
        return replace(self, logic=replace(self.logic, others=others))

    def margins(self, standardised: Floats) -> Floats:
        """Give (pairs, n) margins."""
        # A block at a time, since the literals of a whole pool can take far more memory than its margins.
        if len(blocks := chunks(self.table.shape[1], len(self.logic.literal_rows) // 8)) <= 1:
            return self.logic.margins(self._compared(standardised))
        return np.hstack([self.take(block).margins(standardised) for block in blocks])

    def margins_along(self, standardised: Floats, param_index: int, candidates: Floats) -> Floats:
        """Give (pairs, candidates * n) margins, with each of the `candidates` for `param_index`."""
        logic = self.logic
        compared = np.repeat(self._compared(standardised)[:, None], len(candidates), axis=1)
        tried = np.where(np.arange(len(standardised)) == param_index, candidates[:, None], standardised)
        for each in self.grids:
            if param_index in each.grid.param_indices:
                margins = each.at(self.scales.on_grid(each.grid, np.vstack([standardised, tried])))
                compared[each.rows] += (margins[1:] - margins[0]).transpose(1, 0, 2)
        cuts = np.flatnonzero(logic.cut_parameters == param_index)
        compared[cuts] -= (
            logic.cut_signs[cuts, None, None] * (candidates - standardised[param_index])[:, None]
        )
        for row, (trace, number, spread) in enumerate(logic.others, start=len(self.table)):
            if param_index in (comparison := self.traces[trace].comparisons[number]).param_indices:
                values = np.tile(self.scales.values(standardised), (len(candidates), 1))
                values[:, param_index] = self.scales.value(param_index, candidates)
                compared[row] = [_margin(comparison, each, spread) for each in values]
        return logic.margins(compared.reshape(len(compared), -1))

    def separable_parameters(self) -> list[int]:
        """The parameters that can move alone, unlike the weights of a hyperplane."""
        others = (self.traces[trace].comparisons[number] for trace, number, _ in self.logic.others)
        tied = {
            at
            for each in others
            if len(set(each.param_indices) - stepwise_parameters(each)) > 2
            for at in each.param_indices
        }
        return [param_index for param_index in range(len(self.scales.initial)) if param_index not in tied]

    def pull_back(self, standardised: Floats, slopes: Floats) -> Floats:
        """Turn (pairs, n, outputs) derivatives by margins into (n, outputs, parameters) ones."""
        logic = self.logic
        literals = logic.literals(self._compared(standardised))
        terms = logic.terms.reduce(np.minimum, literals)
        if len(literals) > len(slopes):
            # Only the literal that decides a min or a max has a say; equal ones share it.
            margins = logic.pairs.reduce(np.maximum, terms)[logic.pair_of_literal]
            decides = (literals == margins) & (literals == terms[logic.terms.owner])
            deciders = _summing(logic.pair_of_literal, len(slopes)) @ decides
            slopes = (slopes / deciders[:, :, None])[logic.pair_of_literal] * decides[:, :, None]

        by_parameter = np.zeros((len(standardised), *slopes.shape[1:]))
        cut_literals, param_indices, signs = logic.cut_literals
        np.add.at(by_parameter, param_indices, slopes[cut_literals] * signs[:, None, None])

        def by_margin(row: int) -> Floats:
            used = logic.literal_rows == row
            return (slopes[used] * logic.literal_signs[used, :, None]).sum(axis=0)

        for each in self.grids:
            below, here, above = self.scales.on_grid(
                each.grid, standardised + np.array([[-0.01], [0], [0.01]])
            )
            gradient = each.slopes(here) * ((above - below) / 0.02)[:, None, None]
            pulls = np.array([by_margin(row) for row in each.rows])
            by_parameter[list(each.grid.param_indices)] += np.einsum("prn,rno->pno", gradient, pulls)
        if logic.others:
            values, per_unit = self.scales.values(standardised), self.scales.slopes(standardised)
            for row, (trace, number, spread) in enumerate(logic.others, start=len(self.table)):
                comparison = self.traces[trace].comparisons[number]
                if own := list(comparison.param_indices):
                    gradient = np.nan_to_num(comparison.gradient(values), posinf=0, neginf=0)
                    by_parameter[own] += (gradient * per_unit[own] / spread).T[:, :, None] * by_margin(row)
        return by_parameter.transpose(1, 2, 0)

    def _compared(self, standardised: Floats) -> Floats:
        """The margins of the cuts, the masks and the other comparisons."""
        logic, table = self.logic, self.table
        if logic.others:
            values = self.scales.values(standardised)
            computed = [
                _margin(self.traces[trace].comparisons[number], values, spread)
                for trace, number, spread in logic.others
            ]
            table = np.vstack([table, *computed], dtype=np.float32)
        moved = np.zeros((len(table), 1), np.float32)
        moved[: len(logic.cut_parameters), 0] = logic.cut_signs * standardised[logic.cut_parameters]
        compared = table - moved
        for each in self.grids:
            compared[each.rows] += each.at(self.scales.on_grid(each.grid, standardised)[None])[0]
        return compared


def _solved(comparison: Comparison) -> tuple[int, bool]:
    """The parameter that a comparison is solved for, or -1, and whether it holds below the solution."""
    if isinstance(comparison, Gridded):
        return comparison.solved or (-1, False)
    return (comparison.cut.param_index, comparison.cut.above) if comparison.cut else (-1, False)


def stepwise_parameters(comparison: Comparison) -> set[int]:
    """Those on a grid or in an array's mask, along which a margin is a staircase."""
    on_grid = comparison.grid.param_indices if isinstance(comparison, Gridded) else ()
    return {*on_grid, *comparison.mask_parameters}


def _grid_scores(comparison: Gridded, scales: Scales) -> NDArray[np.float32]:
    """Give the (points, n) rows of the table."""
    scores = np.full((len(comparison.grid), comparison.size), -CERTAIN, np.float32)
    for point, own in enumerate(scores):
        if member := comparison.at(point):
            own[:] = (
                _certainly(member.holds(scales.initial))
                if comparison.recorded
                else _cut_scores(member, scales)
            )
    is_fixed = (scores == scores[0]).all(axis=0)
    if comparison.alone:
        return np.where(is_fixed, scores, distances_to_change(comparison.grid, scores > 0))
    return np.where(is_fixed, scores, np.clip(scores, -2 * DECIDED, 2 * DECIDED))


def _summing(owner: Positions, n_groups: int) -> sparse.csr_array:
    starts = np.searchsorted(owner, np.arange(n_groups + 1))
    return sparse.csr_array((np.ones(len(owner)), np.arange(len(owner)), starts))


def _certainly(outcomes: Mask) -> NDArray[np.float32]:
    return np.where(outcomes, np.float32(CERTAIN), np.float32(-CERTAIN))


def _margin(comparison: Comparison, values: Floats, spread: float) -> Floats:
    margin = np.clip(comparison.margin(values) / spread, -CERTAIN, CERTAIN)
    undecided = np.isnan(margin)
    return np.where(undecided, _certainly(comparison.holds(values)), margin) if undecided.any() else margin


def _cut_scores(comparison: Comparison, scales: Scales) -> Floats:
    cut = comparison.cut
    assert cut is not None
    scale, threshold = scales.ranks[cut.param_index], scales.initial[cut.param_index]
    scores = scale.score(cut.critical) * (1 if cut.above else -1)
    tied, undecided = cut.critical == threshold, ~np.isfinite(cut.critical)
    if tied.any() or undecided.any():
        holds = comparison.holds(scales.initial)
        # `count >= 3` holds at 3 as surely as it fails at 2.
        scores[tied] += np.where(holds[tied], 1, -1) * scale.half_gap(threshold)
        scores[undecided] = _certainly(holds[undecided])
    return scores
