"""Refine keyword and length thresholds on generated messages: is each one an advert?"""

import numpy as np
import pandas as pd
from snorkel.labeling import labeling_function

from warm_snorkel import WARMLabelModel, soft_labeling_function

ABSTAIN, PERSONAL, ADVERT = -1, 0, 1
SALES_WORDS = ["free", "offer", "win", "prize", "discount", "subscribe", "deal", "cash"]
OTHER_WORDS = ["see", "you", "at", "the", "station", "tonight", "thanks", "for", "lunch", "call", "me"]


def messages(count):
    """Adverts are longer, use more sales words and often end in a link."""
    random = np.random.default_rng(0)
    adverts = random.random(count) < 0.4
    texts = []
    for advert in adverts:
        length = 3 + random.poisson(12 if advert else 6)
        selling = random.random(length) < (0.25 if advert else 0.06)
        words = np.where(selling, random.choice(SALES_WORDS, length), random.choice(OTHER_WORDS, length))
        link = " www.example.com" if random.random() < (0.3 if advert else 0.02) else ""
        texts.append(" ".join(words).capitalize() + link)
    return pd.DataFrame({"text": texts}), adverts.astype(int)


@soft_labeling_function(params={"most": 0}, resources={"keywords": set(SALES_WORDS)})
def sales_talk(x, keywords, most):
    return ADVERT if sum(word in keywords for word in x.text.lower().split()) > most else PERSONAL


@soft_labeling_function(params={"shortest": 6})
def short(x, shortest):
    return PERSONAL if len(x.text.split()) < shortest else ABSTAIN


@labeling_function()
def has_link(x):
    return ADVERT if "www." in x.text else ABSTAIN


df, gold = messages(1500)
model = WARMLabelModel(lfs=[sales_talk, short, has_link])
model.fit(df)
before = (model.predict(df) == gold).mean()
for _ in range(30):
    (row,) = model.query(1)
    model.teach({row: gold[row]})
after = (model.predict(df) == gold).mean()

print(f"Accuracy: {before:.1%} with no answers, {after:.1%} after 30 simulated answers.\n")
print(model.changes().to_string(index=False))
