"""The rules and options of a job. `serve` records the options with the project, and later runs reuse them."""

import logging
import shlex
from dataclasses import dataclass, replace
from typing import Any, Self

from warm_snorkel.files import RulesFile

log = logging.getLogger(__name__)

FLAGS = {"features": "features", "method": "method", "id_column": "id", "gold": "gold", "tag": "tag"}
DEFAULTS = {"features": "none", "method": "bayes"}


@dataclass(frozen=True)
class JobSettings:
    """What the user asked for: the rules, and the options that shape the model. None means not given."""

    rules: RulesFile
    features: str | None = None
    method: str | None = None
    id_column: str | None = None
    gold: str | None = None
    tag: str | None = None

    def options(self) -> dict[str, str]:
        """The options that are given, by the names of their flags."""
        return {flag: value for name, flag in FLAGS.items() if (value := getattr(self, name)) is not None}

    def record(self, blind: bool) -> dict[str, Any]:
        """What to keep with the project."""
        return {"method": DEFAULTS["method"], **self.options(), **({"blind": True} if blind else {})}

    def over(self, recorded: dict[str, Any]) -> Self:
        """These settings, with the `recorded` options wherever none is given. It says what it did."""
        given = self.options()
        earlier = {flag: str(recorded[flag]) for flag in FLAGS.values() if flag in recorded}
        if reused := {flag: value for flag, value in earlier.items() if flag not in given}:
            log.info("As recorded with the project: %s.", _as_flags(reused))
        if recorded and (changed := {f: v for f, v in given.items() if earlier.get(f, DEFAULTS.get(f)) != v}):
            before = _as_flags({flag: earlier[flag] for flag in changed if flag in earlier})
            log.warning(
                "Using %s, but the project was last served %s.",
                _as_flags(changed),
                f"with {before}" if before else "without",
            )
        return replace(self, **{name: reused[flag] for name, flag in FLAGS.items() if flag in reused})  # type: ignore[arg-type]


def _as_flags(options: dict[str, str]) -> str:
    return " ".join(f"--{flag} {shlex.quote(value)}" for flag, value in options.items())
