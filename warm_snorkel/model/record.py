"""What a model file holds, and how its rules are matched with the caller's."""

from dataclasses import dataclass, replace
from typing import Any

from warm_snorkel.errors import WarmError
from warm_snorkel.model.arrays import Floats, Positions
from warm_snorkel.model.features import FeatureCoder, NumberCoder, TokenCoder
from warm_snorkel.model.ledger import Ledger
from warm_snorkel.model.method import Estimate, Predictor, Refinement
from warm_snorkel.model.ranks import RankScale
from warm_snorkel.model.rows import Encoder
from warm_snorkel.model.seal import Seal
from warm_snorkel.model.softening import Scales
from warm_snorkel.rules import ParameterSet, SoftLabelingFunction


@dataclass(frozen=True)
class RuleLayout:
    label: int | None
    slots: tuple[tuple[str, int], ...]  # by parameter name


@dataclass(frozen=True)
class Summary:
    """The results of an `Estimate`, without its pool."""

    predictor: Predictor
    refinement: Refinement
    joint_probs: Floats
    class_balance: Floats
    votes_changed: Positions

    @classmethod
    def of(cls, estimate: Estimate) -> "Summary":
        return cls(*(getattr(estimate, name) for name in cls.__dataclass_fields__))


@dataclass(frozen=True)
class Record:
    model: str  # the class that saved it
    settings: dict[str, Any]  # its constructor's arguments, by attribute
    rules: dict[str, RuleLayout] | None
    encoder: Encoder
    summary: Summary
    mu_eps: float
    ledger: Ledger
    seal: Seal
    history: tuple[tuple[int, float, float], ...]

    def with_parameters(self, initial: Floats) -> "Record":
        """Make a record of bare votes into one of rules whose parameters have not moved."""
        return replace(
            self,
            encoder=replace(self.encoder, scales=Scales.learn((), initial, 0)),
            summary=replace(self.summary, refinement=Refinement(initial, initial, initial)),
        )


RECORD_CLASSES = (
    *(Record, RuleLayout, Summary, Refinement, Ledger, Seal),
    *(Encoder, Scales, RankScale, FeatureCoder, NumberCoder, TokenCoder),
)


def layout(parameters: ParameterSet) -> dict[str, RuleLayout]:
    return {
        lf.name: RuleLayout(
            lf.label if isinstance(lf, SoftLabelingFunction) else None, tuple(parameters.named(rule))
        )
        for rule, lf in enumerate(parameters.lfs)
    }


def match_rules(record: Record, given: ParameterSet | None) -> ParameterSet | None:
    """The given rules in the saved order, starting from the saved values."""
    by_name = {} if given is None else {lf.name: lf for lf in given.refined(given.initial)}
    if record.rules is None:
        if given is not None and len(by_name) != (n_saved := len(record.summary.joint_probs)):
            raise WarmError(f"The file was fitted on {n_saved} rules, but this model has {len(by_name)}.")
        return given
    if by_name.keys() != record.rules.keys():
        missing = [name for name in record.rules if name not in by_name]
        extra = [name for name in by_name if name not in record.rules]
        raise WarmError(
            f"The rules do not match the file's. Only in the file: {missing}. Only in `lfs`: {extra}. "
            "Build the model with the rules that it was saved with."
        )
    ordered = ParameterSet([by_name[name] for name in record.rules])
    for name, here in layout(ordered).items():
        if here != (there := record.rules[name]):
            raise WarmError(
                f"Rule {name!r} does not match the file's: {_difference(here, there)}. "
                "Build the model with the rules that it was saved with."
            )
    return ParameterSet(ordered.refined(record.encoder.scales.initial))


def _difference(here: RuleLayout, there: RuleLayout) -> str:
    if here.label != there.label:
        return f"it has label={here.label} here and label={there.label} there"
    ours, theirs = ([name for name, _ in each.slots] for each in (here, there))
    if ours != theirs:
        return f"its parameters are {ours[:10]} here and {theirs[:10]} there"
    return "its parameters are shared with other rules in another way"
