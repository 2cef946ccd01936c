"""Snorkel's `fit` options, checked with the errors that its users know."""

import copy
from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass
from numbers import Real
from typing import Any, Self

import numpy as np
import pandas as pd
import torch
from snorkel.labeling.model.label_model import TrainConfig
from snorkel.utils.config_utils import merge_config

from warm_snorkel.errors import WarmError
from warm_snorkel.model.active.classes import as_ids, by_id
from warm_snorkel.model.active.decisions import Costs
from warm_snorkel.utils.arrays import Floats
from warm_snorkel.utils.names import listing
from warm_snorkel.utils.validation import checked_whole

OPTIMIZERS = ("sgd", "adam", "adamax")
SCHEDULERS = ("constant", "linear", "exponential", "step")


@dataclass(frozen=True)
class FitOptions:
    prior: Floats  # (classes,), summing to 1
    prior_is_stated: bool
    precision: Floats  # (rules,), from `prec_init`
    mu_eps: float
    seed: int
    training: dict[str, Any]  # for Snorkel's optimiser, where a method uses it
    progress_bar: bool = False
    costs: Costs = None  # as checked; `Estimate.costs` is the matrix
    descriptions: tuple[str, ...] | None = None  # of the classes, if they have names

    @classmethod
    def parse(
        cls,
        cardinality: int,
        n_rules: int,
        seed: int,
        stated: Mapping[str, Any],
        names: Sequence[str] | None,
    ) -> Self:
        """`stated` comes from `stated_options`. `precision` follows `names`, or else a matrix's columns."""
        options = {
            name: _plain(stated[name]) for name in stated if name not in ("class_balance", "prec_init")
        }
        shares = np.array(stated.get("class_balance", np.ones(cardinality)), float)
        try:
            config = merge_config(TrainConfig(seed=seed), options)
        except (AttributeError, TypeError, ValueError) as error:
            raise WarmError(f"{error}. The options are {', '.join(TrainConfig._fields)}.") from None
        _check_training(config)
        if config.mu_eps is not None and not (
            isinstance(config.mu_eps, Real) and 0 <= float(config.mu_eps) < 0.5
        ):
            raise WarmError(f"mu_eps must be at least 0 and below 0.5, not {config.mu_eps!r}.")
        return cls(
            prior=shares / shares.sum(),
            prior_is_stated="class_balance" in stated,
            precision=_precision(stated.get("prec_init", config.prec_init), n_rules, names),
            mu_eps=1e-6 if config.mu_eps is None else float(config.mu_eps),
            seed=checked_whole("seed", config.seed, least=0),
            training={name: getattr(config, name) for name in options if name != "seed"},
        )


def stated_options(
    cardinality: int,
    classes: Collection[str],
    names: Sequence[str] | None,
    Y_dev: Any,
    class_balance: Any,
    options: Mapping[str, Any],
) -> dict[str, Any]:
    """The options of one call to `fit`, as plain data that a later call or a model file can keep."""
    stated = {name: _plain(value) for name, value in options.items()}
    if Y_dev is not None or class_balance is not None:
        stated["class_balance"] = tuple(_shares(cardinality, classes, Y_dev, class_balance).tolist())
    if names is not None and "prec_init" in options:  # by name, since the rules may come in another order
        stated["prec_init"] = dict(
            zip(names, _precision(options["prec_init"], len(names), names).tolist(), strict=True)
        )
    return stated


def for_rules(stated: dict[str, Any], names: Sequence[str] | None) -> dict[str, Any]:
    """Earlier options, for other rules. A new rule gets the `prec_init` that all had, or else the default."""
    if (
        names is None
        or not isinstance(old := stated.get("prec_init"), dict)
        or not all(isinstance(key, str) for key in old)
    ):
        return stated
    usual = shared.pop() if len(shared := set(old.values())) == 1 else TrainConfig().prec_init
    return stated | {"prec_init": {name: old.get(name, usual) for name in names}}


def _plain(option: Any) -> Any:
    if hasattr(option, "_asdict"):
        option = option._asdict()
    if isinstance(option, Mapping | pd.Series):
        return {key: _plain(value) for key, value in option.items()}
    return option.detach().cpu().numpy().copy() if isinstance(option, torch.Tensor) else copy.copy(option)


def _by_key(name: str, given: Mapping[Any, Any] | pd.Series, keys: Sequence[Any], what: str) -> list[Any]:
    """Read a Series or mapping by its keys, never by their order."""
    values = dict(given.items())
    if len(given) != len(keys) or values.keys() != set(keys):
        raise WarmError(
            f"{name} is read by its index, which must hold each {what} once: {list(keys)[:10]}. "
            f"It holds {list(values)[:10]}. A list is read in order."
        )
    return [values[key] for key in keys]


