"""Refine a frequency band, a filter's cutoff and a peak distance on generated EEG-like windows."""

import numpy as np
import pandas as pd
from scipy import signal

from warm_snorkel import Param, WARMLabelModel, soft_labeling_function

ABSTAIN, BACKGROUND, SPINDLE, SPIKES = -1, 0, 1, 2
RATE, SECONDS, WINDOWS = 128, 4, 400
TRUE_BAND = 11, 16  # in Hz

# Each window holds noise and one rhythm, which is a spindle if it is in the band. Some hold spikes instead.
random = np.random.default_rng(0)
time = np.arange(RATE * SECONDS) / RATE
pitch = random.uniform(4, 22, WINDOWS)
has_spikes = random.random(WINDOWS) < 0.25
pitch[has_spikes] = random.uniform(2, 7, has_spikes.sum())
waves = signal.lfilter([1], [1, -0.8], random.normal(0, 4, (WINDOWS, len(time))))
waves += random.uniform(15, 40, (WINDOWS, 1)) * np.sin(2 * np.pi * pitch[:, None] * time)
for row in np.flatnonzero(has_spikes):
    waves[row, random.integers(20, 60) :: random.integers(60, 110)] += random.uniform(60, 90)
in_band = (TRUE_BAND[0] <= pitch) & (pitch < TRUE_BAND[1])
gold = np.where(has_spikes, SPIKES, np.where(in_band, SPINDLE, BACKGROUND))
df = pd.DataFrame({"wave": list(waves)})


# The edges only go into a mask, which is traced. The guess is the alpha band, which is wrong.
@soft_labeling_function(params={"low": 8.0, "high": 13.0, "share": 0.4})
def spindle(x, low, high, share):
    f, psd = signal.periodogram(x.wave, RATE, "hann")
    return SPINDLE if psd[(f >= low) & (f < high)].sum() / psd.sum() > share else ABSTAIN


# These go into SciPy, which cannot be traced, so they need bounds or choices.
@soft_labeling_function(
    params={"cutoff": Param(4, bounds=(2, 32)), "apart": Param(4, choices=[4, 32]), "height": 30.0}
)
def spikes(x, cutoff, apart, height):
    sharp = signal.sosfilt(signal.butter(4, cutoff, "highpass", fs=RATE, output="sos"), x.wave)
    peaks, _ = signal.find_peaks(sharp, distance=apart)
    return SPIKES if (sharp[peaks] > height).sum() >= 4 else ABSTAIN


def accuracy_of(lfs):
    """Of the rules alone, with background where neither votes."""
    votes = np.array([[lf(row) for lf in lfs] for row in df.itertuples()])
    return np.mean(np.maximum(votes.max(axis=1), BACKGROUND) == gold)


model = WARMLabelModel(cardinality=3, lfs=[spindle, spikes])
model.fit(df)
for _ in range(40):
    (row,) = model.query(1)
    model.teach({row: gold[row]})  # an expert would look at the window here
before, after = accuracy_of([spindle, spikes]), accuracy_of(model.lfs)
band = model.lfs[0].params["low"], model.lfs[0].params["high"]

print(f"Accuracy of the rules: {before:.1%} as written, {after:.1%} after 40 simulated answers.")
print(f"The band moved from 8-13 Hz to {band[0]:g}-{band[1]:g} Hz; the true one is 11-16 Hz.\n")
print(model.changes().to_string(index=False))
