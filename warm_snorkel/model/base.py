"""Fitting and the question loop, around any method."""

import warnings
from collections.abc import Hashable, Mapping, Sequence
from dataclasses import replace
from typing import Any, Self

import numpy as np
import pandas as pd
from snorkel.labeling import LabelingFunction

from warm_snorkel.errors import WarmError, WarmWarning
from warm_snorkel.model.active.annotators import Annotator
from warm_snorkel.model.active.class_change import ClassChange
from warm_snorkel.model.active.classes import Classes, descriptions_of
from warm_snorkel.model.active.decisions import checked_costs
from warm_snorkel.model.active.fit_options import FitOptions, for_rules, stated_options
from warm_snorkel.model.active.history import History
from warm_snorkel.model.active.interfaces import Estimate, Learner
from warm_snorkel.model.data.answers import ASKED, VOLUNTEERED
from warm_snorkel.model.data.features.embedding import Embed
from warm_snorkel.model.data.inputs import Reader
from warm_snorkel.model.data.pool import Pool, names_of
from warm_snorkel.model.prediction import PredictingModel
from warm_snorkel.model.resume.answer_log import AnswerLog
from warm_snorkel.model.resume.fingerprints import RowFingerprints
from warm_snorkel.model.resume.window import with_earlier_rows
from warm_snorkel.model.saved_rules import as_meant, check_votes, layout
from warm_snorkel.model.state import State, taught_rows
from warm_snorkel.rules import ParameterSet
from warm_snorkel.utils.arrays import Floats, Positions
from warm_snorkel.utils.concurrency.locking import synchronized
from warm_snorkel.utils.concurrency.threads import one_thread
from warm_snorkel.utils.frames import as_pandas, is_frame
from warm_snorkel.utils.validation import checked_whole

Answers = Mapping[Any, int | str] | pd.Series | pd.DataFrame
FOLDS = 3


