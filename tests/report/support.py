import numpy as np
import pandas as pd

from warm_snorkel import SoftLabelingFunction, WARMLabelModel


def patients(count=300, share_ill=0.5):
    generator = np.random.default_rng(0)
    ill = pd.Series((generator.random(count) < share_ill).astype(int))
    table = pd.DataFrame({name: generator.normal(50 + 25 * ill, 8).round(1) for name in "abcd"})
    return table, ill


def above(name, column, limit, yes=1, no=0):
    return SoftLabelingFunction(
        name, lambda x, limit: yes if x[column] > limit else no, params={"limit": limit}
    )


def taught(lfs, table, answers, **settings):
    model = WARMLabelModel(lfs=lfs, **settings)
    model.fit(table)
    model.teach(answers)
    return model
