"""The errors and warnings that users can catch."""

from functools import cache
from typing import TYPE_CHECKING


class WarmError(ValueError):
    """Bad input. The message names the cause and the fix, so commands print it as it is.

    Advice that only a programmer can follow goes in `in_python`. It becomes a note, which a traceback shows
    and a command does not.
    """

    def __init__(self, *message: object, in_python: str = "") -> None:
        super().__init__(*message)
        if in_python:
            self.add_note(in_python)


class RuleError(WarmError):
    """A rule failed, returned something that is not a vote, or has a parameter that cannot be refined."""


class LimitError(WarmError):
    """The job is past one of the stated limits."""


class WarmWarning(UserWarning):
    """The call worked, but probably not as the caller meant."""


class DriftWarning(WarmWarning):
    """New rows look unlike those that the model was fitted on."""


if TYPE_CHECKING:

    class NotFittedError(WarmError, AttributeError): ...

else:

    @cache
    def __getattr__(name: str) -> type:
        # Made on first use: scikit-learn takes a second to import, and `warm --help` should not wait.
        if name != "NotFittedError":
            raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
        from sklearn import exceptions

        doc = "The call needs `fit` first. It is scikit-learn's `NotFittedError` too."
        return type(name, (WarmError, exceptions.NotFittedError), {"__doc__": doc, "__module__": __name__})
