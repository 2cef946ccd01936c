"""The methods that can say how unsure they are."""

from typing import Any, Protocol, runtime_checkable

from warm_snorkel.model.data.answers import AnswerArrays
from warm_snorkel.model.data.encoding import Rows
from warm_snorkel.utils.arrays import Floats


@runtime_checkable
class HasPosterior(Protocol):
    answers: AnswerArrays

    @property
    def fair(self) -> Any:
        """The estimate from those of the answers that are a fair sample."""

    def label_draws(self, rows: Rows) -> Floats:
        """(n, classes, draws) posterior draws of the class probabilities."""

    def influence(self, answers: AnswerArrays) -> Floats:
        """For each answer, the share of the labels that would change without it."""
