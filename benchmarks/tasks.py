"""The accuracy benchmarks' tasks: a table, its gold labels, and rules made from decision stumps."""

from dataclasses import dataclass, replace
from functools import cache
from pathlib import Path

import numpy as np
import pandas as pd
from sklearn import datasets
from sklearn.ensemble import RandomForestClassifier
from sklearn.model_selection import train_test_split

from warm_snorkel import SoftLabelingFunction

VOTE_SETS = ("youtube", "sms", "trec", "semeval", "imdb", "yelp", "basketball")
TEXT_SETS = ("youtube", "sms", "trec", "agnews", "banking")
PACKAGED = ("digits",)  # shipped with scikit-learn
# The constants were fitted on the first group of each kind; the second shaped some choices.
# "adult@3" is adult with its rarest class thinned to 3%, against the rest.
TABLES = {
    "tuned": (
        *("synthetic", "heart", "wisconsin", "ctg", "adult", "spambase"),
        *("wdbc", "diabetes", "banknote", "magic", "thyroid"),
    ),
    "check": (
        *("australian", "german", "pima", "bands", "contraceptive", "housevotes"),
        *("ionosphere", "mammographic", "saheart", "sonar", "twonorm"),
    ),
}
CURVED = {
    "tuned": (
        *("banana", "ring", "phoneme", "letter", "vowel", "satimage", "penbased"),
        *("segment", "tic-tac-toe", "vehicle", "chess", "digits", "splice", "texture"),
    ),
    "check": ("optdigits", "movement_libras", "monk-2", "mushroom", "marketing", "led7digit"),
}
RARE = {
    "tuned": (
        *("thyroid", "adult@3", "magic@3", "spambase@5", "phoneme@4"),
        *("page-blocks0", "car-good", "yeast5", "banana@4", "satimage@3"),
    ),
    "check": ("flare-F", "yeast4", "ring@4", "twonorm@2", "penbased@3", "chess@3", "ctg@3", "optdigits@2"),
}
MAX_ROWS = 3_000
SHIFT = 3 / 8  # of a column's 1st-to-99th percentile range
CENTRES = ((0.1, 1.3), (-0.8, -0.5))


@dataclass(frozen=True)
class Stump:
    column: str
    threshold: float
    below: int  # the vote at or below the threshold
    above: int

    def rule(self, name: str) -> SoftLabelingFunction:
        def vote(x: pd.Series, threshold: float) -> int:
            return self.below if x[self.column] <= threshold else self.above

        return SoftLabelingFunction(name, vote, params={"threshold": self.threshold})

    def votes(self, frame: pd.DataFrame) -> np.ndarray:
        return np.where(frame[self.column] <= self.threshold, self.below, self.above)


SYNTHETIC_STUMPS = (Stump("x2", 0.4, 1, 0), Stump("x1", -0.3, 1, 0), Stump("x1", -1.0, 1, 0))


@dataclass(frozen=True)
class Task:
    name: str
    seed: int
    train: pd.DataFrame
    gold: np.ndarray
    test: pd.DataFrame
    test_gold: np.ndarray
    stumps: tuple[Stump, ...]  # as the methods get them
    unshifted: tuple[Stump, ...]

    @property
    def cardinality(self) -> int:
        return int(self.gold.max()) + 1

    @property
    def is_shifted(self) -> bool:
        return self.stumps != self.unshifted

    def rules(self) -> list[SoftLabelingFunction]:
        return [stump.rule(f"stump_{number}") for number, stump in enumerate(self.stumps)]

    def shifted(self, share: float) -> "Task":
        """Move each threshold by a uniform draw within `share` of its column's range, either way."""
        random = np.random.default_rng(self.seed)
        ranges = self.train.quantile(0.99) - self.train.quantile(0.01)
        moved = (
            replace(stump, threshold=stump.threshold + random.uniform(-share, share) * ranges[stump.column])
            for stump in self.unshifted
        )
        return replace(self, stumps=tuple(moved))


def vote_matrix(stumps: tuple[Stump, ...], frame: pd.DataFrame) -> np.ndarray:
    return np.column_stack([stump.votes(frame) for stump in stumps])


def two_clusters(n_rows: int, seed: int, centres: tuple = CENTRES) -> tuple[pd.DataFrame, np.ndarray]:
    """The synthetic set of Biegel et al. (2021)."""
    random = np.random.RandomState(seed)
    gold = random.choice(2, n_rows, p=[0.5, 0.5])
    points = np.empty((n_rows, 2))
    for each, centre in enumerate(centres):
        points[gold == each] = random.normal(centre, 0.5, ((gold == each).sum(), 2))
    return pd.DataFrame(points, columns=["x1", "x2"]), gold


