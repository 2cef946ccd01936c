from snorkel.labeling import labeling_function

from warm_snorkel import soft_labeling_function

tags = ["refund", "urgent", "angry"]


@labeling_function()
def money_back(x):
    return int("money" in x.text)


@soft_labeling_function(params={"hours": 30.0})
def waited_long(x, hours):
    return int(x.waited > hours)


@soft_labeling_function(params={"share": 0.3})
def shouts(x, share):
    return int(x.capitals > share)


lfs = {"refund": [money_back], "urgent": [waited_long], "angry": [shouts]}