@synchronized
class ActiveLabelModel(PredictingModel):
    """A `LabelModel` that takes frames as well as vote matrices, asks questions, and learns from answers.

    A subclass provides `_learner`.
    """

    _n_successors = 0  # so that a widget does not go on teaching a model that was replaced

    def _learner(self, pool: Pool, parameters: ParameterSet | None, options: FitOptions) -> Learner:
        raise NotImplementedError

    def _pool(self, reader: Reader, data: Any, features: Any, before: Pool | None = None) -> Pool:
        return reader.pool(data, features, self.cardinality, before)

    def fit(
        self,
        L_train: Any,
        Y_dev: Any = None,
        class_balance: Sequence[float] | Mapping[Any, float] | pd.Series | None = None,
        progress_bar: bool = True,
        *,
        earlier: pd.DataFrame | None = None,
        **kwargs: Any,
    ) -> None:
        """Fit to a frame, or to an (n, rules) vote matrix. The arguments but `earlier` are Snorkel's.

        Answers, skips and options are kept, and it raises if an answered row has changed. An answered row
        that the frame lacks goes on teaching: it is taken from the last pool, or from the frame `earlier`.
        """
        k, state, reader = self.cardinality, self._state, self._reader
        if is_frame(data := reader.checked(L_train)) and reader.given is None and self.features:
            reader = Reader.of([], self.features, self._classes)
        names = names_of(reader.given)
        stated = stated_options(k, self._classes, names, Y_dev, class_balance, kwargs)
        # Used as Snorkel's own class is, on matrices and with no answers, each fit starts afresh.
        if state is not None and (state.fingerprints or state.answer_log.names or is_frame(data)):
            stated = for_rules(state.stated, names) | stated
        reader = replace(reader, progress_bar=progress_bar).for_fit(data, k).about_to_run()
        old, answer_log = (state.pool, state.answer_log) if state else (None, AnswerLog())
        features = self.features
        if old is not None or state is None:  # only a loaded model is held to its embeddings
            features = tuple(each.forgetting() if isinstance(each, Embed) else each for each in features)
        options, pool = self._options(reader, data, stated), self._pool(reader, data, features)
        if not pool.is_matrix:  # a folder may hold another model by the time of `save`
            features = tuple(
                each.remembering() if isinstance(each, Embed) and not callable(each.model) else each
                for each in features
            )
        fingerprints = state.current_fingerprints if state and answer_log.names else None
        pool = with_earlier_rows(pool, as_pandas(earlier), old, answer_log, fingerprints)
        if fingerprints is None:
            answer_log = AnswerLog(levels=pool.levels, n_rows=pool.n_rows)
        else:
            answer_log, saved = answer_log.moved_to(pool, fingerprints), answer_log
            check_votes(
                self._reader.unchecked, fingerprints, list(saved.classes), pool, list(answer_log.classes)
            )
        if (restarted := self._counting_once(reader, pool, answer_log)) is not reader:
            pool = self._rerun(restarted, pool)
        self._start(restarted, pool, options, answer_log, stated)
        self.features = features

    def with_rules(self, lfs: Sequence[LabelingFunction] | None) -> Self:
        """A new, fitted model with other rules, and this one's pool, settings, options, answers and skips.

        This model stays as it is.
        """
        state, pool = self._fitted(), self._fitted_pool()
        if pool.is_matrix:
            raise WarmError(
                "A vote matrix has no rows to run other rules on. Call `fit(df)` on the frame first."
            )
        model, old = self._successor(), self._reader
        assert old.parameters is not None
        reader = Reader.of([] if lfs is None else lfs, self.features, self._classes)
        reader = as_meant(replace(reader, progress_bar=old.progress_bar), layout(old.parameters, old))
        stated = for_rules(state.stated, names_of(reader.given))
        options = self._options(reader, pool.data, stated)
        reader = self._counting_once(reader, pool, state.answer_log)
        model._start(reader, self._rerun(reader, pool), options, state.answer_log, stated)
        self._n_successors += 1
        return model

    def with_classes(self, classes: Classes, merged: Mapping[Any, str] | None = None) -> Self:
        """A new, fitted model with added, renamed, reordered or merged classes. This model stays as it is.

        `merged` maps each renamed or merged class to its new name. Answers, rules, costs and the class
        balance keep their meaning.
        """
        state, pool = self._fitted(), self._fitted_pool()
        change = ClassChange(self._classes, self.cardinality, classes, merged)
        change.check_kept((each for row in state.answer_log.given() for each in row.values()), "answers")
        change.check_kept(np.flatnonzero(pool.counts.any(axis=0)), "votes")
        if pool.is_matrix and change.ids != list(range(self.cardinality)):
            raise WarmError(
                "A vote matrix holds the old ids, so classes can only be renamed, or added at the end. "
                "Call `fit(df)` on the frame first."
            )
        traces = zip(pool.rule_names or (), pool.sample.traces or (), strict=False)
        vectors = {name for name, trace in traces if trace.probabilities is not None}
        reader = self._reader.for_classes(change.old_names, change.ids, change.classes, vectors)
        model, stated = self._successor(), change.options(state.stated)
        model.cardinality = len(change.classes)
        model._classes = model._given_classes = change.classes
        model.costs, model._given_costs = change.costs(self.costs), change.costs(self._given_costs)
        pool = model._rerun(reader, pool)
        options = model._options(reader, pool.data.to_numpy() if pool.is_matrix else pool.data, stated)
        model._start(reader, pool, options, state.answer_log.renumbered(change.ids), stated)
        self._n_successors += 1
        return model

    def query(self, n: int = 1) -> list[Hashable]:
        """The best `n` rows to ask about, unlike each other, best first; fewer once the pool runs out."""
        n, estimate = checked_whole("n", n, least=0), self._estimate()
        pool, closed = estimate.learner.pool, self._fitted().answer_log.closed
        if not (n := min(n, pool.n_rows - len(closed))):
            return []
        with one_thread():
            return self._offer(estimate.query_by(self.acquisition, closed, n), ASKED)

    def rows(self, rows: Any) -> pd.DataFrame:
        """Some rows of the pool as they were at `fit`, to show to the expert."""
        pool = self._fitted_pool()
        return pool.source(pool.locate(self._fitted().answer_log.listed(rows, pool)))

    def teach(self, answers: Answers, *, by: Annotator | None = None) -> None:
        """Learn from a mapping or Series of row to class, or from a frame like `annotations`.

        A row keeps one answer for each expert named in `by`, and these are weighed by the experts' estimated
        accuracy. An answer without a name is ground truth: it wins, and a new one replaces it.

        Rows that neither `query` nor `audit_sample` gave count as volunteered, unless a frame's `origin`
        column says otherwise.
        """
        pool = self._fitted_pool()
        self._keep(self._fitted().answer_log.with_answers(pool, answers, by, self._offered, self._classes))

    def set_answers(self, answers: Answers, skips: Any = ()) -> None:
        """Hold these answers and skips, and no others. It refits once, and only if the answers differ."""
        answer_log, pool = self._fitted().answer_log, self._fitted_pool()
        self._keep(answer_log.replaced(pool, answers, skips, self._offered, self._classes))
        self._remember_offers(answer_log)

    def skip(self, rows: Any) -> None:
        """Never ask about these rows. A row that has an answer keeps it."""
        self._keep(self._fitted().answer_log.with_skips(self._fitted_pool(), rows))

    def forget(self, rows: Any, *, by: Annotator | None = None) -> None:
        """Withdraw the answers or skips of these rows; with `by`, only that expert's answers."""
        state = self._fitted()
        if isinstance(state.result, Estimate):
            self._keep(state.answer_log.without(state.result.learner.pool, rows, by))
        else:  # so that `fit` can go on without a row that is gone
            if (answer_log := state.answer_log.without(None, rows, by)).needs_weighing:
                answer_log = answer_log.with_consensus(answer_log.panel(self.cardinality).consensus())
            self._state = replace(state, answer_log=answer_log)
        self._remember_offers(state.answer_log)

    @property
    def answers(self) -> pd.Series:
        """One class for each answered row, in the order taught. They know their rows in another model."""
        return self._state.answers.copy() if self._state else AnswerLog().series(None)

    @property
    def annotations(self) -> pd.DataFrame:
        """Every expert's answers, indexed by row: `annotator` (None for ground truth) and `label`."""
        if self._state is None:
            return AnswerLog().table()
        table = self._state.answer_log.table()
        table.attrs = self._state.answers.attrs  # the digests of their rows
        return table

    @property
    def origins(self) -> pd.Series:
        """For each answered row, how it came: "asked" by `query`, "audited", or "volunteered"."""
        answer_log = self._state.answer_log if self._state else AnswerLog()
        origins = list(answer_log.origins_by_name.values())
        return pd.Series(origins, answer_log.index(answer_log.classes), object, name="origin")

    def annotators(self) -> pd.DataFrame:
        """For each named expert: `annotator, answers, accuracy, accuracy_low, accuracy_high, agreement`.

        The accuracy is an estimate, with a 90% interval. `agreement` is with the others, on shared rows.
        """
        state = self._fitted()
        panel, ratings = state.answer_log.panel(self.cardinality), state.answer_log.ratings
        if panel.annotators and not ratings:
            result = state.result
            modelled = _held_out(result.learner, state.answer_log) if isinstance(result, Estimate) else None
            ratings = panel.consensus(modelled).ratings
        return panel.summary(ratings)

    def disputes(self) -> pd.DataFrame:
        """The rows on which experts disagree and nothing settles it, least sure first.

        `label` is the likelier class, with its `probability`; `answers` is a dict of annotator to class.
        """
        return self._fitted().answer_log.disputes()

    def disagreements(self) -> pd.DataFrame:
        """For each two experts with rows in common: `annotator, other, shared, disagreed`."""
        return self._fitted().answer_log.panel(self.cardinality).disagreements()

    @property
    def skipped(self) -> pd.Index:
        answer_log = self._state.answer_log if self._state else AnswerLog()
        return answer_log.index(answer_log.skips)

    @property
    def history(self) -> pd.DataFrame:
        """One row for each refit since `fit`, measured on a fixed sample of the pool."""
        entries = self._state.history.entries if self._state else ()
        return pd.DataFrame(entries, columns=["answers", "labels_changed", "confidence"])

    def _offer(self, positions: Positions, origin: str) -> list[Hashable]:
        """The rows' names. Whenever they are answered, it is with this origin."""
        rows = self._fitted_pool().names(positions).tolist()
        self._offered.update(dict.fromkeys(rows, origin))
        return rows

    def _remember_offers(self, before: AnswerLog) -> None:
        """A question whose answer is withdrawn is still a question."""
        self._offered |= {row: each for row, each in before.origins_by_name.items() if each != VOLUNTEERED}

    def _options(self, reader: Reader, data: Any, stated: dict[str, Any]) -> FitOptions:
        n_rules, names = reader.count_rules(data), names_of(reader.given)
        options = FitOptions.parse(self.cardinality, n_rules, self.seed, stated, names)
        precision = reader.inward(options.precision)
        costs = checked_costs(self.costs, self.cardinality)
        return replace(
            options,
            precision=precision,
            progress_bar=reader.progress_bar,
            costs=costs,
            descriptions=descriptions_of(self._classes),
        )

    def _start(
        self, reader: Reader, pool: Pool, options: FitOptions, answer_log: AnswerLog, stated: dict[str, Any]
    ) -> None:
        """Become the model of a new pool."""
        before, self._reader = self._reader, reader  # a method may read the rules' names from it
        try:
            estimate, answer_log = self._learn(self._learner(pool, reader.parameters, options), answer_log)
            history = History().after(estimate, len(answer_log.classes))
        except BaseException:
            self._reader = before
            raise
        self._state = State(
            pool.encoder,
            estimate,
            options.mu_eps,
            answer_log,
            None,
            history,
            stated,
            class_names=tuple(self._classes),
        )

    def _rerun(self, reader: Reader, pool: Pool) -> Pool:
        """The same rows, at the same positions, under other rules or classes."""
        data = pool.data.to_numpy() if pool.is_matrix else pool.data
        new = self._pool(reader, data, self.features, before=pool)
        return with_earlier_rows(new, pool.earlier, None, AnswerLog(), None)

    def _keep(self, answer_log: AnswerLog) -> None:
        state, learner = self._fitted(), self._estimate().learner
        if answer_log.has_same_answers(state.answer_log):
            weighed = replace(state.answer_log, skips=answer_log.skips, names=answer_log.names)
            self._state = replace(state, answer_log=weighed)
            return
        if answer_log.classes and learner.pool.is_matrix:
            self._warn_of_matrix()
        if (reader := self._counting_once(self._reader, learner.pool, answer_log)) is not self._reader:
            self._start(reader, self._rerun(reader, learner.pool), learner.options, answer_log, state.stated)
            return
        estimate, answer_log = self._learn(learner, answer_log)
        history = state.history.after(estimate, len(answer_log.classes))
        self._state = replace(state, result=estimate, answer_log=answer_log, history=history)

    def _counting_once(self, reader: Reader, pool: Pool, answer_log: AnswerLog) -> Reader:
        """If the rules were refined on these very answers, put them back at the guesses that they had."""
        if not reader.first_guesses or pool.is_matrix:
            return reader
        return reader.for_answers(taught_rows(answer_log, RowFingerprints.of(pool, list(answer_log.classes))))

    @one_thread()
    def _learn(self, learner: Learner, answer_log: AnswerLog) -> tuple[Estimate, AnswerLog]:
        """With several experts, earlier fits help to weigh them."""
        if answer_log.needs_weighing:
            panel = answer_log.panel(self.cardinality)
            first = answer_log.with_consensus(panel.consensus())
            answer_log = answer_log.with_consensus(panel.consensus(_held_out(learner, first)))
        return learner.learn(answer_log.answers), answer_log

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


@one_thread()
def _held_out(learner: Learner, answer_log: AnswerLog) -> Floats:
    """The answered rows' probabilities, each from a fit that never saw its answer.

    `left_out` will not do: an answer also moves thresholds and hyperparameters, and that flatters its expert.
    """
    answers, pool, k = answer_log.answers, learner.pool, learner.cardinality
    folds, modelled = pool.hashes_at(answers.positions).content % FOLDS, np.empty((len(answers), k))
    for fold in np.unique(folds):
        predictor = learner.learn(answers.take(folds != fold)).predictor
        modelled[folds == fold] = predictor.probabilities(pool.take(answers.positions[folds == fold]))
    if answers.is_volunteered.any():
        shown = learner.learn(answers.take(~answers.is_volunteered)).predictor
        labels = shown.probabilities(pool.take(answers.positions)).argmax(axis=1)
        modelled[answer_log.are_corrections(labels)] = 1 / k
    return modelled
