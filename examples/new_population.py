"""Adapt rules to a new population. Children's hearts beat faster, so adult thresholds flag most of them.

The patients are generated, and the numbers are illustrations.
"""

import tempfile
from pathlib import Path

import numpy as np
import pandas as pd

from warm_snorkel import Param, WARMLabelModel, soft_labeling_function

ABSTAIN, STABLE, UNWELL = -1, 0, 1


def patients(count, *, pulse, breaths, pressure, seed):
    """Vital signs around the given resting values, and who is unwell."""
    random = np.random.default_rng(seed)
    unwell = random.random(count) < 0.3
    vitals = {
        "pulse": random.normal(pulse + 32 * unwell, 12),
        "breaths": random.normal(breaths + 8 * unwell, 3),
        "pressure": random.normal(pressure - 24 * unwell, 11),
    }
    return pd.DataFrame(vitals).round(), unwell.astype(int)


@soft_labeling_function(params={"limit": Param(95, bounds=(60, 200))})
def fast_pulse(x, limit):
    return UNWELL if x.pulse > limit else STABLE


@soft_labeling_function(params={"limit": 20})
def fast_breathing(x, limit):
    return UNWELL if x.breaths > limit else STABLE


@soft_labeling_function(params={"limit": 105})
def low_pressure(x, limit):
    return UNWELL if x.pressure < limit else ABSTAIN


lfs = [fast_pulse, fast_breathing, low_pressure]
adults, adults_gold = patients(2000, pulse=76, breaths=15, pressure=122, seed=0)
children, children_gold = patients(2000, pulse=105, breaths=24, pressure=100, seed=1)

at_home = WARMLabelModel(lfs=lfs)
at_home.fit(adults)
print(f"On adults:             {(at_home.predict(adults) == adults_gold).mean():.1%}")

model = WARMLabelModel(lfs=lfs)
model.fit(children)
before = (model.predict(children) == children_gold).mean()
print(f"On children:           {before:.1%}")
for _ in range(30):
    (row,) = model.query(1)
    model.teach({row: children_gold[row]})

# A saved model holds the refined values and no rows. It labels patients that it has never seen.
with tempfile.TemporaryDirectory() as folder:
    model.save(Path(folder) / "children.warm")
    restored = WARMLabelModel(lfs=lfs)
    restored.load(Path(folder) / "children.warm")
arrivals, arrivals_gold = patients(2000, pulse=105, breaths=24, pressure=100, seed=2)
after = (restored.predict(arrivals) == arrivals_gold).mean()
print(f"On new children, after 30 simulated answers: {after:.1%}\n")
print(model.changes().to_string(index=False))
