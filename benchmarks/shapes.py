"""Tasks beyond stumps: generated tables whose true thresholds are known, real categories, and text."""

from collections.abc import Callable
from dataclasses import dataclass, field
from pathlib import Path

import numpy as np
import pandas as pd
import torch
from snorkel.labeling import LabelingFunction

from benchmarks.tasks import MAX_ROWS, read_csv
from warm_snorkel import Param, SoftLabelingFunction

GENERATED = ("threshold", "conjunction", "band", "shared", "three grades", "score")
REAL = ("census categories", "comment text")
NO, YES, ABSTAIN = 0, 1, -1

Bodies = list[tuple[Callable[..., float | torch.Tensor], dict[str, Param]]]


@dataclass(frozen=True)
class Shape:
    frame: pd.DataFrame
    gold: np.ndarray
    rules: list[LabelingFunction]
    features: list[str]
    truth: dict[str, float] = field(default_factory=dict)  # by parameter name

    @property
    def cardinality(self) -> int:
        return int(self.gold.max()) + 1


def generated(
    name: str,
    seed: int,
    *,
    miss: float = 0.8,
    label_noise: float = 0.0,
    blur: float = 0.0,
    n_rows: int = 2_000,
) -> Shape:
    """The classes follow the rules at their true values. The user's guesses `miss` by so many deviations."""
    random = np.random.default_rng([seed, GENERATED.index(name)])
    frame = pd.DataFrame(
        {
            "a": random.normal(50, 10, n_rows),
            "b": random.lognormal(0, 0.6, n_rows),
            "c": random.normal(50, 10, n_rows),
            "d": random.uniform(0, 1_000, n_rows),
        }
    )
    truth: dict[str, float] = {}

    def guess(parameter: str, column: str, quantile: float) -> Param:
        truth[parameter] = frame[column].quantile(quantile + random.uniform(-0.08, 0.08))
        return Param(truth[parameter] + miss * random.uniform(-1.5, 1.5) * frame[column].std())

    bodies: Bodies
    if name == "threshold":
        bodies = [(lambda x, t: int(x.b > t), {"t": guess("t", "b", 0.65)})]
        gold = frame.b > truth["t"]
    elif name == "conjunction":
        s, t, u = guess("s", "a", 0.45), guess("t", "b", 0.6), guess("u", "d", 0.85)
        bodies = [
            (lambda x, s, t: YES if x.a > s and x.b < t else ABSTAIN, {"s": s, "t": t}),
            (lambda x, u: YES if x.d > u else ABSTAIN, {"u": u}),
        ]
        gold = (frame.a > truth["s"]) & (frame.b < truth["t"]) | (frame.d > truth["u"])
    elif name == "band":
        low, high = guess("low", "a", 0.2), guess("high", "a", 0.8)
        bodies = [(lambda x, low, high: NO if low <= x.a <= high else YES, {"low": low, "high": high})]
        gold = ~frame.a.between(truth["low"], truth["high"])
    elif name == "shared":
        t = guess("t", "a", 0.75)
        bodies = [
            (lambda x, t: YES if x.a > t else ABSTAIN, {"t": t}),
            (lambda x, t: YES if x.c > t else ABSTAIN, {"t": t}),
            (lambda x, t: NO if max(x.a, x.c) <= t else ABSTAIN, {"t": t}),
        ]
        gold = frame[["a", "c"]].max(axis=1) > truth["t"]
    elif name == "score":
        s, t = guess("s", "a", 0.35), guess("t", "d", 0.7)
        bodies = [(lambda x, s, t: torch.sigmoid(x.a - s) * torch.sigmoid((t - x.d) / 50), {"s": s, "t": t})]
        gold = (1 + np.exp(truth["s"] - frame.a)) * (1 + np.exp((frame.d - truth["t"]) / 50)) <= 2
    else:
        low, high = guess("low", "d", 0.3), guess("high", "d", 0.75)
        bodies = [
            (lambda x, low, high: 0 if x.d < low else 1 if x.d < high else 2, {"low": low, "high": high})
        ]
        gold = (frame.d >= truth["low"]).astype(int) + (frame.d >= truth["high"])
    # The classes follow the true values, but the table holds them as measured, `blur` deviations off.
    errors = blur * random.standard_normal(frame.shape)
    frame = (frame + errors * frame.std().to_numpy()).assign(b=frame.b * np.exp(0.6 * errors[:, 1]))
    labels = gold.to_numpy(int)
    k = labels.max() + 1
    labels = np.where(
        random.random(n_rows) < label_noise, (labels + random.integers(1, k, n_rows)) % k, labels
    )
    return Shape(frame, labels, _rules(bodies, YES if name == "score" else None), list(frame), truth)


def real(data: Path, name: str, seed: int) -> Shape:
    """Rough rules, written from the column names alone, over a random part of a public set."""
    bodies: Bodies
    if name == "census categories":
        frame = read_csv(data / "tables" / "adult.csv.gz").sample(MAX_ROWS, random_state=seed)
        features = list(frame.columns.drop("label"))
        bodies = [
            (lambda x, years: YES if x.education_num > years else ABSTAIN, {"years": Param(10)}),
            (lambda x, age: NO if x.age < age else ABSTAIN, {"age": Param(22)}),
            (lambda x, gain: YES if x.capital_gain > gain else ABSTAIN, {"gain": Param(1_000)}),
            (lambda x, hours: YES if x.hours_per_week > hours else NO, {"hours": Param(38)}),
            (lambda x: NO if x.marital_status == "Never-married" else ABSTAIN, {}),
        ]
    else:
        frame = read_csv(data / "text" / "youtube.csv.gz").sample(frac=0.8, random_state=seed)
        features = ["text"]
        bodies = [
            (lambda x: YES if "check" in x.text.lower() else ABSTAIN, {}),
            (lambda x: YES if "subscribe" in x.text.lower() else ABSTAIN, {}),
            (lambda x: YES if "http" in x.text.lower() else ABSTAIN, {}),
            (lambda x: NO if "song" in x.text.lower() else ABSTAIN, {}),
            (lambda x, words: NO if len(x.text.split()) < words else ABSTAIN, {"words": Param(3)}),
            (lambda x, letters: YES if len(x.text) > letters else ABSTAIN, {"letters": Param(60)}),
        ]
    frame = frame.reset_index(drop=True)
    return Shape(frame, frame.pop("label").to_numpy(), _rules(bodies), features)


def _rules(bodies: Bodies, label: int | None = None) -> list[LabelingFunction]:
    return [
        SoftLabelingFunction(f"rule_{number}", body, params=params, label=label)
        for number, (body, params) in enumerate(bodies)
    ]
