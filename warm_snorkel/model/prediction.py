"""What a fitted model gives: probabilities, labels, refined rules and their weights."""

import logging
import warnings
from collections.abc import Callable, Hashable, Mapping, Sequence
from functools import partial
from typing import Any

import numpy as np
import pandas as pd
from snorkel.analysis import Scorer
from snorkel.labeling import LabelingFunction

from warm_snorkel.errors import DriftWarning, WarmError
from warm_snorkel.model.active.classes import as_ids
from warm_snorkel.model.active.decisions import cost_matrix, predicted
from warm_snorkel.model.active.interfaces import Estimate, Predictor, cast_and_right
from warm_snorkel.model.active.labels import gold_labels, is_fit_to_train_on, label_table
from warm_snorkel.model.data.answers import Verdict
from warm_snorkel.model.data.encoding import Encoder, Rows, Traced
from warm_snorkel.model.data.first_guesses import refined_rules
from warm_snorkel.model.data.pool import Pool, names_of
from warm_snorkel.model.data.tracer import Tracer
from warm_snorkel.model.drift import PROFILE_ROWS, Counts, Profile
from warm_snorkel.model.resume.carried_answers import carried_classes
from warm_snorkel.model.resume.fingerprints import RowFingerprints
from warm_snorkel.model.state import StatefulModel, taught_rows
from warm_snorkel.utils.arrays import Floats
from warm_snorkel.utils.concurrency.locking import synchronized
from warm_snorkel.utils.frames import as_pandas, is_dask_frame, is_frame
from warm_snorkel.utils.hashing import systematic_sample

logger = logging.getLogger(__name__)


