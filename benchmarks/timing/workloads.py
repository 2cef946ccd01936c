"""Seeded, synthetic pools and rules. Answers are simulated from the generating classes."""

import re
from functools import partial
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
import torch
from snorkel.labeling import LabelingFunction
from snorkel.preprocess import LambdaPreprocessor

from warm_snorkel import SoftLabelingFunction, WARMLabelModel

WORDS = np.array([f"word{number}" for number in range(3_000)])


class Workload(NamedTuple):
    frame: pd.DataFrame
    gold: np.ndarray
    lfs: list[LabelingFunction]
    classes: int = 2
    features: list[str] | None = None

    def model(self, **settings: Any) -> WARMLabelModel:
        return WARMLabelModel(self.classes, lfs=self.lfs, features=self.features, **settings)

    def fitted(self, answers: int = 0, **settings: Any) -> WARMLabelModel:
        model = self.model(**settings)
        model.fit(self.frame, progress_bar=False)
        model.teach(dict(enumerate(self.gold[:answers])))
        return model

    def answer(self, model: WARMLabelModel, count: int = 1) -> None:
        for _ in range(count):
            (row,) = model.query(1)
            model.teach({row: self.gold[row]})

    def plain_lfs(self) -> list[LabelingFunction]:
        """The same rules, as a Snorkel user has them."""
        return [
            LabelingFunction(lf.name, partial(lf._f, **getattr(lf, "params", {})), pre=lf._pre)
            for lf in self.lfs
        ]


def _threshold_rule(name: str, column: str, cut: float, above: int, below: int) -> SoftLabelingFunction:
    return SoftLabelingFunction(name, lambda x, cut: above if x[column] > cut else below, params={"cut": cut})


def numeric(
    rows: int, rules: int = 20, classes: int = 2, columns: int = 0, rare: bool = False, seed: int = 0
) -> Workload:
    """Each column is higher in one class, and each rule cuts one at a rough guess."""
    random, columns = np.random.default_rng(seed), columns or rules
    gold = random.integers(classes, size=rows)
    values = random.standard_normal((columns, rows))
    for column, each in enumerate(values):
        each += (gold == column % classes) * (0.8 if classes == 2 else 2.0)
    frame = pd.DataFrame(values.T, columns=[f"c{column}" for column in range(columns)], copy=False)
    cuts = np.random.default_rng(0).uniform(*((2.4, 3.2) if rare else (-0.2, 1.4)), rules).round(2).tolist()
    lfs: list[LabelingFunction] = []
    for rule, cut in enumerate(cuts):
        voted = rule % columns % classes
        below = 1 - voted if classes == 2 and not rare and rule % 4 < 2 else -1
        lfs.append(_threshold_rule(f"rule{rule}", f"c{rule % columns}", cut, voted, below))
    return Workload(frame, gold, lfs, classes)


def with_features(work: Workload) -> Workload:
    return work._replace(features=list(work.frame))


def tangled(rows: int) -> Workload:
    """Rules with branches, arithmetic and scores, on columns with gaps."""

    def branching(a: str, b: str, c: str) -> Any:
        def body(x: Any, low: float, high: float, reach: float) -> int:
            if x[a] > high and (x[b] < low or abs(x[c] - x[a]) < reach):
                return 0
            return 1 if x[b] - low * x[c] > high else -1

        return body

    def scoring(a: str, b: str) -> Any:
        return lambda x, w, shift: torch.sigmoid(w[0] * x[a] + w[1] * x[b] - shift)

    work = numeric(rows)
    work.frame.iloc[::17, ::3] = np.nan
    names = list(work.frame)
    lfs: list[LabelingFunction] = [
        SoftLabelingFunction(f"branch{at}", branching(*names[at : at + 3]), params=guess)
        for at in range(0, 16, 2)
        for guess in [{"low": 0.2, "high": 1.0, "reach": 0.5}]
    ]
    lfs += [
        SoftLabelingFunction(f"score{at}", scoring(*names[at : at + 2]), params=guess, label=1)
        for at in (1, 7, 13)
        for guess in [{"w": [1.0, -1.0], "shift": 0.3}]
    ]
    return work._replace(lfs=lfs)


def texts(rows: int, pre: bool) -> Workload:
    """Keyword, pattern and length rules. With `pre`, half of them read a slow preprocessor's result."""
    random = np.random.default_rng(0)
    gold = random.integers(2, size=rows)
    words = (random.zipf(1.3, (rows, 30)) * 2 + ((random.random((rows, 30)) < 0.7) == gold[:, None])) % len(
        WORDS
    )
    lengths = random.integers(5, 24, rows) + 6 * gold
    frame = pd.DataFrame(
        {"text": [" ".join(WORDS[each[:n]]) for each, n in zip(words, lengths, strict=True)]}
    )

    def parse(x: Any) -> Any:
        x["odd"] = sum(int(re.sub(r"\D", "", word)) % 2 for word in x.text.split() * 10) / 10
        return x

    def keyword(number: int) -> LabelingFunction:
        return LabelingFunction(f"has{number}", lambda x: number % 2 if f"word{number} " in x.text else -1)

    lfs = [keyword(number) for number in range(4, 12)]
    lfs.append(LabelingFunction("pattern", lambda x: 1 if re.search(r"word\d*7 word\d*3", x.text) else -1))
    lfs.append(
        SoftLabelingFunction("short", lambda x, n: 0 if len(x.text.split()) < n else -1, params={"n": 9})
    )
    if pre:
        steps = [LambdaPreprocessor("parse", parse)]
        lfs += [
            SoftLabelingFunction(f"odd{n}", lambda x, n: 1 if x.odd > n else -1, pre=steps, params={"n": n})
            for n in (6, 10, 14)
        ]
    return Workload(frame, gold, lfs, features=["text"])


def votes(rows: int, rules: int, classes: int = 2) -> tuple[np.ndarray, np.ndarray]:
    """Independent voters that are right on 60% to 90% of the half of the rows that they vote on."""
    random = np.random.default_rng(0)
    gold = random.integers(classes, size=rows)
    L = np.empty((rows, rules), np.int64)
    for rule, accuracy in enumerate(random.uniform(0.6, 0.9, rules)):
        vote = np.where(
            random.random(rows) < accuracy, gold, (gold + random.integers(1, classes, rows)) % classes
        )
        L[:, rule] = np.where(random.random(rows) < 0.5, vote, -1)
    return L, gold
