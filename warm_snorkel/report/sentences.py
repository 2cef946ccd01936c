"""A rule in plain words: "Votes disease when peak heart rate is under 131 (was 140)."

A sentence gives the rule's real vote on every row that it is checked on, or it is left out. Results are
`Markup`, whose `format` and `join` escape the users' text.
"""

from collections.abc import Callable, Iterable, Mapping, Sequence
from itertools import groupby
from typing import Any

import numpy as np
from markupsafe import Markup, escape

from warm_snorkel.report import formatting
from warm_snorkel.rules.expressions.printing import UNNAMED, exact_text, number_text
from warm_snorkel.rules.frames.cells import Table
from warm_snorkel.rules.graph.clauses import Condition, Logic, Name, Outcomes, clauses
from warm_snorkel.rules.graph.trace import RuleTrace
from warm_snorkel.rules.tracing.conditions import thresholds_alone, trace_conditions
from warm_snorkel.utils.arrays import Floats, Votes

MAX_CONDITIONS = MAX_KEYWORDS = 40
MAX_COMPOUND_WAYS = 6  # in one sentence, each with several conditions
DIGITS = (None, 8, 17)  # a refined value is rounded as elsewhere, unless that would misplace a row

VERBS = {  # where a condition holds, and where it fails. "Not over" is true of a missing value too.
    "lt": ("is under", "is not under"),
    "le": ("is at most", "is not at most"),
    "gt": ("is over", "is not over"),
    "ge": ("is at least", "is not at least"),
    "is": ("is", "is not"),
    "eq": ("equals", "does not equal"),
    "missing": ("is missing", "is not missing"),
    "true": ("is true", "is not true"),
    "empty": ("is empty", "is not empty"),
    "contains": ("contains", "does not contain"),
    "includes": ("includes", "does not include"),
    "starts": ("starts with", "does not start with"),
}
SIGNS = {" ** ": " to the power ", " * ": " \u00d7 ", " / ": " \u00f7 ", " - ": " \u2212 ", " % ": " modulo "}


