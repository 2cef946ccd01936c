"""The question loop with answers read from gold labels, and the peers to measure it against.

Every method gives class probabilities of shape (rows, classes). `gold` holds one class id per row, or -1
where the class is unknown. Answered rows are scored like the others, never overwritten.
"""

from collections.abc import Callable, Iterator, Sequence
from functools import partial
from typing import Any

import numpy as np
import pandas as pd
from scipy import sparse
from sklearn.base import clone
from sklearn.ensemble import RandomForestClassifier
from sklearn.feature_extraction.text import TfidfVectorizer
from sklearn.linear_model import LogisticRegression
from sklearn.preprocessing import OneHotEncoder, scale
from sklearn.svm import SVC
from snorkel.labeling.model import LabelModel

from warm_snorkel.errors import WarmError
from warm_snorkel.model.data.features.coders import as_numbers, as_strings
from warm_snorkel.utils.arrays import closeness, softmax
from warm_snorkel.utils.concurrency.random_state import global_generators_restored

MIN_SNORKEL_RULES = 3
MAX_CATEGORIES = 100
MAX_WORDS = 20_000
CLASSIFIERS = {
    "Active learning": LogisticRegression(max_iter=1000),
    "Forest": RandomForestClassifier(50, random_state=0),
    "SVM": SVC(C=10),
}


def accuracy(probabilities: np.ndarray, gold: np.ndarray, *, balanced: bool = False) -> float:
    """The share of known rows that are right, or its mean over classes. A tie scores as a fair draw would.

    >>> accuracy(np.array([[0.9, 0.1], [0.5, 0.5]]), np.array([0, 1]))
    0.75
    """
    probabilities, gold = probabilities[gold >= 0], gold[gold >= 0]
    best = probabilities >= probabilities.max(axis=1, keepdims=True) - 1e-9
    right = best[np.arange(len(gold)), gold] / best.sum(axis=1)
    return float(np.mean([right[gold == c].mean() for c in np.unique(gold)]) if balanced else right.mean())


def majority_vote(votes: np.ndarray, cardinality: int) -> np.ndarray:
    """Probabilities shared equally among the classes with the most `votes` (rows, rules).

    >>> majority_vote(np.array([[1, 1, 0], [-1, -1, -1]]), 2).tolist()
    [[0.0, 1.0], [0.5, 0.5]]
    """
    counts = _tally(votes, cardinality)
    best = counts == counts.max(axis=1, keepdims=True)
    return best / best.sum(axis=1, keepdims=True)


def _tally(votes: np.ndarray, cardinality: int) -> np.ndarray:
    return np.column_stack([(votes == each).sum(axis=1) for each in range(cardinality)])


def snorkel(votes: np.ndarray, cardinality: int, *, seed: int = 0, **options: Any) -> np.ndarray:
    """Probabilities from Snorkel's own `LabelModel`, which needs three rules. `options` go to its `fit`."""
    with global_generators_restored():
        model = LabelModel(cardinality=cardinality, verbose=False)
        model.fit(votes, seed=seed, progress_bar=False, **options)
        return model.predict_proba(votes)


def design_matrix(table: pd.DataFrame) -> Any:
    """Columns for the peers: numbers standardised, vectors as they are, categories one-hot, text as TF-IDF.

    Missing numbers take the median. The result is sparse if there are categories or text.
    """
    blocks: list[Any] = [np.empty((len(table), 0))]
    for _, column in table.items():
        if (values := as_numbers(column)) is not None:
            numbers = pd.DataFrame(values).replace([np.inf, -np.inf], np.nan)
            filled = numbers.fillna(numbers.median()).fillna(0).to_numpy()
            blocks.append(filled if values.ndim == 2 else scale(filled))
            continue
        text = as_strings(column)
        if text.nunique() > MAX_CATEGORIES and text.str.contains(r"\w\w \w").any():
            blocks.append(TfidfVectorizer(max_features=MAX_WORDS).fit_transform(text))
        else:
            blocks.append(OneHotEncoder(max_categories=MAX_CATEGORIES).fit_transform(text.to_frame()))
    if any(map(sparse.issparse, blocks)):
        return sparse.hstack([*map(sparse.csr_matrix, blocks)], format="csr")
    return np.hstack(blocks)


def supervised(
    columns: Any, gold: np.ndarray, cardinality: int, *, classifier: Any = None, weights: Any = None
) -> np.ndarray:
    """Probabilities from a `classifier`, by default a logistic regression, on every known label.

    `columns` come from `design_matrix`. For a classifier that gives no probabilities, they only rank.
    """
    known = np.flatnonzero(gold >= 0)
    classes, probabilities = np.unique(gold[known]), np.zeros((len(gold), cardinality))
    if len(classes) < 2:
        return probabilities + (np.eye(cardinality)[classes] if len(classes) else 1 / cardinality)
    fitted = clone(CLASSIFIERS["Active learning"] if classifier is None else classifier)
    fitted.fit(columns[known], gold[known], sample_weight=None if weights is None else weights[known])
    if hasattr(fitted, "predict_proba"):
        probabilities[:, classes] = fitted.predict_proba(columns)
    else:
        scores = fitted.decision_function(columns)
        probabilities[:, classes] = softmax(scores if scores.ndim == 2 else np.c_[-scores, scores])
    return probabilities


def batch_size(answers: int) -> int:
    """Questions come one at a time up to 30 answers, then five at a time up to 100, then ten."""
    return 1 if answers < 30 else 5 if answers < 100 else 10


