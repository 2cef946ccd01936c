"""The rules and options of a job. `serve` records the options with the project, and later runs reuse them."""

import json
import logging
from dataclasses import dataclass, field, replace
from typing import Any, Self

from ls_backend.api.client import Studio
from ls_backend.api.project_record import ASKED_UNTIL, asked_until, recorded_options
from warm_snorkel import WarmError
from warm_snorkel.files import RulesFile
from warm_snorkel.files.settings import DEFAULTS, EXAMPLES, UNRECORDED, Settings
from warm_snorkel.frontend.settings import settle
from warm_snorkel.utils.names import listing

log = logging.getLogger(__name__)

MODEL_OPTIONS = [name for name in EXAMPLES if name not in UNRECORDED]


@dataclass(frozen=True)
class JobSettings:
    """`options` holds the flags, until `over` adds the settings of the rules file and of the project."""

    rules: RulesFile
    options: Settings = field(default_factory=Settings)
    tag: str | None = None
    asked_until: int = 0

    def record(self, blind: bool) -> dict[str, Any]:
        """What to keep with the project. `instead_of` has the rules file's settings that a flag overrode."""
        written = self.rules.settings
        overridden = {
            name: written.flag(name)
            for name in written.given()
            if name in MODEL_OPTIONS and written.flag(name) != self.options.flag(name)
        }
        own = {"tag": self.tag, "blind": blind, "instead_of": overridden}
        own = {name: value for name, value in own.items() if value}
        return json.loads(self.options.to_text()) | own | {ASKED_UNTIL: self.asked_until}

    def of_project(self, studio: Studio, project: int) -> Self:
        return replace(self.over(recorded_options(studio, project)), asked_until=asked_until(studio, project))

    def over(self, recorded: dict[str, Any]) -> Self:
        """The flags, over the rules file's settings, over the `recorded` ones. It says what it did.

        A flag that `serve` was given goes on overriding a setting of the rules file until that is edited.
        """
        try:
            earlier = Settings.checked({name: recorded[name] for name in MODEL_OPTIONS if name in recorded})
        except WarmError as error:
            raise WarmError(f"In the project's description, {error}") from None
        earlier = earlier.over(DEFAULTS) if recorded else earlier
        written, overridden = self.rules.settings, recorded.get("instead_of") or {}
        standing = {k: v for k, v in written.given().items() if overridden.get(k) != written.flag(k)}
        options, notes = settle(self.options, Settings(**standing), {"the project": earlier})
        if unused := sorted(written.given().keys() - standing.keys() - self.options.given().keys()):
            notes.append(f"The options that serve was given override the rules file's {listing(unused)}.")
        for note in notes:
            log.log(logging.WARNING if ", though " in note else logging.INFO, "%s", note)
        added = [name for name in options.given() if name in MODEL_OPTIONS and name not in recorded]
        if recorded and (flags := [options.flag(name) for name in added if name not in DEFAULTS.given()]):
            log.warning("Using %s, which the project was not asked with.", " ".join(flags))
        return replace(self, options=options, tag=self.tag or recorded.get("tag"))
