"""A labelling task, read and checked: the table, the rules, the settings and the answers files."""

import sys
from collections.abc import Hashable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from warm_snorkel.errors import WarmError
from warm_snorkel.files import Answers, AnswersFile, RulesFile
from warm_snorkel.files.answers.kept_rows import in_columns_of, kept_rows_path, read_kept_rows
from warm_snorkel.files.answers.merging import merge_answers
from warm_snorkel.files.answers.rows import row_number_name
from warm_snorkel.files.parsing.sheet import Sheet, warn
from warm_snorkel.files.refining.guesses import with_guesses
from warm_snorkel.files.settings import Settings
from warm_snorkel.frontend.features import FeatureChoice, with_image_paths
from warm_snorkel.frontend.settings import fit_options, new_model
from warm_snorkel.frontend.votes import with_tidy_votes
from warm_snorkel.report import write_report
from warm_snorkel.utils.names import counted, listing, matching
from warm_snorkel.utils.validation import column_of


@dataclass
class Task:
    """`table` is indexed by id, or by row number if there are no ids. It lacks the `--gold` column."""

    table: pd.DataFrame
    rules: RulesFile
    settings: Settings
    whole_table: pd.DataFrame
    sheet: Sheet
    answers_paths: Sequence[Path]
    notes: list[str] = field(default_factory=list)  # for the user, on the settings and the answers

    def __post_init__(self) -> None:
        self.table = self._prepared(self.table)

    def _prepared(self, rows: pd.DataFrame) -> pd.DataFrame:
        return with_image_paths(with_tidy_votes(rows, self.rules), self.settings, self.sheet.path.parent)

    @cached_property
    def departed(self) -> pd.DataFrame:
        """The answered rows that have left the table, whose answers still teach."""
        answered = {each.row for each in self._all_answers().annotations if each.label is not None}
        if not (gone := {row for row in answered if row not in self.table.index}):
            return self.table.iloc[:0]
        kept = read_kept_rows(self.answers_paths)
        departed = in_columns_of(self.table, kept[kept.index.isin(gone)])
        lacking = [name for name in self.table.columns if name not in departed and self.rules.mentions(name)]
        if lacking and len(departed):
            warn(f"The rules read {listing(lacking)}, which the rows that have left the table lack.")
            departed = self.table.iloc[:0]
        if len(departed):
            votes = {name: None for name in self.rules.votes if name not in departed}
            departed = self._prepared(departed.assign(**votes))
            gone_rows = counted(len(departed), "answered row")
            self.notes.append(f"The table no longer has {gone_rows}. Those answers still count.")
        if lost := sorted(map(str, gone - set(departed.index))):
            warn(
                f"The table has no row with {self.key_name} {listing(lost)}. The answers about such rows "
                "stay in the file, but teach nothing until a table holds the rows again."
            )
        return departed

    @cached_property
    def pool(self) -> pd.DataFrame:
        """The table, then the departed rows."""
        return pd.concat([self.table, self.departed]) if len(self.departed) else self.table

    @cached_property
    def columns(self) -> FeatureChoice:
        rules = self.rules
        return FeatureChoice(self.table, self.settings, rules.classes, rules.own_lfs, rules.votes)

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
        return [AnswersFile(path, *about, self.answers_paths) for path in self.answers_paths]

    def answers(self) -> Answers:
        """What the files hold now about the pool. The one that `warm ask` is about to make holds nothing."""
        return Answers.of(
            # An audit of rows that have left says nothing about today's labels.
            each if each.row in self.table.index else each._replace(kind="")
            for each in self._all_answers().annotations
            if each.row in self.table.index or each.row in self.departed.index
        )

    def keep_rows(self) -> list[str]:
        """Copy the answered rows beside each answers file. Returns what the user should be told."""
        notes = []
        features = [column_of(each) for each in self.columns.features or ()]
        gold = [
            name for name in self.columns.likely_gold if not (name in features or self.rules.mentions(name))
        ]
        for file in (file for file in self.answers_files if file.path.exists()):
            is_new = not (copy := kept_rows_path(file.path)).exists()
            try:
                file.keep_rows(self.sheet.path, [*gold, *filter(None, [self.settings.gold])])
            except OSError as error:
                warn(f"The answered rows could not be copied beside {file.path}: {error.strerror}.")
            if is_new and copy.exists():
                notes.append(f"{copy} keeps the answered rows, in case the table changes.")
        return notes

    def choose_features(self, known: Mapping[Hashable, Any]) -> list[str]:
        """Given the answers by row. Returns what the user should be told, of this and of the task."""
        return [*self.notes, *self.columns.update(known)]

    def model(self) -> Any:
        """An unfitted model. Numbers that `--write-rules` took from these answers start at their guesses."""
        near = [*self.answers_paths, *filter(None, [self.rules.path])]
        lfs = with_guesses(self.rules.lfs, near, self.answers().known)
        return new_model(self.settings, replace(self.rules, lfs=lfs), self.cardinality, self.columns.features)

    @property
    def fit_options(self) -> dict[str, Any]:
        return fit_options(self.settings, self.rules, self.cardinality)

    def fitted_model(self) -> Any:
        """A model of the table, which has been taught nothing."""
        model = self.model()
        earlier = self.departed if len(self.departed) else None
        model.fit(self.table, progress_bar=sys.stderr.isatty(), earlier=earlier, **self.fit_options)
        return model

    def write_report(self, model: Any, path: Path, **about: Any) -> None:
        about |= {"table": self.sheet.path, "rules_file": self.rules.path, "names": self.rules.names}
        write_report(model, path, classes=self.rules.classes, **about)

    def _all_answers(self) -> Answers:
        return merge_answers({file.path: file.read() for file in self.answers_files if file.path.exists()})

    def gold(self) -> np.ndarray:
        """The class ids in the `--gold` column, with -1 where it is empty or, as in Snorkel, holds -1."""
        column = self.whole_table[self.settings.gold]
        unknown = [""] if "-1" in self.class_names else ["", -1, "-1"]
        codes, values = column.mask(column.isin(unknown)).factorize()
        try:
            ids = [self.rules.class_id(value, self.cardinality) for value in values]
        except WarmError as error:
            raise WarmError(f"In the gold column {self.settings.gold!r}, {error}") from None
        if not ids:
            raise WarmError(f"The gold column {self.settings.gold!r} is empty.")
        return np.array([*ids, -1])[codes]
