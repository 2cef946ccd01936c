"""Snorkel's `LabelModel` calls and the question loop, around any method."""

import logging
import os
import warnings
from collections.abc import Callable, Hashable, Iterable, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cached_property, partial
from typing import Any, ClassVar, Self

import numpy as np
import pandas as pd
import torch
from snorkel.analysis import Scorer
from snorkel.labeling import LabelingFunction
from snorkel.labeling.model import LabelModel

from warm_snorkel.errors import NotFittedError, WarmError, WarmWarning
from warm_snorkel.limits import MAX_CLASSES, check_limit
from warm_snorkel.model.active.acquisition import Acquisition, check_acquisition
from warm_snorkel.model.active.decisions import Costs, checked_costs, cost_matrix, predicted
from warm_snorkel.model.active.fit_options import FitOptions, stated_options
from warm_snorkel.model.active.interfaces import Estimate, Learner
from warm_snorkel.model.active.labels import gold_labels, label_table
from warm_snorkel.model.checkpoint import Record, Summary, layout, match_rules
from warm_snorkel.model.data.encoding import Encoder, Rows
from warm_snorkel.model.data.inputs import Reader, is_dask_frame
from warm_snorkel.model.data.origins import Taught, refined_rules
from warm_snorkel.model.data.pool import Pool, names_of
from warm_snorkel.model.resume.answer_log import AnswerLog
from warm_snorkel.model.resume.fingerprints import RowFingerprints
from warm_snorkel.rules import ParameterSet
from warm_snorkel.utils.arrays import Floats, top_two
from warm_snorkel.utils.locking import synchronized
from warm_snorkel.utils.serialization import from_json, read_model, to_json, write_model
from warm_snorkel.utils.threads import one_thread
from warm_snorkel.utils.validation import checked_features, checked_whole

logger = logging.getLogger(__name__)


@dataclass(frozen=True)
class _State:
    """Replaced whole, as the last step of a call, so that a call that fails changes nothing."""

    encoder: Encoder
    result: Estimate | Summary  # a summary after `load`, until `fit` brings the pool back
    mu_eps: float
    answer_log: AnswerLog
    fingerprints: RowFingerprints | None  # after `load`; otherwise it is made from the pool
    history: tuple[tuple[int, float, float], ...]
    stated: dict[str, Any]  # the options given to `fit` so far

    @cached_property
    def current_fingerprints(self) -> RowFingerprints:
        if self.fingerprints is not None:
            return self.fingerprints
        assert isinstance(self.result, Estimate)
        return RowFingerprints.of(self.result.learner.pool, list(self.answer_log.classes))

    @cached_property
    def answers(self) -> pd.Series:
        return self.answer_log.series(self.current_fingerprints)

    def __deepcopy__(self, _: Any) -> Self:
        return self  # so a copy of a model costs nothing, and the two still go their own ways


