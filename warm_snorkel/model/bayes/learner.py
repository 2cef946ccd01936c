"""The default method, which `docs/default-method.md` describes."""

from warm_snorkel.model.active.fit_options import FitOptions
from warm_snorkel.model.active.interfaces import Learner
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
        self.priors = Priors(self, self.tuned)

    @one_thread()
    def learn(self, answers: AnswerArrays) -> BayesEstimate:
        return BayesEstimate(self, self.priors, answers)
