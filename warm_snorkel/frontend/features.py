"""Choose the feature columns, and keep gold labels out of them as the answers come in."""

from collections.abc import Hashable, Mapping, Sequence
from typing import Any

import pandas as pd

from warm_snorkel.files.feature_columns import choose_features
from warm_snorkel.files.gold import GoldFinder
from warm_snorkel.files.parsing.sheet import warn
from warm_snorkel.files.settings import Settings
from warm_snorkel.utils.names import fold, listing


class FeatureChoice:
    """`features` and `likely_gold`, as of the last `update`. "all" leaves out the `unfit` columns too."""

    def __init__(
        self,
        table: pd.DataFrame,
        settings: Settings,
        classes: Sequence[str] | None,
        lfs: Sequence[Any],
        unfit: Sequence[str] = (),
    ) -> None:
        self.features: list[Any] | None = None
        self.likely_gold: list[str] = []
        self._settings, self._unfit = settings, unfit
        self._columns = list(dict.fromkeys([*table.columns, *filter(None, [settings.gold])]))
        self._finder = GoldFinder(table, classes, lfs=lfs)

    def update(self, answers: Mapping[Hashable, int]) -> list[str]:
        """Choose again, given class ids by row. Returns what the user should be told."""
        settings, before, was_gold = self._settings, self.features, self.likely_gold
        takes_all = fold(settings.features) == "all"
        self.likely_gold = self._finder.columns(answers)
        barred = [settings.id, settings.gold, *([*self.likely_gold, *self._unfit] if takes_all else [])]
        self.features = choose_features(settings.features, self._columns, exclude=barred)
        if named := [n for n in self.likely_gold if n in (self.features or ()) and n not in was_gold]:
            warn(
                f"--features names {listing(named)}, which may hold gold labels. If so, leave it out, "
                "or the labels will look better than they are."
            )
        if not takes_all or self.features == before:
            return []
        left_out = f"Left out of the features as likely gold labels: {listing(self.likely_gold)}."
        return [f"Features: {', '.join(self.features or ())}.", *([left_out] if self.likely_gold else [])]
