"""The rules and options of a job. `serve` records the options with the project, and later runs reuse them."""

import json
import logging
from dataclasses import dataclass, field, replace
from typing import Any, Self

from ls_backend.api.client import Studio
from ls_backend.api.labeling_config import offered_classes
from ls_backend.api.project_record import ASKED_UNTIL, read_record
from warm_snorkel import WarmError
from warm_snorkel.files import RulesFile
from warm_snorkel.files.settings import RECORDED, Settings
from warm_snorkel.frontend.classes import OTHERS, listed_classes, with_settings
from warm_snorkel.frontend.settings import settle
from warm_snorkel.frontend.votes import check_votes
from warm_snorkel.utils.names import fold, listing

log = logging.getLogger(__name__)


@dataclass(frozen=True)
class JobSettings:
    """`options` holds the flags, until `over` adds the rules file's settings and the `earlier` record."""

    rules: RulesFile
    options: Settings = field(default_factory=Settings)
    earlier: dict[str, Any] = field(default_factory=dict)
    flags: Settings = field(default_factory=Settings)  # what `options` held before `over`

    @property
    def asked_until(self) -> int:
        return self.earlier.get(ASKED_UNTIL, 0)

    def record(self) -> dict[str, Any]:
        """What to keep with the project. `instead_of` has the rules file's settings that a flag overrode."""
        written = self.rules.settings
        flags = {name: written.flag(name) for name in RECORDED if name in written.given()}
        overridden = {name: flag for name, flag in flags.items() if flag != self.options.flag(name)}
        own = {"blind": self.options.blind, "instead_of": overridden}
        own = {name: value for name, value in own.items() if value}
        return json.loads(self.options.to_text()) | own | {ASKED_UNTIL: self.asked_until}

    def of_project(self, studio: Studio, project: int) -> Self:
        """`over` the project's record, with the classes and the votes that this gives the rules."""
        settled = self.over(read_record(studio, project))
        options, listed = settled.options, listed_classes(settled.options.classes)
        check_votes(options)
        if OTHERS in listed and not self.rules.lfs:
            # The labeling config is the record of classes that nobody stated.
            offered = offered_classes(studio.field(project, "label_config"), options.tag)
            known = set(map(fold, offered))
            options = replace(options, classes=[*offered, *(n for n in listed if fold(n) not in known)])
        return replace(settled, rules=with_settings(self.rules, options))

    def over(self, record: dict[str, Any]) -> Self:
        """The flags, over the rules file's settings, over the `record`. It says what it did.

        A flag that `serve` was given goes on overriding a setting of the rules file until that is edited.
        """
        try:
            earlier = Settings.checked({name: record.get(name) for name in (*RECORDED, "rules")})
        except WarmError as error:
            raise WarmError(f"In the project's description, {error}") from None
        written, overridden = self.rules.settings, record.get("instead_of") or {}
        standing = {k: v for k, v in written.given().items() if overridden.get(k) != written.flag(k)}
        options, notes = settle(self.options, Settings(**standing), {"the project": earlier}, self.rules)
        if unused := sorted(written.given().keys() - standing.keys() - self.options.given().keys()):
            notes.append(f"The options that serve was given override the rules file's {listing(unused)}.")
        for note in notes:
            log.info("%s", note)
        return replace(self, options=options, earlier=record, flags=self.options)
