"""Suggested rules, scored by their majority vote on held-out rows, beside a word miner and a decision tree.

python -m benchmarks.suggestions --data DIR [text] [tables]
"""

from argparse import Namespace
from collections.abc import Callable, Iterable
from functools import partial
from itertools import product

import numpy as np
import pandas as pd
from sklearn.feature_extraction.text import CountVectorizer
from sklearn.model_selection import train_test_split
from sklearn.tree import DecisionTreeClassifier

from benchmarks import curves, scoring, tasks
from warm_snorkel import ColumnarLFApplier, WARMLabelModel

ANSWERS, RULES_PER_CLASS = 50, 4
TABLES = (*tasks.TABLES["tuned"][1:], "digits")

Peer = Callable[[pd.DataFrame, np.ndarray, pd.DataFrame, int], np.ndarray]


def word_miner(train: pd.DataFrame, labels: np.ndarray, test: pd.DataFrame, k: int) -> np.ndarray:
    """Each rule is the word or pair that adds most right votes, less twice the wrong ones."""
    words = CountVectorizer(ngram_range=(1, 2), binary=True, min_df=2)
    in_train, in_test = words.fit_transform(train.text).tocsc(), words.transform(test.text).tocsc()
    votes = np.full((len(test), k, RULES_PER_CLASS), -1)
    for label in range(k):
        weights = np.where(labels == label, 1.0, -2.0)
        for rule in range(RULES_PER_CLASS):
            word = (in_train.T @ weights).argmax()
            weights[in_train[:, word].indices], votes[in_test[:, word].indices, label, rule] = 0, label
    return votes.reshape(len(test), -1)


def tree(train: pd.DataFrame, labels: np.ndarray, test: pd.DataFrame, k: int) -> np.ndarray:
    """A rule for each leaf."""
    grown = DecisionTreeClassifier(max_leaf_nodes=RULES_PER_CLASS * k, random_state=0).fit(train, labels)
    leaves = grown.apply(test)[:, None]
    return np.where(leaves == np.unique(leaves), grown.predict(test)[:, None], -1)


def judged(votes: np.ndarray, gold: np.ndarray, k: int) -> tuple[float, np.ndarray]:
    """The majority vote's accuracy, with ties broken at random, and each rule's precision."""
    tally = np.column_stack([(votes == each).sum(axis=1) for each in range(k)])
    accuracy = scoring.scores(np.full(len(gold), -1), tally / (1 + tally.max()), gold)["accuracy"]
    cast = (votes >= 0).sum(axis=0)
    return accuracy, np.where(cast, (votes == gold[:, None]).sum(axis=0) / np.maximum(cast, 1), np.nan)


def trial(frame: pd.DataFrame, gold: np.ndarray, peer: Peer, seed: int) -> dict[str, float]:
    train, test, gold, test_gold = train_test_split(frame, gold, test_size=0.3, random_state=seed)
    train, gold, k = train[: tasks.MAX_ROWS].reset_index(drop=True), gold[: tasks.MAX_ROWS], gold.max() + 1
    model = scoring.fitted(WARMLabelModel(k, features=list(train), seed=seed), train)
    *_, _ = scoring.asking(model, train, gold, ANSWERS)
    found = model.suggest(RULES_PER_CLASS * k)
    applier = ColumnarLFApplier(list(found.rule))
    accuracy, precision = judged(applier.apply(test, progress_bar=False), test_gold, k)
    _, on_pool = judged(applier.apply(train, progress_bar=False), gold, k)
    peers, peers_precision = judged(peer(train, model.labels().label.to_numpy(), test, k), test_gold, k)
    return {
        "Suggested rules": accuracy,
        "The peer": peers,
        "The model": np.mean(model.predict(test) == test_gold),
        "Our rules under 50% right": np.mean(precision[precision >= 0] < 0.5),
        "The peer's": np.mean(peers_precision[peers_precision >= 0] < 0.5),
        "precision less the true one": np.mean(found.precision - on_pool),
        "precision_low holds": np.mean(found.precision_low <= on_pool),
    }


def show(load: Callable, sets: Iterable[str], peer: Peer, options: Namespace) -> None:
    runs = list(product(sets, range(options.seeds)))
    lines = [trial(*load(options.data, name), peer, seed) | {"set": name} for name, seed in runs]
    table = 100 * pd.DataFrame(lines).groupby("set").mean()
    scoring.show("Percent", pd.concat([table, table.mean().to_frame("Mean").T]).round(1))


def text_set(data: object, name: str) -> tuple[pd.DataFrame, np.ndarray]:
    frame, _, gold = curves.texts(data, name)
    return frame[["text", "embedding"]], gold


if __name__ == "__main__":
    parts = {
        "text": partial(show, text_set, tasks.TEXT_SETS, word_miner),
        "tables": partial(show, tasks.table, TABLES, tree),
    }
    scoring.main(__doc__, parts, seeds=4)
