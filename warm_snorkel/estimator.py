"""`WARMClassifier`: the label model as a scikit-learn estimator."""

import copy
import inspect
from collections.abc import Collection, Hashable, Mapping, Sequence, Sized
from typing import Any, Self

import numpy as np
import pandas as pd
from sklearn.base import BaseEstimator, ClassifierMixin, MetaEstimatorMixin
from sklearn.metrics import accuracy_score
from sklearn.preprocessing import LabelEncoder
from sklearn.utils.validation import check_array, column_or_1d, validate_data
from snorkel.labeling import LabelingFunction

from warm_snorkel.errors import NotFittedError, RuleError, WarmError
from warm_snorkel.label_model import WARMLabelModel
from warm_snorkel.model.active.decisions import Costs, decide
from warm_snorkel.model.active.labels import gold_labels
from warm_snorkel.rules import ColumnarLFApplier, RuleList
from warm_snorkel.utils.frames import as_pandas, is_dask_frame
from warm_snorkel.utils.names import listing

UNLABELLED = -1


class WARMClassifier(ClassifierMixin, BaseEstimator):
    """A semi-supervised classifier on frames: rules label the rows, and the labels in `y` refine them.

    Parameters
    ----------
    lfs
        The rules. With neither rules nor features, `X` is a vote matrix.
    features, costs, method, seed
        As in `WARMLabelModel`.
    cardinality
        The number of classes. By default, enough for the labels in `y` and for the rules' votes.
    classes
        What the votes 0, 1, ... stand for, if `y` holds names. Predictions are then names too. A dict
        gives their descriptions, as in `WARMLabelModel`.
    class_balance
        The classes' shares, by class or in the order of the votes, if you know them.

    Attributes
    ----------
    classes_
        The classes, sorted. The columns of `predict_proba` follow them.
    model_
        The fitted `WARMLabelModel`, without the rows: `model_.lfs` and `model_.changes()` give its rules.

    Examples
    --------
    >>> from warm_snorkel import soft_labeling_function
    >>> @soft_labeling_function(params={"fever": 39.5})
    ... def feverish(x, fever):
    ...     return int(x.temperature > fever)
    >>> X = pd.DataFrame({"temperature": [36 + tenths / 10 for tenths in range(50)]})
    >>> y = np.where(X.index % 3, -1, X.temperature > 38)
    >>> WARMClassifier([feverish]).fit(X, y).predict(pd.DataFrame({"temperature": [37, 39]})).tolist()
    [0, 1]
    """

    def __init__(
        self,
        lfs: Sequence[LabelingFunction] | None = None,
        *,
        features: Sequence[Hashable] | None = None,
        cardinality: int | None = None,
        classes: Sequence[Any] | Mapping[Any, str | None] | None = None,
        costs: Costs = None,
        class_balance: Sequence[float] | Mapping[Any, float] | None = None,
        method: str = "bayes",
        seed: int = 0,
    ) -> None:
        self.lfs = lfs
        self.features = features
        self.cardinality = cardinality
        self.classes = classes
        self.costs = costs
        self.class_balance = class_balance
        self.method = method
        self.seed = seed

    def fit(self, X: Any, y: Any = None) -> Self:
        """Fit afresh. `y` has a label for each row of `X`, and -1 for an unlabelled row."""
        rows = self._rows(X)
        answers = np.full(len(rows), UNLABELLED) if y is None else self._class_ids(y, X, len(rows))
        stated = self.cardinality if self.classes is None else len(self.classes)
        if self.cardinality not in (None, stated):
            raise WarmError(f"classes has {stated} names, but cardinality is {self.cardinality}.")
        fewest = max(answers.max(initial=1), rows.max(initial=1) if self._takes_votes else 1) + 1
        fewest = max(fewest, len(self.class_balance) if isinstance(self.class_balance, Sized) else 0)
        try:
            model = self._fitted_to(rows, answers, int(fewest) if stated is None else stated)
        except RuleError:  # the rules may vote for a class that `y` lacks; only then are they run twice
            if stated is not None or self.lfs is None:
                raise
            votes = ColumnarLFApplier(self.lfs).apply(rows, progress_bar=False)
            voted = int(np.max(votes)) + 1
            if voted <= fewest:
                raise
            model = self._fitted_to(rows, answers, voted)
        validate_data(self, rows, skip_check_array=True)
        self.model_ = model.without_pool()
        self._labels = np.arange(model.cardinality) if self.classes is None else np.array(list(self.classes))
        self.classes_ = np.sort(self._labels)
        return self

    def predict_proba(self, X: Any) -> np.ndarray:
        """(n, classes) probabilities, in the order of `classes_`."""
        return self._probabilities(X)[:, np.argsort(self._labels)]

    def predict(self, X: Any) -> np.ndarray:
        """The class with the lowest expected cost. It never abstains: a tie goes to the lowest vote."""
        probabilities = self._probabilities(X)
        return self._labels[decide(probabilities, self.model_._costs()).best]

    def score(self, X: Any, y: Any, sample_weight: Any = None) -> float:
        """The accuracy on the labelled rows; NaN if there are none."""
        predicted = self.predict(X)
        answers = self._class_ids(y, X, len(predicted))
        known = answers != UNLABELLED
        if not known.any():
            return float("nan")
        ids = pd.Index(self._labels).get_indexer(pd.Index(predicted))
        weights = None if sample_weight is None else _lined_up(sample_weight, X, len(known))[known]
        return float(accuracy_score(answers[known], ids[known], sample_weight=weights))

    def __sklearn_clone__(self) -> Self:
        _check_callers(self.classes)  # here and not in `fit`, which may run in another process
        # Rules are never changed, and a deep copy of each would copy its resources too.
        without_rules = copy.copy(self)
        without_rules.lfs = None
        return BaseEstimator.__sklearn_clone__(without_rules).set_params(lfs=copy.copy(self.lfs))

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.target_tags.required = False
        tags.input_tags.allow_nan = tags.input_tags.string = True
        return tags

    def __getstate__(self) -> dict[str, Any]:
        state = dict(super().__getstate__())
        if isinstance(self.lfs, list | tuple):
            state["lfs"] = RuleList(self.lfs)  # decorated rules do not pickle in a plain list
        return state

    @property
    def _takes_votes(self) -> bool:
        return self.lfs is None and (self.features is None or not len(self.features))

    def _fitted_to(self, rows: Any, answers: np.ndarray, cardinality: int) -> WARMLabelModel:
        names = () if self.classes is None else self.classes
        costs, balance = _by_vote(self.costs, names), _by_vote(self.class_balance, names)
        classes: Any = None  # labels that are not text name nothing, unless they are described
        if isinstance(names, Mapping):
            classes = {str(name): description for name, description in names.items()}
        elif all(isinstance(name, str) and name.strip() for name in names):
            classes = self.classes
        model = WARMLabelModel(
            cardinality,
            classes=classes,
            lfs=self.lfs,
            features=self.features,
            costs=costs,
            method=self.method,
            seed=self.seed,
        )
        model.fit(rows, class_balance=balance, progress_bar=False)
        model.teach(pd.Series(answers, getattr(rows, "index", None))[answers != UNLABELLED])
        return model

    def _probabilities(self, X: Any) -> np.ndarray:
        if not hasattr(self, "model_"):
            raise NotFittedError("This WARMClassifier is not fitted yet. Call `fit(X, y)` first.")
        _check_callers(self.classes)  # a frozen or prefit classifier is never cloned
        rows = self._rows(X)
        is_named = isinstance(as_pandas(X), pd.DataFrame) or self._takes_votes
        validate_data(self, rows if is_named else rows.to_numpy(), reset=False, skip_check_array=True)
        if not is_named and hasattr(self, "feature_names_in_"):
            rows = rows.set_axis(self.feature_names_in_, axis=1)
        if len(rows) == 1:  # BLAS multiplies a lone row by another routine, which rounds differently
            return self.model_.predict_proba(rows.take([0, 0], axis=0))[:1]
        return self.model_.predict_proba(rows)

    def _rows(self, X: Any) -> Any:
        """A frame whose index tells its rows apart; or else a vote matrix."""
        if is_dask_frame(X):
            raise WarmError("WARMClassifier takes rows in memory. For a Dask frame, use WARMLabelModel.")
        if self._takes_votes:
            try:
                return check_array(as_pandas(X))
            except ValueError as error:
                raise WarmError(
                    f"Without `lfs` or `features`, X must be a matrix of votes. {error}"
                ) from error
        rows = as_pandas(X)
        if not isinstance(rows, pd.DataFrame):
            return pd.DataFrame(check_array(rows, dtype=None, ensure_all_finite=False)).infer_objects()
        tells_apart = rows.index.is_unique and not rows.index.to_frame().isna().any(axis=None)
        return rows if tells_apart else rows.reset_index(drop=True)

    def _class_ids(self, y: Any, X: Any, n_rows: int) -> np.ndarray:
        labels = pd.Series(column_or_1d(np.asarray(_lined_up(y, X, n_rows), object), warn=True))
        if len(labels) != n_rows:
            raise WarmError(
                f"y has {len(labels):,} labels for {n_rows:,} rows. Give -1 for each unlabelled row, as in "
                "`answers.reindex(X.index, fill_value=-1)`."
            )
        if labels.isna().any():
            raise WarmError("Input y contains NaN. Mark an unlabelled row with -1, as in `y.fillna(-1)`.")
        if self.classes is None:
            ids = pd.to_numeric(labels, errors="coerce").astype(float)
            is_class = ids.between(UNLABELLED, 2**31) & (ids == ids.round())
            fix = "Use the rules' votes 0, 1, ..., or say what each vote stands for in `classes`"
        else:
            votes = {name: vote for vote, name in enumerate(self.classes)}
            if len(votes) != len(self.classes) or UNLABELLED in votes or isinstance(self.classes, str):
                raise WarmError(f"classes must list different names, none of them -1, not {self.classes!r}.")
            ids = labels.map({UNLABELLED: UNLABELLED, str(UNLABELLED): UNLABELLED, **votes})
            is_class, fix = ids.notna(), f"The classes are {listing(self.classes)}"
        if not is_class.all():
            raise WarmError(
                f"Unknown label type: y holds {labels[~is_class].iloc[0]!r}, which is not a class. "
                f"{fix}; -1 marks an unlabelled row."
            )
        return ids.to_numpy(np.int64)