def margin_sampling(
    learn: Callable[[np.ndarray], np.ndarray],
    gold: np.ndarray,
    answers: int,
    first: Sequence[int] = (),
    *,
    margin: Callable[[np.ndarray, int], np.ndarray] = lambda probabilities, _: -closeness(probabilities),
    batches: Callable[[int], int] = lambda _: 1,
) -> Iterator[tuple[np.ndarray, np.ndarray]]:
    """Yield the answers so far, with -1 for the other rows, and the probabilities that `learn` gives."""
    answered, answers = np.full(len(gold), -1), min(answers, int((gold >= 0).sum()))
    answered[list(first)] = gold[list(first)]
    while (count := int((answered >= 0).sum())) <= answers:
        probabilities = learn(answered)
        yield answered.copy(), probabilities
        if count == answers:
            return
        margins = np.where((answered < 0) & (gold >= 0), margin(probabilities, count), np.inf)
        rows = np.argsort(margins, kind="stable")[: min(batches(count), answers - count)]
        answered[rows] = gold[rows]


def one_of_each_class(gold: np.ndarray, seed: int) -> list[int]:
    generator = np.random.default_rng(seed)
    return [int(generator.choice(np.flatnonzero(gold == each))) for each in np.unique(gold[gold >= 0])]


def by_hand(
    columns: Any, votes: np.ndarray, cardinality: int, seed: int = 0
) -> Callable[[np.ndarray], np.ndarray]:
    """A `learn` for `margin_sampling`: one regression on the columns and the votes.

    It is trained on the majority vote of up to 1,000 rows, which weigh as 30 answers, and the answers.
    """
    counts = _tally(votes, cardinality)
    blocks = [columns, 0.3 * np.minimum(counts, 2)]
    design = sparse.hstack(blocks, format="csr") if sparse.issparse(columns) else np.hstack(blocks)
    covered = np.random.default_rng(seed).permutation(np.flatnonzero(closeness(counts) < 0))[:1_000]
    voted = np.full(len(votes), -1)
    voted[covered] = counts[covered].argmax(axis=1)

    def learn(answered: np.ndarray) -> np.ndarray:
        weights = np.where(answered >= 0, 1, 30 / max(len(covered), 1))
        regression, labels = LogisticRegression(C=10, max_iter=1000), np.where(answered >= 0, answered, voted)
        return supervised(design, labels, cardinality, classifier=regression, weights=weights)

    return learn


def active_learning(
    columns: Any, gold: np.ndarray, cardinality: int, answers: int, *, seed: int = 0, classifier: Any = None
) -> Iterator[tuple[int, np.ndarray]]:
    """Yield the number of answers and the probabilities of `supervised` on them, under margin sampling.

    It is handed one random row of each class as its first answers, so it starts at their number.
    """
    order = _shuffled(columns, gold, seed)
    learn = partial(supervised, columns[order], cardinality=cardinality, classifier=classifier)
    return _counted(margin_sampling(learn, gold[order], answers, one_of_each_class(gold[order], seed)), order)


def peers(
    table: pd.DataFrame, votes: np.ndarray, gold: np.ndarray, cardinality: int, answers: int, *, seed: int = 0
) -> Iterator[tuple[str, Iterator[tuple[int, np.ndarray]]]]:
    """The name and the steps of each peer that learns from answers, on the columns of `table`."""
    columns = design_matrix(table)
    for name, classifier in CLASSIFIERS.items():
        yield name, active_learning(columns, gold, cardinality, answers, seed=seed, classifier=classifier)
    order = _shuffled(columns, gold, seed)
    learn = by_hand(columns[order], votes[order], cardinality, seed)
    yield "By hand", _counted(margin_sampling(learn, gold[order], answers), order)


def _shuffled(columns: Any, gold: np.ndarray, seed: int) -> np.ndarray:
    """Sorted by content and then shuffled, so that the order of the rows cannot matter."""
    content = (columns @ np.random.default_rng(0).random(columns.shape[1])).astype(np.float32)
    return np.random.default_rng(seed).permutation(np.lexsort((gold, content)))


def _counted(
    steps: Iterator[tuple[np.ndarray, np.ndarray]], order: np.ndarray
) -> Iterator[tuple[int, np.ndarray]]:
    back = np.argsort(order)
    return ((int((answered >= 0).sum()), probabilities[back]) for answered, probabilities in steps)


def simulated_answers(
    model: Any, pool: pd.DataFrame | np.ndarray, gold: np.ndarray, answers: int
) -> Iterator[tuple[int, np.ndarray]]:
    """Fit a querying `model` on `pool` and answer its questions from `gold`.

    Yields the number of answers and the probabilities over the pool, from 0 up to `answers` or until
    no row is left.
    """
    if len(gold) != len(pool):
        raise WarmError(f"There are {len(gold):,} gold labels for {len(pool):,} rows. Give one for each row.")
    known = pd.Series(gold, index=pool.index if isinstance(pool, pd.DataFrame) else None)
    model.fit(pool, progress_bar=False)
    if (known < 0).any():
        model.skip(known.index[known < 0].tolist())
    yield 0, model.predict_proba(pool)
    for count in range(1, answers + 1):
        rows = model.query(1)
        if not rows:
            return
        model.teach({rows[0]: int(known.loc[rows[0]])})
        yield count, model.predict_proba(pool)


def learning_curve(
    steps: Iterator[tuple[int, np.ndarray]], gold: np.ndarray, *, balanced: bool = False
) -> pd.Series:
    """The `accuracy` by number of answers, for `simulated_answers` or `active_learning`."""
    scores = {count: accuracy(probabilities, gold, balanced=balanced) for count, probabilities in steps}
    return pd.Series(scores, dtype=float).rename_axis("answers")
