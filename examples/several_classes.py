"""Label three grape varieties in scikit-learn's wine data, asking five questions at a time."""

from sklearn.datasets import load_wine

from warm_snorkel import Param, WARMLabelModel, soft_labeling_function

ABSTAIN, BAROLO, GRIGNOLINO, BARBERA = -1, 0, 1, 2
wines, gold = load_wine(return_X_y=True, as_frame=True)

# One Param in two rules is refined as one value.
strong = Param(13.4, bounds=(11, 15))


@soft_labeling_function(params={"proline": 550, "strong": strong})
def rich(x, proline, strong):
    return BAROLO if x.proline > proline and x.alcohol > strong else ABSTAIN


@soft_labeling_function(params={"strong": strong})
def light(x, strong):
    return GRIGNOLINO if x.alcohol <= strong else ABSTAIN


# A rule may give several classes.
@soft_labeling_function(params={"few": 0.7, "pale": 5.5})
def flavanoids_and_colour(x, few, pale):
    if x.flavanoids < few:
        return BARBERA
    return GRIGNOLINO if x.color_intensity < pale else BAROLO


@soft_labeling_function(params={"hue": 0.65})
def purple(x, hue):
    return BARBERA if x.hue < hue else ABSTAIN


model = WARMLabelModel(3, lfs=[rich, light, flavanoids_and_colour, purple], features=list(wines.columns))
model.fit(wines)
before = (model.predict(wines) == gold).mean()
for _ in range(6):
    model.teach(gold[model.query(5)])
after = (model.predict(wines) == gold).mean()

print(f"Accuracy: {before:.1%} with no answers, {after:.1%} after 30 simulated answers.\n")
print(model.changes().to_string(index=False))
print("\nWhy the first wine got its label:")
print(model.explain(0).to_string(index=False))
