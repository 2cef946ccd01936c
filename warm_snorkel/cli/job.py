"""A command's inputs, read and checked: the table, the rules and the options that go with them."""

import warnings
from collections.abc import Hashable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from warm_snorkel.cli.terminal.console import say
from warm_snorkel.errors import WarmError, WarmWarning
from warm_snorkel.files import Answers, AnswersFile, RulesFile, choose_features, load_rules
from warm_snorkel.files.answers import id_column_of, merge_answers, recorded_settings, row_number_name
from warm_snorkel.files.gold import GoldFinder
from warm_snorkel.files.parsing.footers import without_footers
from warm_snorkel.files.parsing.opening import Sheet, read_sheet
from warm_snorkel.files.settings import DEFAULTS, Settings
from warm_snorkel.files.tables import typed_table
from warm_snorkel.utils.names import find_column, fold, listing, matching

FEATURELESS_METHODS = ("active-weasul", "nashaat")
REFINING_METHODS = ("bayes", "paper")


@dataclass
class Job:
    """`table` is indexed by id, or by row number if `id_name` is None. It lacks the `--gold` column."""

    table: pd.DataFrame
    rules: RulesFile
    settings: Settings
    whole_table: pd.DataFrame
    sheet: Sheet
    answers_paths: Sequence[Path]
    features: list[str] | None = None
    likely_gold: list[str] = field(default_factory=list)

    @property
    def id_name(self) -> str | None:
        return self.settings.id

    @property
    def method(self) -> str:
        return str(self.settings.method)

    @property
    def seed(self) -> int:
        return self.settings.seed or 0

    @property
    def hidden(self) -> list[str]:
        """The id, and the columns that seem to hold gold labels."""
        return [*(matching(self.id_name, self.table.columns) if self.id_name else []), *self.likely_gold]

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

    @cached_property
    def answers_files(self) -> list[AnswersFile]:
        about = (self.whole_table, self.id_name, self.rules, self.cardinality, self.settings, self.sheet)
        return [AnswersFile(path, *about) for path in self.answers_paths]

    def answers_by_file(self) -> dict[Path, Answers]:
        """What each file holds now. The one that `warm ask` is about to make holds nothing."""
        return {file.path: file.read() for file in self.answers_files if file.path.exists()}

    def answers(self) -> Answers:
        """The answers of all the files."""
        return merge_answers(self.answers_by_file())

    def choose_columns(self, known: Mapping[Hashable, int]) -> bool:
        """Set `likely_gold` and `features` given the known classes; True if the features changed."""
        option, before = self.settings.features, self.features
        takes_all = fold(option) == "all"
        was_gold, self.likely_gold = self.likely_gold, self._gold_finder.columns(known)
        barred = [self.id_name, self.settings.gold, *(self.likely_gold if takes_all else [])]
        self.features = choose_features(option, self.whole_table.columns, exclude=barred)
        if takes_all and self.features != before:
            say(f"Features: {', '.join(self.features or ())}.")
            if self.likely_gold:
                say(f"Left out of the features as likely gold labels: {listing(self.likely_gold)}.")
        if named := [
            name for name in self.features or () if name in self.likely_gold and name not in was_gold
        ]:
            warnings.warn(
                f"--features names {listing(named)}, which may hold gold labels. If so, leave it out, "
                "or the labels will look better than they are.",
                WarmWarning,
                stacklevel=2,
            )
        return self.features != before

    @cached_property
    def _gold_finder(self) -> GoldFinder:
        return GoldFinder(self.table, self.rules.classes, lfs=self.rules.lfs)

    def model(self) -> Any:
        """A new, unfitted model."""
        from warm_snorkel.methods import querying_model

        return querying_model(
            self.method, self.cardinality, lfs=self.rules.lfs, features=self.features, seed=self.seed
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


def settle(flags: Settings, answers: Sequence[Path], *, suggesting: bool) -> Settings:
    """The flags, over the settings that the answers were asked with. It says what it reuses and overrides."""
    recorded = Settings()
    source: dict[str, Path] = {}
    for path in answers:
        own = recorded_settings(path)
        own = replace(own, method=None) if suggesting else own
        for name, value in own.given().items():
            if (other := getattr(recorded, name)) not in (None, value) and getattr(flags, name) is None:
                warnings.warn(
                    f"{source[name]} was asked with --{name} {other}, but {path} with --{name} {value}, "
                    f"which is used. To choose, give --{name}.",
                    WarmWarning,
                    stacklevel=2,
                )
            source[name] = path
        recorded = own.over(recorded)
    if flags.features is None and fold(flags.method) in FEATURELESS_METHODS:
        flags = replace(flags, features=DEFAULTS.features)
    for name, value in recorded.given().items():
        if (flag := getattr(flags, name)) is None and value != getattr(DEFAULTS, name):
            say(f"Using --{name} {value}, as {source[name]} was asked with.")
        elif flag is not None and fold(flag) != fold(value):
            say(f"Using --{name} {flag}, though {source[name]} was asked with --{name} {value}.", "yellow")
    return flags.over(recorded)


def open_job(
    table: Path,
    rules: Path,
    flags: Settings,
    answers: Sequence[Path] = (),
    *,
    new: Path | None = None,
    suggesting: bool = False,
) -> Job:
    """Read the inputs. The answers file `new` need not exist yet; `suggesting` rules needs features."""
    paths = list({path.resolve(): path for path in reversed(answers)}.values())[::-1]
    existing = [path for path in paths if path != new or path.exists()]
    settings = settle(flags, existing, suggesting=suggesting).over(DEFAULTS)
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
    return Job(whole.drop(columns=[gold] if gold else []), rules_file, settings, whole, sheet, paths)


def check_report(report: Path | None, method: str) -> None:
    """Refuse a report that the method cannot give."""
    if report is not None and method not in REFINING_METHODS:
        raise WarmError(f"--report needs --method bayes or paper, which refine the rules, not {method!r}.")
