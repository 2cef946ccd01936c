"""The jobs whose model files, as released, are in `stored/`, in a folder for each format."""

import numpy as np
import pandas as pd

from tests.model.clinic import rules, score_rule
from warm_snorkel import WARMLabelModel
from warm_snorkel.methods import ASTRA, ActiveWeaSuL, Nashaat, WeaSEL


def ward_round(classes=2):
    """Rows that do not depend on any random generator's stream."""
    at = np.arange(120)
    ill = at % classes
    columns = {
        "pulse": 62.5 + 18 * ill + at * 7 % 23,
        "fever": 36.2 + ill + at * 5 % 13 / 10,
        "age": 30 + at * 11 % 47,
        "smoker": (at % 5 < 1 + 2 * ill).astype(int),
        "ward": np.where(at % 3 == ill, "east", "west"),
        "note": np.where(at % 7 > 3 * ill, "seems calm and rested", "feels faint and hot"),
        "seen": pd.Timestamp("2020-01-01") + pd.to_timedelta(at % 9 + 6 * ill, "D"),
    }
    return pd.DataFrame(columns, pd.Index([f"p{each}" for each in at], name="patient")), ill


def tiny_network(inputs, classes):
    import torch

    return torch.nn.Sequential(torch.nn.Linear(inputs, 2), torch.nn.ReLU(), torch.nn.Linear(2, classes))


# name: (an unfitted model, the number of answers, whether it is fitted on votes, fit's options)
JOBS = {
    "unanswered": (lambda: WARMLabelModel(lfs=rules()), 0, False, {"class_balance": [0.7, 0.3]}),
    "answered": (lambda: WARMLabelModel(lfs=[*rules(), score_rule()]), 12, False, {}),
    "features": (
        lambda: WARMLabelModel(lfs=rules(), features=["age", "ward", "note", "seen"]),
        12,
        False,
        {},
    ),
    "three-classes": (lambda: WARMLabelModel(3, lfs=rules(3)), 12, False, {}),
    "matrix": (WARMLabelModel, 12, True, {}),
    "matrix-with-rules": (lambda: WARMLabelModel(lfs=rules()), 12, True, {}),
    "paper": (lambda: WARMLabelModel(lfs=rules(), method="paper"), 3, False, {}),
    "active-weasul": (lambda: ActiveWeaSuL(lfs=rules(), dependencies=[("racing", "smokes")]), 6, False, {}),
    "nashaat": (lambda: Nashaat(dependencies=[(0, 3)], normalize=False), 6, True, {}),
    "astra": (lambda: ASTRA(lfs=rules(), features=["age"], end_model=tiny_network, rounds=1), 6, False, {}),
    "weasel": (
        lambda: WeaSEL(lfs=rules(), features=["fever"], end_model=tiny_network, steps=20),
        0,
        False,
        {},
    ),
}

LATER_JOBS = {  # from format 2 on
    "unanswered-features": (lambda: WARMLabelModel(3, lfs=rules(3), features=["age", "note"]), 0, False, {}),
    "unanswered-costs": (lambda: WARMLabelModel(lfs=rules(), costs={1: 10}), 0, False, {}),
    "experts": (lambda: WARMLabelModel(lfs=rules(), features=["age"], costs={1: 3}), 12, False, {}),
}


def job_data(name):
    """The pool of a job, and its answers."""
    build, n_answers, is_matrix, _ = (JOBS | LATER_JOBS)[name]
    df, ill = ward_round(build().cardinality)
    if is_matrix:
        votes = np.array([[lf(row) for lf in rules()] for row in df.itertuples()])
        return votes, dict(enumerate(ill[:n_answers].tolist()))
    return df, dict(zip(df.index, ill[:n_answers].tolist(), strict=False))
