"""Choose the feature columns, and keep gold labels out of them."""

from collections.abc import Hashable, Mapping, Sequence
from dataclasses import replace
from typing import Any

import pandas as pd

from warm_snorkel.errors import WarmError
from warm_snorkel.files.feature_columns import choose_features, named_features
from warm_snorkel.files.gold import GoldFinder
from warm_snorkel.files.parsing.sheet import warn
from warm_snorkel.files.settings import Settings
from warm_snorkel.model.data.features.coders import as_numbers
from warm_snorkel.model.data.features.embedding import DEFAULT_MODEL, Embed
from warm_snorkel.utils.names import find_column, fold, listing


class FeatureChoice:
    """`features` are as of the last `update`."""

    def __init__(
        self, table: pd.DataFrame, settings: Settings, classes: Sequence[str] | None, lfs: Sequence[Any]
    ) -> None:
        self.features: list[Any] | None = None
        self.giving_answers: list[str] = []
        self._settings, self._takes_all = settings, fold(settings.features) == "all"
        self._unfit = [name for name in table.columns if self._takes_all and _is_unfit(table[name])]
        self._columns = list(dict.fromkeys([*table.columns, *filter(None, [settings.gold])]))
        self._embedded = self._embeds()
        self._finder = GoldFinder(table, classes, lfs)

    @property
    def likely_gold(self) -> list[str]:
        """The columns to hide from the expert."""
        return self._finder.evident

    def _embeds(self) -> list[Embed]:
        settings, columns = self._settings, self._columns
        listed = settings.features if isinstance(settings.features, list) else []
        given = [] if settings.embed == "none" and "none" not in columns else settings.embed
        named = given if isinstance(given, list) else [given] if given in columns else named_features(given)
        model = settings.embed_model or DEFAULT_MODEL
        embeds = [each if isinstance(each, Embed) else Embed(each, model) for each in named]
        embeds += [each for each in listed if isinstance(each, Embed)]
        embeds = [
            replace(each, column=find_column(str(each.column), columns, "for --embed")) for each in embeds
        ]
        choose_features([each.column for each in embeds], columns, exclude=[settings.id, settings.gold])
        return embeds

    def update(self, answers: Mapping[Hashable, int]) -> list[str]:
        """Choose, given class ids by row. Returns what the user should be told."""
        settings, self.giving_answers = self._settings, self._finder.giving(answers)
        gold = [*self.likely_gold, *self.giving_answers]
        barred = [settings.id, settings.gold, *([*gold, *self._unfit] if self._takes_all else [])]
        names = choose_features(settings.features, self._columns, exclude=barred) or []
        embedded = {each.column: each for each in self._embedded}
        self.features = [embedded.pop(name, name) for name in names] + [*embedded.values()] or None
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

    def holds_for(self, answers: Mapping[Hashable, int]) -> bool:
        """Whether `update` would choose the same features."""
        return not self._takes_all or self._finder.giving(answers) == self.giving_answers


def _is_unfit(column: pd.Series) -> bool:
    """Whether it holds records, which may have gold labels in them, or lists that the model would refuse."""
    if not pd.api.types.infer_dtype(column).startswith(("mixed", "unknown")):
        return False
    try:
        return as_numbers(column) is None and any(isinstance(cell, dict) for cell in column)
    except WarmError:
        return True
