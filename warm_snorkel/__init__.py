"""Refine Snorkel labeling functions from a few expert answers."""

from importlib import import_module
from typing import TYPE_CHECKING, Any

from warm_snorkel.errors import DriftWarning, LimitError, RuleError, WarmError, WarmWarning

if TYPE_CHECKING:
    from warm_snorkel.errors import NotFittedError
    from warm_snorkel.estimator import WARMClassifier
    from warm_snorkel.label_model import WARMLabelModel
    from warm_snorkel.model.data.batch import batch_preprocessor
    from warm_snorkel.model.data.features.embedding import Embed
    from warm_snorkel.rules import (
        ColumnarLFApplier,
        Param,
        SoftLabelingFunction,
        column_labeling_function,
        soft_labeling_function,
    )
    from warm_snorkel.tags.model import WARMMultiLabelModel

__all__ = [
    "ColumnarLFApplier",
    "DriftWarning",
    "Embed",
    "LimitError",
    "NotFittedError",
    "Param",
    "RuleError",
    "SoftLabelingFunction",
    "WARMClassifier",
    "WARMLabelModel",
    "WARMMultiLabelModel",
    "WarmError",
    "WarmWarning",
    "batch_preprocessor",
    "column_labeling_function",
    "soft_labeling_function",
]

_MODULES = {
    "Embed": ".model.data.features.embedding",
    "NotFittedError": ".errors",
    "WARMClassifier": ".estimator",
    "WARMLabelModel": ".label_model",
    "WARMMultiLabelModel": ".tags.model",
    "batch_preprocessor": ".model.data.batch",
}


def __getattr__(name: str) -> Any:
    # Snorkel imports torch, which takes seconds; `warm --help` should not wait for it.
    if name not in __all__:
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    return getattr(import_module(_MODULES.get(name, ".rules"), __name__), name)


def __dir__() -> list[str]:
    return __all__
