"""The other published methods: label models with `WARMLabelModel`'s calls, and rule discovery."""

from collections.abc import Hashable, Iterable, Sequence
from importlib import import_module
from typing import TYPE_CHECKING, Any

from warm_snorkel.errors import WarmError
from warm_snorkel.proposals.words import has_word

if TYPE_CHECKING:
    from snorkel.labeling import LabelingFunction

    from warm_snorkel.methods.covariance.active_weasul import ActiveWeaSuL
    from warm_snorkel.methods.covariance.nashaat import Nashaat
    from warm_snorkel.methods.discovery.iws import IWS
    from warm_snorkel.methods.discovery.snuba import Snuba
    from warm_snorkel.methods.neural.astra import ASTRA
    from warm_snorkel.methods.neural.weasel import WeaSEL
    from warm_snorkel.model import ActiveLabelModel
    from warm_snorkel.proposals.candidate import Candidate

__all__ = [
    "ASTRA",
    "IWS",
    "QUERYING_METHODS",
    "ActiveWeaSuL",
    "Candidate",
    "Nashaat",
    "Snuba",
    "WeaSEL",
    "has_word",
    "querying_model",
]

_MODULES = {
    "ActiveWeaSuL": "covariance.active_weasul",
    "Nashaat": "covariance.nashaat",
    "ASTRA": "neural.astra",
    "WeaSEL": "neural.weasel",
    "Snuba": "discovery.snuba",
    "IWS": "discovery.iws",
    "Candidate": ".proposals.candidate",
}
_PEERS = {"active-weasul": "ActiveWeaSuL", "nashaat": "Nashaat", "astra": "ASTRA"}

QUERYING_METHODS = ("bayes", "paper", *_PEERS)


def querying_model(
    name: str,
    cardinality: int,
    *,
    classes: Iterable[str] | None = None,
    lfs: "Sequence[LabelingFunction] | None",
    features: Iterable[Hashable] | None = None,
    costs: Any = None,
    seed: int = 0,
) -> "ActiveLabelModel":
    """Build the model that one of `QUERYING_METHODS` names."""
    if name not in QUERYING_METHODS:
        raise WarmError(f"The method {name!r} is unknown. Use one of: {', '.join(QUERYING_METHODS)}.")
    settings = {"classes": classes, "lfs": lfs, "features": features, "costs": costs, "seed": seed}
    if name in _PEERS:
        return __getattr__(_PEERS[name])(cardinality, **settings)
    from warm_snorkel.label_model import WARMLabelModel

    return WARMLabelModel(cardinality, method=name, **settings)


def __getattr__(name: str) -> Any:
    # The methods import torch, which `--help` should not wait for.
    if name not in _MODULES:
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    return getattr(import_module(f".{_MODULES[name]}", __name__), name)


def __dir__() -> list[str]:
    return __all__
