"""Move a Snorkel script over: name the numbers that you guessed, and answer some questions."""

from sklearn.datasets import load_breast_cancer
from snorkel.labeling import PandasLFApplier, labeling_function
from snorkel.labeling.model import LabelModel

from warm_snorkel import WARMLabelModel, soft_labeling_function

ABSTAIN, MALIGNANT, BENIGN = -1, 0, 1
df, gold = load_breast_cancer(return_X_y=True, as_frame=True)


# The Snorkel script.
@labeling_function()
def large(x):
    return MALIGNANT if x["worst radius"] > 13 else BENIGN


@labeling_function()
def dented(x):
    return MALIGNANT if x["worst concave points"] > 0.08 else BENIGN


@labeling_function()
def even_texture(x):
    return BENIGN if x["worst texture"] < 19 else ABSTAIN


L = PandasLFApplier([large, dented, even_texture]).apply(df, progress_bar=False)
snorkel = LabelModel(cardinality=2, verbose=False)
snorkel.fit(L, seed=0, progress_bar=False)
before = (snorkel.predict(L) == gold).mean()


# The same script, with two of its rules made refinable. The third stays a plain Snorkel rule.
@soft_labeling_function(params={"radius": 13})
def large(x, radius):
    return MALIGNANT if x["worst radius"] > radius else BENIGN


@soft_labeling_function(params={"dents": 0.08})
def dented(x, dents):
    return MALIGNANT if x["worst concave points"] > dents else BENIGN


model = WARMLabelModel(cardinality=2, lfs=[large, dented, even_texture])
model.fit(df)
for _ in range(30):
    (row,) = model.query(1)
    model.teach({row: gold[row]})  # an expert would answer here
after = (model.predict(df) == gold).mean()

print(f"Accuracy: {before:.1%} with Snorkel, {after:.1%} after 30 simulated answers.\n")
print(model.changes().to_string(index=False))
