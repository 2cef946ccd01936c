from pathlib import Path

import numpy as np
import pandas as pd

from tests.tags import ticket_rules
from warm_snorkel import WARMMultiLabelModel

RULES = Path(ticket_rules.__file__)
TAGS = ticket_rules.tags


def tickets(count=300, seed=0):
    random = np.random.default_rng(seed)
    texts = random.choice(["I want my money", "where is my parcel", "the app fails"], count)
    return pd.DataFrame(
        {
            "text": [f"{text} ({number})" for number, text in enumerate(texts)],
            "waited": random.uniform(0, 72, count).round(1),
            "capitals": random.uniform(0, 1, count).round(2),
        }
    )


def truth(row):
    has = ("money" in row["text"], row["waited"] > 48, row["capitals"] > 0.6)
    return [tag for tag, is_so in zip(TAGS, has, strict=True) if is_so]


def gold(table):
    return np.array([[tag in truth(row) for tag in TAGS] for _, row in table.iterrows()], int)


def fitted(table, **settings):
    model = WARMMultiLabelModel(TAGS, **{"lfs": ticket_rules.lfs} | settings)
    model.fit(table)
    return model


def ask(model, count):
    for _ in range(count):
        (row,) = model.query(1)
        model.teach({row: truth(model.rows([row]).iloc[0])})
    return model
