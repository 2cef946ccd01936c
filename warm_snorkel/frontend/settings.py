"""Decide a task's settings from the flags and from what its answers were asked with."""

from collections.abc import Mapping
from dataclasses import replace

from warm_snorkel.files.parsing.sheet import warn
from warm_snorkel.files.settings import DEFAULTS, Settings
from warm_snorkel.utils.names import fold

FEATURELESS_METHODS = ("active-weasul", "nashaat")


def settle(flags: Settings, asked_with: Mapping[str, Settings]) -> tuple[Settings, list[str]]:
    """The flags, over the settings of each source of answers; and notes on what is reused or overridden."""
    recorded, notes = Settings(), []
    source: dict[str, str] = {}
    for path, own in asked_with.items():
        for name, value in own.given().items():
            if (other := getattr(recorded, name)) not in (None, value) and getattr(flags, name) is None:
                warn(
                    f"{source[name]} was asked with --{name} {other}, but {path} with --{name} {value}, "
                    f"which is used. To choose, give --{name}."
                )
            source[name] = path
        recorded = own.over(recorded)
    if flags.features is None and fold(flags.method) in FEATURELESS_METHODS:
        flags = replace(flags, features=DEFAULTS.features)
    for name, value in recorded.given().items():
        if (flag := getattr(flags, name)) is None and value != getattr(DEFAULTS, name):
            notes.append(f"Using --{name} {value}, as {source[name]} was asked with.")
        elif flag is not None and fold(flag) != fold(value):
            notes.append(f"Using --{name} {flag}, though {source[name]} was asked with --{name} {value}.")
    return flags.over(recorded).over(DEFAULTS), notes
