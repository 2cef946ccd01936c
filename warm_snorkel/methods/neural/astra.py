"""ASTRA (Karamanolakis et al. 2021). `docs/methods.md` lists our departures."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any, cast

import numpy as np
import torch
from torch import Tensor, nn
from torch.nn.functional import cross_entropy, nll_loss

from warm_snorkel.methods.neural.base import NeuralLabelModel
from warm_snorkel.methods.neural.networks import Network, adam, as_inputs, batches, seeded, step
from warm_snorkel.methods.neural.rule_attention import (
    Teacher,
    TeacherPredictor,
    aggregate,
    by_teacher,
    teacher_inputs,
)
from warm_snorkel.model.active.fit_options import FitOptions
from warm_snorkel.model.active.interfaces import Estimate, Learner
from warm_snorkel.model.data.answers import AnswerArrays
from warm_snorkel.model.data.encoding import Rows
from warm_snorkel.model.data.features.coders import Features
from warm_snorkel.model.data.pool import Pool
from warm_snorkel.rules import ParameterSet
from warm_snorkel.utils.arrays import Floats, Positions, class_sums, closeness, one_hot
from warm_snorkel.utils.concurrency.locking import synchronized
from warm_snorkel.utils.validation import checked_whole

# (steps, learning rate) of each phase
STUDENT_TRAINING = (40, 1e-2)
STUDENT_FINE_TUNING = (20, 3e-3)
TEACHER_ENTROPY = (5, 1e-3)
TEACHER_ANSWERS = (25, 1e-2)
# Without it, all attention rises to 1 in the first steps and has no gradient left to tell the rules apart.
SCORE_PENALTY = 3e-3


@synchronized
class ASTRA(NeuralLabelModel):
    """Self-training: a student learns from `features`, and a teacher weighs it and the rules row by row.

    Predictions are the teacher's. Where no rule votes, it follows the student.

    Parameters
    ----------
    cardinality, lfs, features, acquisition, seed
        As in `WARMLabelModel`, but `features` is needed and thresholds are never moved.
    end_model
        The student: a torch network from (n, inputs) to (n, classes) logits, or a function from those two
        sizes to one. The teacher reads the input of its last linear layer.
    rounds
        How often the student is retrained on the teacher's labels, at each refit.

    Examples
    --------
    >>> import pandas as pd
    >>> from snorkel.labeling import LabelingFunction
    >>> df = pd.DataFrame({"temperature": [36 + tenths / 10 for tenths in range(50)]})
    >>> hot = LabelingFunction("hot", lambda x: 1 if x.temperature > 40 else -1)
    >>> cool = LabelingFunction("cool", lambda x: 0 if x.temperature < 37 else -1)
    >>> model = ASTRA(lfs=[hot, cool], features=["temperature"])
    >>> model.fit(df)
    >>> model.teach({12: 0, 33: 1})
    >>> model.predict(pd.DataFrame({"temperature": [37.3, 39.5]})).tolist()
    [0, 1]
    """

    _settings = (*NeuralLabelModel._settings, "rounds")
    _saved_as = "ASTRA"
    _hidden_layers = (64,)

    def __init__(self, cardinality: int = 2, *, rounds: int = 2, **others: Any) -> None:
        super().__init__(cardinality, **others)
        self.rounds = checked_whole("rounds", rounds, least=0)

    def attention(self, df: Any) -> np.ndarray:
        """(n, rules): how far the teacher trusts each rule on each row, from 0 to 1; 0 where it abstains."""
        attention = self._on_frame(cast(TeacherPredictor, self._predictor()).attention, df)
        return self._reader.outward(attention.T).T

    def _learner(self, pool: Pool, parameters: ParameterSet | None, options: FitOptions) -> Learner:
        return SelfTrainer(pool, parameters, options, self._builder(self._width(pool)), self.rounds)


@dataclass(eq=False)
class SelfTrainer(Learner):
    """Trains afresh for each set of answers, so that their order cannot matter."""

    new_student: Callable[[], nn.Module]
    rounds: int

    def learn(self, answers: AnswerArrays) -> Estimate:
        answers, unlabelled = answers.in_order(self.pool), self.pool.sample
        answered, n_rules = self.pool.take(answers.positions), len(self.pool.counts)
        is_trained = bool(len(answers) or (unlabelled.votes >= 0).any())
        with seeded(self.options.seed):
            student = self._first_student(answered, answers.classes)
            hidden = teacher_inputs(student, unlabelled.features.take(slice(2)), unlabelled.votes[:2])[0]
            teacher = Teacher(hidden.shape[1], n_rules)
            self._train_teacher(teacher, student, answered, answers.classes)
            for _ in range(self.rounds if is_trained else 0):
                labelled = by_teacher(teacher.eval(), student, unlabelled)
                if len(np.unique(labelled.argmax(axis=1))) == 1:
                    break
                self._self_train(student, labelled, answered, answers.classes)
                self._train_teacher(teacher, student, answered, answers.classes)
        first, second = Network.of(student, unlabelled.features.width), Network.of(teacher, hidden.shape[1])
        return Estimate(self, TeacherPredictor(first, self.options.prior, is_trained, second, n_rules))

    def _first_student(self, answered: Rows, classes: Positions) -> nn.Module:
        """Trained on the answers; or on the majority vote, while it has classes that they lack."""
        student, k = self.new_student(), self.cardinality
        if np.isin(np.flatnonzero(self.pool.counts.sum(axis=0)), classes).all():
            _train(student, answered.features, np.arange(len(classes)), classes, *STUDENT_TRAINING)
        else:
            votes = self.pool.sample.votes
            counts = class_sums(one_hot(votes, k), np.ones((votes.shape[1], k)))
            self._self_train(student, counts, answered, classes)
        return student

    def _self_train(self, student: nn.Module, scores: Floats, answered: Rows, classes: Positions) -> None:
        """Train on the classes that `scores` favour on the sample, then fine-tune on the answers."""
        chosen = balanced(scores, self.options.prior)
        _train(student, self.pool.sample.features, chosen, scores[chosen].argmax(axis=1), *STUDENT_TRAINING)
        _train(student, answered.features, np.arange(len(classes)), classes, *STUDENT_FINE_TUNING)

    def _train_teacher(
        self, teacher: Teacher, student: nn.Module, answered: Rows, classes: Positions
    ) -> None:
        """Entropy on the unlabelled rows, then cross-entropy on the answers."""
        if not len(classes):  # entropy alone cannot tell which rule is right
            return

        def taught(rows: Rows, batch: Positions) -> tuple[Tensor, Tensor]:
            hidden, probs, votes = teacher_inputs(student, rows.features.take(batch), rows.votes[batch])
            scores = teacher.scores(hidden)
            return aggregate(scores, probs, votes).log(), SCORE_PENALTY * scores.square().mean()

        (steps, rate), sample = TEACHER_ENTROPY, self.pool.sample
        optimizer = adam(teacher.train(), rate)
        for batch in batches(len(sample), steps):
            log_q, penalty = taught(sample, batch)
            step(optimizer, penalty - (log_q.exp() * log_q).sum(dim=1).mean())
        steps, rate = TEACHER_ANSWERS
        optimizer = adam(teacher, rate)
        for batch in batches(len(classes), steps):
            log_q, penalty = taught(answered, batch)
            step(optimizer, penalty + nll_loss(log_q, torch.from_numpy(classes[batch])))


def balanced(scores: Floats, prior: Floats) -> Positions:
    """Rows in the prior's proportions: the surest of a common class, and repeats of a scarce one."""
    margins = -closeness(scores)
    surest = np.argsort(-margins, kind="stable")[: np.count_nonzero(margins)]
    labels = scores[surest].argmax(axis=1)
    quotas = np.ceil(prior * len(surest)).astype(int)
    chosen = [np.resize(surest[labels == each], quotas[each]) for each in np.unique(labels)]
    return np.concatenate([surest[:0], *chosen])


def _train(
    student: nn.Module, features: Features, rows: Positions, classes: Positions, steps: int, rate: float
) -> None:
    optimizer = adam(student.train(), rate)
    for batch in batches(len(rows), steps):
        logits = student(as_inputs(features.take(rows[batch])))
        step(optimizer, cross_entropy(logits, torch.from_numpy(classes[batch])))