def _check_training(config: TrainConfig) -> None:
    if config.optimizer not in OPTIMIZERS:
        raise WarmError(f"Unrecognized optimizer option '{config.optimizer}'. Use one of {OPTIMIZERS}.")
    if config.lr_scheduler not in SCHEDULERS:
        raise WarmError(f"Unrecognized lr scheduler option '{config.lr_scheduler}'. Use one of {SCHEDULERS}.")
    checked_whole("n_epochs", config.n_epochs, least=0)
    checked_whole("log_freq", config.log_freq, least=1)
    for name in ("lr", "l2"):
        value = np.asarray(getattr(config, name))
        if value.dtype.kind not in "iuf" or not (np.isfinite(value) & (value >= 0)).all():
            raise WarmError(f"{name} must be a number of at least 0, not {getattr(config, name)!r}.")
    for name in ("optimizer_config", "lr_scheduler_config"):
        if not isinstance(getattr(config, name), type(getattr(TrainConfig(), name))):
            raise WarmError(f"{name} must be a dict of settings, not {getattr(config, name)!r}.")
    if (schedule := config.lr_scheduler_config).warmup_steps < 0:
        raise WarmError("warmup_steps must be at least 0.")
    if schedule.warmup_steps and schedule.warmup_unit != "epochs":
        raise WarmError("LabelModel does not support any warmup_unit other than 'epochs'.")


def _numbers(name: str, given: Any) -> Floats:
    try:
        return np.array(given.tolist() if isinstance(given, torch.Tensor) else given, float)
    except (TypeError, ValueError):
        raise WarmError(f"{name} must be a list of numbers, not {given!r}.") from None


def _precision(prec_init: Any, n_rules: int, names: Sequence[str] | None) -> Floats:
    if isinstance(prec_init, Mapping | pd.Series):
        is_named = names is not None and any(key in names for key, _ in prec_init.items())
        prec_init = _by_key("prec_init", prec_init, names if names and is_named else range(n_rules), "rule")
    if not isinstance(prec_init, Real | list | tuple | np.ndarray | torch.Tensor):
        raise TypeError(f"prec_init is of type {type(prec_init)} which is not supported currently.")
    precision = _numbers("prec_init", prec_init)
    if precision.ndim and precision.shape != (n_rules,):
        raise WarmError(f"prec_init must have shape {n_rules}.")
    if not ((precision >= 0) & (precision <= 1)).all():
        raise WarmError(f"prec_init must lie between 0 and 1, not {prec_init!r}.")
    return precision * np.ones(n_rules)


def _shares(cardinality: int, classes: Collection[str], Y_dev: Any, class_balance: Any) -> Floats:
    shares: np.ndarray
    if isinstance(class_balance, Mapping | pd.Series):
        given = by_id(class_balance, classes, "class_balance")
        if lacking := [name for at, name in enumerate(classes) if at not in given]:
            raise WarmError(f"class_balance needs a share for each class, but lacks {listing(lacking)}.")
        class_balance = _by_key("class_balance", given, range(cardinality), "class")
    if class_balance is not None:
        shares = _numbers("class_balance", class_balance).ravel()
        if len(shares) != cardinality:
            raise WarmError(
                f"class_balance has {len(shares)} entries. "
                f"Does not match LabelModel cardinality {cardinality}."
            )
        if (shares == 0).any():
            raise WarmError(f"Class balance prior is 0 for class(es) {np.flatnonzero(shares == 0)}.")
        if not (np.isfinite(shares) & (shares > 0)).all():
            raise WarmError(f"class_balance must hold positive numbers, not {class_balance!r}.")
    else:
        # Snorkel only counts the sorted distinct labels, so a full set of any kind is taken.
        labels = np.asarray(list(Y_dev.values()) if isinstance(Y_dev, Mapping) else Y_dev, object).ravel()
        labels = np.array(as_ids(labels[pd.notna(labels)], classes, "Y_dev"))
        found, shares = np.unique(labels[labels != -1], return_counts=True)
        if np.isin(found, np.arange(cardinality)).all() and len(found) < cardinality:
            shares = np.array([np.count_nonzero(labels == each) + 1 for each in range(cardinality)])
        elif len(found) != cardinality:
            raise WarmError(
                f"Y_dev has {len(found)} class(es). Does not match LabelModel cardinality {cardinality}."
            )
    return shares
