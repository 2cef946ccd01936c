"""Numbers as people read them, in the report and on the terminal alike."""

import math
import re
from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np

from warm_snorkel.utils.names import counted

NOTHING = "\u2013"
WIDEST_SHARE = 0.4
POOR, GOOD = 0.6, 0.9  # an interval that holds both of these accuracies says nothing of an expert
_JOINT = re.compile(r"(?<=[^_])_(?=[^_])")  # one underscore between two words


def figure(value: float, span: float = math.inf) -> str:
    """A number to four digits, or more if it takes more to tell apart values that are `span` apart.

    >>> figure(0.081234), figure(140.0), figure(1234567.8), figure(2019.46, span=2)
    ('0.08123', '140', '1,234,568', '2019.5')
    """
    if math.isnan(value):
        return NOTHING
    if math.isinf(value):
        return "\u221e" if value > 0 else "-\u221e"
    size = abs(value)
    if size and not 1e-5 <= size < 1e15:
        return f"{value:.4g}"
    if size >= 1e4 and span >= 10:
        return f"{value:,.0f}"
    digits = math.ceil(math.log10(size / span)) + 1 if 0 < span < size else 0
    precision = min(max(4, digits), 15)
    return np.format_float_positional(value + 0.0, precision=precision, fractional=False, trim="-")


def before(change: Any) -> str:
    """The first value in a row of `changes()`, with enough digits to differ from the refined one."""
    return _parameter(change.before, change)


def after(change: Any) -> str:
    """The refined value, likewise.

    >>> from types import SimpleNamespace
    >>> [after(SimpleNamespace(before=1.0, after=value)) for value in (131.4567, 139.0312, 1234.5, 140.0)]
    ['131.5', '139.03', '1234.5', '140']
    """
    return _parameter(change.after, change)


def is_numeric(change: Any) -> bool:
    """Whether a row of `changes()` holds numbers, and not `choices` of another kind."""
    return isinstance(change.before, float | int) and isinstance(change.after, float | int)


def _parameter(value: Any, change: Any) -> str:
    if not is_numeric(change):
        return str(value)
    short = f"{value:.6g}"
    if 1e-4 <= abs(value) < 1e4 and float(short) == value:
        return short
    text = figure(value, abs(change.after - change.before))
    if 1e-5 <= abs(value) < 1e4 and not math.isclose(float(text), value, rel_tol=1e-7):
        # Rounded to a number that a row may hold, "under 139" would misplace that row.
        digits = len(text.strip("-0.").replace(".", ""))
        if digits < 4 or "." not in text:
            longer = (figure(value, abs(value) * 10.0**-extra * 1.01) for extra in range(3, 8))
            return next((each for each in longer if each != text), text)
    return text


def is_known(bounds: Any) -> bool:
    """Whether a method gave this interval. One of no width says nothing."""
    is_pair = isinstance(bounds, tuple) and all(isinstance(end, float) for end in bounds)
    return is_pair and bounds[0] < bounds[1]


def interval(bounds: Any) -> str:
    """A `(low, high)` pair, or a dash where a method gives none."""
    if not is_known(bounds):
        return NOTHING
    low, high = bounds
    return f"{figure(low, high - low)} to {figure(high, high - low)}"


def percent(share: float) -> str:
    """A whole percentage that never rounds to none or all.

    >>> percent(0.416), percent(0.001), percent(0.999), percent(0)
    ('42%', '<1%', '>99%', '0%')
    """
    if math.isnan(share):
        return NOTHING
    return "<1%" if 0 < share <= 0.005 else ">99%" if 0.995 <= share < 1 else f"{share:.0%}"


def expert_accuracy(expert: Any) -> str:
    """For a row of `annotators()`."""
    low, high = expert.accuracy_low, expert.accuracy_high
    if low < POOR and high > GOOD:
        return "cannot tell yet"
    return f"{percent(expert.accuracy)} ({percent(low)} to {percent(high)})"


def has_tags(model: Any) -> bool:
    return hasattr(model, "tags")


def advice(model: Any, classes: Sequence[str]) -> str:
    """Whether to go on asking, in the words of every front end; empty while that cannot be told."""
    progress = model.progress()
    if progress.settled:
        return "More answers have stopped helping."
    if np.isnan(progress.expected_gain):
        return ""
    mended = progress.expected_gain * model._fitted_pool().n_rows
    if has_tags(model):
        tags = counted(max(round(mended), 1), "wrong or missing tag")
        return f"Ten more answers should correct about {tags}."
    costs, is_balanced = model.cost_matrix, isinstance(model.costs, str)
    if is_balanced or costs.max() == costs[costs > 0].min():
        points = 100 * progress.expected_gain / (1 if is_balanced else costs.max())
        measure = "accuracy, averaged over the classes" if is_balanced else "accuracy"
        return f"Ten more answers should add about {points:.1f} points of {measure}."
    found = counted(max(round(mended / costs.max()), 1), "missed row")
    dearest = classes[costs.max(axis=1).argmax()]
    return f"Ten more answers should be worth about as much as finding {found} of {dearest}."


def audit_in_words(audit: Any) -> str:
    evidence = f"on the evidence of {counted(audit.rows, 'random row')}"
    labels = "rows' sets of tags" if audit.by_class.index.name == "tag" else "labels"
    interval = f"{percent(audit.low)} to {percent(audit.high)}"
    if audit.more_needed:
        return (
            f"Audit: too few yet. Anything from {interval} of the {labels} "
            f"may be right, {evidence}. About {audit.more_needed:,} more would do."
        )
    return (
        f"Audit: {percent(audit.accuracy)} of the {labels} are right, {evidence} (90% interval: {interval})."
    )


def span(low: float, high: float) -> str:
    """A range of rows.

    >>> span(0, 1240), span(3, 3)
    ('0 to 1,240', '3')
    """
    return f"{low:,.0f}" if low == high else f"{low:,.0f} to {high:,.0f}"


def is_telling(low: float, high: float) -> bool:
    """Whether a share's interval is so narrow that the estimate within it is worth stating."""
    return high - low <= WIDEST_SHARE


def suggestion_in_words(each: Any) -> str:
    """The evidence for a line of `suggest()`."""
    checked = f"It agrees with {each.agreed} of {counted(each.answered, 'answer')} on its rows."
    mended = [f"{counted(each.silent, 'row')} on which the rules are silent"] if each.silent else []
    if each.wrong:
        mended.append(f"{counted(each.wrong, 'row')} on which {'they' if mended else 'the rules'} seem wrong")
    sentences = [
        f"It votes on {percent(each.coverage)} of the rows"
        + (f", to replace {each.replaces}." if each.replaces else "."),
        f"By estimate {percent(each.precision)} are right, and likely over {percent(each.precision_low)}.",
        checked if each.answered else "No answer has checked that.",
    ]
    if mended:
        sentences.append(f"It would mend about {' and '.join(mended)}.")
    return " ".join(sentences)


def column_name(text: str, names: Mapping[str, str]) -> str:
    """A column, or a formula of columns, in the user's `names` or else with spaces for underscores.

    >>> column_name("thalach / body_mass", {"thalach": "peak heart rate"})
    'peak heart rate / body mass'
    """
    if text in names:
        return names[text]
    return re.sub(r"\w+", lambda word: names.get(word[0]) or _JOINT.sub(" ", word[0]), text)