@synchronized
class PredictingModel(StatefulModel):
    def predict_proba(self, L: Any) -> Any:
        """(n, classes) probabilities for a frame with the pool's columns, or for a vote matrix.

        A Dask frame gives a Dask array.
        """
        L = self._reader.checked(L)
        return self._on_rows(self._predictor_for(L).probabilities, L, self._fitted().encoder)

    def predict(self, L: Any, return_probs: bool | None = False, tie_break_policy: str = "abstain") -> Any:
        """(n,) labels, with ties broken as in Snorkel; `(labels, probabilities)` if `return_probs`."""
        probabilities = self.predict_proba(L := as_pandas(L))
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
        probabilities, index = np.asarray(self.predict_proba(L := as_pandas(L))), None
        if isinstance(L, pd.DataFrame):
            index = L.index
        elif is_dask_frame(L) and (tie_break_policy == "random" or isinstance(Y, Mapping | pd.Series)):
            index = L.index.compute()
        labels = predicted(self._costs(), tie_break_policy, probabilities, index)
        gold = gold_labels(Y, index, len(probabilities))
        if gold.size != len(labels):
            raise WarmError(f"Y has {gold.size} labels for {len(labels)} rows.")
        if self._classes:
            ids = carried_classes(Y, self._classes)
            gold = np.array(
                as_ids((ids.get(each, each) for each in gold.ravel().tolist()), self._classes, "Y")
            )
        if not (is_class := np.isin(gold, np.arange(-1, self.cardinality))).all():
            raise WarmError(
                f"Y holds {gold[~is_class].tolist()[0]!r}, but a class is a number from 0 to "
                f"{self.cardinality - 1}. Use -1 for a row whose class is unknown."
            )
        if (labels < 0).any():
            logger.warning("Metrics calculated over data points with non-abstain labels only")
        return scorer.score(gold.ravel().astype(np.int64), labels, probabilities)

    def labels(self, df: Any = None) -> pd.DataFrame:
        """For each row of the pool, or of `df`: `label`, its `name` if any, `p_0`, `p_1`, ... and `source`.

        Answers override the model; where experts disagree, with the probabilities that weighing them gives.
        It warns if the rows of `df` look unlike the pool, as `drift` tells.
        """
        state, df = self._fitted(), as_pandas(df)
        table = partial(label_table, self._predictor_for(df), self._costs(), list(self._classes))
        verdicts, names = state.answer_log.verdicts(), state.answer_log.names
        if (pool := self._own_pool(df)) is not None:
            return pool.tabulate(partial(table, verdicts))
        label, encode = (
            partial(label_new_rows, table, verdicts, names, state.current_fingerprints),
            state.encoder.encode,
        )
        if is_dask_frame(df):
            from warm_snorkel.model.data.dask.graphs import tabulate_lazily

            tracer = self._tracer(state.encoder)
            return tabulate_lazily(lambda frame: label(encode(tracer(frame)), frame), df)  # type: ignore[return-value]
        traced = self._traced(df, state.encoder)
        self._warn_of_drift(traced)
        return label(encode(traced), df)

    def training_set(self, df: Any = None, *, return_probs: bool = False) -> tuple[Any, ...]:
        """`(rows, labels)` to train on, from the pool or `df`; and their probabilities if `return_probs`.

        Answered rows are included. Left out are ties, `disputes`, rows that are probably not of their
        likeliest class, and rows with no evidence, unless answers have shown which class most of those are.
        """
        table: Any = self.labels(df := as_pandas(df))
        keeps = partial(is_fit_to_train_on, self._fitted().history.answers > 0)
        data, pool = df, self._own_pool(df)
        if pool is not None:
            data = pool.data.to_numpy(np.int64) if pool.is_matrix else pool.data
        if is_dask_frame(data):
            from warm_snorkel.model.data.dask.graphs import rows_where

            partitions = data.to_delayed() if pool is None else pool.partitions
            rows: Any = rows_where(keeps, table, partitions, data._meta)
            table = rows_where(keeps, table, table.to_delayed(), table._meta)
        else:
            kept = keeps(table)
            rows, table = (data if is_frame(data) else np.asarray(data))[kept], table[kept]
        probabilities = table[[f"p_{each}" for each in range(self.cardinality)]].values
        return (rows, table["label"], probabilities) if return_probs else (rows, table["label"])

    def drift(self, df: Any) -> pd.DataFrame:
        """`name, kind, message` for each rule or column in which `df` clearly differs from the pool."""
        state, df = self._fitted(), as_pandas(df)
        profile = state.current_profile or Profile(self.cardinality, {}, {}, {})
        if is_dask_frame(df):
            from warm_snorkel.model.data.dask.graphs import map_frame

            tracer = self._tracer(state.encoder)
            return self._changes(profile, map_frame(lambda frame: profile.count(tracer(frame)), df))
        some = df.iloc[systematic_sample(len(df), PROFILE_ROWS)] if is_frame(df) else df
        return self._changes(profile, [_count(profile, self._traced(some, state.encoder))])

    def votes(self, df: Any = None) -> Any:
        """The refined rules' (n, rules) vote matrix for a frame, or for the pool."""
        state = self._fitted()
        refined = partial(_refined_votes, state.result.refinement.values, self._reader.order)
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
                taught_rows(state.answer_log, state.current_fingerprints),
            )
        return [
            self._reader.for_appliers(refined[rule]) for rule in self._reader.outward(np.arange(len(refined)))
        ]

    @lfs.setter
    def lfs(self, _: Any) -> None:
        raise WarmError("A model's rules cannot be set. `model.with_rules(lfs)` gives one with other rules.")

    def get_conditional_probs(self) -> np.ndarray:
        """P(vote | class) as (rules, classes + 1, classes); the first of the middle axis is abstaining."""
        state = self._fitted()
        joint = state.result.joint_probs.toarray().reshape(-1, self.cardinality, self.cardinality)
        voting = joint / np.maximum(state.result.class_balance, 1e-12)
        voting = np.clip(
            voting / np.maximum(voting.sum(axis=1, keepdims=True), 1), state.mu_eps, 1 - state.mu_eps
        )
        abstaining = np.maximum(1 - voting.sum(axis=1, keepdims=True), 0)
        return self._reader.outward(np.concatenate([abstaining, voting], axis=1))

    def get_weights(self) -> np.ndarray:
        """Each rule's estimated accuracy where it votes; 1e-6 for a rule that never does."""
        cast, right = cast_and_right(self._fitted().result.joint_probs)
        accuracy = right / np.maximum(cast.sum(axis=1), 1e-12)
        return self._reader.outward(np.clip(accuracy, 1e-6, 1.0))

    @property
    def cost_matrix(self) -> np.ndarray:
        """`costs` as a (true class, predicted class) matrix, with "balanced" worked out."""
        state = self._fitted()
        if isinstance(state.result, Estimate):
            return state.result.costs.copy()
        shares = np.array(state.stated.get("class_balance", state.result.class_balance))
        return cost_matrix(self.costs, shares / shares.sum())

    def _costs(self) -> Floats:
        """`Estimate.decision_costs`, also after `load`."""
        return self.cost_matrix ** self._fitted().result.predictor.cost_weight

    def _predictor_for(self, data: Any) -> Predictor:
        state = self._fitted()
        predictor = state.result.predictor
        if (
            data is not None
            and not is_frame(data)
            and state.encoder.reads_frame
            and not predictor.takes_matrix
        ):
            raise WarmError(
                "This model uses refined thresholds or features, which a vote matrix does not carry. "
                "Pass the frame instead: `predict_proba(df)`."
            )
        return predictor

    def _own_pool(self, data: Any) -> Pool | None:
        """The pool, if `data` is None or the pool's own frame."""
        pool = self._fitted_pool() if data is None else self._fitted().pool
        return pool if pool is not None and (data is None or pool.holds(data)) else None

    def _on_rows(self, function: Callable[[Rows], np.ndarray], data: Any, encoder: Encoder) -> Any:
        """Encode rows as the pool's were, and give `function`'s result."""
        if (pool := self._own_pool(data := as_pandas(data))) is not None:
            return pool.stack(function)
        if is_dask_frame(data):
            from warm_snorkel.model.data.dask.graphs import apply_lazily

            tracer = self._tracer(encoder)
            return apply_lazily(lambda frame: function(encoder.encode(tracer(frame))), data)
        return function(encoder.encode(self._traced(data, encoder)))

    def _tracer(self, encoder: Encoder) -> Tracer:
        return self._reader.tracer(self.features if encoder.features.columns else (), self.cardinality)

    def _traced(self, data: Any, encoder: Encoder) -> Traced:
        if is_frame(data):
            return self._tracer(encoder)(data, progress_bar=self._reader.progress_bar)
        return self._reader.of_matrix(data, self.cardinality, self._count_rules())

    def _count_rules(self) -> int:
        result = self._fitted().result
        return len(result.learner.pool.counts if isinstance(result, Estimate) else result.votes_changed)

    def _warn_of_drift(self, traced: Traced) -> None:
        profile = self._fitted().current_profile
        if profile and len(changes := self._changes(profile, [_count(profile, traced)])):
            warnings.warn(_drift_message(changes["message"].tolist()), DriftWarning, stacklevel=4)

    def _changes(self, profile: Profile, counts: list[Counts]) -> pd.DataFrame:
        columns = self._reader.inward(np.arange(self._count_rules()))
        return profile.changes(
            counts, list(names_of(self._reader.parameters) or (f"lf_{at}" for at in columns))
        )


def _drift_message(changes: list[str]) -> str:
    more = [f"{len(changes) - 3} more differ too."] if len(changes) > 3 else []
    return " ".join(["These rows look unlike the pool, so their labels may be worse.", *changes[:3], *more])


def _count(profile: Profile, traced: Traced) -> Counts:
    return profile.count(traced.take(systematic_sample(len(traced.votes), PROFILE_ROWS)))


def label_new_rows(
    table: Callable[..., pd.DataFrame],
    verdicts: Mapping[int, Verdict],
    names: dict[int, Hashable],
    fingerprints: RowFingerprints,
    rows: Rows,
    data: Any,
) -> pd.DataFrame:
    found = fingerprints.recognised(data, names) if is_frame(data) and verdicts else {}
    here = {now: verdicts[was] for was, now in found.items() if was in verdicts}
    return table(here, rows, 0).set_axis(data.index if is_frame(data) else pd.RangeIndex(len(rows)))


def _refined_votes(values: Floats, order: np.ndarray | None, rows: Rows) -> np.ndarray:
    votes = rows.votes_at(values)
    return (votes if order is None else votes[:, order]).astype(np.int64, order="C")
