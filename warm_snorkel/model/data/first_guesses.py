"""A refined number remembers its first guess and the answers that moved it, so that those count only once.

On other rows it is a guess like any other. Taught its own answers again, a model starts from the first guess.
"""

import copy
import hashlib
from collections.abc import Hashable, Iterable, Sequence
from typing import Any, NamedTuple

import numpy as np
from snorkel.labeling import LabelingFunction

from warm_snorkel.model.data.cell_codes import spelt
from warm_snorkel.rules import Param, ParameterSet
from warm_snorkel.utils.arrays import Floats

Taught = Sequence[tuple[Hashable, int, str]]  # in the order taught: label, class, and the row's digest

_ROWS_KEPT = 3


class FirstGuess(NamedTuple):
    rule: str
    number: str  # as `ParameterSet.named` calls it
    guess: float
    marks: tuple[str, ...]  # of a few of the answers, or of their rows
    start: tuple[int, str] | None = None  # how many answers there were, and a digest of them all


def taught_again(guesses: Sequence[FirstGuess], taught: Taught) -> list[FirstGuess]:
    """Those with most of their marks among these answers; or, as rows may gain a column, with their start."""
    marks = _row_marks(taught) | answer_marks(taught)
    starts = {_start(taught[:count]) for count in {each.start[0] for each in guesses if each.start}}
    return [
        each
        for each in guesses
        if 2 * len(marks.intersection(each.marks)) > len(each.marks) or each.start in starts
    ]


def at_guesses(parameters: ParameterSet, guesses: Iterable[FirstGuess]) -> Floats:
    """The parameters' values, with these guesses in their places."""
    values, places = parameters.initial.copy(), places_in(parameters)
    for each in guesses:
        at = places[each.rule, each.number]
        values[at] = np.clip(each.guess, parameters.lower[at], parameters.upper[at])
    return values


def places_in(parameters: ParameterSet) -> dict[tuple[str, str], int]:
    return {
        (lf.name, name): at for rule, lf in enumerate(parameters.lfs) for name, at in parameters.named(rule)
    }


def declared_guesses(parameters: ParameterSet) -> tuple[FirstGuess, ...]:
    """Read each `Param`'s `answers`: "check of the value:count:digest of the answers:a few rows' marks"."""
    found = []
    for rule, lf in enumerate(parameters.snapshots):
        names = {at: name for name, at in parameters.named(rule)}
        for name, param in getattr(lf, "declared", {}).items():
            match str(param.answers).split(":"):
                case [check, count, digest, *marks] if count.isdecimal():
                    value, guess = param.numbers(lf.params[name]), param.numbers(param.guess)
                    if check == _check(value) and value.shape == guess.shape:
                        found += [
                            FirstGuess(lf.name, names[at], number, tuple(marks), (int(count), digest))
                            for at, number in zip(parameters.indices(rule)[name], guess, strict=False)
                        ]
    return tuple(found)


def refined_rules(parameters: ParameterSet, values: Floats, taught: Taught) -> list[LabelingFunction]:
    """New rules that hold `values`, in which each moved value is a `Param` that remembers its first guess."""
    rules: list[Any] = parameters.refined(values)
    answers = ":".join([*map(str, _start(taught)), *sorted(_row_marks(taught))[:_ROWS_KEPT]])
    made: dict[int, Param] = {}  # so that what was shared still is
    for rule, lf in enumerate(rules if taught else ()):
        for name, own in parameters.indices(rule).items():
            if (values[own] != parameters.initial[own]).any():
                old = lf.declared.get(name)
                param = Param(lf.params[name]) if old is None else made.setdefault(id(old), copy.copy(old))
                # Set without checks: rounding to float32 may have stepped just past a bound.
                object.__setattr__(param, "guess", copy.deepcopy(parameters.snapshots[rule].params[name]))
                object.__setattr__(param, "answers", f"{_check(param.numbers(lf.params[name]))}:{answers}")
                lf.declared[name] = param
    return rules


def answer_marks(taught: Taught) -> set[str]:
    return {_digest(str((str(label), answer)))[:8] for label, answer, _ in taught}


def _row_marks(taught: Taught) -> set[str]:
    return {digest[-5:] for _, _, digest in taught}


def _start(taught: Taught) -> tuple[int, str]:
    pairs = sorted(ascii((spelt(label), answer)) for label, answer, _ in taught)
    return len(taught), _digest("".join(pairs))[:5]


def _check(value: Floats) -> str:
    """Of the value, so that one that is edited by hand counts as a new guess."""
    return _digest(" ".join(f"{float(f'{number:.8g}'):.5g}" for number in value.tolist()))[:3]


def _digest(text: str) -> str:
    return hashlib.sha256(text.encode(errors="replace")).hexdigest()
