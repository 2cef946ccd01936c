"""A labelling task, read and checked: the table, the rules, the settings and the answers files."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from warm_snorkel.errors import WarmError
from warm_snorkel.files import Answers, AnswersFile, RulesFile, load_rules
from warm_snorkel.files.answers.lines import recorded_settings
from warm_snorkel.files.answers.merging import merge_answers
from warm_snorkel.files.answers.rows import id_column_of, row_number_name
from warm_snorkel.files.parsing.footers import without_footers
from warm_snorkel.files.parsing.opening import Sheet, read_sheet
from warm_snorkel.files.settings import DEFAULTS, Settings
from warm_snorkel.files.tables import typed_table
from warm_snorkel.frontend.features import FeatureChoice
from warm_snorkel.frontend.settings import settle
from warm_snorkel.utils.names import find_column, matching


@dataclass
class Task:
    """`table` is indexed by id, or by row number if there are no ids. It lacks the `--gold` column."""

    table: pd.DataFrame
    rules: RulesFile
    settings: Settings
    whole_table: pd.DataFrame
    sheet: Sheet
    answers_paths: Sequence[Path]
    notes: list[str]  # on where the settings came from

    @cached_property
    def columns(self) -> FeatureChoice:
        return FeatureChoice(self.table, self.settings, self.rules.classes, self.rules.lfs)

    @property
    def hidden(self) -> list[str]:
        """The id, and the columns that seem to hold gold labels."""
        return [*matching(self.settings.id or "", self.table.columns), *self.columns.likely_gold]

    @cached_property
    def cardinality(self) -> int:
        return self.rules.cardinality(self.table)

    @property
    def class_names(self) -> list[str]:
        return self.rules.class_names(self.cardinality)

    @property
    def key_name(self) -> str:
        """The heading under which files name the rows."""
        return self.settings.id or row_number_name(self.whole_table.columns)

    @cached_property
    def answers_files(self) -> list[AnswersFile]:
        about = (self.whole_table, self.settings.id, self.rules, self.cardinality, self.settings, self.sheet)
        return [AnswersFile(path, *about) for path in self.answers_paths]

    def answers_by_file(self) -> dict[Path, Answers]:
        """What each file holds now. The one that `warm ask` is about to make holds nothing."""
        return {file.path: file.read() for file in self.answers_files if file.path.exists()}

    def answers(self) -> Answers:
        """The answers of all the files."""
        return merge_answers(self.answers_by_file())

    def model(self) -> Any:
        """A new, unfitted model."""
        from warm_snorkel.methods import querying_model

        method, seed, features = str(self.settings.method), self.settings.seed or 0, self.columns.features
        return querying_model(method, self.cardinality, lfs=self.rules.lfs, features=features, seed=seed)

    @property
    def refines(self) -> bool:
        """Whether the method refines the rules, and so can inspect, audit and report on them."""
        return self.settings.method in ("bayes", "paper")

    def require_refining(self, option: str) -> None:
        """Refuse an option that needs a method which refines the rules."""
        if not self.refines:
            method = self.settings.method
            raise WarmError(
                f"{option} needs --method bayes or paper, which refine the rules, not {method!r}."
            )

    def gold(self) -> np.ndarray:
        """The class ids in the `--gold` column, with -1 where it is empty or, as in Snorkel, holds -1."""
        column = self.whole_table[self.settings.gold]
        unknown = [] if "-1" in self.class_names else [-1, "-1"]
        codes, values = column.mask(column.isin(unknown)).factorize()
        try:
            ids = [self.rules.class_id(value, self.cardinality) for value in values]
        except WarmError as error:
            raise WarmError(f"In the gold column {self.settings.gold!r}, {error}") from None
        if not ids:
            raise WarmError(f"The gold column {self.settings.gold!r} is empty.")
        return np.array([*ids, -1])[codes]


def open_task(
    table: Path,
    rules: Path,
    flags: Settings,
    answers: Sequence[Path] = (),
    *,
    new: Path | None = None,
    suggesting: bool = False,
) -> Task:
    """Read the inputs. The answers file `new` need not exist yet; `suggesting` rules needs features."""
    paths = list({path.resolve(): path for path in reversed(answers)}.values())[::-1]
    existing = [path for path in paths if path != new or path.exists()]
    asked_with = {str(path): recorded_settings(path) for path in existing}
    if suggesting:
        asked_with = {path: replace(own, method=None) for path, own in asked_with.items()}
    settings, notes = settle(flags, asked_with)
    if suggesting and settings.features == DEFAULTS.features:
        settings = replace(settings, features="all")
    # The rules come first, since the columns that they read help to find the header.
    rules_file = load_rules(rules)
    sheet = read_sheet(table, [name for name in (settings.id, settings.gold, *rules_file.reads) if name])
    sheet = without_footers(sheet)
    id_column = settings.id
    if id_column is None:
        found = [id_column_of(path, sheet) for path in existing] or [id_column_of(None, sheet)]
        id_column = next(filter(None, found), None)
    elif sheet.columns:
        id_column = find_column(id_column, sheet.columns, "for --id")
    whole = typed_table(sheet, id_column=id_column, rules=rules_file, features=settings.features)

    gold = settings.gold
    if gold is not None:
        # A gold column that has left the table since the questions cannot leak.
        is_gone = flags.gold is None and not matching(gold, whole.columns)
        gold = None if is_gone else find_column(gold, whole.columns, "for --gold")
    settings = replace(settings, id=id_column, gold=gold)
    return Task(whole.drop(columns=[gold] if gold else []), rules_file, settings, whole, sheet, paths, notes)