class Wording:
    """Words one rule, which reads `columns` and has these rows of `changes()`. `names` renames columns."""

    def __init__(
        self, classes: Sequence[str], names: Mapping[str, str], columns: Sequence[Any], changes: Iterable[Any]
    ) -> None:
        self._classes, self._names, self._columns = classes, names, columns
        self._changes = {each.parameter: each for each in changes if isinstance(each.after, float)}
        self._values: dict[str, float] = {}  # as the sentence shows them
        self._logic: Logic | None = None

    def traced(self, lf: Any, table: Table, votes: Votes) -> Markup:
        """The whole rule, or nothing. `votes` are its real ones on the table."""
        return self._checked(lambda: trace_conditions(lf, table, self._values), votes)

    def thresholds(self, trace: RuleTrace, refined: Floats) -> Markup:
        """The whole rule, if it does no more than compare what it computes with thresholds."""
        return self._checked(lambda: thresholds_alone(trace, refined, self._values), trace.votes(refined))

    def score(self, label: int) -> Markup:
        """A rule with `label=`."""
        inputs = self._of_columns(" computed from ")
        return Markup("Votes {} when a score{} reaches one half.").format(self._vote(label), inputs)

    def outline(self, votes: Votes) -> Markup:
        """What is true of any rule."""
        cast = [self._vote(vote) for vote in np.unique(votes[votes >= 0]).tolist()]
        basis = self._of_columns(", on the basis of ")
        return Markup("Can vote {}{}.").format(_listed(cast, "or"), basis) if cast else Markup()

    def suggested(self, conditions: Iterable[Any], vote: int) -> Markup:
        """A line of `suggest()`, whose conditions are known without a trace."""
        phrases = []
        for kind, column, values, holds, _ in conditions:
            if kind == "rule":
                phrases.append(Markup("<bdi>{}</bdi> votes").format(column))
            elif kind == "threshold":
                verb = VERBS["gt" if holds else "le"][0]
                phrases.append(Markup("{} {} {}").format(self._column(column), verb, exact_text(values[0])))
            else:
                verb = VERBS["includes" if kind == "word" else "is"][not holds]
                listed = _listed([_quoted(str(value)) for value in values], "or")
                phrases.append(Markup("{} {} {}").format(self._column(column), verb, listed))
        return Markup("Vote {} when {}.").format(self._vote(vote), Markup(", and ").join(phrases))

    def compared_with(self, parameter: str, quantity: str) -> Markup | None:
        """What a threshold is compared with, as the sentence put it, or else as the model's `quantity`."""
        logic, name = self._logic, Name("parameter", parameter)
        if logic and name in logic.names and Name("quantity", quantity) not in logic.names:
            slot = f"{{{logic.names.index(name)}}}"
            uses = {each for _, path in logic.paths for each in path if slot in each.left + each.right}
            if len(uses) == 1 and (only := uses.pop()).right == slot:
                return self._side(only.left)
        return None if quantity == UNNAMED else self._column(quantity)

    def _checked(self, trace: Callable[[], Logic | None], votes: Votes) -> Markup:
        for digits in DIGITS:
            self._values = {name: _rounded(change, digits) for name, change in self._changes.items()}
            if (logic := trace()) is None:
                break
            if np.array_equal(logic.votes, votes):
                self._logic = logic
                return self._sentence(logic)
        return Markup()

    def _sentence(self, logic: Logic) -> Markup:
        found = clauses(logic)
        sizes = [len(way) for _, ways in found for way in ways]
        if sum(sizes) > MAX_CONDITIONS or sum(size > 1 for size in sizes) > MAX_COMPOUND_WAYS:
            return Markup()
        text = Markup()
        for vote, ways in found:
            opening, always = (" Otherwise it votes", "") if text else ("Votes", " on every row")
            when = " when " + self._any_of(ways) if ways[0] else always
            text += Markup("{} {}{}.").format(opening, self._vote(vote), when)
        return text

    def _any_of(self, ways: list[Outcomes]) -> Markup:
        shared = {each: holds for each, holds in ways[0].items() if all(w.get(each) is holds for w in ways)}
        if len(ways) == 1:
            return self._joined(shared.items(), "and")
        rests = [[item for item in way.items() if item[0] not in shared] for way in ways]
        single = self._joined([rest[0] for rest in rests if len(rest) == 1], "or")
        compound = ["(" + self._joined(rest, "and") + ")" for rest in rests if len(rest) > 1]
        either = Markup(" or ").join(filter(None, [single, *compound]))
        return self._joined(shared.items(), "and") + " and (" + either + ")" if shared else either

    def _joined(self, outcomes: Iterable[tuple[Condition, bool]], conjunction: str) -> Markup:
        """Neighbours share their subject and verb, as in "text contains “free” or “win”"."""
        between, parts = Markup(f" {conjunction} "), []
        for left, about in groupby(outcomes, lambda outcome: outcome[0].left):
            claims = []
            for (op, holds), alike in groupby(about, lambda outcome: (outcome[0].op, outcome[1])):
                rights = [self._side(condition.right) for condition, _ in alike]
                is_list = holds and op in ("is", "contains", "includes", "starts")
                for right in [_listed(sorted(rights), conjunction)] if is_list else rights:
                    claims.append(Markup("{} {}").format(VERBS[op][not holds], right).strip())
            parts.append(self._side(left) + " " + between.join(claims))
        return between.join(parts)

    def _side(self, formula: str) -> Markup:
        assert self._logic is not None
        for sign, words in SIGNS.items():
            formula = formula.replace(sign, words)
        if formula[-1:].isdigit() and "{" not in formula:
            return Markup('<b class="value">{}</b>').format(formula)
        return escape(formula).format(*map(self._name, self._logic.names))

    def _name(self, name: Name) -> Markup:
        match name:
            case "string", text:
                return _quoted(text)
            case "parameter", parameter:
                change = self._changes[parameter]
                now = Markup('<b class="value">{}</b>').format(exact_text(self._values[parameter]))
                was = Markup(' <span class="was">(was {})</span>').format(exact_text(change.before))
                return now if change.after == change.before else now + was
            case "quantity", text if not (text.isidentifier() or text in map(str, self._columns)):
                inputs = self._of_columns(" computed from ")
                return "a value" + inputs if inputs else Markup(UNNAMED)
        return self._column(name.value)

    def _vote(self, class_id: int) -> Markup:
        colour, name = class_id % 8, self._classes[class_id]
        return Markup('<span class="vote c{}"><bdi>{}</bdi></span>').format(colour, name)

    def _column(self, name: Any) -> Markup:
        return Markup('<bdi class="column">{}</bdi>').format(formatting.column_name(str(name), self._names))

    def _of_columns(self, lead: str) -> Markup:
        return lead + _listed(list(map(self._column, self._columns)), "and") if self._columns else Markup()


def keyword_list(words: Sequence[str]) -> Markup:
    """It does not say how they are matched, which only the source shows."""
    shown = list(map(_quoted, words[:MAX_KEYWORDS]))
    if len(words) > len(shown):
        shown.append(Markup("{:,} more").format(len(words) - len(shown)))
    return Markup("Its keywords: {}.").format(_listed(shown, "and")) if shown else Markup()


def _rounded(change: Any, digits: int | None) -> float:
    if change.after == change.before:
        return change.after
    return float(number_text(change.after, digits) if digits else formatting.after(change).replace(",", ""))


def _listed(items: Sequence[Markup], conjunction: str) -> Markup:
    *first, last = items
    return Markup("{} {} {}").format(Markup(", ").join(first), conjunction, last) if first else last


def _quoted(text: str) -> Markup:
    return Markup('<span class="keyword">\u201c<bdi>{}</bdi>\u201d</span>').format(text)
