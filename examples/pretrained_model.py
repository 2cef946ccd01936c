"""Find the guests who complain, with a sentiment model that was trained on film reviews.

The model takes many plain questions for complaints. A few answers refine how sure it has to be.
It needs `transformers`, and downloads DistilBERT (270 MB) once. The messages are generated.
"""

import numpy as np
import pandas as pd
from transformers import pipeline

from warm_snorkel import WARMLabelModel, batch_preprocessor, soft_labeling_function

OTHER, COMPLAINT = 0, 1
COMPLAINTS = [
    *("the {} was filthy", "the {} is a disgrace", "we were badly let down by the {}"),
    *("the {} smelled awful", "the {} was far too noisy", "the {} was a terrible mess"),
]
OTHERS = [
    *("where is the {}", "when is the {} cleaned", "is the {} on the second floor", "the {} was lovely"),
    *("we will be in the {} at six", "please send me a photo of the {}", "how big is the {}"),
]
PLACES = ["room", "pool", "lobby", "sauna", "restaurant", "gym", "terrace", "bar"]
OPENINGS = ["", "Hello, ", "Dear manager, "]


def messages(count=400):
    random = np.random.default_rng(0)
    gold = (random.random(count) < 0.4).astype(int)
    lines = [random.choice(COMPLAINTS if each else OTHERS).format(random.choice(PLACES)) for each in gold]
    return pd.DataFrame({"text": [random.choice(OPENINGS) + line for line in lines]}), gold


classifier = pipeline("text-classification", "distilbert/distilbert-base-uncased-finetuned-sst-2-english")


@batch_preprocessor("text", batch_size=32)
def negativity(texts):
    """The log-odds that each text is negative. They are stored, so a second run starts at once."""
    results = classifier(texts, batch_size=32, truncation=True, top_k=None, function_to_apply="none")
    logits = [{each["label"]: each["score"] for each in result} for result in results]
    return [each["NEGATIVE"] - each["POSITIVE"] for each in logits]


@soft_labeling_function(params={"sure": 0.0}, pre=[negativity])
def sentiment(x, sure):
    return COMPLAINT if x.negativity > sure else OTHER


df, gold = messages()
model = WARMLabelModel(lfs=[sentiment])
model.fit(df)
before = (model.votes()[:, 0] == gold).mean()
for _ in range(20):
    (row,) = model.query(1)
    model.teach({row: gold[row]})  # an expert would answer here
after = (model.votes()[:, 0] == gold).mean()

print(f"The rule's accuracy: {before:.1%} as written, and {after:.1%} after 20 simulated answers.\n")
print(model.changes()[["rule", "parameter", "before", "after"]].to_string(index=False))
