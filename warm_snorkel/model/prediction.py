"""What a fitted model gives: probabilities, labels, refined rules and their weights."""

import logging
from collections.abc import Callable, Mapping, Sequence
from functools import partial
from typing import Any

import numpy as np
import pandas as pd
from snorkel.analysis import Scorer
from snorkel.labeling import LabelingFunction

from warm_snorkel.errors import WarmError
from warm_snorkel.model.active.decisions import cost_matrix, predicted
from warm_snorkel.model.active.interfaces import Estimate
from warm_snorkel.model.active.labels import gold_labels, label_table
from warm_snorkel.model.data.encoding import Encoder, Rows
from warm_snorkel.model.data.origins import refined_rules
from warm_snorkel.model.state import StatefulModel, taught_rows
from warm_snorkel.utils.arrays import Floats
from warm_snorkel.utils.frames import is_dask_frame, is_frame
from warm_snorkel.utils.locking import synchronized

logger = logging.getLogger(__name__)


@synchronized
class PredictingModel(StatefulModel):
    def predict_proba(self, L: Any) -> Any:
        """(n, classes) probabilities for a frame with the pool's columns, or for a vote matrix.

        A Dask frame gives a Dask array.
        """
        state = self._fitted()
        predictor = state.result.predictor
        if not is_frame(L) and state.encoder.reads_frame and not predictor.takes_matrix:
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
                taught_rows(state.answer_log, state.current_fingerprints),
            )
        return [refined[rule] for rule in self._reader.outward(np.arange(len(refined)))]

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

    @property
    def cost_matrix(self) -> np.ndarray:
        """`costs` as a (true class, predicted class) matrix, with "balanced" worked out."""
        return self._costs().copy()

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


def _refined_votes(values: Floats, order: np.ndarray | None, rows: Rows) -> np.ndarray:
    votes = rows.votes_at(values)
    return (votes if order is None else votes[:, order]).astype(np.int64, order="C")
