"""Route support tickets with three keywords. An embedding carries their labels to tickets in other words.

It needs the extra `[embed]`, and downloads all-MiniLM-L6-v2 (90 MB) once. The tickets are generated.
"""

import numpy as np
import pandas as pd
from snorkel.labeling import LabelingFunction

from warm_snorkel import Embed, WARMLabelModel
from warm_snorkel.methods import has_word

PROBLEMS = {
    "billing": [
        *("I want a refund for last month", "my card was charged twice", "the invoice shows the wrong sum"),
        *("please give me my money back", "the fee is higher than agreed", "when will the refund be paid"),
    ],
    "delivery": [
        *("my parcel has not arrived", "the courier left the box in the rain", "where is the shipment"),
        *("the parcel went to my old address", "tracking has not moved in a week", "the package came late"),
    ],
    "account": [
        *("I forgot my password", "the login page rejects me", "I am locked out of my profile"),
        *("the password reset link has expired", "I cannot sign in", "my username is not recognised"),
    ],
}
OPENINGS = ["", "Hello, ", "Good morning, ", "Sorry to bother you, but ", "For the third time: "]
ENDINGS = [".", ". Thanks!", ". Can you help?", ", and it is urgent."]


def tickets(count=300):
    random = np.random.default_rng(0)
    gold = random.integers(len(PROBLEMS), size=count)
    problems = [random.choice(list(PROBLEMS.values())[each]) for each in gold]
    texts = [random.choice(OPENINGS) + problem + random.choice(ENDINGS) for problem in problems]
    return pd.DataFrame({"text": texts}), gold


def keyword(word, vote):
    return LabelingFunction(word, lambda x: vote if has_word(x.text, word) else -1)


df, gold = tickets()
lfs = [keyword("refund", 0), keyword("parcel", 1), keyword("password", 2)]

keywords_alone = WARMLabelModel(3, lfs=lfs)
keywords_alone.fit(df)
before = (keywords_alone.predict(df, tie_break_policy="random") == gold).mean()

model = WARMLabelModel(3, lfs=lfs, features=[Embed("text")])
model.fit(df)
unaided = (model.predict(df, tie_break_policy="random") == gold).mean()
for _ in range(10):
    (row,) = model.query(1)
    model.teach({row: gold[row]})  # an expert would answer here
after = (model.predict(df) == gold).mean()

print(f"Accuracy: {before:.1%} from the keywords, {unaided:.1%} with the embedding,")
print(f"and {after:.1%} after 10 simulated answers.\n")
new = pd.DataFrame({"text": ["You billed me for something that I never bought", "My order never showed up"]})
print(new.assign(topic=np.array(list(PROBLEMS))[model.predict(new)]).to_string(index=False))
