"""Suggested rules as Python to paste into a rules file. What came from the data is only ever a literal."""

from collections.abc import Sequence
from typing import NamedTuple

from warm_snorkel.methods.discovery.candidate import ABSTAIN, Candidate


class Suggestion(NamedTuple):
    name: str
    candidate: Candidate
    note: str  # our own words and figures, never the data's


def rules_source(suggestions: Sequence[Suggestion], classes: Sequence[str] | None, *, extends: bool) -> str:
    """The rules, their imports, and a last line that lists them in `lfs`; after those there if `extends`."""
    if not suggestions:
        return ""
    candidates = [suggestion.candidate for suggestion in suggestions]
    imports = ["import pandas as pd", ""] if any(map(_checks_missing, candidates)) else []
    imports.append("from warm_snorkel import soft_labeling_function")
    if any(candidate.kind == "word" for candidate in candidates):
        imports.append("from warm_snorkel.methods import has_word")
    listed = ["*lfs"] * extends + [suggestion.name for suggestion in suggestions]
    blocks = [
        imports,
        *(_function(suggestion, classes) for suggestion in suggestions),
        ["lfs = [", *(f"    {name}," for name in listed), "]"],
    ]
    return "\n\n\n".join("\n".join(block) for block in blocks) + "\n"


def _function(suggestion: Suggestion, classes: Sequence[str] | None) -> list[str]:
    name, candidate, note = suggestion
    cell, value = f"x[{_literal(candidate.column)}]", _literal(candidate.value)
    holds, fails = {
        "threshold": (f"{cell} > threshold", f"{cell} <= threshold"),
        "category": (f"{cell} == {value}", f"{cell} != {value}"),
        "word": (f"has_word({cell}, {value})", f"not has_word({cell}, {value})"),
    }[candidate.kind]
    params, arguments = ("", "x")
    if candidate.kind == "threshold":
        params, arguments = f'params={{"threshold": {value}}}', "x, threshold"
    lines = [f"# {note}", f"@soft_labeling_function({params})", f"def {name}({arguments}):"]
    if _checks_missing(candidate):
        lines += [f"    if pd.isna({cell}):", f"        return {ABSTAIN}"]
    for test, vote in ((holds, candidate.then), (fails, candidate.otherwise)):
        if vote != ABSTAIN:
            lines += [f"    if {test}:", f"        return {vote}{_remark(classes, vote)}"]
    return [*lines, f"    return {ABSTAIN}"]


def _checks_missing(candidate: Candidate) -> bool:
    if candidate.kind == "word":
        return candidate.otherwise != ABSTAIN
    return candidate.kind == "category" or candidate.checks_missing


def _remark(classes: Sequence[str] | None, vote: int) -> str:
    if not classes:
        return ""
    name = str(classes[vote])
    return f"  # {name if name.isprintable() else repr(name)}"


def _literal(value: object) -> str:
    text = repr(value)
    return f'"{text[1:-1]}"' if isinstance(value, str) and not {'"', "'"} & set(value) else text
