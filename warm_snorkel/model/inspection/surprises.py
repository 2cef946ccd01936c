"""Which answers may be slips, which the model cannot check, and which are worth asking again."""

import numpy as np
import pandas as pd

from warm_snorkel.model.active.interfaces import Estimate
from warm_snorkel.model.bayes.estimate import BayesEstimate
from warm_snorkel.model.resume.answer_log import AnswerLog
from warm_snorkel.model.thresholds.labels import SLIP_RATE

MIN_ODDS = 4.0  # of another class against the answer, from which the answer is doubtful


def surprises(estimate: Estimate, answer_log: AnswerLog) -> pd.DataFrame:
    return _checked(estimate, answer_log).sort_values("probability", kind="stable")


def answers_to_recheck(estimate: Estimate, answer_log: AnswerLog, n: int) -> pd.DataFrame:
    """Unsettled disputes first, and then by the share of labels that asking again is expected to mend."""
    table = _checked(estimate, answer_log)[["answer", "probability"]]
    answers = answer_log.answers
    influence = (
        estimate.influence(answers)
        if len(answers) and isinstance(estimate, BayesEstimate)
        else np.zeros(len(answers))
    )
    probability = table.probability.to_numpy()
    slipped = SLIP_RATE * (1 - probability) / (estimate.learner.cardinality - 1)
    slipped /= slipped + (1 - SLIP_RATE) * probability
    # An answer always decides its own row's label.
    gain = slipped * (influence + 1 / estimate.learner.pool.n_rows)
    is_disputed = np.isin(answers.positions, answer_log.disputed)
    return table.assign(influence=influence).iloc[np.lexsort((-gain, ~is_disputed))[:n]]


def _checked(estimate: Estimate, answer_log: AnswerLog) -> pd.DataFrame:
    answers = answer_log.answers
    probabilities = estimate.left_out(answers)
    of_answer, ranked = probabilities[np.arange(len(answers)), answers.classes], np.sort(probabilities)
    doubtful = ranked[:, -1] > MIN_ODDS * of_answer
    table = {
        "answer": answers.classes,
        "predicted": probabilities.argmax(axis=1),
        "probability": of_answer,
        "doubtful": doubtful,
        "checkable": doubtful | (ranked[:, -1] > MIN_ODDS * ranked[:, -2]),
    }
    return pd.DataFrame(table, answer_log.index(answer_log.classes))
