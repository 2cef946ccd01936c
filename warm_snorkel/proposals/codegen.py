"""Suggested rules as Python to paste into a rules file. What came from the data is only ever a literal."""

import keyword
import re
import sys
import textwrap
import unicodedata
from collections.abc import Iterable, Mapping, Sequence
from itertools import count
from typing import Any, Self

import pandas as pd

from warm_snorkel.proposals.conditions import Branch, Condition
from warm_snorkel.proposals.words import has_word
from warm_snorkel.rules import soft_labeling_function
from warm_snorkel.rules.lf.votes import ABSTAIN

WIDTH, MAX_NAME = 100, 30
_WRAPPER = textwrap.TextWrapper(WIDTH, " " * 4, " " * 16, break_long_words=False, break_on_hyphens=False)
IMPORTS = {
    "pd": (pd, "import pandas"),
    "soft_labeling_function": (soft_labeling_function, "from warm_snorkel import soft_labeling_function"),
    "has_word": (has_word, "from warm_snorkel.methods import has_word"),
}


class Writer:
    """Writes rules for a module that holds `defined`, and never takes one of its names for something else."""

    def __init__(self, classes: Sequence[str] | None, defined: Mapping[str, Any]) -> None:
        self._classes, self._defined = classes, dict(defined)
        self._opening: dict[str, None] = {}

    @classmethod
    def beside(cls, lfs: Sequence[Any], classes: Sequence[str] | None) -> Self:
        """For the modules that define these rules."""
        scopes = [getattr(getattr(lf, "_f", None), "__globals__", {}) for lf in lfs]
        modules = {id(scope): scope for scope in scopes}
        defined = {name: value for scope in modules.values() for name, value in scope.items()}
        return cls(classes, dict.fromkeys(["lfs", "classes", *(lf.name for lf in lfs)]) | defined)

    def name(self, wanted: str, value: Any = None) -> str:
        """`wanted`, with a number if it is taken by anything but `value`."""
        names = (f"{wanted}_{number}" if number > 1 else wanted for number in count(1))
        name = next(each for each in names if self._is_free(each, value))
        self._defined[name] = value
        return name

    def opening(self) -> str:
        """The imports and constants that the functions since the last call need."""
        lines, self._opening = list(self._opening), {}
        return grouped(lines)

    def function(self, name: str, branches: Sequence[Branch]) -> str:
        tests = [each for branch in branches for each in branch.conditions]
        numbers = dict.fromkeys((each.column, *each.values) for each in tests if each.kind == "threshold")
        parameters = {each: f"threshold_{at + 1}" if at else "threshold" for at, each in enumerate(numbers)}
        params = ", ".join(f'"{own}": {value!r}' for (_, value), own in parameters.items())
        options = f"params={{{params}}}" if params else ""
        lines = [
            f"@{self._imported('soft_labeling_function')}({options})",
            f"def {name}({', '.join(['x', *parameters.values()])}):",
        ]
        found = [each.column for each in tests if each.kind == "word" and each.holds and len(branches) == 1]
        for column in dict.fromkeys(each.column for each in tests if _needs_guard(each)):
            if column not in found:
                lines.append(f"    if {self._imported('pd')}.isna(x[{_literal(column)}]):")
                lines.append(f"        return {ABSTAIN}")
        for conditions, vote in branches:
            test = "\0and\0".join(self._test(each, parameters) for each in conditions)
            wrapped = _WRAPPER.wrap(f"if\0{test}:")
            lines += [*(line.replace("\0", " ") for line in wrapped), f"        return {self._vote(vote)}"]
        return "\n".join([*lines, f"    return {ABSTAIN}"])

    def _test(self, condition: Condition, parameters: Mapping[Any, str]) -> str:
        """A null stands for each space at which the line must not break."""
        kind, column, values, holds, _ = condition
        cell, listed = f"x[{_literal(column)}]", "\1".join(map(_literal, values))
        if kind == "threshold":
            test = f"{cell} {'>' if holds else '<='} {parameters[column, *values]}"
        elif kind == "word":
            test = f"{'' if holds else 'not '}{self._imported('has_word')}({cell}, {listed})"
        elif kind == "rule":
            test = f"{self._rule(column)}(x) != {ABSTAIN}"
        elif len(values) == 1:
            test = f"{cell} {'==' if holds else '!='} {listed}"
        else:
            test = f"{cell} {'in' if holds else 'not in'} ({listed})"
        return test.replace(" ", "\0").replace("\1", ", ")

    def _vote(self, vote: int) -> str:
        if not self._classes or str(self._classes[vote]).isdigit():
            return str(vote)
        constant = self.name(identifier(self._classes[vote], "class").upper(), vote)
        self._opening[f"{constant} = {vote}"] = None
        return constant

    def _rule(self, name: str) -> str:
        """The variable that holds a rule. One that a helper made may be in `lfs` alone."""
        if getattr(self._defined.get(name), "name", None) == name:
            return name
        variable = self.name(f"{identifier(name, 'rule')}_as_written", sys.intern(name))
        self._opening[f"{variable} = next(lf for lf in lfs if lf.name == {_literal(name)})"] = None
        return variable

    def _imported(self, wanted: str) -> str:
        value, line = IMPORTS[wanted]
        name = self.name(wanted, value)
        self._opening[line if line.endswith(f" {name}") else f"{line} as {name}"] = None
        return name

    def _is_free(self, name: str, value: Any) -> bool:
        if name not in self._defined:
            return not keyword.iskeyword(name)
        held = self._defined[name]
        return value is not None and (held is value or (isinstance(held, int) and held == value))


def grouped(lines: Iterable[str]) -> str:
    """Imports and constants, each once, in the usual order."""
    lines = list(dict.fromkeys(lines))
    plain = [line for line in lines if line.startswith("import ")]
    ours = sorted(line for line in lines if line.startswith("from "))
    groups = plain, ours, [line for line in lines if line not in (*plain, *ours)]
    return "\n\n".join("\n".join(group) for group in groups if group)


def comment(note: str) -> str:
    printable = "".join(each if each.isprintable() else " " for each in note)
    return textwrap.fill(printable, WIDTH, initial_indent="# ", subsequent_indent="# ")


def module_source(
    opening: str, functions: Mapping[str, str], *, extends: bool, replaced: Sequence[str] = ()
) -> str:
    """The functions, by name, and a last line that lists them in `lfs`; after those there if `extends`."""
    if not functions:
        return ""
    kept = f"*(lf for lf in lfs if lf.name not in {list(replaced)!r})" if replaced else "*lfs"
    listed = [kept, *functions] if extends else [*functions]
    last = "\n".join(["lfs = [", *(f"    {name}," for name in listed), "]"])
    return "\n\n\n".join([opening, *functions.values(), last]) + "\n"


def identifier(text: object, fallback: str) -> str:
    """A Python name, whatever the data holds."""
    folded = unicodedata.normalize("NFKC", str(text)).lower()
    letters = (each if f"_{each}".isidentifier() else " " for each in folded)
    name = "_".join(re.findall(r"[^ _]+", "".join(letters)))[:MAX_NAME].rstrip("_")
    return name if name.isidentifier() else f"{fallback}_{name}".rstrip("_")


def _needs_guard(condition: Condition) -> bool:
    if condition.kind == "threshold":
        return condition.may_be_missing
    return condition.kind == "category" or not condition.holds


def _literal(value: object) -> str:
    text = repr(value)
    return f'"{text[1:-1]}"' if isinstance(value, str) and not {'"', "'"} & set(value) else text
