"""`WARMLabelModel`: the shared loop with WARM's two methods, and the calls that show its work."""

import os
from collections.abc import Hashable, Iterable, Mapping, Sequence
from typing import Any

import numpy as np
import pandas as pd
from snorkel.labeling import LabelingFunction

from warm_snorkel.errors import WarmError
from warm_snorkel.model import inspection
from warm_snorkel.model.active.acquisition import Acquisition
from warm_snorkel.model.active.fit_options import FitOptions
from warm_snorkel.model.active.interfaces import Learner, Progress
from warm_snorkel.model.audit import Audit, draw_audit, grade
from warm_snorkel.model.base import ActiveLabelModel
from warm_snorkel.model.bayes.learner import BayesLearner
from warm_snorkel.model.data.pool import Pool
from warm_snorkel.model.paper.learner import PaperLearner
from warm_snorkel.model.resume.answer_log import parse_answers
from warm_snorkel.rules import ParameterSet
from warm_snorkel.utils.locking import synchronized
from warm_snorkel.utils.validation import checked_whole

METHODS = {"bayes": BayesLearner, "paper": PaperLearner}


@synchronized
class WARMLabelModel(ActiveLabelModel):
    """A Snorkel `LabelModel` that asks about the rows that matter and refines the rules from the answers.

    Parameters
    ----------
    cardinality
        The number of classes.
    lfs
        The rules. Without them, the model takes only vote matrices.
    features
        Columns (numeric, categorical or text) to learn from beside the rules. None unless named.
    method
        "bayes", or "paper" for the WARM paper's Algorithm 1.
    acquisition
        "entropy", "margin", "random", or a function from (n, classes) probabilities to n scores, the highest
        of which is asked first. None is the method's own.
    seed
        For what is random: the "random" acquisition, the audit sample and the intervals' draws.
    snorkel_kwargs
        Snorkel's `verbose` and `device`.

    Examples
    --------
    >>> import pandas as pd
    >>> from warm_snorkel import soft_labeling_function
    >>> @soft_labeling_function(params={"fever": 39.5})
    ... def feverish(x, fever):
    ...     return int(x.temperature > fever)
    >>> df = pd.DataFrame({"temperature": [36 + tenths / 10 for tenths in range(50)]})
    >>> model = WARMLabelModel(lfs=[feverish])
    >>> model.fit(df)
    >>> for _ in range(15):
    ...     (row,) = model.query(1)
    ...     model.teach({row: int(df.temperature[row] > 38)})
    >>> round(model.lfs[0].params["fever"])
    38
    """

    _settings = (*ActiveLabelModel._settings, "method")
    _saved_as = "WARMLabelModel"

    def __init__(
        self,
        cardinality: int = 2,
        *,
        lfs: Sequence[LabelingFunction] | None = None,
        features: Iterable[Hashable] | None = None,
        method: str = "bayes",
        acquisition: Acquisition = None,
        seed: int = 0,
        **snorkel_kwargs: Any,
    ) -> None:
        super().__init__(
            cardinality, lfs=lfs, features=features, acquisition=acquisition, seed=seed, **snorkel_kwargs
        )
        if method not in METHODS:
            raise WarmError(f"method={method!r} is unknown. Use 'bayes' or 'paper'.")
        if method == "paper" and self.features:
            raise WarmError(
                "method='paper' learns from the rules alone. Drop `features`, or use method='bayes'."
            )
        self.method = method

    def _learner(self, pool: Pool, parameters: ParameterSet | None, options: FitOptions) -> Learner:
        return METHODS[self.method](pool, parameters, options)

    def changes(self) -> pd.DataFrame:
        """One line for each parameter: `rule, parameter, before, after, interval, votes_changed`.

        `interval` is a (low, high) pair that holds the best value with a probability of 90%.
        """
        result = self._fitted().result
        return inspection.changes(self._reader, result.refinement, result.votes_changed)

    def explain(self, row: Hashable) -> pd.DataFrame:
        """Each rule's part in one prediction: `rule, vote, share, because`.

        The shares sum to the log-odds of the predicted class against the runner-up.
        """
        estimate = self._estimate()
        return inspection.explain(self._reader, estimate, estimate.learner.pool.locate([row]))

    def rule_summary(self) -> pd.DataFrame:
        """One line for each refined rule: how often it votes, how it is trusted, and what looks wrong."""
        return inspection.rule_summary(
            self._reader, self._estimate(), self._fitted().answer_log.answers, self.get_weights()
        )

    def compared_values(self, rule: str, parameter: str) -> pd.Series | None:
        """What a threshold is compared with, on a sample and the answered rows; else None."""
        pool = self._estimate().learner.pool
        return inspection.compared_values(
            self._reader, pool, self._fitted().answer_log.answers, rule, parameter
        )

    def threshold_paths(self, points: int | None = None) -> pd.DataFrame:
        """`answers, rule, parameter, value`, from refits on the first so many answers.

        By default there are 20 refits, and fewer for a model with many parameters or classes.
        """
        learner, answers = self._estimate().learner, self._fitted().answer_log.answers
        return inspection.threshold_paths(self._reader, learner, answers, points)

    def surprises(self) -> pd.DataFrame:
        """The answered rows, least believable first: `answer, predicted, probability` when left out."""
        answer_log = self._fitted().answer_log
        answers = answer_log.answers
        probabilities = self._estimate().left_out(answers)
        table = {
            "answer": answers.classes,
            "predicted": probabilities.argmax(axis=1),
            "probability": probabilities[np.arange(len(answers)), answers.classes],
        }
        return pd.DataFrame(table, answer_log.index(answer_log.classes)).sort_values(
            "probability", kind="stable"
        )

    def progress(self) -> Progress:
        """Whether more answers are still likely to help. It needs no gold labels."""
        return self._estimate().progress(self._fitted().answer_log.answers)

    def audit_sample(self, n: int = 50) -> list[Hashable]:
        """Random unanswered rows for `audit`. A longer sample starts with the shorter one."""
        estimate = self._estimate()
        positions = draw_audit(estimate, self._fitted().answer_log.closed, checked_whole("n", n, least=1))
        return estimate.learner.pool.names(positions).tolist()

    def audit(self, answers: Mapping[Any, int] | pd.Series) -> Audit:
        """Estimate the accuracy on the unanswered rows from answers to `audit_sample`. It teaches nothing."""
        estimate = self._estimate()
        return grade(estimate, self._fitted().answer_log, parse_answers(estimate.learner.pool, answers))

    def report(self, path: str | os.PathLike[str], *, classes: Sequence[str] | None = None) -> None:
        """Write one self-contained HTML page on what changed and why."""
        from warm_snorkel.report import write_report

        write_report(self, path, classes=classes)

    def _repr_html_(self) -> str | None:
        from warm_snorkel.report import compact_html

        return compact_html(self) if self._state is not None and self._state.fingerprints is None else None
