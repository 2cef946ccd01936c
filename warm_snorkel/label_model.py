"""`WARMLabelModel`: the shared loop with WARM's two methods."""

import os
from collections.abc import Hashable, Iterable, Sequence
from typing import Any

from snorkel.labeling import LabelingFunction

from warm_snorkel.errors import WarmError
from warm_snorkel.model.active.acquisition import Acquisition
from warm_snorkel.model.active.classes import Classes
from warm_snorkel.model.active.decisions import Costs
from warm_snorkel.model.active.fit_options import FitOptions
from warm_snorkel.model.active.interfaces import Learner
from warm_snorkel.model.base import ActiveLabelModel
from warm_snorkel.model.bayes.learner import BayesLearner
from warm_snorkel.model.data.pool import Pool
from warm_snorkel.model.inspection.calls import InspectableModel
from warm_snorkel.model.paper.learner import PaperLearner
from warm_snorkel.notebook import annotate
from warm_snorkel.report import compact_html, write_report
from warm_snorkel.rules import ParameterSet
from warm_snorkel.utils.concurrency.locking import synchronized

METHODS = {"bayes": BayesLearner, "paper": PaperLearner}


@synchronized
class WARMLabelModel(InspectableModel):
    """A Snorkel `LabelModel` that asks about the rows that matter and refines the rules from the answers.

    Parameters
    ----------
    cardinality
        The number of classes.
    classes
        Their names, or a dict of name to description, in place of `cardinality`.
    lfs
        The rules. With neither rules nor features, the model takes only vote matrices.
    features
        Columns (numbers, categories, text, vectors or `Embed(column)`) to learn from beside the rules.
        None unless named.
    method
        "bayes", or "paper" for the WARM paper's Algorithm 1.
    costs
        What errors cost: `{1: 10}` if missing class 1 costs ten times any other error, "balanced" if each
        class matters equally, or a (true class, predicted class) matrix. They steer labels and questions,
        but not `predict_proba`.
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
        classes: Classes = None,
        lfs: Sequence[LabelingFunction] | None = None,
        features: Iterable[Hashable] | None = None,
        method: str = "bayes",
        costs: Costs = None,
        acquisition: Acquisition = None,
        seed: int = 0,
        **snorkel_kwargs: Any,
    ) -> None:
        super().__init__(
            cardinality,
            classes=classes,
            lfs=lfs,
            features=features,
            costs=costs,
            acquisition=acquisition,
            seed=seed,
            **snorkel_kwargs,
        )
        if method not in METHODS:
            raise WarmError(f"method={method!r} is unknown. Use 'bayes' or 'paper'.")
        if method == "paper" and self.features:
            raise WarmError(
                "The method 'paper' learns from the rules alone. Drop the features, or use 'bayes'."
            )
        self.method = method

    def annotate(self, show: Any = None, **options: Any) -> Any:
        """A notebook widget that asks the questions. `show(row)` may return a plot, an image or HTML.

        The options are `classes`, `answers` (a file), `by`, `columns`, `image`, `blind`, `audit`
        and `recheck`.
        """
        return annotate(self, show, **options)

    def report(self, path: str | os.PathLike[str], **about: Any) -> None:
        """Write one self-contained HTML page on what changed and why. The keywords are `write_report`'s."""
        write_report(self, path, **about)

    def _repr_html_(self) -> str | None:
        return compact_html(self) if self._state is not None and self._state.fingerprints is None else None

    def _learner(self, pool: Pool, parameters: ParameterSet | None, options: FitOptions) -> Learner:
        return METHODS[self.method](pool, parameters, options)
