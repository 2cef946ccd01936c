"""Choose the feature columns, and keep gold labels out of them."""

import os
from collections.abc import Hashable, Mapping, Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any

import pandas as pd

from warm_snorkel.errors import WarmError
from warm_snorkel.files.gold import GoldFinder
from warm_snorkel.files.parsing.sheet import UNNAMED, warn
from warm_snorkel.files.settings import Settings, named_features
from warm_snorkel.model.data.features.coders import as_numbers
from warm_snorkel.model.data.features.embedding import DEFAULT_MODEL, Embed
from warm_snorkel.utils.images import image_path
from warm_snorkel.utils.names import find_column, fold, listing, matching


class FeatureChoice:
    """`features` are as of the last `update`."""

    def __init__(
        self,
        table: pd.DataFrame,
        settings: Settings,
        classes: Sequence[str] | None,
        lfs: Sequence[Any],
        votes: Sequence[str] = (),
    ) -> None:
        self.features: list[Any] | None = None
        self.giving_answers: list[str] = []
        self._settings, self._takes_all = settings, fold(settings.features) == "all"
        self._unfit = [name for name in table.columns if self._takes_all and _is_unfit(table[name])]
        self._columns = list(dict.fromkeys([*table.columns, *filter(None, [settings.gold])]))
        self._finder = GoldFinder(table, classes, lfs, votes)
        self._votes = votes
        self._embedded: dict[str, Embed] = {}
        listed = [each for each in self._items(settings.features) if isinstance(each, Embed)]
        for each in [*self._items(settings.embed), *listed]:
            embed = each if isinstance(each, Embed) else Embed(each, settings.embed_model or DEFAULT_MODEL)
            column = self._usable(str(embed.column), "for --embed")
            self._embedded[column] = replace(embed, column=column)

    @property
    def likely_gold(self) -> list[str]:
        """The columns to hide from the expert."""
        return self._finder.evident

    def update(self, answers: Mapping[Hashable, Any]) -> list[str]:
        """Choose, given class ids by row. Returns what the user should be told."""
        settings, self.giving_answers = self._settings, self._finder.giving(answers)
        option, gold = settings.features, [*self.likely_gold, *self.giving_answers]
        if self._takes_all:
            unwanted = (settings.id, settings.gold, *gold, *self._unfit, *self._votes)
            barred = {fold(name) for name in unwanted if name}
            names = [n for n in self._columns if fold(n) not in barred and not n.startswith(UNNAMED)]
        else:
            names = [self._usable(name, "for --features") for name in named_features(self._items(option))]
        if not names and option not in (None, [], "none"):
            raise WarmError(f"--features {option!r} leaves no column. Name some, as in --features age,chol.")
        self.features = [*({name: name for name in names} | self._embedded).values()] or None
        if named := [name for name in gold if name in names]:
            warn(
                f"--features names {listing(named)}, which may hold gold labels. If so, leave it out, "
                "or the labels will look better than they are."
            )
        if not self._takes_all:
            return []
        left_out = {"likely gold labels": gold, "records or lists of unequal lengths": self._unfit}
        notes = [
            f"Left out of the features as {why}: {listing(own)}." for why, own in left_out.items() if own
        ]
        return [f"Features: {', '.join(names)}.", *notes]

    def holds_for(self, answers: Mapping[Hashable, Any]) -> bool:
        """Whether `update` would choose the same features."""
        return not self._takes_all or self._finder.giving(answers) == self.giving_answers

    def _items(self, option: str | list[Any] | None) -> list[Any]:
        """A column's own name may hold a comma, or be "none"."""
        if isinstance(option, list):
            return option
        if option in self._columns:
            return [option]
        return [] if option == "none" else named_features(option)

    def _usable(self, name: str, purpose: str) -> str:
        name = find_column(name, self._columns, purpose)
        if fold(name) in (fold(each) for each in (self._settings.id, self._settings.gold) if each):
            raise WarmError(f"Column {name!r} holds the ids or the gold labels, so it cannot be a feature.")
        return name


def with_image_paths(table: pd.DataFrame, settings: Settings, folder: Path) -> pd.DataFrame:
    """`table`, with the paths of the images that a named model embeds taken from `folder`."""

    def located(cell: Any) -> Any:
        is_there = isinstance(cell, str) and os.path.isfile(path := image_path(cell, folder))
        return str(path) if is_there else cell

    if folder == Path():
        return table
    embeds = settings.embed if isinstance(settings.embed, list) else named_features(settings.embed)
    names = [each for each in embeds if isinstance(each, str)]
    names += [str(each.column) for each in settings.listed_embeds if not callable(each.model)]
    columns = {column for name in names for column in matching(name, table.columns)}
    return table.assign(**{column: table[column].map(located) for column in columns}) if columns else table


def _is_unfit(column: pd.Series) -> bool:
    """Whether it holds records, which may have gold labels in them, or lists that the model would refuse."""
    if not pd.api.types.infer_dtype(column).startswith(("mixed", "unknown")):
        return False
    try:
        return as_numbers(column) is None and any(isinstance(cell, dict) for cell in column)
    except WarmError:
        return True
