"""Decide a task's settings, and turn them into a model."""

import re
from collections.abc import Mapping
from dataclasses import replace
from typing import Any

import numpy as np

from warm_snorkel.errors import WarmError
from warm_snorkel.files.parsing.sheet import warn
from warm_snorkel.files.rules_file import RulesFile
from warm_snorkel.files.settings import DEFAULTS, RECORDED, Settings
from warm_snorkel.frontend.classes import OTHERS, added_to, listed_classes, vote_columns
from warm_snorkel.methods import querying_model
from warm_snorkel.tags.model import WARMMultiLabelModel
from warm_snorkel.utils.names import fold, shortened

FEATURELESS_METHODS = ("paper", "active-weasul", "nashaat")
NOT_WITH_TAGS = ("method", "class_balance")
MAX_FLAG_LENGTH = 200  # in a note
PAIR = re.compile(r"(.+?)[=:]\s*([^,;=:]+)(?:[,;]|$)")


def settle(
    flags: Settings, written: Settings, asked_with: Mapping[str, Settings], rules: RulesFile
) -> tuple[Settings, list[str]]:
    """The flags, over the `written` settings of the `rules` file, over those of each source of answers.

    The notes say which of the answers' settings are reused, and which are overridden.
    """
    if fold(flags.method) in FEATURELESS_METHODS:
        embeds = any(each.embed for each in (written, *asked_with.values()))
        flags = flags.over(Settings(features="none", embed="none" if embeds else None))
    recorded, source = _recorded(asked_with, flags.over(written), rules)
    flags = added_to(flags, written.over(Settings(classes=rules.classes)).over(recorded))
    stated, notes = flags.over(written), []
    for name in RECORDED if source else ():
        now, before = (shortened(each.flag(name), MAX_FLAG_LENGTH) for each in (stated, recorded))
        where = source.get(name) or [*source.values()][-1]
        is_overridden = fold(stated.flag(name)) != fold(recorded.flag(name))
        if name not in stated.given():
            if recorded.flag(name) != DEFAULTS.flag(name):
                notes.append(f"Using {before}, as {where} was asked with.")
        elif is_overridden and not (name == "classes" and rules.classes):
            origin = "" if name in flags.given() else " from the rules file"
            notes.append(f"Using {now}{origin}, though {where} was asked with {before}.")
    settled = stated.over(recorded)
    return _with_source_of_classes(replace(settled, method=fold(settled.method)), stated, rules), notes


def _recorded(
    asked_with: Mapping[str, Settings], stated: Settings, rules: RulesFile
) -> tuple[Settings, dict[str, str]]:
    """The later sources' settings over the earlier ones', and the source of each."""
    recorded = DEFAULTS
    source: dict[str, str] = {}
    for path, own in asked_with.items():
        own = replace(own, classes=None) if rules.classes else own
        for name in (name for name in RECORDED if name in own.given()):
            if name in source and recorded.flag(name) != own.flag(name) and name not in stated.given():
                warn(
                    f"{source[name]} was asked with {recorded.flag(name)}, but {path} with {own.flag(name)}, "
                    "which is used. To choose, give the flag."
                )
            source[name] = path
        recorded = own.over(recorded)
    return recorded, source


def _with_source_of_classes(settings: Settings, stated: Settings, rules: RulesFile) -> Settings:
    """Raise if the rules file seems forgotten. With nothing else to name the classes, the votes do."""
    if rules.path is None and settings.rules:
        asked = f"The answers were asked with the rules in {settings.rules}."
        if not (stated.votes or stated.classes):
            raise WarmError(f"{asked} Give --rules, or to go on without them, --votes COL or --classes A,B.")
        warn(f"{asked} Without --rules, those are left out.")
    if not rules.lfs and not listed_classes(settings.classes) and not rules.has_tags:
        if not vote_columns(settings):
            raise WarmError("Give --rules FILE, or --votes COL, or --classes A,B with --embed or --features.")
        settings = replace(settings, classes=[OTHERS])
    is_forgettable = (rules.lfs or settings.listed_embeds) and (settings.votes or settings.classes)
    return replace(settings, rules=rules.file_name if is_forgettable else None)


