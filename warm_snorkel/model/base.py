"""Fitting and the question loop, around any method."""

import warnings
from collections.abc import Hashable, Mapping, Sequence
from dataclasses import replace
from typing import Any

import numpy as np
import pandas as pd

from warm_snorkel.errors import WarmWarning
from warm_snorkel.model.active.annotators import Annotator
from warm_snorkel.model.active.fit_options import FitOptions, stated_options
from warm_snorkel.model.active.interfaces import Estimate, Learner
from warm_snorkel.model.data.inputs import Reader
from warm_snorkel.model.data.pool import Pool, names_of
from warm_snorkel.model.prediction import PredictingModel
from warm_snorkel.model.resume.answer_log import AnswerLog
from warm_snorkel.model.resume.fingerprints import RowFingerprints
from warm_snorkel.model.state import State, taught_rows
from warm_snorkel.rules import ParameterSet
from warm_snorkel.utils.arrays import top_two
from warm_snorkel.utils.frames import is_frame
from warm_snorkel.utils.locking import synchronized
from warm_snorkel.utils.threads import one_thread
from warm_snorkel.utils.validation import checked_whole

Answers = Mapping[Any, int] | pd.Series | pd.DataFrame


@synchronized
class ActiveLabelModel(PredictingModel):
    """A `LabelModel` that takes frames as well as vote matrices, asks questions, and learns from answers.

    A subclass provides `_learner`.
    """

    def _learner(self, pool: Pool, parameters: ParameterSet | None, options: FitOptions) -> Learner:
        raise NotImplementedError

    def fit(
        self,
        L_train: Any,
        Y_dev: Any = None,
        class_balance: Sequence[float] | Mapping[int, float] | pd.Series | None = None,
        progress_bar: bool = True,
        **kwargs: Any,
    ) -> None:
        """Fit to a pandas or Dask frame, or to an (n, rules) vote matrix. The other arguments are Snorkel's.

        Answers, skips and earlier options are kept. It raises if an answered row is missing or has changed.
        """
        k, state, names = self.cardinality, self._state, names_of(self._reader.given)
        data = self._reader.checked(L_train)
        stated = stated_options(k, names, Y_dev, class_balance, kwargs)
        # Used as Snorkel's own class is, on matrices and with no answers, each fit starts afresh.
        if state is not None and (state.fingerprints or state.answer_log.names or is_frame(data)):
            stated = state.stated | stated
        options = FitOptions.parse(k, self._reader.count_rules(data), self.seed, stated, names)
        reader = replace(self._reader, progress_bar=progress_bar).for_fit(data, k)
        options = replace(
            options, precision=reader.inward(options.precision), progress_bar=progress_bar, costs=self.costs
        )
        pool = reader.pool(data, self.features, k)
        answer_log = AnswerLog(levels=pool.levels)
        if state is not None and state.answer_log.names:
            answer_log = state.answer_log.moved_to(pool, state.current_fingerprints)
        reader, pool = self._counting_once(reader, pool, answer_log)
        self._refit(self._learner(pool, reader.parameters, options), answer_log, None, stated)
        self._reader = reader

    def query(self, n: int = 1) -> list[Hashable]:
        """The best `n` rows to ask about, unlike each other, best first; fewer once the pool runs out."""
        n, estimate = checked_whole("n", n, least=0), self._estimate()
        pool, closed = estimate.learner.pool, self._fitted().answer_log.closed
        if not (n := min(n, pool.n_rows - len(closed))):
            return []
        with one_thread():
            return pool.names(estimate.query_by(self.acquisition, closed, n)).tolist()

    def rows(self, rows: Any) -> pd.DataFrame:
        """Some rows of the pool as they were at `fit`, to show to the expert."""
        pool = self._estimate().learner.pool
        return pool.source(pool.locate(self._fitted().answer_log.listed(rows, pool)))

    def teach(self, answers: Answers, *, by: Annotator | None = None) -> None:
        """Learn from a mapping or Series of row to class, or from a frame like `annotations`.

        A row keeps one answer for each expert named in `by`, and these are weighed by the experts' estimated
        accuracy. An answer without a name is ground truth: it wins, and a new one replaces it.
        """
        self._keep(self._fitted().answer_log.with_answers(self._estimate().learner.pool, answers, by))

    def set_answers(self, answers: Answers, skips: Any = ()) -> None:
        """Hold these answers and skips, and no others. It refits once, and only if the answers differ."""
        self._keep(self._fitted().answer_log.replaced(self._estimate().learner.pool, answers, skips))

    def skip(self, rows: Any) -> None:
        """Never ask about these rows. A row that has an answer keeps it."""
        self._keep(self._fitted().answer_log.with_skips(self._estimate().learner.pool, rows))

    def forget(self, rows: Any, *, by: Annotator | None = None) -> None:
        """Withdraw the answers or skips of these rows; with `by`, only that expert's answers."""
        state = self._fitted()
        if isinstance(state.result, Estimate):
            self._keep(state.answer_log.without(state.result.learner.pool, rows, by))
        else:  # so that `fit` can go on without a row that is gone
            self._state = replace(state, answer_log=state.answer_log.without(None, rows, by))

    @property
    def answers(self) -> pd.Series:
        """One class for each answered row, in the order taught. They know their rows in another model."""
        return self._state.answers.copy() if self._state else AnswerLog().series(None)

    @property
    def annotations(self) -> pd.DataFrame:
        """Every expert's answers, indexed by row: `annotator` (None for ground truth) and `label`."""
        state = self._state
        return state.answer_log.table(state.current_fingerprints) if state else AnswerLog().table(None)

    def annotators(self) -> pd.DataFrame:
        """For each named expert: `annotator, answers`, estimated `accuracy`, and `agreement` with others."""
        state = self._fitted()
        panel, accuracies = state.answer_log.panel(self.cardinality), state.answer_log.accuracies
        if panel.annotators and not accuracies:
            modelled = (
                state.result.left_out(state.answer_log.answers)
                if isinstance(state.result, Estimate)
                else None
            )
            accuracies = panel.consensus(modelled).accuracies
        return panel.summary(accuracies)

    def disagreements(self) -> pd.DataFrame:
        """For each two experts with rows in common: `annotator, other, shared, disagreed`."""
        return self._fitted().answer_log.panel(self.cardinality).disagreements()

    @property
    def skipped(self) -> pd.Index:
        answer_log = self._state.answer_log if self._state else AnswerLog()
        return answer_log.index(answer_log.skips)

    @property
    def history(self) -> pd.DataFrame:
        """One line for each refit since `fit`, measured on a fixed sample of the pool."""
        lines = self._state.history if self._state else ()
        return pd.DataFrame(lines, columns=["answers", "labels_changed", "confidence"])

    def _keep(self, answer_log: AnswerLog) -> None:
        state, estimate = self._fitted(), self._estimate()
        if answer_log.has_same_answers(state.answer_log):
            self._state = replace(state, answer_log=state.answer_log.with_skips_of(answer_log))
            return
        learner = estimate.learner
        if answer_log.classes and learner.pool.is_matrix:
            self._warn_of_matrix()
        reader, pool = self._counting_once(self._reader, learner.pool, answer_log)
        if pool is learner.pool:
            self._refit(learner, answer_log, estimate, state.stated)
        else:
            self._refit(
                self._learner(pool, reader.parameters, learner.options), answer_log, None, state.stated
            )
            self._reader = reader

    def _counting_once(self, reader: Reader, pool: Pool, answer_log: AnswerLog) -> tuple[Reader, Pool]:
        """If the rules were refined on these very answers, run them again at the guesses that they had."""
        if reader.origins and not pool.is_matrix:
            restarted = reader.for_answers(
                taught_rows(answer_log, RowFingerprints.of(pool, list(answer_log.classes)))
            )
            if restarted is not reader:
                return restarted, restarted.pool(pool.data, self.features, self.cardinality)
        return reader, pool

    @one_thread()
    def _refit(
        self, learner: Learner, answer_log: AnswerLog, previous: Estimate | None, stated: dict[str, Any]
    ) -> None:
        if answer_log.needs_weighing:
            panel = answer_log.panel(self.cardinality)
            first = answer_log.with_consensus(panel.consensus()).answers
            answer_log = answer_log.with_consensus(panel.consensus(learner.learn(first).left_out(first)))
        estimate = learner.learn(answer_log.answers)
        labels = estimate.reference_labels
        changed = 0.0 if previous is None else float(np.mean(labels != previous.reference_labels))
        line = len(answer_log.classes), changed, float(top_two(estimate.reference_probabilities)[0].mean())
        history = (line,) if previous is None else (*self._fitted().history, line)
        self._state = State(
            learner.pool.encoder, estimate, learner.options.mu_eps, answer_log, None, history, stated
        )

    def _warn_of_matrix(self) -> None:
        parameters = self._reader.parameters
        if not self._has_warned and (self.features or (parameters is not None and len(parameters.initial))):
            warnings.warn(
                "A vote matrix carries no thresholds or features, so answers refine only the rules' "
                "weights. Call `fit(df)` on the frame to refine those too.",
                WarmWarning,
                stacklevel=5,
            )
            self._has_warned = True
