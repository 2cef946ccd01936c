"""Tag support tickets that may raise several matters. One tag has a rule, and the others only their names.

It needs the extra `[embed]`, and downloads all-MiniLM-L6-v2 (90 MB) once. The tickets are generated.
"""

import numpy as np
import pandas as pd
from sklearn.metrics import f1_score

from warm_snorkel import Embed, WARMMultiLabelModel, soft_labeling_function

MATTERS = {
    "refund": ["I want my money back", "please refund the order", "return what I paid", "reimburse me"],
    "delivery": ["my parcel has not come", "the courier lost the box", "the shipment is late"],
    "password": ["I cannot sign in", "my password is rejected", "the login link has expired"],
}
OTHERS = ["hello", "I am writing about my order", "I have been a customer for years", "thank you"]


def tickets(count=400):
    random = np.random.default_rng(0)
    has = pd.DataFrame(random.random((count, len(MATTERS))) < 0.25, columns=list(MATTERS))
    texts = [
        ", ".join([random.choice(OTHERS), *(random.choice(MATTERS[tag]) for tag in has.columns[row])])
        for row in has.to_numpy()
    ]
    df = pd.DataFrame({"text": texts, "hours_open": random.exponential(30, count).round()})
    return df, has.assign(overdue=df["hours_open"] > 48)


@soft_labeling_function(params={"hours": 24})
def open_too_long(x, hours):
    return int(x.hours_open > hours)


df, gold = tickets()
model = WARMMultiLabelModel(list(gold), lfs={"overdue": [open_too_long]}, features=[Embed("text")])
model.fit(df)
before = f1_score(gold, model.predict(), average="macro")
for _ in range(25):
    (row,) = model.query(1)
    model.teach({row: list(gold.columns[gold.loc[row]])})  # an expert would answer here
after = f1_score(gold, model.predict(), average="macro")

print(f"Macro F1: {before:.1%} from the names and the rule, and {after:.1%} after 25 simulated answers.\n")
print(model.changes().to_string(index=False), end="\n\n")
new = pd.DataFrame({"text": ["My parcel never came, so refund me"], "hours_open": [60]})
print(model.labels(new.set_axis(["new"])).round(2).to_string())
