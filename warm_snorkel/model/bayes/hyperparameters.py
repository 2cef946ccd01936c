"""The two accounts of a user's rules that the default method weighs by the evidence.

The numbers are in log-odds or in units of the pool's spread. They were tuned on the benchmark's tuning sets.
"""

from dataclasses import dataclass


@dataclass(frozen=True)
class Belief:
    odds: float  # before any answer
    slip_rate: float  # the share of answers that are at random
    spread: float  # of the soft rules' summed log-odds over the pool, at most
    most_gain: float  # by which their weights may be raised to reach that
    ramp_share: float  # of a soft rule's weight that grows with the distance from its threshold
    recentred: float  # the share of the rules' mean vote that is blamed on wrong thresholds
    silence: float  # how far silence speaks against the classes that the rules vote for
    # Deviations:
    threshold_sd: float
    weight_sd: float  # relative
    ramp_sd: float  # relative to `weight_sd`
    offset_sd: float
    silence_sd: float
    feature_sd: float  # of all the features together; 0 leaves them out


# The rules are hints at a boundary that runs elsewhere.
HINTS = Belief(
    odds=1.0,
    slip_rate=0.025,
    spread=1.5,
    most_gain=1.3,
    ramp_share=0.45,
    recentred=0.47,
    silence=0.6,
    threshold_sd=0.65,
    weight_sd=0.75,
    ramp_sd=0.7,
    offset_sd=0.55,
    silence_sd=1.7,
    feature_sd=2.3,
)

# The rules are the whole truth, once their thresholds are right.
EXACT = Belief(
    odds=0.7,
    slip_rate=0.05,
    spread=4.5,
    most_gain=5.0,
    ramp_share=0.03,
    recentred=0.1,
    silence=1.2,
    threshold_sd=1.7,
    weight_sd=0.33,
    ramp_sd=0.1,
    offset_sd=0.35,
    silence_sd=0.7,
    feature_sd=0.0,
)