def _by_vote(given: Any, names: Collection[Any]) -> Any:
    """A mapping's classes as votes. Here a class may be named by a number too."""
    votes = {name: vote for vote, name in enumerate(names)}
    return {votes.get(key, key): each for key, each in given.items()} if isinstance(given, Mapping) else given


def _lined_up(column: Any, X: Any, n_rows: int) -> np.ndarray:
    """A Series by its index, as `WARMLabelModel.score` reads one."""
    if isinstance(X, pd.DataFrame) and isinstance(column, pd.Series | pd.DataFrame):
        return gold_labels(column, X.index, n_rows)
    return np.asarray(as_pandas(column), object)  # a list may mix names with -1


def _check_callers(names: Collection[Any] | None) -> None:
    """Refuse to work inside a tool of scikit-learn's that changes what the labels mean.

    Such a tool renumbers `y` before we see it, or takes -1 for a class behind our back. Nothing in the
    arguments shows that, so the tool's own list of classes is read from its call.
    """
    frame = inspect.currentframe()
    while frame := frame and frame.f_back:
        module = str(frame.f_globals.get("__name__"))
        if module == "sklearn.multiclass":
            raise WarmError("WARMClassifier takes any number of classes by itself. Use it without a wrapper.")
        if not module.startswith("sklearn."):
            continue
        for tool in list(frame.f_locals.values()):
            if not isinstance(tool, MetaEstimatorMixin | LabelEncoder):
                continue
            found = np.ravel(vars(tool).get("classes_", ())).tolist()
            user = frame.f_code.co_name if isinstance(tool, LabelEncoder) else type(tool).__name__
            if UNLABELLED in found or str(UNLABELLED) in found:
                raise WarmError(
                    f"{user} takes -1 for a class, but to WARMClassifier it marks an unlabelled row. "
                    "Give that tool only the labelled rows: `X[y != -1], y[y != -1]`."
                )
            renumbered = list(range(len(found)))
            if found != renumbered and (names is None or set(renumbered) <= set(names)):
                raise WarmError(
                    f"{user} would renumber the labels {found} from 0, so that they no longer "
                    "match the rules' votes. Give it a `y` that holds each of the votes 0, 1, ..."
                )
