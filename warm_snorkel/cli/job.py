"""A command's inputs, read and checked: the table, the rules and the options that go with them."""

from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from warm_snorkel.cli.console import say
from warm_snorkel.errors import WarmError
from warm_snorkel.files import AnswersFile, RulesFile, choose_features, gold_columns, load_rules
from warm_snorkel.files.answers import id_column_of, row_number_name
from warm_snorkel.files.names import find_column, listing
from warm_snorkel.files.sheets import read_sheet
from warm_snorkel.files.tables import typed_table

REFINING_METHODS = ("bayes", "paper")


@dataclass
class Job:
    """`table` is indexed by id, or by row number if `id_name` is None. It lacks the `--gold` column."""

    table: pd.DataFrame
    rules: RulesFile
    id_name: str | None
    features: list[str] | None
    hidden: list[str]  # the id, and columns that seem to hold gold labels
    whole_table: pd.DataFrame
    gold_name: str | None

    @cached_property
    def cardinality(self) -> int:
        return self.rules.cardinality(self.table)

    @property
    def class_names(self) -> list[str]:
        return self.rules.classes or [str(number) for number in range(self.cardinality)]

    @property
    def key_name(self) -> str:
        """The heading under which files name the rows."""
        return self.id_name or row_number_name(self.whole_table.columns)

    def answers_file(self, path: Path) -> AnswersFile:
        return AnswersFile(path, self.whole_table, self.id_name, self.rules, self.cardinality)

    def model(self, method: str, seed: int) -> Any:
        """A new, unfitted model."""
        from warm_snorkel.methods import querying_model

        return querying_model(method, self.cardinality, lfs=self.rules.lfs, features=self.features, seed=seed)

    def gold(self) -> np.ndarray:
        """The class ids in the `--gold` column, with -1 where it is empty or, as in Snorkel, holds -1."""
        column = self.whole_table[self.gold_name]
        unknown = [] if "-1" in self.class_names else [-1, "-1"]
        codes, values = column.mask(column.isin(unknown)).factorize()
        try:
            ids = [self.rules.class_id(value, self.cardinality) for value in values]
        except WarmError as error:
            raise WarmError(f"In the gold column {self.gold_name!r}, {error}") from None
        if not ids:
            raise WarmError(f"The gold column {self.gold_name!r} is empty.")
        return np.array([*ids, -1])[codes]


def open_job(
    table: Path,
    rules: Path,
    *,
    id_column: str | None = None,
    features: str | None = None,
    gold: str | None = None,
    answers: Path | None = None,
) -> Job:
    """Read the inputs. The rules come first, since the columns that they read help to find the header."""
    rules_file = load_rules(rules)
    sheet = read_sheet(table, [name for name in (id_column, gold, *rules_file.reads) if name])
    if id_column is None:
        id_column = id_column_of(answers, sheet)
    elif sheet.columns:
        id_column = find_column(id_column, sheet.columns, "for --id")
    whole = typed_table(sheet, id_column=id_column, rules=rules_file, features=features)

    gold_name = find_column(gold, whole.columns, "for --gold") if gold is not None else None
    pool = whole.drop(columns=[gold_name] if gold_name else [])
    suspects = gold_columns(pool, rules_file.classes)
    takes_all = features is not None and features.strip().lower() == "all"
    chosen = choose_features(features, whole.columns, exclude=[id_column, gold_name, *(suspects * takes_all)])
    if chosen and takes_all:
        say(f"Features: {', '.join(chosen)}.")
        if suspects:
            say(f"Left out of the features as likely gold labels: {listing(suspects)}.")
    ids = [find_column(id_column, whole.columns, "for --id")] if id_column else []
    return Job(pool, rules_file, id_column, chosen, [*ids, *suspects], whole, gold_name)


def check_report(report: Path | None, method: str) -> None:
    """Refuse a report that the method cannot give."""
    if report is not None and method not in REFINING_METHODS:
        raise WarmError(f"--report needs --method bayes or paper, which refine the rules, not {method!r}.")