def published_votes(data: Path, name: str, seed: int, split: str = "train") -> tuple[np.ndarray, np.ndarray]:
    """A WRENCH vote matrix and its gold labels, with the rows shuffled."""
    arrays = np.load(data / "votes" / f"{name}.npz")
    rows = np.random.default_rng(seed).permutation(len(arrays[f"y_{split}"]))
    return arrays[f"L_{split}"][rows].astype(int), arrays[f"y_{split}"][rows].astype(int)


def read_csv(path: Path) -> pd.DataFrame:
    return pd.read_csv(path, keep_default_na=False, na_values=[""], low_memory=False)


@cache
def table(data: Path, name: str) -> tuple[pd.DataFrame, np.ndarray]:
    """A set with its categories coded as integers and its gaps filled with medians."""
    if name == "synthetic":
        return two_clusters(10_000, 932)
    if "@" in name:
        frame, gold = table(data, name.partition("@")[0])
        is_rare, share = gold == np.bincount(gold).argmin(), int(name.partition("@")[2]) / 100
        rare = np.random.default_rng(0).permutation(np.flatnonzero(is_rare))
        kept = np.sort(np.r_[np.flatnonzero(~is_rare), rare[: int((~is_rare).sum() * share / (1 - share))]])
        return frame.iloc[kept], is_rare[kept].astype(int)
    if name in PACKAGED:
        frame, gold = getattr(datasets, f"load_{name}")(return_X_y=True, as_frame=True)
        return frame, gold.to_numpy()
    frame = read_csv(data / "tables" / f"{name}.csv.gz")
    gold = frame.pop("label").to_numpy()
    for column in frame.select_dtypes(exclude="number"):
        frame[column] = frame[column].astype("category").cat.codes.replace(-1, np.nan)
    return frame.fillna(frame.median()).astype(float), gold


def forest_stumps(
    frame: pd.DataFrame, gold: np.ndarray, count: int, seed: int, balanced: bool = True
) -> tuple[Stump, ...]:
    """Two-sided stumps for two classes; for more, four one-against-the-rest stumps for each class."""

    def grow(target: np.ndarray, trees: int, votes: tuple[int, int], seed: int) -> list[Stump]:
        weights = "balanced" if balanced else None
        forest = RandomForestClassifier(trees, max_depth=1, class_weight=weights, random_state=seed)
        stumps = []
        for tree in (each.tree_ for each in forest.fit(frame.to_numpy(), target).estimators_):
            if tree.node_count == 3:
                shares = tree.value[1:, 0, -1]
                sides = (shares > 0.5) if not balanced else (shares[0] > shares[1], shares[0] <= shares[1])
                below, above = (votes[int(side)] for side in sides)
                if below == above:  # both leaves have one majority; the rule still takes sides
                    below, above = votes[::-1] if shares[0] > shares[1] else votes
                stumps.append(Stump(frame.columns[tree.feature[0]], float(tree.threshold[0]), below, above))
        return stumps

    if (k := gold.max() + 1) == 2:
        return tuple(grow(gold, count, (0, 1), seed))
    return tuple(stump for each in range(k) for stump in grow(gold == each, 4, (-1, each), seed * 100 + each))


def stump_task(
    data: Path, name: str, seed: int, most_rows: int | None = MAX_ROWS, balanced: bool = True
) -> Task:
    """The task with its stumps as they were fitted."""
    frame, gold = table(data, name)
    train, test, gold, test_gold = train_test_split(
        frame, gold, test_size=0.2, stratify=gold, random_state=seed
    )
    train, gold = train[:most_rows].reset_index(drop=True), gold[:most_rows]
    half = np.random.default_rng(seed).permutation(len(train))[: len(train) // 2]
    count = 5 if name == "heart" else 10
    stumps = (
        SYNTHETIC_STUMPS
        if name == "synthetic"
        else forest_stumps(train.iloc[half], gold[half], count, seed, balanced)
    )
    return Task(name, seed, train, gold, test, test_gold, stumps, stumps)


@cache
def standard_task(data: Path, name: str, seed: int) -> Task:
    """On every second seed, the thresholds are shifted."""
    task = stump_task(data, name, seed)
    return task.shifted(SHIFT) if seed % 2 else task