def new_model(settings: Settings, rules: RulesFile, cardinality: int, features: list[Any] | None) -> Any:
    """An unfitted model. Give `fit_options` to its `fit`."""
    for name in NOT_WITH_TAGS:
        if rules.has_tags and getattr(settings, name) not in (None, "none", "bayes"):
            raise WarmError(f"{settings.flag(name)} does not go with the tags in {rules.file_name}.")
    costs = settings.costs
    if fold(costs) == "balanced":
        costs = "balanced"
    elif not isinstance(costs, list):
        costs = _by_class(costs, settings.flag("costs"), rules, cardinality, "CLASS=10 or balanced")
    if not rules.lfs and not features:
        raise WarmError("With no rules and no --votes, the model needs --embed COL or --features A,B.")
    method, seed = settings.method or "bayes", settings.seed or 0
    described = rules.described
    if rules.rule_tags is not None:
        tags, tagged = list(described), list(zip(rules.rule_tags, rules.lfs, strict=True))
        by_tag = {tag: [lf for own, lf in tagged if own == tag] for tag in tags}
        dearer: Any = {tags[at]: cost for at, cost in costs.items()} if isinstance(costs, dict) else costs
        return WARMMultiLabelModel(described, lfs=by_tag, features=features, costs=dearer, seed=seed)
    classes = None if all(map(str.isdigit, described)) else described  # a number says nothing of its class
    return querying_model(
        method, cardinality, classes=classes, lfs=rules.voting_lfs, features=features, seed=seed, costs=costs
    )


def fit_options(settings: Settings, rules: RulesFile, cardinality: int) -> dict[str, Any]:
    """`class_balance`, if it is given. Classes that it leaves out share the rest equally."""
    given, flag = settings.class_balance, settings.flag("class_balance")
    if fold(given) == "balanced":
        given = [1] * cardinality
    elif isinstance(given, str) and fold(given) != "none" and not PAIR.match(given):
        given = re.split("[,;]", given.strip("[]"))
    if isinstance(given, list):
        if len(given) != cardinality:
            raise WarmError(
                f"{flag} needs a share for each of the {cardinality} classes. "
                f"Or name the class, as in {rules.class_names(cardinality)[-1]}=0.1."
            )
        given = dict(zip(rules.class_names(cardinality), given, strict=True))
    named = _by_class(given, flag, rules, cardinality, "CLASS=0.1")
    if named is None:
        return {}
    rest = (1 - sum(named.values())) / max(1, cardinality - len(named))
    if len(named) < cardinality and rest <= 0:
        raise WarmError(f"{flag} leaves nothing for the other classes. Write a tenth as 0.1 or 10%.")
    shares = np.array([named.get(class_id, rest) for class_id in range(cardinality)])
    return {"class_balance": (shares / shares.sum()).tolist()}


def _by_class(
    given: Any, flag: str, rules: RulesFile, cardinality: int, form: str
) -> dict[int, float] | None:
    """Positive numbers by class id, from "disease=10,flu=2" or a dict."""
    if given is None or given == {} or fold(given) == "none":
        return None
    try:
        if isinstance(given, str) and (not given or PAIR.sub("", given).strip()):
            raise WarmError(f"write it as {form}, with commas between classes.")
        pairs = PAIR.findall(given) if isinstance(given, str) else list(given.items())
        found = {rules.class_id(key, cardinality): _positive(number) for key, number in pairs}
        if len(found) < len(pairs):
            raise WarmError("a class is named twice.")
    except WarmError as error:
        raise WarmError(f"In {flag}, {error}") from None
    return found


def _positive(value: Any) -> float:
    text = str(value).strip()
    try:
        number = float(text.removesuffix("%")) / (100 if text.endswith("%") else 1)
    except ValueError:
        number = np.nan
    if not 0 < number < np.inf:
        raise WarmError(f"{text!r} is not a number above 0.")
    return number
