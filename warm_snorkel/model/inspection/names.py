"""The rules, parameters and classes as the caller knows them: by name, and in the order given."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from warm_snorkel.errors import WarmError
from warm_snorkel.model.data.inputs import Reader


class NamedParameter(NamedTuple):
    rule: int  # the rule's number inside the model
    rule_name: str
    name: str
    param_index: int
    written: float


def named_rules(reader: Reader, n_rules: int) -> dict[int, str]:
    """Each rule's name, by its number inside the model."""
    return {
        rule: f"lf_{column}" if reader.parameters is None else reader.parameters.lfs[rule].name
        for column, rule in enumerate(reader.outward(np.arange(n_rules)).tolist())
    }


def named_parameters(reader: Reader) -> list[NamedParameter]:
    if (parameters := reader.parameters) is None:
        return []
    return [
        NamedParameter(rule, rule_name, name, index, float(parameters.initial[index]))
        for rule, rule_name in named_rules(reader, len(parameters.lfs)).items()
        for name, index in parameters.named(rule)
    ]


def class_names(classes: Sequence[str] | None, cardinality: int) -> list[str]:
    if classes is None:
        return [f"class {number}" for number in range(cardinality)]
    if isinstance(classes, str) or len(classes) != cardinality:
        raise WarmError(
            f"classes must list one name for each of the {cardinality} classes; it is {classes!r}."
        )
    return [str(name) for name in classes]
