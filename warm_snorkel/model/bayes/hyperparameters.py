"""The main tuned numbers of the default method. `benchmarks/constants.py` ablates and refits them.

Weights, variances and spreads are in log-odds. The variances are only starting points: the evidence of the
answers moves them.
"""

from dataclasses import dataclass, replace


@dataclass(frozen=True)
class RulePrior:
    """What a model expects of the rules' weights."""

    spread: float  # of the soft rules' summed log-odds over the pool, at most
    max_gain: float  # by which their weights may be raised to reach that
    wide_share: float  # of a soft rule's weight, on its wide sigmoid
    recentring: float  # the share of the soft rules' mean vote that is blamed on wrong thresholds
    weight_sd: float  # relative to the weight
    wide_sd: float  # relative to `weight_sd`
    fixed_gain: float  # on a plain rule's weight in the vote
    fixed_sd: float  # of a plain rule's weight
    breadth_sd: float  # added to that, relative to the weight, for a rule as common as its class
    silence_sd: float  # of the weight on no rule voting
    offset_sd: float
    slip_rate: float  # the share of answers that are at random


@dataclass(frozen=True)
class Hyperparameters:
    # The weighted vote
    accuracy_sd: float = 0.25  # of a rule's accuracy above chance, around `prec_init`
    fitted_share: float = 0.6  # of a vote's weight; dependence between rules makes the fit extreme
    conflict_prior: float = 0.3
    unanswered_gain: float = 0.7  # on the self-trained logits, beside the vote
    vote_doubt: float = 0.33  # the chance that the rules mislead about a row, relative to their error rate
    trusted_answers: float = 20.0  # from which the class balance is known well enough to apply costs in full
    vote_odds: float = 10.0  # prior odds against the Gaussian process, at one answer

    # Names and other models
    name_weight: float = 1.5  # in a class's centre, in answers
    name_doubt: float = 0.7  # the chance that wholly vague names mislead about a row
    member_weight: float = 3.0  # of all its members together
    member_sharpness: float = 36.0  # logits for each unit of cosine, in choosing the members
    centre_sharpness: float = 12.5  # the same in the model
    evenness_share: float = 0.6  # how far the classes' sizes are pulled together
    named_linear: float = 0.06  # factors on the kernels' variances, in place of their growth
    named_radial: float = 0.6
    bias_sd: float = 1.2  # of a model's log-odds for each class
    confidence_share: float = 0.85  # the most that another model's probabilities are sure, on average

    # Exact rules
    exact: RulePrior = RulePrior(
        spread=4.5,
        max_gain=5.0,
        wide_share=0.03,
        recentring=0.1,
        weight_sd=0.33,
        wide_sd=0.1,
        fixed_gain=1.0,
        fixed_sd=0.6,
        breadth_sd=0.0,
        silence_sd=0.7,
        offset_sd=0.35,
        slip_rate=0.05,
    )
    exact_odds: float = 0.7
    threshold_sd: float = 1.7  # in normal scores

    # The Gaussian process: its mean
    hints: RulePrior = RulePrior(
        spread=2.0,
        max_gain=1.3,
        wide_share=0.4,
        recentring=0.7,
        weight_sd=0.88,
        wide_sd=0.7,
        fixed_gain=2.0,
        fixed_sd=0.68,
        breadth_sd=0.5,
        silence_sd=0.88,
        offset_sd=0.55,
        slip_rate=0.013,
    )
    gain_sd: float = 1.0  # of the factors on the rules' and the self-trained logits
    loss_sd: float = 0.4  # the same below 1: a few answers should not silence them
    ridge: float = 0.01  # of self-training, for each row
    pseudo_label_spread: float = 5.5
    vote_share: float = 0.65  # of the rules' logits, in the pseudo-labels
    rebalancing: float = 0.6
    table_spread: float = 2.3  # of the self-trained logits, by what they were trained on
    word_spread: float = 2.0
    vector_spread: float = 4.2

    # Its kernels' variances, for two classes
    table_variance: float = 1.8
    word_variance: float = 4.0
    vector_variance: float = 28.0
    wide_variance: float = 2.5  # the radial kernel at its three widths
    middle_variance: float = 4.0
    narrow_variance: float = 1.2
    linear_growth: float = 1.0  # the power of half the number of classes by which they grow
    radial_growth: float = 0.8
    variance_strength: float = 1.1  # in answers, of the variances' own prior
    relevance_strength: float = 0.4  # the precision of each coordinate's log relevance

    # Its probabilities
    moderation: float = 0.42  # how fast the posterior's variance flattens them
    sharpness: float = 0.75
    text_sharpness: float = 1.12  # with words or vectors, whose many directions overstate the variance
    left_out_share: float = 0.7  # the answers' say in the temperature; they also chose the kernel
    imbalance_gain: float = 0.5  # the log of the sharpening where one class has all the labels

    # Queries
    doubt_power: float = 0.4  # favours candidates whose own label is in doubt
    own_row_weight: float = 3.0  # of an answer's gain on its own row
    answer_information: float = 0.67  # relative to a sure answer's
    class_turn: int = 3  # every so many questions may look for a class, check a rule, or visit a region
    rule_turn: int = 5
    region_turn: int = 7
    min_unchecked: float = 0.02  # the share of the labels that a rule may carry for each answer on its rows
    min_coverage: float = 0.004  # the share of the pool that an exploring question must speak for


TUNED = Hyperparameters()
# For a tag whose name is evidence. That is on the scale of a rare class already.
FOR_TAGS = replace(
    TUNED,
    confidence_share=1.0,
    imbalance_gain=0.0,
    rebalancing=0.0,
    vector_spread=0.3,
    unanswered_gain=6.0,
    pseudo_label_spread=2.0,
    word_variance=20.0,
    moderation=0.25,
    bias_sd=0.7,
    gain_sd=1.5,
)
