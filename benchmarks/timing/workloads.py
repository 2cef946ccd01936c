"""Seeded, synthetic pools and rules. Answers are simulated from the generating classes."""

import re
from collections.abc import Callable
from functools import partial
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
import torch
from snorkel.labeling import LabelingFunction
from snorkel.preprocess import LambdaPreprocessor

from warm_snorkel import Param, SoftLabelingFunction, WARMLabelModel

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

    def answer(self, model: WARMLabelModel, count: int = 1, by: str | None = None) -> None:
        for _ in range(count):
            (row,) = model.query(1)
            model.teach({row: self.gold[row]}, by=by)

    def plain_lfs(self) -> list[LabelingFunction]:
        """The same rules, as a Snorkel user has them."""
        return [
            LabelingFunction(lf.name, partial(lf._f, **getattr(lf, "params", {})), pre=lf._pre)
            for lf in self.lfs
        ]


def threshold_rules(
    rules: int, classes: int = 2, columns: int = 0, rare: bool = False
) -> list[dict[str, Any]]:
    """Each rule's name, column, cut and votes. With two classes, half vote on both sides of the cut."""
    cuts = np.random.default_rng(0).uniform(*((2.4, 3.2) if rare else (-0.2, 1.4)), rules).round(2).tolist()
    described = []
    for rule, cut in enumerate(cuts):
        column = rule % (columns or rules)
        above = column % classes
        below = 1 - above if classes == 2 and not rare and rule % 4 < 2 else -1
        described.append(
            {"name": f"rule{rule}", "column": f"c{column}", "cut": cut, "above": above, "below": below}
        )
    return described


def _threshold_rule(name: str, column: str, cut: float, above: int, below: int) -> LabelingFunction:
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
    lfs = [_threshold_rule(**rule) for rule in threshold_rules(rules, classes, columns, rare)]
    return Workload(frame, gold, lfs, classes)


def with_features(work: Workload) -> Workload:
    return work._replace(features=list(work.frame))


def embedded(rows: int) -> Workload:
    """A column of 384-long unit vectors, from 40 topics that each lean to one class."""
    work, random = numeric(rows), np.random.default_rng(1)
    topics = 2 * random.integers(20, size=rows) + (work.gold ^ (random.random(rows) < 0.1))
    vectors = random.standard_normal((rows, 384), np.float32)
    vectors += 0.6 * random.standard_normal((40, 384), np.float32)[topics]
    vectors /= np.linalg.norm(vectors, axis=1, keepdims=True)
    return work._replace(frame=work.frame.assign(vector=list(vectors)), features=["vector"])


def intents(rows: int, classes: int = 64) -> Workload:
    """No rules, and 384-long unit vectors that cluster by class."""
    random = np.random.default_rng(2)
    gold, vectors = random.integers(classes, size=rows), random.standard_normal((rows, 384), np.float32)
    vectors += 0.4 * random.standard_normal((classes, 384), np.float32)[gold]
    vectors /= np.linalg.norm(vectors, axis=1, keepdims=True)
    return Workload(pd.DataFrame({"vector": list(vectors)}), gold, [], classes, ["vector"])


def curved(rows: int) -> Workload:
    """The classes differ in the mean of each column, and in the distance from the origin of four."""
    work = numeric(rows)
    work.frame.iloc[:, :4] *= np.where(work.gold, 2.0, 0.7)[:, None]
    return with_features(work)


def windows(rows: int, body: Callable[..., int], **params: Any) -> Workload:
    """Windows of 128 readings. Those of class 1 hold a spike, and a tone of 14 cycles."""
    random = np.random.default_rng(0)
    gold, waves = random.integers(2, size=rows), random.standard_normal((rows, 128))
    waves[np.arange(rows), random.integers(128, size=rows)] += 4 * gold
    waves += 0.4 * gold[:, None] * np.sin(2 * np.pi * 14 * np.arange(128) / 128)
    rule = SoftLabelingFunction("wave", body, params=params or {"h": 2.5})
    return Workload(pd.DataFrame({"wave": list(waves)}), gold, [rule])


def bands(rows: int) -> Workload:
    """One rule whose band's edges are in a mask, and whose percentile is on a grid."""
    cycles = np.fft.rfftfreq(128, 1 / 128)

    def body(x: Any, low: float, high: float, power: float, q: float, h: float) -> int:
        spectrum = np.abs(np.fft.rfft(x.wave)) ** 2 / 128
        if spectrum[(cycles >= low) & (cycles < high)].sum() > power:
            return 1
        return 0 if np.percentile(np.abs(x.wave), q) < h else -1

    return windows(rows, body, low=9.0, high=13.0, power=8.0, q=Param(95, choices=[90, 95, 99, 100]), h=2.0)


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
