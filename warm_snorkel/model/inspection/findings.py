"""Rules that deserve a second look, in words for a reader who knows no Python."""

from collections.abc import Iterator, Mapping, Sequence
from typing import Any

import numpy as np
import pandas as pd

from warm_snorkel.model.active.interfaces import Estimate
from warm_snorkel.model.data.answers import AnswerArrays
from warm_snorkel.model.data.inputs import Reader
from warm_snorkel.model.inspection.changes import solved_threshold
from warm_snorkel.model.inspection.names import NamedParameter, named_parameters, named_rules
from warm_snorkel.model.inspection.summary import RuleStats, originals, records
from warm_snorkel.rules.expressions.printing import UNNAMED, number_text
from warm_snorkel.utils.names import counted

KINDS = ("backwards", "no better than chance", "never fires", "moved far", "votes on missing", "copy")
FAR_SHARE = 0.25  # of the pool's rows, whose votes changed
FAR_FACTOR = 3  # by which the number of votes grew or shrank
FEW_VOTES = 5  # fewer count as so many in that factor
MAX_MOVES_NAMED = 3


class Findings:
    def __init__(
        self,
        reader: Reader,
        estimate: Estimate,
        answers: AnswerArrays,
        classes: Sequence[str],
        columns: Mapping[Any, str],
    ) -> None:
        """`columns` gives some of them in plain words."""
        self.estimate, self.pool = estimate, estimate.learner.pool
        self.classes, self.columns = classes, columns
        self.names, self.parameters = named_rules(reader, len(self.pool.counts)), named_parameters(reader)
        self.written, self.refined = records(estimate, answers)
        self.traces = self.pool.sample.traces or ()

    def table(self) -> pd.DataFrame:
        found = [*self._reach(), *self._missing(), *self._copies()]
        # A rule that never casts one of its votes is at chance for that reason.
        unused = {(rule, "no better than chance") for rule, kind, _ in found if kind == "never fires"}
        found += [each for each in self._accuracy() if each[:2] not in unused]
        place = {rule: at for at, rule in enumerate(self.names)}
        found.sort(key=lambda each: (KINDS.index(each[1]), place[each[0]]))
        named = [(self.names[rule], kind, message) for rule, kind, message in found]
        return pd.DataFrame(named, columns=["rule", "kind", "message"], dtype=str)

    def _accuracy(self) -> Iterator[tuple[int, str, str]]:
        judged: set[int] = set()
        for kind, advice in (
            ("backwards", "Check its direction and its class."),
            ("no better than chance", "Mend it or drop it."),
        ):
            for record in (self.written, self.refined):
                flagged = (
                    record.precision.is_backwards if kind == "backwards" else record.precision.is_like_chance
                )
                for rule in set(np.flatnonzero(flagged & (record.votes > 0)).tolist()) - judged:
                    judged.add(rule)
                    yield rule, kind, f"{self._record_text(rule, record)} {advice}"

    def _record_text(self, rule: int, record: RuleStats) -> str:
        precision, subject = record.precision, "It"
        if self.estimate.votes_changed[rule]:
            subject = "As written, it" if record is self.written else "As refined, it"
        text = (
            f"{subject} seems right on about {precision.value[rule]:.0%} of its votes, "
            f"where blind guesses would get {precision.chance[rule]:.0%}."
        )
        if answered := precision.answered[rule]:
            answers = counted(answered, "answer")
            text += f" It agrees with {precision.agreed[rule]:,} of the {answers} on its rows."
        return text

    def _reach(self) -> Iterator[tuple[int, str, str]]:
        pool = self.pool
        own: dict[int, list[NamedParameter]] = {rule: [] for rule in self.names}
        for parameter in self.parameters:
            own[parameter.rule].append(parameter)
        for rule in self.names:
            before, after = self.written.votes[rule], self.refined.votes[rule]
            changed = self.estimate.votes_changed[rule]
            outside = self._outside_data(own[rule])
            possible = self.traces[rule].terms if self.traces else ()
            unused = [self.classes[each] for each in possible if not pool.counts[rule, each]]
            if not before or (unused and outside):
                what = f"votes {unused[0]}" if before else "votes"
                text = f"As written, it never {what}." if changed else f"It never {what}."
                advice = "Check its units." if outside else "Check its units and the spelling of its values."
                yield rule, "never fires", f"{text} {outside}{advice}"
            elif not after:
                yield rule, "never fires", "As refined, it never votes. Mend it or drop it."
            factor = max(before, after) / max(min(before, after), FEW_VOTES)
            if changed and (outside or changed > FAR_SHARE * pool.n_rows or factor > FAR_FACTOR):
                yield (
                    rule,
                    "moved far",
                    f"{self._moves(own[rule])}That changed its vote on {counted(changed, 'row')} of "
                    f"{pool.n_rows:,}. Check that it still means what was intended.",
                )

    def _outside_data(self, parameters: list[NamedParameter]) -> str:
        """A sentence on the first threshold that lies beyond all that it is compared with, or nothing."""
        for each in parameters if self.traces else ():
            cut = solved_threshold(self.traces[each.rule], each.param_index)
            if cut is not None and len(values := cut.critical[np.isfinite(cut.critical)]):
                low, high = values.min(), values.max()
                if not low <= each.written <= high:
                    quantity = "what it is compared with" if cut.quantity == UNNAMED else cut.quantity
                    quantity = self.columns.get(quantity, quantity)
                    where = "" if len(values) == len(cut.critical) else " on the rows where it counts"
                    return (
                        f"Its threshold was set at {number_text(each.written)}, but {quantity} runs from "
                        f"{number_text(low)} to {number_text(high)}{where}. "
                    )
        return ""

    def _moves(self, parameters: list[NamedParameter]) -> str:
        values, first = self.estimate.refinement.values, parameters[0]
        is_threshold = len(parameters) == 1 and solved_threshold(self.traces[first.rule], first.param_index)
        moves = [
            f"{'its threshold' if is_threshold else each.name} from {self._text(each, each.written)} "
            f"to {self._text(each, values[each.param_index])}"
            for each in parameters
            if values[each.param_index] != each.written
        ]
        moved = " and ".join(moves) if len(moves) <= MAX_MOVES_NAMED else f"{len(moves)} of its numbers"
        return f"The answers moved {moved}. "

    def _text(self, parameter: NamedParameter, value: float) -> str:
        parameters = self.estimate.learner.parameters
        assert parameters is not None
        shown = parameters.shown(parameter.param_index, value)
        return number_text(shown) if isinstance(shown, float) else str(shown)

    def _missing(self) -> Iterator[tuple[int, str, str]]:
        counts = np.where(self.refined.on_missing > 0, self.refined.on_missing, self.written.on_missing)
        for rule in np.flatnonzero(counts).tolist():
            yield (
                rule,
                "votes on missing",
                f"It votes on {counted(counts[rule], 'row')} where a value that it reads is missing. "
                "If that is not meant, make it abstain there.",
            )

    def _copies(self) -> Iterator[tuple[int, str, str]]:
        for rule, original in originals(self.names, self.written, self.refined).items():
            yield rule, "copy", f"It copies the votes of {original}, so it adds no evidence."
