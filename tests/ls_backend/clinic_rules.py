"""A rules file for the tests, over the columns of `support.patients`."""

from warm_snorkel import soft_labeling_function

classes = ["healthy", "sick"]


@soft_labeling_function(params={"limit": 45.0})
def elderly(x, limit):
    return 1 if x.age > limit else 0


@soft_labeling_function(params={"limit": 150.0})
def high_pressure(x, limit):
    return 1 if x.pressure > limit else 0


@soft_labeling_function(params={"limit": 4.0})
def low_sugar(x, limit):
    return 0 if x.sugar < limit else -1


lfs = [elderly, high_pressure, low_sugar]
