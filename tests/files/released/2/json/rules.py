from warm_snorkel import soft_labeling_function

classes = ["healthy", "disease"]


@soft_labeling_function(params={"years": 50})
def old(x, years):
    return 1 if x.age > years else 0


lfs = [old]
