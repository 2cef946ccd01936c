"""Algorithm 1 of the WARM paper. `docs/default-method.md` says what we chose where it is silent."""

from collections.abc import Iterator
from dataclasses import dataclass
from functools import cached_property
from hashlib import blake2b

import numpy as np
import torch
from scipy import sparse

from warm_snorkel.model.active.fit_options import FitOptions
from warm_snorkel.model.active.interfaces import Estimate, Learner, Predictor, Refinement
from warm_snorkel.model.data.answers import AnswerArrays
from warm_snorkel.model.data.encoding import Rows
from warm_snorkel.model.data.pool import Pool
from warm_snorkel.model.data.soft.rules import WIDTH
from warm_snorkel.model.data.soft.scales import Scales
from warm_snorkel.model.paper.snorkel_fit import LeanLabelModel
from warm_snorkel.rules import ParameterSet
from warm_snorkel.utils.arrays import (
    Floats,
    Positions,
    Vote,
    Votes,
    chunks,
    class_sums,
    one_hot,
    sigmoid,
    softmax,
)
from warm_snorkel.utils.concurrency.random_state import global_generators_restored
from warm_snorkel.utils.progress import bar
from warm_snorkel.utils.serialization import saved_as

MAX_REMEMBERED = 500  # rounds
LEARNING_RATE = 0.02  # in standardised parameters
STEPS_PER_ROUND = 5
SINGLE_ROUNDS = 64  # after so many answers, rounds come at growing intervals


@saved_as("SoftVote", standardised="units")
@dataclass(frozen=True)
class SoftVote(Predictor):
    """Equation 1 with Algorithm 1's softmax: p = softmax(b + sum of soft votes times accuracies)."""

    balance: Floats  # b
    accuracy: Floats  # theta, (rules, classes)
    standardised: Floats  # tau
    has_moved: bool

    @property
    def takes_matrix(self) -> bool:
        return not self.has_moved

    def probabilities(self, rows: Rows) -> Floats:
        logits = self.balance + class_sums(rows.fixed, self.accuracy)
        rules, classes = rows.encoder.soft_pairs.T
        weights = self.accuracy[rules, classes, None] * np.eye(len(self.balance))[classes]
        for chunk in chunks(len(rows), len(rules)) if len(rules) else ():
            logits[chunk] += np.einsum("pn,pk->nk", self._soft_votes(rows.take(chunk)), weights)
        return softmax(logits)

    def parameter_values(self, scales: Scales) -> Floats:
        return scales.values(self.standardised)

    def shares(self, row: Rows) -> Floats:
        """What each rule adds to each class's logit on one row, as (rules, classes)."""
        votes = row.fixed.toarray().reshape(self.accuracy.shape).astype(float)
        votes[tuple(row.encoder.soft_pairs.T)] = self._soft_votes(row)[:, 0]
        return votes * self.accuracy

    def _soft_votes(self, rows: Rows) -> Floats:
        return sigmoid(rows.soft.as_scores().margins(self.standardised) / WIDTH)


class PaperEstimate(Estimate):
    def __init__(self, learner: Learner, predictor: SoftVote, conditional: Floats) -> None:
        super().__init__(learner, predictor)
        self._standardised, self._conditional = predictor.standardised, conditional

    @cached_property
    def refinement(self) -> Refinement:
        unknown = np.full(len(self._standardised), np.nan)  # the paper's method gives no intervals
        return Refinement(self.learner.values_of(self._standardised), unknown, unknown)

    @cached_property
    def joint_probs(self) -> sparse.csr_array:
        return sparse.csr_array(self._conditional.reshape(-1, self.learner.cardinality) * self.class_balance)

    @cached_property
    def class_balance(self) -> Floats:
        return self.learner.options.prior

    def query(self, closed: Positions, n: int) -> Positions:
        return self.query_by("entropy", closed, n)


