"""The settings of a job, which are given once and then kept with its answers."""

import json
from dataclasses import dataclass, fields, replace
from typing import Any, Self

from warm_snorkel.errors import WarmError


@dataclass(frozen=True)
class Settings:
    """One field for each option that the commands share, under the option's name. None means not given.

    >>> asked = Settings.from_text('{"features": "all", "seed": 1}')
    >>> Settings(seed=2).over(asked).to_text()
    '{"features": "all", "seed": 2}'
    """

    id: str | None = None
    features: str | None = None
    gold: str | None = None
    method: str | None = None
    seed: int | None = None

    def given(self) -> dict[str, Any]:
        """The fields that have a value."""
        values = {field.name: getattr(self, field.name) for field in fields(self)}
        return {name: value for name, value in values.items() if value is not None}

    def over(self, other: Self) -> Self:
        """These settings, with `other`'s wherever these are not given."""
        return replace(other, **self.given())

    def to_text(self) -> str:
        """One line of JSON."""
        return json.dumps(self.given(), ensure_ascii=False)

    @classmethod
    def from_text(cls, text: str) -> Self:
        """Undo `to_text`."""
        try:
            values = json.loads(text)
        except ValueError:
            values = None
        if not isinstance(values, dict):
            raise WarmError(f'{text[:60]!r} is not a record of settings, such as {{"features": "all"}}.')
        kinds = {field.name: field.type for field in fields(cls)}
        for name, value in values.items():
            if name not in kinds:
                raise WarmError(f"the setting {name!r} is unknown. The settings are {', '.join(kinds)}.")
            if not isinstance(value, kinds[name]):  # type: ignore[arg-type]
                raise WarmError(f"the setting {name!r} cannot be {value!r}.")
        return cls(**values)


DEFAULTS = Settings(features="none", method="bayes", seed=0)
