"""`WARMLabelModel`: the shared loop with WARM's two methods."""

import os
from collections.abc import Hashable, Iterable, Sequence
from typing import Any

import pandas as pd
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
from warm_snorkel.proposals.suggestions import suggestions
from warm_snorkel.report import compact_html, write_report
from warm_snorkel.report.rule_code import columns_read
from warm_snorkel.rules import ParameterSet
from warm_snorkel.utils.concurrency.locking import synchronized
from warm_snorkel.utils.validation import checked_features, checked_whole, column_of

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

    def suggest(self, n: int = 5, *, features: Iterable[Hashable] | None = None) -> pd.DataFrame:
        """The `n` rules that would add most, best first; fewer if no more would help.

        The frame has the `rule`, its `source`, the class that it `votes`, its `coverage`, its estimated
        `precision` and `precision_low`, and the name of the rule that it `replaces` by a narrower form.
        It votes on `answered` rows, of which it `agreed` with some. It mends rows on which the rules were
        `silent` or seem `wrong`, such as its `examples`.

        New rules read the columns in `features`: by default the model's, or else those that its rules read.
        """
        n, pool = checked_whole("n", n, least=0), self._fitted_pool()
        if pool.is_matrix:
            raise WarmError("New rules read columns, which a vote matrix lacks. Call `fit(df)` on the frame.")
        own = [column_of(each) for each in self.features]
        columns = [column_of(each) for each in checked_features(features)] if features is not None else own
        if features is None and not (pool.encoder.features.numbers or pool.encoder.features.tokens):
            columns = columns_read(self)
        if not columns:
            raise WarmError("Name the columns that new rules may read, as in suggest(features=['text']).")
        return suggestions(self, columns, n)

    def report(self, path: str | os.PathLike[str], **about: Any) -> None:
        """Write one self-contained HTML page on what changed and why. The keywords are `write_report`'s."""
        write_report(self, path, **about)

    def _repr_html_(self) -> str | None:
        return compact_html(self) if self._state is not None and self._state.fingerprints is None else None

    def _learner(self, pool: Pool, parameters: ParameterSet | None, options: FitOptions) -> Learner:
        return METHODS[self.method](pool, parameters, options)
