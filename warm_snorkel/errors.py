"""The errors and warnings that users can catch."""


class WarmError(ValueError):
    """Bad input. The message names the cause and the fix, so commands print it as it is."""


class RuleError(WarmError):
    """A rule failed, returned something that is not a vote, or has a parameter that cannot be refined."""


class LimitError(WarmError):
    """The job is past one of the stated limits."""


class NotFittedError(WarmError):
    """The call needs `fit` first."""


class WarmWarning(UserWarning):
    """The call worked, but probably not as the caller meant."""


class DriftWarning(WarmWarning):
    """New rows look unlike those that the model was fitted on."""
