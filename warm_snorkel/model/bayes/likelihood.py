"""Answers follow the softmax of the logits, except for a share of label noise that is uniform."""

from dataclasses import dataclass
from typing import Self

import numpy as np

from warm_snorkel.model.data.answers import AnswerArrays
from warm_snorkel.utils.arrays import Floats, Positions


@dataclass(frozen=True)
class Likelihood:
    classes: Positions
    noise: Floats  # for each answer, the chance that it is at random

    @classmethod
    def of(cls, answers: AnswerArrays, slip_rate: float) -> Self:
        return cls(answers.classes, slip_rate + (1 - slip_rate) * answers.noise)

    def take(self, which: Positions) -> "Likelihood":
        return Likelihood(self.classes[which], self.noise[which])

    def of_answers(self, probabilities: Floats) -> Floats:
        own = probabilities[np.arange(len(self.classes)), self.classes]
        return (1 - self.noise) * own + self.noise / probabilities.shape[1]

    def log(self, probabilities: Floats) -> Floats:
        return np.log(self.of_answers(probabilities))

    def gradient(self, probabilities: Floats) -> tuple[Floats, Floats]:
        """Of `log` by the (n, classes) logits; and the chance that each answer was meant, and is no noise."""
        meant = np.maximum(1 - self.noise / probabilities.shape[1] / self.of_answers(probabilities), 0)
        gradient = -probabilities * meant[:, None]
        gradient[np.arange(len(meant)), self.classes] += meant
        return gradient, meant
