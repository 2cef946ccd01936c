"""Numbers as a person would write them."""


def round_between(low: float, high: float) -> float:
    """A number with few digits from `low` up to `high`, near their middle.

    >>> round_between(13.27, 14.9), round_between(0.0712, 0.0736), round_between(0.1, 0.1)
    (14.0, 0.072, 0.1)
    """
    low, high = float(low), float(high)
    rounded = (float(f"{low / 2 + high / 2:.{digits}g}") for digits in range(1, 17))
    return next((each for each in rounded if low <= each < high), low)
