"""A refined value remembers the guess and the answers that it came from, so that those count only once.

On other rows it is a guess like any other. Taught its own answers again, a model starts from the old guess.
"""

import copy
import hashlib
from collections.abc import Hashable, Iterator, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
from snorkel.labeling import LabelingFunction

from warm_snorkel.model.data.cell_codes import spelt
from warm_snorkel.rules import Param, ParameterSet, SoftLabelingFunction
from warm_snorkel.utils.arrays import Floats

Taught = Sequence[tuple[Hashable, int, str]]  # in the order taught: label, class, and the row's digest


_ROWS_KEPT = 3


class AnswerSummary:
    """Writes and recognises a `Param`'s `answers`: "check:count:digest of the labels:a few rows' digests"."""

    def __init__(self, taught: Taught) -> None:
        self._taught, self._rows = taught, {digest[-5:] for _, _, digest in taught}
        self._labels: dict[int, str] = {}

    def text(self, value: Floats) -> str:
        count = len(self._taught)
        return ":".join([_check(value), str(count), self._of_first(count), *sorted(self._rows)[:_ROWS_KEPT]])

    def holds(self, text: str, value: Floats) -> bool:
        """By most of its rows, in any order; or, as they may have gained a column, by the first labels."""
        match text.split(":"):
            case [check, count, labels, *rows] if check == _check(value) and count.isdecimal():
                return 2 * len(self._rows.intersection(rows)) > len(rows) or labels == self._of_first(
                    int(count)
                )
        return False

    def _of_first(self, count: int) -> str:
        if count not in self._labels:
            pairs = sorted(ascii((spelt(label), answer)) for label, answer, _ in self._taught[:count])
            self._labels[count] = hashlib.sha256("".join(pairs).encode()).hexdigest()[:5]
        return self._labels[count]


@dataclass(frozen=True)
class Origin:
    rule: str
    parameter: str
    value: Floats
    guess: Floats
    answers: str

    def came_from(self, summary: AnswerSummary) -> bool:
        return summary.holds(self.answers, self.value)


def origins_in(parameters: ParameterSet) -> tuple[Origin, ...]:
    found = []
    for lf, name, _ in _named_indices(parameters):
        param = lf.declared.get(name)
        if param is not None and isinstance(param.answers, str):
            value, guess = param.numbers(lf.params[name]), param.numbers(param.guess)
            if value.shape == guess.shape:
                found.append(Origin(lf.name, name, value, np.clip(guess, *param.limits), param.answers))
    return tuple(found)


def at_guesses(parameters: ParameterSet, values: Floats, origins: Sequence[Origin]) -> Floats:
    """`values`, with these origins' guesses in their parameter indices."""
    param_indices = {(lf.name, name): own for lf, name, own in _named_indices(parameters)}
    values = values.copy()
    for origin in origins:
        values[param_indices[origin.rule, origin.parameter]] = origin.guess
    return values


def refined_rules(parameters: ParameterSet, values: Floats, taught: Taught) -> list[LabelingFunction]:
    """New rules that hold `values`, in which each moved value is a `Param` that remembers its origin."""
    rules, summary = parameters.refined(values), AnswerSummary(taught)
    by_name: dict[str, Any] = {lf.name: lf for lf in rules}
    made: dict[int, Param] = {}  # so that what was shared still is
    for written, name, param_indices in _named_indices(parameters):
        if taught and (values[param_indices] != parameters.initial[param_indices]).any():
            lf = by_name[written.name]
            old = lf.declared.get(name)
            param = Param(lf.params[name]) if old is None else made.setdefault(id(old), copy.copy(old))
            # Set without checks: rounding to float32 may have stepped just past a bound.
            object.__setattr__(param, "guess", copy.deepcopy(written.params[name]))
            object.__setattr__(param, "answers", summary.text(param.numbers(lf.params[name])))
            lf.declared[name] = param
    return rules


def _named_indices(parameters: ParameterSet) -> Iterator[tuple[SoftLabelingFunction, str, list[int]]]:
    for rule, lf in enumerate(parameters.snapshots):
        if isinstance(lf, SoftLabelingFunction):
            for name, param_indices in parameters.indices(rule).items():
                yield lf, name, param_indices


def _check(value: Floats) -> str:
    """Of the value, so that one that is edited by hand counts as a new guess."""
    digits = " ".join(f"{float(f'{number:.8g}'):.5g}" for number in value.tolist())
    return hashlib.sha256(digits.encode()).hexdigest()[:3]
