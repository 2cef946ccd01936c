"""The stated limits of size, checked before any long work starts."""

from warm_snorkel.errors import LimitError

MAX_ROWS = 20_000_000  # in memory; a Dask frame may have this many in each partition
MAX_VOTES = 1_000_000_000  # rows times rules, likewise
MAX_RULES = 2_000
MAX_CLASSES = 1_000
MAX_TAGS = 500
MAX_TAG_LABELS = 50_000_000  # rows times tags
MAX_BRANCHES = 1_024  # in one rule
MAX_PARAMETERS = 100_000  # numbers to refine, over all rules
MAX_GRID_VALUES = 1_024  # choices and steps, summed over the parameters of one rule's grid
MAX_GRID_RUNS = 20_000_000  # rows times the points of a rule's grid
MAX_ARRAY_CELLS = 500_000_000  # rows times the longest array that a mask covers
MAX_ANSWERS = 100_000
MAX_ANNOTATORS = 1_000


def check_limit(what: str, found: int, limit: int, fix: str) -> None:
    """Raise `LimitError` if `found` is above `limit`."""
    if found > limit:
        raise LimitError(f"Found {found:,} {what}; the limit is {limit:,}. {fix}")