class PaperLearner(Learner):
    """Each answer is one round, so the model depends on their order; a changed answer replays the rounds."""

    def __init__(self, pool: Pool, parameters: ParameterSet | None, options: FitOptions) -> None:
        super().__init__(pool, parameters, options)
        self._values_after: dict[bytes, Floats] = {}
        self._last_weights: tuple[Votes, Floats, Floats] | None = None

    def learn(self, answers: AnswerArrays) -> Estimate:
        start = standardised = self.pool.encoder.scales.start
        if len(self.pool.encoder.soft_pairs) and len(start):
            reached = {}
            for count in bar(list(_rounds(len(answers))), "Refining", "round", self.options.progress_bar):
                so_far = answers.take(slice(count))
                key = blake2b(so_far.positions.tobytes() + so_far.classes.tobytes()).digest()
                known = self._values_after.get(key)
                reached[key] = standardised = self._descend(standardised, so_far) if known is None else known
            # Weighing several experts takes several runs over parts of the answers, again for each answer.
            others = [each for each in self._values_after.items() if each[0] not in reached]
            self._values_after = dict(others[-MAX_REMEMBERED:]) | reached
        accuracy, conditional = self._weigh(standardised)
        predictor = SoftVote(
            self.options.prior, accuracy, standardised, not np.array_equal(standardised, start)
        )
        return PaperEstimate(self, predictor, conditional)

    def _descend(self, standardised: Floats, answers: AnswerArrays) -> Floats:
        """Lines 12 and 13: gradient steps on the cross-entropy of all answers, with the weights fixed."""
        rows, accuracy = self.pool.take(answers.positions), self._weigh(standardised)[0]
        soft_rules, (rules, classes) = rows.soft.as_scores(), self.pool.encoder.soft_pairs.T
        # An LF-class pair that no longer votes has no accuracy, but needs a gradient to come back.
        soft = np.where(accuracy[rules, classes] > 0, accuracy[rules, classes], self.options.precision[rules])
        weights = torch.from_numpy(soft[:, None] * np.eye(self.cardinality)[classes])
        constant = torch.from_numpy(self.options.prior + class_sums(rows.fixed, accuracy))
        with torch.inference_mode(False), torch.enable_grad():
            tau = torch.tensor(standardised, requires_grad=True)
            optimizer = torch.optim.Adam([tau], lr=LEARNING_RATE)
            for _ in range(STEPS_PER_ROUND):
                now = tau.detach().numpy()
                margins = torch.tensor(soft_rules.margins(now), dtype=torch.float64, requires_grad=True)
                logits = constant + torch.sigmoid(margins / WIDTH).T @ weights
                loss = torch.nn.functional.cross_entropy(
                    logits, torch.tensor(answers.classes), reduction="sum"
                )
                (slopes,) = torch.autograd.grad(loss, margins)
                tau.grad = torch.from_numpy(
                    soft_rules.pull_back(now, slopes.numpy()[:, :, None]).sum(axis=(0, 1))
                )
                optimizer.step()
                np.clip(now, *self.standardised_bounds, out=now)
        return tau.detach().numpy()

    def _weigh(self, standardised: Floats) -> tuple[Floats, Floats]:
        """Lines 3 and 4: Snorkel's accuracy of each LF-class pair, and P(vote | class), from crisp votes."""
        votes, k = self.pool.sample.votes_at(self.values_of(standardised)), self.cardinality
        last = self._last_weights  # read once, since copies of a model share their learner
        if last is None or not np.array_equal(last[0], votes):
            # Soft rules are split into LF-class pairs. Other rules go in whole, as Snorkel has them.
            fired = (one_hot(votes, k).sum(axis=0) > 0).reshape(-1, k)
            is_soft = np.isin(np.arange(len(fired)), self.pool.encoder.soft_pairs[:, 0])
            columns: list[tuple[int, np.ndarray]] = []
            for rule in np.flatnonzero(fired.any(axis=1)).tolist():
                voted = np.flatnonzero(fired[rule])
                columns += [(rule, some) for some in np.split(voted, len(voted) if is_soft[rule] else 1)]
            accuracy, conditional = np.zeros(fired.shape), np.zeros((*fired.shape, k))
            if columns:
                L = np.column_stack(
                    [np.where(np.isin(votes[:, j], some), votes[:, j], -1) for j, some in columns]
                )
                rules = np.array([rule for rule, _ in columns])
                for (rule, classes), weight, table in zip(columns, *self._snorkel(L, rules), strict=True):
                    accuracy[rule, classes], conditional[rule, classes] = weight, table[classes]
            self._last_weights = last = votes, accuracy, conditional
        return last[1:]

    def _snorkel(self, L: np.ndarray, rules: np.ndarray) -> tuple[Floats, Floats]:
        options, k = self.options, self.cardinality
        precision = options.precision[rules]
        training = {"lr": 0.01, **options.training, "prec_init": precision, "seed": options.seed % 2**32}
        attempts = 6 if len(set(rules)) >= 3 else 0  # Snorkel needs three rules
        for _ in range(attempts):
            model = LeanLabelModel(k, verbose=False)
            try:
                with global_generators_restored(), torch.inference_mode(False), torch.enable_grad():
                    model.fit(
                        L.astype(int), class_balance=list(options.prior), progress_bar=False, **training
                    )
            except Exception as error:  # Snorkel raises the bare class
                if "NaN" not in str(error):
                    raise
            else:
                if np.isfinite(model.get_weights()).all():
                    return model.get_weights(), model.get_conditional_probs()[:, 1:]
            training["lr"] /= 10  # its loss overflows on many dense rules
        right = float(precision.mean())
        given_vote = np.where(np.eye(k, dtype=bool), right, (1 - right) / (k - 1))
        rate = one_hot(L.astype(Vote), k).mean(axis=0).reshape(-1, k, 1)
        return np.full(len(rules), right), rate * given_vote / options.prior


def _rounds(n_answers: int) -> Iterator[int]:
    count = 0
    while count < n_answers:
        count = min(n_answers, count + (1 if count < SINGLE_ROUNDS else count // 8))
        yield count
