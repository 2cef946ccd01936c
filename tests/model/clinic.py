"""Made-up patients, rough rules about them, and helpers that the model's tests share."""

import numpy as np
import pandas as pd
import torch
from snorkel.labeling import LabelingFunction

from warm_snorkel import Param, SoftLabelingFunction, WARMLabelModel

METHODS = ["bayes", "paper"]
FEATURES = ["age", "ward", "note"]


def patients(n=300, classes=2, seed=0):
    """A frame, and the class of each row."""
    random = np.random.default_rng(seed)
    gold = random.integers(classes, size=n)
    words = np.array(["calm", "pain", "faint", "rash", "cough"])
    frame = pd.DataFrame(
        {
            "pulse": 70 + 20 * gold + random.normal(0, 9, n),
            "fever": 37 + gold + random.normal(0, 0.5, n),
            "age": (45 + 10 * gold + random.normal(0, 10, n)).astype(int),
            "smoker": (random.random(n) < 0.2 + 0.5 * (gold > 0)).astype(int),
            "ward": np.where(random.random(n) < 0.7, words[gold], "other"),
            "note": [
                f"patient reports {a} and {b}"
                for a, b in zip(words[gold], random.choice(words, n), strict=True)
            ],
            "bed": random.permutation(n),
        }
    )
    return frame, gold


def rules(classes=2):
    def racing(x, fast):
        return 1 if x.pulse > fast else 0

    def feverish(x, hot, old):
        return classes - 1 if x.fever > hot or (x.age > old and x.smoker == 1) else -1

    def cool(x, normal):
        return 0 if x.fever < normal else -1

    return [
        SoftLabelingFunction("racing", racing, params={"fast": 92.0}),
        SoftLabelingFunction("feverish", feverish, params={"hot": 38.3, "old": Param(65, bounds=(50, 80))}),
        SoftLabelingFunction("cool", cool, params={"normal": 36.8}),
        LabelingFunction("smokes", lambda x: 1 if x.smoker else -1),
    ]


def score_rule():
    def risk(x, w, a):
        return torch.sigmoid(w[0] * x.pulse + w[1] * x.fever - a)

    return SoftLabelingFunction("risk", risk, params={"w": [0.1, 1.0], "a": 47.0}, label=1)


def network_rule():
    network = torch.nn.utils.skip_init(torch.nn.Linear, 2, 1)
    network.load_state_dict({"weight": torch.tensor([[1.0, 0.5]]), "bias": torch.tensor([-1.2])})

    def learned(x, network):
        return torch.sigmoid(
            network(torch.tensor([(x.pulse - 80) / 10, x.fever - 37.5], dtype=torch.float32))
        )

    return SoftLabelingFunction("learned", learned, params={"network": network}, label=1)


def fitted(frame, classes=2, lfs=None, **settings):
    model = WARMLabelModel(classes, lfs=rules(classes) if lfs is None else lfs, **settings)
    model.fit(frame)
    return model


def interview(model, gold, n=8):
    """Answer `n` questions from `gold`, which is indexed as the pool is."""
    for _ in range(n):
        (row,) = model.query(1)
        model.teach({row: gold[row]})
    return model


def appearance(model, data):
    """Everything that a user can see of a fitted model, except its history, in a form that `==` compares."""
    return {
        "probabilities": model.predict_proba(data).tolist(),
        "answers": model.answers.to_dict(),
        "skipped": set(model.skipped),
        "questions": model.query(5),
        "parameters": model.changes()[["rule", "parameter", "before", "after"]].to_numpy().tolist(),
        "weights": model.get_weights().tolist(),
    }


def noisy_votes(accuracies, n=2_000, classes=2, coverage=1.0, seed=0):
    """A matrix of independent voters, and the class of each row."""
    random = np.random.default_rng(seed)
    gold = random.integers(classes, size=n)
    shape = n, len(accuracies)
    wrong = (gold[:, None] + random.integers(1, classes, shape)) % classes
    votes = np.where(random.random(shape) < accuracies, gold[:, None], wrong)
    return np.where(random.random(shape) < coverage, votes, -1), gold


def write_parquet(frame, folder, files, index=True):
    for number, rows in enumerate(np.array_split(np.arange(len(frame)), files)):
        frame.iloc[rows].to_parquet(folder / f"part-{number:03}.parquet", index=index)
    return str(folder)


def assert_same_model(on_dask, on_pandas, dask_frame, frame):
    assert on_dask.answers.to_dict() == on_pandas.answers.to_dict()
    assert on_dask.query(6) == on_pandas.query(6)
    np.testing.assert_allclose(
        on_dask.predict_proba(dask_frame).compute(), on_pandas.predict_proba(frame), atol=1e-4
    )
    np.testing.assert_allclose(on_dask.changes().after, on_pandas.changes().after, rtol=1e-4)
    assert (on_dask.votes().compute() == on_pandas.votes()).all()
    pd.testing.assert_frame_equal(
        on_dask.labels().compute(),
        on_pandas.labels(),
        atol=1e-4,
        check_index_type=False,
        check_freq=False,
        check_names=False,
    )
