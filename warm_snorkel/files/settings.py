"""The settings of a task, which are given once: in the rules file, or as flags that are then recorded."""

import json
from collections.abc import Mapping
from dataclasses import dataclass, fields, replace
from typing import Any, Self

from warm_snorkel.errors import WarmError
from warm_snorkel.utils.names import did_you_mean, fold
from warm_snorkel.utils.validation import column_of

EXAMPLES = {
    "id": '"patient"',
    "votes": '["llm_label"]',
    "classes": '["ham", "spam"]',
    "merge": '{"old": "kept"}',
    "features": '["age", "chol"] or "all"',
    "gold": '"diagnosis"',
    "method": '"bayes"',
    "seed": "0",
    "embed": '["text"]',
    "embed_model": '"sentence-transformers/all-MiniLM-L6-v2"',
    "costs": '{"disease": 10} or "balanced"',
    "class_balance": '{"disease": 0.1} or [0.9, 0.1]',
    "tag": '"label"',
    "show": '["age", "chol"]',
    "image": '"photo"',
    "blind": "True",
    "encoding": '"cp1251"',
}
# Those that shape the model.
RECORDED = [name for name in EXAMPLES if name not in ("show", "image", "blind", "encoding")]


@dataclass(frozen=True)
class Settings:
    """One field for each option that the commands share, under the option's name. None means not given.

    A value is the flag's text, or the list or dict that a rules file holds.

    >>> asked = Settings.from_text('{"features": "all", "seed": 1}')
    >>> Settings(seed=2).over(asked).to_text()
    '{"features": "all", "seed": 2}'
    """

    id: str | None = None
    features: str | list | None = None
    gold: str | None = None
    method: str | None = None
    seed: int | None = None
    embed: str | list | None = None
    embed_model: str | None = None
    costs: str | dict | list | None = None
    class_balance: str | dict | list | None = None
    tag: str | None = None  # of a Label Studio project
    show: str | list | None = None
    image: str | None = None
    blind: bool | None = None
    encoding: str | None = None
    votes: str | list | None = None
    classes: str | list | dict | None = None
    merge: str | dict | None = None
    rules: str | None = None  # a rules file's name, recorded if the job would otherwise run without it

    def given(self) -> dict[str, Any]:
        """The fields that have a value."""
        return {name: value for name, value in vars(self).items() if value is not None}

    def over(self, other: Self) -> Self:
        """These settings, with `other`'s wherever these are not given."""
        return replace(other, **self.given())

    @property
    def listed_embeds(self) -> list[Any]:
        """The `Embed` objects, which only a rules file can give."""
        lists = [each for each in (self.embed, self.features) if isinstance(each, list)]
        return [each for listed in lists for each in listed if not isinstance(each, str)]

    @property
    def refines(self) -> bool:
        """Whether the method refines the rules, and so can inspect, audit and report on them."""
        return self.method in (None, "bayes", "paper")

    def require_refining(self, option: str) -> None:
        if not self.refines:
            raise WarmError(
                f"{option} needs a method that refines the rules, bayes or paper, not {self.method!r}."
            )

    def flag(self, name: str) -> str:
        """One setting as a command line would give it.

        >>> Settings(class_balance={"disease": 0.1}).flag("class_balance")
        '--class-balance disease=0.1'
        """
        value = getattr(self, name)
        value = list(value) if name == "classes" and isinstance(value, dict) else value
        items = [f"{key}={item}" for key, item in value.items()] if isinstance(value, dict) else value
        text = ",".join(str(column_of(item)) for item in items) if isinstance(items, list) else items
        return f"--{name.replace('_', '-')} {'none' if text is None else text}"

    def to_text(self) -> str:
        """One line of JSON, to record with the answers."""
        recorded = {name: value for name, value in self.given().items() if name in (*RECORDED, "rules")}
        return json.dumps(recorded, ensure_ascii=False, default=column_of)

    @classmethod
    def from_flags(cls, flags: Mapping[str, Any]) -> Self:
        """A flag that is repeated means the same as one with commas."""
        joined = {name: ",".join(given) or None for name, given in flags.items() if isinstance(given, list)}
        return cls(**{**flags, **joined})

    @classmethod
    def from_text(cls, text: str) -> Self:
        """Undo `to_text`."""
        try:
            values = json.loads(text)
        except ValueError:
            values = text
        return cls.checked(values)

    @classmethod
    def checked(cls, values: Any) -> Self:
        """The settings in a dict."""
        if not isinstance(values, Mapping):
            raise WarmError(f'settings must be a dict, such as {{"features": "all"}}, not {values!r:.60}.')
        kinds: dict[str, Any] = {field.name: field.type for field in fields(cls)}
        found = {}
        for key, written in values.items():
            name, value = fold(key).strip("-").replace("-", "_"), _plain(written)
            if name not in kinds:
                hint = did_you_mean(name, kinds) or f"The settings are {', '.join(EXAMPLES)}."
                raise WarmError(f"the setting {key!r} is unknown. {hint}")
            if not isinstance(value, kinds[name]) or not _is_valid(name, value):
                raise WarmError(
                    f"the setting {name!r} cannot be {written!r:.60}. Write, say, {EXAMPLES.get(name)}."
                )
            found[name] = value
        return cls(**found)


def named_features(option: str | list[Any] | None) -> list[str]:
    """The names in a comma-separated option, or in the list that a rules file gives for it."""
    if isinstance(option, list):
        return [column_of(each) for each in option]
    return [name.strip() for name in (option or "").split(",") if name.strip()]


def _plain(value: Any) -> Any:
    """With Python's own lists, dicts and numbers in place of tuples and NumPy's or pandas' types."""
    if hasattr(value, "items"):
        return {_plain(key): _plain(item) for key, item in value.items()}
    if hasattr(value, "tolist"):
        return value.tolist()
    return [*map(_plain, value)] if isinstance(value, list | tuple) else value


def _is_valid(name: str, value: Any) -> bool:
    if name == "seed" and value is not None:
        return not isinstance(value, bool) and 0 <= value < 2**32
    if name in ("features", "embed") and isinstance(value, list):
        return all(isinstance(column_of(item), str) for item in value)
    if name in ("show", "votes") and isinstance(value, list):
        return all(isinstance(item, str) for item in value)
    return True


DEFAULTS = Settings(features="none", method="bayes", seed=0)
