"""What a model file holds."""

from collections.abc import Hashable
from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np
from scipy import sparse

from warm_snorkel.model.active.interfaces import Estimate, Predictor, Refinement
from warm_snorkel.model.data.encoding import Encoder
from warm_snorkel.model.data.renumbering import Renumbering
from warm_snorkel.model.data.soft.scales import Scales
from warm_snorkel.model.data.sources.digests import Digest
from warm_snorkel.model.drift import Profile
from warm_snorkel.model.resume.answer_log import AnswerLog
from warm_snorkel.model.resume.fingerprints import RowFingerprints
from warm_snorkel.utils.arrays import Floats, Positions
from warm_snorkel.utils.serialization import saved_as


@saved_as("RuleLayout", param_indices="slots")
@dataclass(frozen=True)
class RuleLayout:
    label: int | None
    param_indices: tuple[tuple[str, int], ...]  # by parameter name
    digest: Digest | None = field(default=None, compare=False)
    renumbering: Renumbering | None = field(default=None, compare=False)


@saved_as("Summary")
@dataclass(frozen=True)
class Summary:
    """The results of an `Estimate`, without its pool."""

    predictor: Predictor
    refinement: Refinement
    joint_probs: sparse.csr_array
    class_balance: Floats
    votes_changed: Positions

    def __post_init__(self) -> None:
        if isinstance(joint := self.joint_probs, np.ndarray):  # in files before format 4
            object.__setattr__(self, "joint_probs", sparse.csr_array(joint.reshape(-1, joint.shape[2])))

    @classmethod
    def of(cls, estimate: Estimate) -> "Summary":
        return cls(*(getattr(estimate, name) for name in cls.__dataclass_fields__))


@saved_as("Record", answer_log="ledger", fingerprints="seal")
@dataclass(frozen=True)
class Record:
    model: str  # the class that saved it
    settings: dict[str, Any]  # its constructor's arguments, by attribute; the commands add their "job"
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
    classes: tuple[str, ...] | None = None
    descriptions: dict[str, str] = field(default_factory=dict)  # of the classes that have one
    id_column: str | None = None  # only the commands know it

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
