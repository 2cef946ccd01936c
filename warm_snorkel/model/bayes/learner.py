"""The default method, which `docs/default-method.md` describes."""

from functools import cached_property

import numpy as np

from warm_snorkel.model.active.fit_options import FitOptions
from warm_snorkel.model.active.interfaces import Learner
from warm_snorkel.model.active.selection import Selection
from warm_snorkel.model.bayes.estimate import BayesEstimate
from warm_snorkel.model.bayes.hyperparameters import TUNED
from warm_snorkel.model.bayes.priors import Priors
from warm_snorkel.model.data.answers import AnswerArrays
from warm_snorkel.model.data.pool import Pool
from warm_snorkel.rules import ParameterSet
from warm_snorkel.utils.concurrency.threads import one_thread


class BayesLearner(Learner):
    tuned = TUNED

    @one_thread()
    def __init__(self, pool: Pool, parameters: ParameterSet | None, options: FitOptions) -> None:
        super().__init__(pool, parameters, options)
        self.priors = Priors(self, self.tuned, options.descriptions)
        self._selections: dict[bytes, Selection] = {}

    @one_thread()
    def learn(self, answers: AnswerArrays) -> BayesEstimate:
        """Volunteered answers teach as asked ones do, unless they look chosen."""
        if not answers.is_volunteered.any():
            return self._of_fair(answers)
        volunteered, asked = answers.take(answers.is_volunteered), answers.take(~answers.is_volunteered)
        fair, selection = self._unanswered, self._beside_unanswered(volunteered)
        taught = self._of_fair(answers)
        is_foretold = taught.left_out(answers).argmax(axis=1) == answers.classes
        if selection.is_plainly_fair(is_foretold[answers.is_volunteered]):
            return taught
        if len(asked):
            fair = self._of_fair(asked)  # whose labels the expert may have corrected
            selection = max(Selection(fair, volunteered), selection, key=lambda each: each.log_odds)
        if selection.log_odds < 0 and not selection.is_turned_round(taught):
            return taught
        completed = selection.completed(answers, fair.reference_probabilities)
        return BayesEstimate(self, fair.priors, completed, fair)

    def _beside_unanswered(self, volunteered: AnswerArrays) -> Selection:
        """The last one is kept, since questions add no volunteered answers."""
        key = volunteered.positions.tobytes() + volunteered.classes.tobytes()
        selection = self._selections.get(key) or Selection(self._unanswered, volunteered)
        self._selections = {key: selection}
        return selection

    def _of_fair(self, answers: AnswerArrays) -> BayesEstimate:
        """Names that the answers refute are dropped altogether."""
        outside = self.priors.outside
        misled = outside.name_trust and outside.names_mislead(
            self.pool.take(answers.positions), answers.classes
        )
        return BayesEstimate(self, self._without_names if misled else self.priors, answers)

    @cached_property
    def _without_names(self) -> Priors:
        return Priors(self, self.tuned, None)

    @cached_property
    def _unanswered(self) -> BayesEstimate:
        return BayesEstimate(self, self.priors, AnswerArrays(*np.empty((2, 0), np.intp)))
