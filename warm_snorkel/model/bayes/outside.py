"""Evidence from outside the rules' votes: the classes' names, and other models' probabilities."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np
import pandas as pd
from scipy.special import logit

from warm_snorkel.model.bayes.centres import Centres
from warm_snorkel.model.bayes.hyperparameters import Hyperparameters
from warm_snorkel.model.bayes.vote.moments import Agreement
from warm_snorkel.model.data.encoding import Rows, embedding_columns
from warm_snorkel.model.data.pool import Pool
from warm_snorkel.utils.arrays import Floats, Positions, one_hot, softmax

VAGUE, TELLING = 0.2, 0.5  # the mean cosine between a row and its nearest name
MIN_TRUST = 0.15  # in vague names, where some class has nothing else to speak for it
LEADING = 0.5  # the trust from which this evidence leads, and the rules follow
MIN_AGREEMENT = 0.1  # above chance, with the rules' votes, for the names to count in full
WORST_RANK = 0.5  # from 0 to 1, at which sound names put an answer's class on average
PATIENCE = 4.0  # the summed excess over that from which they mislead
OUTVOTED = 0.5  # of a tag's rule's rows, on which the name may keep it from its precision
JUDGE_ROWS = 4  # that pull a rule's judged precision towards its guess


class Outside:
    """`logits` are what both say of the reference rows, and `trust` is how far they can judge the rules."""

    def __init__(self, pool: Pool, descriptions: Sequence[str] | None, tuned: Hyperparameters) -> None:
        rows = pool.reference
        self.opinion_weights = np.array(
            [_flattening(each, tuned.confidence_share) for each in rows.opinions.swapaxes(0, 1)], np.float32
        )
        self.logits: Floats = self.opinion_weights @ rows.opinions
        self.centres, self.name_trust = None, 0.0
        if descriptions and np.ptp(names := _name_vectors(pool, descriptions), axis=0).any():
            self.centres = Centres(rows.features.dense, names, tuned)
            self._of_names = self.centres.fit(self.logits)
            of_names = self._of_names.logits(rows.features.dense)
            telling = min((self.centres.closeness - VAGUE) / (TELLING - VAGUE), 1)
            if pool.counts.any(axis=0).all():  # then the rules can do without them
                self.name_trust = max(telling, 0) * _support(rows, of_names)
            else:
                self.name_trust = max(telling, MIN_TRUST)
            self.logits = self.logits + self.name_trust * of_names
        self.trust = 1.0 if len(self.opinion_weights) else self.name_trust

    def names_mislead(self, answered: Rows, classes: Positions) -> bool:
        """Whether the answers' classes are seldom among the names' first few."""
        logits = self._of_names.logits(answered.features.dense)
        ahead = (logits > logits[np.arange(len(classes)), classes, None]).sum(axis=1)
        ranks = np.minimum(ahead / np.floor(np.sqrt(logits.shape[1])), 1)
        return bool((ranks - WORST_RANK).sum() > PATIENCE)

    def judge(self, agreement: Agreement, rows: Rows) -> Agreement:
        """Weigh each rule by how often it agrees with this evidence. A model's own vote counts there."""
        if not self.trust:
            return agreement
        if rows.encoder.tag_name:
            return replace(agreement, weight=self._beside_name(agreement, rows))
        k, labels = len(agreement.prior), softmax(self.logits)
        fired, shares = one_hot(rows.votes, k), labels.mean(axis=0) + 1e-3 / k
        row, pair = fired.nonzero()
        right, cast = (
            np.bincount(pair, each, fired.shape[1]).reshape(-1, k) for each in (labels[row, pair % k], None)
        )
        precision = np.clip(
            (right + JUDGE_ROWS * agreement.precision[:, None]) / (cast + JUDGE_ROWS), 0, 0.99
        )
        judged = np.maximum(np.log(precision / (1 - precision) * (1 - shares) / shares), 0)
        if not len(self.opinion_weights):  # a loose keyword tells nothing that the embedding has not
            judged *= precision**3
        weight = self.trust * agreement.redundancy * judged + (1 - self.trust) * agreement.weight
        weight[rows.encoder.opinion_rules] = 0
        return replace(agreement, weight=weight)

    def _beside_name(self, agreement: Agreement, rows: Rows) -> Floats:
        """A tag's name is too weak to judge its rules. Each weighs what it takes to win most of its rows."""
        weight, log_odds = np.zeros_like(agreement.weight), self.logits[:, 1] - self.logits[:, 0]
        for rule, vote in np.argwhere(agreement.rate > 0):
            own = (2 * vote - 1) * log_odds[rows.votes[:, rule] == vote]
            wanted = logit(np.clip(agreement.precision[rule], 0.01, 0.99))
            weight[rule, vote] = max(wanted - np.quantile(own, OUTVOTED), 0) if len(own) else 0
        weight[rows.encoder.opinion_rules] = 0
        return weight * agreement.redundancy


def _name_vectors(pool: Pool, descriptions: Sequence[str]) -> Floats:
    """(classes, dense features): the descriptions' embeddings, and 0 in every other feature."""
    coder, k = pool.encoder.features, len(descriptions)
    embeds = embedding_columns(pool.tracer.features) if coder.vectors else {}
    blocks: list[Floats] = [np.zeros((k, len(coder.numbers)))]
    for each in coder.vectors:
        if (embed := embeds.get(each.column)) and embed.reads_names:
            blocks.append(each.encode(pd.Series(list(embed.vectors(pd.Series(descriptions), False)))))
        else:
            blocks.append(np.zeros((k, each.components.shape[1])))
    return np.hstack(blocks)


def _support(rows: Rows, logits: Floats) -> float:
    """From 0 to 1: names with which the rules agree only by chance are likely to mislead."""
    row, rule = np.nonzero(rows.votes >= 0)
    if not len(row):
        return 1.0
    labels, votes = logits.argmax(axis=1), rows.votes[row, rule]
    chance = (np.bincount(labels, minlength=logits.shape[1]) / len(labels))[votes].mean()
    return float(np.clip(((labels[row] == votes).mean() - chance) / (1.001 - chance) / MIN_AGREEMENT, 0, 1))


def _flattening(logits: Floats, most: float) -> float:
    """The factor on a model's logits at which its mean confidence is at most `most`."""
    voted = logits[logits.any(axis=1)]
    for factor in 0.9 ** np.arange(40):
        if not len(voted) or softmax(factor * voted).max(axis=1).mean() <= most:
            break
    return factor
