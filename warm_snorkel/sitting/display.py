"""One row as an expert reads it: its cells, and which rules vote on it and why."""

import re
from collections.abc import Collection, Hashable, Sequence
from typing import Any, NamedTuple

import numpy as np

from warm_snorkel.files.parsing.sheet import cell_text
from warm_snorkel.report.formatting import has_tags

MAX_VOTES = 12  # more would push the row off the screen
MAX_CLASSES_SHOWN, SHORT_LIST = 12, 8
ADVISE_EVERY = 5  # answers between two looks at the model's progress
MAX_LISTED, SPARKLINE_WIDTH = 8, 64
MIN_EMBEDDING = 32
BARS = "▁▂▃▄▅▆▇█"
NUMBER = r"-?(?:\d+(?:\.\d+)?(?:e[-+]\d+)?|inf|nan)"
ORDERINGS = {"<=": "at most", ">=": "at least", "<": "below", ">": "above"}


class Vote(NamedTuple):
    rule: str
    vote: str
    because: str


def row_votes(model: Any, row: Hashable, classes: Sequence[str]) -> list[Vote]:
    """The votes cast on a row of the pool, strongest first, with reasons if the method has any."""
    if not hasattr(model, "explain"):
        cast = zip(model.lfs, model.votes(model.rows([row]))[0].tolist(), strict=True)
        return [Vote(lf.name, classes[vote], "") for lf, vote in cast if vote >= 0]
    shares = model.explain(row).sort_values("share", key=abs, ascending=False, kind="stable")
    lines = [line for line in shares.itertuples() if line.vote >= 0]
    if not has_tags(model):
        return [Vote(line.rule, classes[line.vote], line.because) for line in lines]
    lines.sort(key=lambda line: -line.vote)
    return [Vote(line.rule, line.tag if line.vote else f"not {line.tag}", line.because) for line in lines]


def short_list(model: Any, row: Hashable, count: int, *, blind: bool) -> list[int]:
    """Of `count` classes or tags, all of a few, or else the likeliest; if `blind`, in their own order."""
    if count <= MAX_CLASSES_SHOWN:
        return list(range(count))
    likeliest = np.argsort(-model.predict_proba(model.rows([row]))[0], kind="stable")[:SHORT_LIST].tolist()
    return sorted(likeliest) if blind else likeliest


def rules_of(model: Any) -> list[Any]:
    return [lf for own in model.lfs.values() for lf in own] if has_tags(model) else model.lfs or []


def in_words(because: str, parameters: Collection[str]) -> str:
    """A rule's reason for a reader who does not write code.

    >>> in_words("age = 50 > limit = 45", ["limit"])
    'age (50) is above 45'
    """

    def ordering(match: re.Match[str]) -> str:
        before, is_negated, sign, named, name = match.groups("")
        return f"{before} is {is_negated}{ORDERINGS[sign]} {'' if name in parameters else named}"

    # Only a sign that follows a side's value is the comparison's. One elsewhere is part of a name.
    worded = re.sub(rf"((?:^| and | = ){NUMBER}) (not )?([<>]=?) ((\w+) = )?", ordering, because)
    return re.sub(rf" = ({NUMBER})(?= is | and |$)", r" (\1)", worded).replace("(nan)", "(missing)")


def cell(value: Any) -> str:
    """A cell as text. A signal is a sparkline for each channel, and an embedding just its length.

    >>> cell(2.50), cell(None), cell([0, 1, 2, 3, 4, 5, 6, 7, 0])
    ('2.5', '(empty)', '▁▂▃▄▅▆▇█▁  0 to 7, 9 values')
    """
    if (signal := _signal(value)) is not None:
        if len(signal) == 1 and _is_shapeless(signal[0]):
            return f"({signal.size:,} numbers)"
        more = [f"and {len(signal) - MAX_LISTED:,} more channels"] if len(signal) > MAX_LISTED else []
        return "\n".join([*map(sparkline, signal[:MAX_LISTED]), *more])
    text = cell_text(value)
    return f"{value:.10g}" if isinstance(value, float) and "." in text else text or "(empty)"


def sparkline(values: np.ndarray) -> str:
    """Each bar is the value in its stretch that is farthest from the median, so that no spike is lost."""
    known = values[np.isfinite(values)]
    if not len(known):
        return f"{len(values):,} missing values"
    low, high, middle = known.min(), known.max(), np.median(known)
    bars = ""
    for stretch in np.array_split(values, min(len(values), SPARKLINE_WIDTH)):
        peak = max(stretch[np.isfinite(stretch)], key=lambda value: abs(value - middle), default=None)
        bars += " " if peak is None else BARS[round((peak - low) / (high - low or 1) * (len(BARS) - 1))]
    return f"{bars}  {low:.4g} to {high:.4g}, {len(values):,} values"


def _is_shapeless(values: np.ndarray) -> bool:
    """Whether neighbours are unrelated, as in an embedding. Unless it has unit length, a spike is a shape."""
    if len(values) < MIN_EMBEDDING or not np.isfinite(values).all() or not values.std():
        return False
    scores = (values - values.mean()) / values.std()
    is_unrelated = abs(scores[1:] @ scores[:-1]) < 4 * np.sqrt(len(values))
    return bool(is_unrelated and (abs(np.linalg.norm(values) - 1) < 0.01 or np.abs(scores).max() < 6))


def _signal(value: Any) -> np.ndarray | None:
    """(channels, samples), if the cell is a long list of numbers, or a list of such lists."""
    if not isinstance(value, np.ndarray | list | tuple):
        return None
    try:
        numbers = np.atleast_2d(np.array(list(value), dtype=float))
    except (TypeError, ValueError):
        return None
    if numbers.ndim > 2 or max(numbers.shape) <= MAX_LISTED or isinstance(value[0], str):
        return None
    return numbers if numbers.shape[0] <= numbers.shape[1] else numbers.T
