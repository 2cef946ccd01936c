"""What a model file holds, and how its rules are matched with the caller's."""

import warnings
from collections.abc import Hashable
from dataclasses import dataclass, field, replace
from decimal import Decimal
from typing import Any

import numpy as np

from warm_snorkel.errors import WarmError, WarmWarning
from warm_snorkel.model.active.interfaces import Estimate, Predictor, Refinement
from warm_snorkel.model.data.encoding import Encoder
from warm_snorkel.model.data.origins import at_guesses, origins_in
from warm_snorkel.model.data.soft.scales import Scales
from warm_snorkel.model.drift import Profile
from warm_snorkel.model.resume.answer_log import AnswerLog
from warm_snorkel.model.resume.fingerprints import RowFingerprints
from warm_snorkel.model.resume.rule_digests import RuleDigest
from warm_snorkel.rules import ParameterSet, SoftLabelingFunction
from warm_snorkel.utils.arrays import Floats, Positions
from warm_snorkel.utils.serialization import saved_as


@saved_as("RuleLayout", param_indices="slots")
@dataclass(frozen=True)
class RuleLayout:
    label: int | None
    param_indices: tuple[tuple[str, int], ...]  # by parameter name
    digest: RuleDigest | None = field(default=None, compare=False)


@saved_as("Summary")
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


@saved_as("Record", answer_log="ledger", fingerprints="seal")
@dataclass(frozen=True)
class Record:
    model: str  # the class that saved it
    settings: dict[str, Any]  # its constructor's arguments, by attribute
    rules: dict[str, RuleLayout] | None
    encoder: Encoder
    summary: Summary
    mu_eps: float
    answer_log: AnswerLog
    fingerprints: RowFingerprints
    history: tuple[tuple[int, float, float], ...]
    options: dict[str, Any] | None = None  # those stated in `fit`
    order: Positions | None = None  # where each column of a bare matrix is among the model's rules
    profile: Profile | None = None
    offered: tuple[tuple[Hashable, str], ...] = ()  # questions that have no answer yet, with their origins

    def upgraded(self) -> "Record":
        """Fill in what version 1 of the format left out, as far as the rest tells it."""
        if self.options is not None:
            return self
        predictor = self.summary.predictor
        prior = getattr(predictor, "prior", getattr(predictor, "balance", np.ones(1)))
        is_stated = getattr(predictor, "prior_is_stated", np.ptp(prior) > 0)
        return replace(
            self,
            options={"class_balance": tuple(prior.tolist())} if is_stated else {},
            fingerprints=replace(self.fingerprints, rules=None if self.rules is None else tuple(self.rules)),
        )

    def with_parameters(self, initial: Floats) -> "Record":
        """Make a record of bare votes into one of rules whose parameters have not moved."""
        return replace(
            self,
            encoder=replace(self.encoder, scales=Scales.learn((), initial, 0)),
            summary=replace(self.summary, refinement=Refinement(initial, initial, initial)),
        )


def layout(parameters: ParameterSet) -> dict[str, RuleLayout]:
    memo: dict[bool, Any] = {}
    return {
        lf.name: RuleLayout(
            lf.label if isinstance(lf, SoftLabelingFunction) else None,
            tuple(parameters.named(rule)),
            RuleDigest.of(lf, memo),
        )
        for rule, lf in enumerate(parameters.lfs)
    }


def match_rules(record: Record, given: ParameterSet | None, check_rules: bool) -> ParameterSet | None:
    """The given rules in the saved order, starting from the saved values."""
    by_name = {} if given is None else {lf.name: lf for lf in given.refined(given.initial)}
    if record.rules is None:
        if given is not None and len(by_name) != (n_saved := len(record.summary.joint_probs)):
            raise WarmError(f"The file was fitted on {n_saved} rules, but this model has {len(by_name)}.")
        if given is None or record.order is None:
            return given
        return ParameterSet([given.snapshots[at] for at in np.argsort(record.order)])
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
        if check_rules and here.digest and there.digest and not here.digest.matches(there.digest):
            raise WarmError(
                f"Rule {name!r} was edited since the file was saved: its code, or a constant or resource "
                "that it uses, differs. The saved thresholds and weights are for the old rule. To keep the "
                "answers with the new one, call `load(path, check_rules=False)` and then `fit(df)`."
            )
    return ParameterSet(ordered.refined(_start(record, ordered, check_rules)))


def _start(record: Record, rules: ParameterSet, check_rules: bool) -> Floats:
    """The saved guesses. The rules may hold those, or values that were refined from them."""
    saved = record.encoder.scales.initial
    harmless = saved, record.summary.refinement.values
    held = rules.initial, at_guesses(rules, rules.initial, origins_in(rules))
    is_edited = ~np.any([np.isclose(a, b, rtol=1e-6, atol=0) for a in held for b in harmless], axis=0)
    for at in np.flatnonzero(is_edited):
        is_edited[at] = not _is_rounded(rules.initial[at], record.summary.refinement.values[at], saved[at])
    for rule, lf in enumerate(rules.lfs if check_rules else ()):
        if edited := [
            (name, param_index) for name, param_index in rules.named(rule) if is_edited[param_index]
        ]:
            name, param_index = edited[0]
            warnings.warn(
                f"Rule {lf.name!r} has {name}={rules.initial[param_index]:g}, but the saved model "
                f"started from {saved[param_index]:g} and goes on from there. "
                "To use the new guess, build a new model and teach "
                "it this one's `answers`.",
                WarmWarning,
                stacklevel=6,
            )
    return saved


def _is_rounded(held: float, refined: float, guess: float) -> bool:
    """Whether `held` is a value that moved, rounded up or down to two digits or more."""
    written = Decimal(f"{held:.12g}").normalize()
    last_place = written.adjusted() + 1 - max(len(written.as_tuple().digits), 2)
    return bool(refined != guess and abs(held - refined) < 10.0**last_place)


def _difference(here: RuleLayout, there: RuleLayout) -> str:
    if here.label != there.label:
        return f"it has label={here.label} here and label={there.label} there"
    ours, theirs = ([name for name, _ in each.param_indices] for each in (here, there))
    if ours != theirs:
        return f"its parameters are {ours[:10]} here and {theirs[:10]} there"
    return "its parameters are shared with other rules in another way"
