"""The question loop with answers read from gold labels, and the peers to measure it against.

Every method gives class probabilities of shape (rows, classes). `gold` holds one class id per row, or -1
where the class is unknown. Answered rows are scored like the others, never overwritten.
"""

from collections.abc import Iterator
from typing import Any

import numpy as np
import pandas as pd
from scipy import sparse
from sklearn.feature_extraction.text import TfidfVectorizer
from sklearn.linear_model import LogisticRegression
from sklearn.preprocessing import OneHotEncoder, scale
from snorkel.labeling.model import LabelModel

from warm_snorkel.errors import WarmError
from warm_snorkel.model.data.features import as_numbers
from warm_snorkel.utils.random_state import global_generators_restored

MIN_SNORKEL_RULES = 3
MAX_CATEGORIES = 100
MAX_WORDS = 20_000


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
    counts = np.column_stack([(votes == c).sum(axis=1) for c in range(cardinality)])
    best = counts == counts.max(axis=1, keepdims=True)
    return best / best.sum(axis=1, keepdims=True)


def snorkel(votes: np.ndarray, cardinality: int, *, seed: int = 0, **options: Any) -> np.ndarray:
    """Probabilities from Snorkel's own `LabelModel`, which needs three rules. `options` go to its `fit`."""
    with global_generators_restored():
        model = LabelModel(cardinality=cardinality, verbose=False)
        model.fit(votes, seed=seed, progress_bar=False, **options)
        return model.predict_proba(votes)


def design_matrix(table: pd.DataFrame) -> Any:
    """Columns for the regression peers: numbers standardised, categories one-hot, text as TF-IDF.

    Gaps in numbers take the median. The result is sparse unless every column is numeric.
    """
    columns: dict[Any, Any] = {}
    for name, column in table.items():  # dates, durations and vectors become numbers
        if (values := as_numbers(column)) is None:
            columns[f"{name} text"] = column.array
        else:
            columns |= {f"{name} {at}": each for at, each in enumerate(np.atleast_2d(values.T))}
    table = pd.DataFrame(columns)
    numbers = table.select_dtypes(["number", "bool"]).astype(float).replace([np.inf, -np.inf], np.nan)
    filled = numbers.fillna(numbers.median()).fillna(0).to_numpy()
    blocks = [scale(filled) if filled.size else filled]
    for name in table.columns.difference(numbers.columns, sort=False):
        text = table[name].astype(str).fillna("")
        if text.nunique() > MAX_CATEGORIES and text.str.contains(r"\w\w \w").any():
            blocks.append(TfidfVectorizer(max_features=MAX_WORDS).fit_transform(text))
        else:
            blocks.append(OneHotEncoder(max_categories=MAX_CATEGORIES).fit_transform(text.to_frame()))
    return blocks[0] if len(blocks) == 1 else sparse.hstack([*map(sparse.csr_array, blocks)], format="csr")


def supervised(columns: Any, gold: np.ndarray, cardinality: int) -> np.ndarray:
    """Probabilities from a logistic regression on `columns` (see `design_matrix`) and every known label."""
    known = np.flatnonzero(gold >= 0)
    classes = np.unique(gold[known])
    probabilities = np.zeros((len(gold), cardinality))
    if len(classes) == 1:
        probabilities[:, classes] = 1
    else:
        regression = LogisticRegression(max_iter=1000).fit(columns[known], gold[known])
        probabilities[:, classes] = regression.predict_proba(columns)
    return probabilities


def active_learning(
    columns: Any, gold: np.ndarray, cardinality: int, answers: int, *, seed: int = 0
) -> Iterator[tuple[int, np.ndarray]]:
    """Yield the number of answers and the probabilities of `supervised` on them, under margin sampling.

    It is handed one random row of each class as its first answers, so it starts at their number.
    """
    generator = np.random.default_rng(seed)
    # Sorted by content and then shuffled, so that the order of the rows cannot matter.
    content = (columns @ np.random.default_rng(0).random(columns.shape[1])).astype(np.float32)
    order = generator.permutation(np.lexsort((gold, content)))
    columns, gold, back = columns[order], gold[order], np.argsort(order)
    answered = np.full(len(gold), -1)
    for c in np.unique(gold[gold >= 0]):
        answered[generator.choice(np.flatnonzero(gold == c))] = c
    for count in range(int((answered >= 0).sum()), min(answers, int((gold >= 0).sum())) + 1):
        probabilities = supervised(columns, answered, cardinality)
        yield count, probabilities[back]
        second, first = np.sort(probabilities, axis=1)[:, -2:].T
        row = np.where((answered < 0) & (gold >= 0), first - second, np.inf).argmin()
        answered[row] = gold[row]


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
    if (gold < 0).any():
        model.skip(known.index[gold < 0].tolist())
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