@synchronized
class ActiveLabelModel(LabelModel):
    """A `LabelModel` that takes frames as well as vote matrices, asks questions, and learns from answers.

    A subclass provides `_learner`, and lists the settings that it saves in `_settings`.
    """

    _settings: ClassVar[tuple[str, ...]] = ("cardinality", "features", "seed")
    _saved_as: ClassVar[str]  # part of the file format, so it stays when the class is renamed

    def __init__(
        self,
        cardinality: int = 2,
        *,
        lfs: Sequence[LabelingFunction] | None = None,
        features: Iterable[Hashable] | None = None,
        costs: Costs = None,
        acquisition: Acquisition = None,
        seed: int = 0,
        **snorkel_kwargs: Any,
    ) -> None:
        super().__init__(checked_whole("cardinality", cardinality, least=2), **snorkel_kwargs)
        check_limit("classes", cardinality, MAX_CLASSES, "Merge some, or label in two stages.")
        check_acquisition(acquisition)
        self.features = checked_features(features)
        self.costs = self._given_costs = checked_costs(costs, self.cardinality)
        self.acquisition = acquisition
        self.seed = checked_whole("seed", seed, least=0)
        self._reader = Reader.of(lfs)
        self._state: _State | None = None
        self._has_warned = False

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
        if state is not None and (
            state.fingerprints or state.answer_log.names or self._reader.is_frame(data)
        ):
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

    def teach(self, answers: Mapping[Any, int] | pd.Series) -> None:
        """Learn from a mapping or Series of row to class. A new answer for a row replaces the old one."""
        estimate = self._estimate()
        answer_log = self._fitted().answer_log.with_answers(estimate.learner.pool, answers)
        if len(answers) and estimate.learner.pool.is_matrix:
            self._warn_of_matrix()
        self._keep(answer_log)

    def set_answers(self, answers: Mapping[Any, int] | pd.Series, skips: Any = ()) -> None:
        """Hold these answers and skips, and no others. It refits once, and only if the answers differ."""
        self._keep(self._fitted().answer_log.replaced(self._estimate().learner.pool, answers, skips))

    def skip(self, rows: Any) -> None:
        """Never ask about these rows. A row that has an answer keeps it."""
        self._keep(self._fitted().answer_log.with_skips(self._estimate().learner.pool, rows))

    def forget(self, rows: Any) -> None:
        """Withdraw the answers or skips of these rows."""
        state = self._fitted()
        if isinstance(state.result, Estimate):
            self._keep(state.answer_log.without(state.result.learner.pool, rows))
        else:  # so that `fit` can go on without a row that is gone
            self._state = replace(state, answer_log=state.answer_log.without(None, rows))

    def predict_proba(self, L: Any) -> Any:
        """(n, classes) probabilities for a frame with the pool's columns, or for a vote matrix.

        A Dask frame gives a Dask array.
        """
        state = self._fitted()
        predictor = state.result.predictor
        if not self._reader.is_frame(L) and state.encoder.reads_frame and not predictor.takes_matrix:
            raise WarmError(
                "This model uses refined thresholds or features, which a vote matrix does not carry. "
                "Pass the frame instead: `predict_proba(df)`."
            )
        return self._on_rows(predictor.probabilities, L, state.encoder)

    def predict(self, L: Any, return_probs: bool | None = False, tie_break_policy: str = "abstain") -> Any:
        """(n,) labels, with ties broken as in Snorkel; `(labels, probabilities)` if `return_probs`."""
        probabilities = self.predict_proba(L)
        decide = partial(predicted, self._costs(), tie_break_policy)
        if is_dask_frame(L):
            from warm_snorkel.model.data.dask.graphs import decide_lazily

            labels: Any = decide_lazily(decide, probabilities, L if tie_break_policy == "random" else None)
        else:
            labels = decide(probabilities, L.index if isinstance(L, pd.DataFrame) else None)
        return (labels, probabilities) if return_probs else labels

    def score(
        self, L: Any, Y: Any, metrics: Sequence[str] | None = ("accuracy",), tie_break_policy: str = "abstain"
    ) -> dict[str, float]:
        """Snorkel's metrics against the gold labels `Y`. Rows on which the model abstains are left out."""
        scorer = Scorer(metrics=[metrics] if isinstance(metrics, str) else list(metrics or ()))
        probabilities, index = np.asarray(self.predict_proba(L)), None
        if isinstance(L, pd.DataFrame):
            index = L.index
        elif is_dask_frame(L) and (tie_break_policy == "random" or isinstance(Y, Mapping | pd.Series)):
            index = L.index.compute()
        labels = predicted(self._costs(), tie_break_policy, probabilities, index)
        gold = gold_labels(Y, index, len(probabilities))
        if gold.size != len(labels):
            raise WarmError(f"Y has {gold.size} labels for {len(labels)} rows.")
        if not (is_class := np.isin(gold, np.arange(-1, self.cardinality))).all():
            raise WarmError(
                f"Y holds {gold[~is_class].tolist()[0]!r}, but a class is a number from 0 to "
                f"{self.cardinality - 1}. Use -1 for a row whose class is unknown."
            )
        if (labels < 0).any():
            logger.warning("Metrics calculated over data points with non-abstain labels only")
        return scorer.score(gold.ravel().astype(np.int64), labels, probabilities)

    def labels(self) -> pd.DataFrame:
        """For each row of the pool: `label`, `p_0`, `p_1`, ... and `source`. Answers override the model."""
        estimate = self._estimate()
        answers = self._fitted().answer_log.answers
        values = None if estimate.predictor.uses_features else estimate.refinement.values
        table = partial(label_table, estimate.predictor, estimate.costs, values, answers)
        return estimate.learner.pool.tabulate(table)

    def votes(self, df: Any = None) -> Any:
        """The refined rules' (n, rules) vote matrix for a frame, or for the pool."""
        state = self._fitted()
        refined = partial(_refined_votes, state.result.refinement.values, self._reader.order)
        if df is None:
            return self._estimate().learner.pool.stack(refined)
        return self._on_rows(refined, df, state.encoder.for_votes())

    @property
    def lfs(self) -> list[LabelingFunction] | None:
        """The refined rules, as new objects, in the order given."""
        if (parameters := self._reader.parameters) is None:
            return None
        if (state := self._state) is None:
            refined = parameters.refined(parameters.initial)
        else:
            refined = refined_rules(
                parameters,
                state.result.refinement.values,
                _taught(state.answer_log, state.current_fingerprints),
            )
        return [refined[rule] for rule in self._reader.outward(np.arange(len(refined)))]

    @property
    def answers(self) -> pd.Series:
        """The answers in the order taught, which know their rows in another model's `teach`."""
        return self._state.answers.copy() if self._state else AnswerLog().series(None)

    @property
    def skipped(self) -> pd.Index:
        answer_log = self._state.answer_log if self._state else AnswerLog()
        return answer_log.index(answer_log.skips)

    @property
    def history(self) -> pd.DataFrame:
        """One line for each refit since `fit`, measured on a fixed sample of the pool."""
        lines = self._state.history if self._state else ()
        return pd.DataFrame(lines, columns=["answers", "labels_changed", "confidence"])

    def get_conditional_probs(self) -> np.ndarray:
        """P(vote | class) as (rules, classes + 1, classes); the first of the middle axis is abstaining."""
        state = self._fitted()
        voting = state.result.joint_probs / np.maximum(state.result.class_balance, 1e-12)
        voting = np.clip(
            voting / np.maximum(voting.sum(axis=1, keepdims=True), 1), state.mu_eps, 1 - state.mu_eps
        )
        abstaining = np.maximum(1 - voting.sum(axis=1, keepdims=True), 0)
        return self._reader.outward(np.concatenate([abstaining, voting], axis=1))

    def get_weights(self) -> np.ndarray:
        """Each rule's estimated accuracy where it votes; 1e-6 for a rule that never does."""
        joint = self._fitted().result.joint_probs
        accuracy = np.trace(joint, axis1=1, axis2=2) / np.maximum(joint.sum(axis=(1, 2)), 1e-12)
        return self._reader.outward(np.clip(accuracy, 1e-6, 1.0))

    def save(self, destination: str | os.PathLike[str]) -> None:
        """Write parameters, answers and skips, never rows, to one JSON file, replacing it atomically."""
        write_model(destination, self._record())

    def load(self, source: str | os.PathLike[str], *, check_rules: bool = True) -> None:
        """Become the saved model. Prediction works at once; `fit` on the same rows resumes the questions.

        It raises if a rule was edited since the file was saved, unless `check_rules` is False.
        """
        self._become(self._own_record(read_model(source), source), check_rules)

    def get_extra_state(self) -> torch.Tensor:
        """What `save` writes, as the one entry of torch's `state_dict`."""
        text = to_json(self._record()) if self._state else ""
        return torch.from_numpy(np.frombuffer(text.encode(), np.uint8).copy())

    def set_extra_state(self, state: torch.Tensor) -> None:
        if len(state) and not torch.equal(state.cpu(), self.get_extra_state()):
            self._become(
                self._own_record(from_json(state.cpu().numpy().tobytes().decode()), "This state"), True
            )

    def __getstate__(self) -> dict[str, Any]:
        return super().__getstate__()  # defined here so that a copy waits for a call in another thread

    def _record(self) -> Record:
        state, parameters = self._fitted(), self._reader.parameters
        settings = {name: getattr(self, name) for name in (*self._settings, "costs")}
        if not callable(self.acquisition):
            settings["acquisition"] = self.acquisition
        return Record(
            model=self._saved_as,
            settings=settings,
            rules=None if parameters is None else layout(parameters),
            encoder=state.encoder,
            summary=Summary.of(state.result) if isinstance(state.result, Estimate) else state.result,
            mu_eps=state.mu_eps,
            answer_log=state.answer_log,
            fingerprints=state.current_fingerprints,
            history=state.history,
            options=state.stated,
            order=self._reader.order if parameters is None else None,
        )

    def _own_record(self, record: Any, source: object) -> Record:
        if not isinstance(record, Record) or record.model != self._saved_as:
            raise WarmError(
                f"{source} was not saved by a {self._kind()}. Load it with the class that saved it."
            )
        return record.upgraded()

    def _become(self, record: Record, check_rules: bool) -> None:
        reader = replace(self._reader, order=record.order, starts_afresh=not check_rules)
        reader = reader.reordered(match_rules(record, reader.given, check_rules))
        if record.rules is None and reader.parameters is not None:
            record = record.with_parameters(reader.parameters.initial)
        checked_costs(self._given_costs, record.settings["cardinality"])
        for name in self._settings:
            setattr(self, name, record.settings[name])
        if not callable(self.acquisition):
            self.acquisition = record.settings.get("acquisition", self.acquisition)
        self.costs = record.settings.get("costs") if self._given_costs is None else self._given_costs
        self._reader = reader
        self._state = _State(
            record.encoder,
            record.summary,
            record.mu_eps,
            record.answer_log,
            record.fingerprints,
            record.history,
            record.options or {},
        )

    @classmethod
    def _kind(cls) -> str:
        """The name of our own class, even in a user's subclass."""
        return next(each.__name__ for each in cls.__mro__ if each.__module__.startswith("warm_snorkel."))

    def _fitted(self) -> _State:
        if self._state is None:
            raise NotFittedError("The model is not fitted yet. Call `fit(df)` first.")
        return self._state

    def _estimate(self) -> Estimate:
        if not isinstance(result := self._fitted().result, Estimate):
            raise NotFittedError(
                "A model file holds no rows. After `load`, call `fit` on the same rows first."
            )
        return result

    def _costs(self) -> Floats:
        """`Estimate.costs`, also after `load`."""
        state = self._fitted()
        if isinstance(state.result, Estimate):
            return state.result.costs
        shares = np.array(state.stated.get("class_balance", state.result.class_balance))
        return cost_matrix(self.costs, shares / shares.sum())

    def _on_rows(self, function: Callable[[Rows], np.ndarray], data: Any, encoder: Encoder) -> Any:
        result = self._fitted().result
        if isinstance(result, Estimate) and result.learner.pool.holds(data):
            return result.learner.pool.stack(function)
        n_rules = len(result.learner.pool.counts if isinstance(result, Estimate) else result.joint_probs)
        return self._reader.apply(function, data, encoder, n_rules)

    def _keep(self, answer_log: AnswerLog) -> None:
        state, estimate = self._fitted(), self._estimate()
        if list(answer_log.classes.items()) == list(state.answer_log.classes.items()):
            self._state = replace(state, answer_log=answer_log)
            return
        learner = estimate.learner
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
                _taught(answer_log, RowFingerprints.of(pool, list(answer_log.classes)))
            )
            if restarted is not reader:
                return restarted, restarted.pool(pool.data, self.features, self.cardinality)
        return reader, pool

    @one_thread()
    def _refit(
        self, learner: Learner, answer_log: AnswerLog, previous: Estimate | None, stated: dict[str, Any]
    ) -> None:
        estimate = learner.learn(answer_log.answers)
        labels = estimate.reference_labels
        changed = 0.0 if previous is None else float(np.mean(labels != previous.reference_labels))
        line = len(answer_log.classes), changed, float(top_two(estimate.reference_probabilities)[0].mean())
        history = (line,) if previous is None else (*self._fitted().history, line)
        self._state = _State(
            learner.pool.encoder, estimate, learner.options.mu_eps, answer_log, None, history, stated
        )

    def _warn_of_matrix(self) -> None:
        parameters = self._reader.parameters
        if not self._has_warned and (self.features or (parameters is not None and len(parameters.initial))):
            warnings.warn(
                "A vote matrix carries no thresholds or features, so answers refine only the rules' "
                "weights. Call `fit(df)` on the frame to refine those too.",
                WarmWarning,
                stacklevel=4,
            )
            self._has_warned = True


def _taught(answer_log: AnswerLog, fingerprints: RowFingerprints) -> Taught:
    return [
        (answer_log.names[at], answer, fingerprints.rows[at]) for at, answer in answer_log.classes.items()
    ]


def _refined_votes(values: Floats, order: np.ndarray | None, rows: Rows) -> np.ndarray:
    votes = rows.votes_at(values)
    return (votes if order is None else votes[:, order]).astype(np.int64, order="C")
