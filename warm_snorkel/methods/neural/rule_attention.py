"""ASTRA's teacher, which decides row by row how far to trust each rule and the student."""

from collections.abc import Callable
from contextlib import ExitStack
from dataclasses import dataclass
from threading import Lock
from typing import cast

import torch
from torch import Tensor, nn

from warm_snorkel.methods.neural.base import NeuralPredictor
from warm_snorkel.methods.neural.networks import DROPOUT, Network, as_inputs, in_chunks, perceptron
from warm_snorkel.model.data.encoding import Rows
from warm_snorkel.model.data.features.coders import Features
from warm_snorkel.utils.arrays import Floats, Votes
from warm_snorkel.utils.serialization import saved_as

_HOOKS = Lock()  # Dask's threads share the student, and one's hooks would see another's rows

TEACHER_UNITS = 128


class Teacher(nn.Module):
    """The rule attention network. The student is its last rule, and always votes."""

    def __init__(self, hidden: int, n_rules: int) -> None:
        super().__init__()
        self.scores = nn.Sequential(nn.Dropout(DROPOUT), perceptron([hidden, TEACHER_UNITS, n_rules + 1]))

    def forward(self, hidden: Tensor, student: Tensor, votes: Tensor) -> Tensor:
        return aggregate(self.scores(hidden), student, votes)


def attention_of(scores: Tensor, votes: Tensor) -> Tensor:
    """a = sigmoid(f(h) e + b) for the rules that vote, as (n, rules + 1)."""
    return torch.sigmoid(scores) * nn.functional.pad(votes >= 0, (0, 1), value=True)


def aggregate(scores: Tensor, student: Tensor, votes: Tensor) -> Tensor:
    """q: the mean, over the rules that vote, of a * vote + (1 - a) * uniform."""
    attention, voters = attention_of(scores, votes), (votes >= 0).sum(dim=1, keepdim=True) + 1
    trusted = (attention[:, -1:] * student).scatter_add(1, votes.clamp(min=0).long(), attention[:, :-1])
    untrusted = (voters - attention.sum(dim=1, keepdim=True)).clamp(min=1e-6)
    return (trusted + untrusted / student.shape[1]) / voters


def teacher_inputs(student: nn.Module, features: Features, votes: Votes) -> tuple[Tensor, Tensor, Tensor]:
    """The student's hidden vectors and probabilities, and the votes."""
    inputs = as_inputs(features)
    seen = [inputs]
    linear = [layer for layer in student.modules() if isinstance(layer, nn.Linear)]
    with _HOOKS, ExitStack() as hooks, torch.no_grad():
        for layer in linear:
            hooks.enter_context(layer.register_forward_pre_hook(lambda _, given: seen.append(given[0])))
        probabilities = student.eval()(inputs).softmax(dim=1)
    hidden = next(each for each in reversed(seen) if each.ndim == 2 and len(each) == len(inputs))
    return hidden, probabilities, torch.tensor(votes)


@saved_as("Teaching")
@dataclass(frozen=True)
class TeacherPredictor(NeuralPredictor):
    teacher: Network
    n_rules: int

    def forward(self, rows: Rows) -> Floats:
        return by_teacher(self.teacher.module, self.end_model.module, rows)

    def attention(self, rows: Rows) -> Floats:
        teacher = cast(Teacher, self.teacher.module)
        student = self.end_model.module
        return by_teacher(lambda h, _, votes: attention_of(teacher.scores(h), votes)[:, :-1], student, rows)

    def restore(self, end_model: nn.Module) -> None:
        super().restore(end_model)
        self.teacher.restore(Teacher(self.teacher.width, self.n_rules))


def by_teacher(function: Callable[..., Tensor], student: nn.Module, rows: Rows) -> Floats:
    def on(chunk: slice) -> Tensor:
        return function(*teacher_inputs(student, rows.features.take(chunk), rows.votes[chunk]))

    return in_chunks(on, len(rows), rows.features.width)
