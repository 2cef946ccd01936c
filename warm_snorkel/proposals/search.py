"""Choose the next rules one by one, each for what it adds to the majority vote of those before it."""

import heapq
from collections.abc import Iterator
from typing import Any, NamedTuple

import numpy as np

from warm_snorkel.proposals.conditions import Branch, Condition
from warm_snorkel.proposals.matching import PRICE, Match, Matcher
from warm_snorkel.utils.arrays import Floats, Mask, Votes

SHARPNESS = 2.0  # the log-odds that one more vote gives a class
SILENCE = 0.5  # the odds that no class wins, against a class without a lead
OWN_WORTH, GOOD_PRECISION = 0.15, 0.7  # a rule also gains for being right more often than this
MIN_WORTH = 0.2  # of a rule's votes: with even costs, a precision of 0.6
SAME, ALIKE = 0.95, 0.7  # the share of their rows that two rules have in common
TRIES = 6


class Proposal(NamedTuple):
    """A rule, and the rows that it mends: where the rules before it were `silent`, or `wrong`."""

    branch: Branch
    silent: Mask
    wrong: Mask
    replaces: str | None


class Present(NamedTuple):
    """One of the model's rules, with its votes on the matcher's sample."""

    name: str
    refined: Votes
    written: Votes
    reads: set[Any]
    has_parameters: bool


class Search:
    """`probabilities` are the model's, on the matcher's sample."""

    def __init__(self, matcher: Matcher, probabilities: Floats, costs: Floats, rules: list[Present]) -> None:
        self._matcher, self._probabilities, self._rules, k = matcher, probabilities, rules, len(costs)
        # What a label saves if it is right, less what it costs if not. With even costs this is 2p - 1.
        self._worth = probabilities * costs.sum(axis=1) / (k - 1) - probabilities @ costs
        self._worth /= costs.sum() / (k * (k - 1))
        # The present rules share one vote on each row, so that a new rule can count among many.
        cast = sum((rule.refined >= 0 for rule in rules), np.zeros(len(probabilities)))
        self._tally, self._share = np.zeros(probabilities.shape, np.float32), 1 / np.maximum(cast, 1)
        for own in (rule.refined for rule in rules):
            self._tally[own >= 0, own[own >= 0]] += self._share[own >= 0]
        self._proposed: list[list[tuple[Mask, set[Any]]]] = [[] for _ in range(k)]
        self._odds, self._sums = np.zeros((2, len(cast)))
        self._recount(np.ones(len(cast), bool))

    def proposals(self) -> Iterator[Proposal]:
        """Until nothing gains. A gain seldom rises with another rule, so only the leader is judged again."""
        options: list[tuple[int, Present | None]] = [(vote, None) for vote in range(len(self._proposed))]
        for each in self._rules:
            voted = np.unique(each.refined[each.refined >= 0])
            if len(voted) == 1:
                options.append((int(voted[0]), each))
        ceilings = [float(self._weights(*option).clip(0).sum()) for option in options]
        heap: list[tuple[float, int, int, Match | None]] = sorted(
            (-gain, at, -1, None) for at, gain in enumerate(ceilings)
        )
        taken = 0
        while heap:
            _, at, judged_at, match = heapq.heappop(heap)
            vote, rule = options[at]
            if match and judged_at == taken:
                yield self._take(vote, rule, match)
                taken += 1
                if rule is None:
                    heapq.heappush(heap, (-match.gain, at, -1, None))
                continue
            weights = self._weights(vote, rule)
            match = self._new(vote, weights) if rule is None else self._narrowed(rule, weights)
            if match and match.gain > 0 and (self._worth[match.rows, vote] - MIN_WORTH).sum() > 0:
                heapq.heappush(heap, (-match.gain, at, taken, match))

    def _weights(self, vote: int, rule: Present | None) -> Floats:
        """What each row gains by one more vote, or else by losing that of a rule."""
        step, tally = 1 if rule is None else -1, self._tally[:, vote]
        change = _odds(np.maximum(tally + (1 if rule is None else -self._share), 0)) - _odds(tally)
        gains = (self._sums + change * self._worth[:, vote]) / (self._odds + change) - self._sums / self._odds
        gains += step * OWN_WORTH * (self._probabilities[:, vote] - GOOD_PRECISION)
        return gains if rule is None else gains * (rule.refined >= 0)

    def _new(self, vote: int, weights: Floats) -> Match | None:
        """The best that is no near copy, or one rule would come again and again to outvote the others.

        A rule on other columns is other evidence, even if its rows are much the same.
        """
        others = [(own == vote, rule.reads) for rule in self._rules for own in (rule.refined, rule.written)]
        barred: set[Any] = set()
        for _ in range(TRIES):
            if not (match := self._matcher.best(weights, barred)):
                break
            reads = {each.column for each in match.conditions}
            twins = [
                rows
                for rows, theirs in others + self._proposed[vote]
                if reads & theirs and (rows & match.rows).sum() > ALIKE * (rows | match.rows).sum()
            ]
            if not twins:
                return match
            if match.conditions[0].kind == "threshold":
                barred |= reads
            else:  # a column of words has more to give
                weights = np.where(np.any(twins, axis=0), np.minimum(weights, 0), weights)
        return None

    def _narrowed(self, rule: Present, weights: Floats) -> Match | None:
        """The rule, and a condition that its better rows pass."""
        own = rule.refined >= 0
        if not (kept := self._matcher.single(-weights)):
            return None
        whole = self._matcher.single(np.where(own, PRICE + 1, -float(len(own) * 4)))
        if not whole or not (whole.rows <= own).all() or whole.rows.sum() < SAME * own.sum():
            if rule.has_parameters:  # which a call from another rule would freeze
                return None
            whole = Match((Condition("rule", rule.name, ()),), own, 0)
        rows = whole.rows & kept.rows
        if not rows.any():
            return None
        return Match(whole.conditions + kept.conditions, rows, kept.gain + weights.sum())

    def _take(self, vote: int, rule: Present | None, match: Match) -> Proposal:
        changed = match.rows if rule is None else (rule.refined >= 0) & ~match.rows
        tally, likeliest = self._tally, self._probabilities.argmax(axis=1)
        is_silent = tally.max(axis=1) < 1e-6
        leads = tally[np.arange(len(tally)), likeliest] > np.partition(tally, -2, axis=1)[:, -2] + 1e-6
        mended = changed & ((likeliest == vote) if rule is None else (likeliest != vote) & ~leads)
        self._tally[changed, vote] += 1 if rule is None else -self._share[changed]
        self._proposed[vote].append((match.rows, {each.column for each in match.conditions}))
        self._recount(changed)
        silent, wrong = mended & is_silent, mended & ~is_silent & ~leads
        return Proposal(Branch(match.conditions, vote), silent, wrong, rule.name if rule else None)

    def _recount(self, rows: Mask) -> None:
        odds = _odds(self._tally[rows])
        self._odds[rows] = odds.sum(axis=1) + SILENCE
        self._sums[rows] = (odds * self._worth[rows]).sum(axis=1)


def _odds(tally: np.ndarray) -> Floats:
    return np.expm1(SHARPNESS * np.minimum(tally, 10))
