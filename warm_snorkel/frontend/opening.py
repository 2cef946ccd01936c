"""Read and check what a command is given, and make a task of it."""

from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path

import pyarrow as pa

from warm_snorkel.errors import WarmError
from warm_snorkel.files import RulesFile, load_rules
from warm_snorkel.files.answers.exports import check_task_ids
from warm_snorkel.files.answers.first_format import needed_part
from warm_snorkel.files.answers.lines import LABEL, read_lines, recorded_settings
from warm_snorkel.files.answers.rows import id_column_of
from warm_snorkel.files.gold import named_gold
from warm_snorkel.files.parsing.sheet import Sheet
from warm_snorkel.files.settings import DEFAULTS, Settings
from warm_snorkel.files.tables import table_sheet, typed_table
from warm_snorkel.frontend.classes import OTHERS, listed_classes, with_settings
from warm_snorkel.frontend.settings import settle
from warm_snorkel.frontend.task import Task
from warm_snorkel.frontend.votes import check_votes, with_found_classes
from warm_snorkel.utils.names import find_column, listing, matching


def open_task(
    table: Path,
    rules: Path | None,
    flags: Settings,
    answers: Sequence[Path] = (),
    *,
    new: Path | None = None,
    suggesting: bool = False,
    simulating: bool = False,
) -> Task:
    """Read the inputs. The answers file `new` need not exist yet; `suggesting` rules needs features.

    When `simulating`, the gold labels are the answers, and the files give only their settings.
    """
    paths = list({path.resolve(): path for path in reversed(answers)}.values())[::-1]
    existing = [path for path in paths if path != new or path.exists()]
    rules_file = load_rules(rules)
    if rules_file.has_tags and (suggesting or simulating):
        raise WarmError(
            f"{rules} has tags, and this command needs classes. In Python, model[tag] is a model of one."
        )
    encoding = flags.encoding or rules_file.settings.encoding
    asked_with = {str(path): recorded_settings(path, encoding) for path in existing}
    written = rules_file.settings
    if suggesting:  # its --method is not the model's
        written = replace(written, method=None)
        asked_with = {path: replace(own, method=None) for path, own in asked_with.items()}
    settings, notes = settle(flags, written, asked_with, rules_file)
    if suggesting and settings.features == DEFAULTS.features:
        settings = replace(settings, features="all")
    task = read_task(table_sheet(table, rules_file, settings), rules_file, settings, paths, simulating)
    pa.default_memory_pool().release_unused()  # which held the table's text, and the model could not reuse
    if not task.settings.gold:
        named_gold(task.table.columns, flags.gold, written.gold)  # which raises for a misspelt one
    task.notes[:0] = notes
    return task


def read_task(
    sheet: Sheet,
    rules_file: RulesFile,
    settings: Settings,
    paths: Sequence[Path] = (),
    simulating: bool = False,
) -> Task:
    """`open_task`, once the settings are decided."""
    saved = {path: read_lines(path, settings.encoding) for path in paths if path.exists()}
    if settings.id is None:
        headers = [header for header, _ in saved.values()] or [[]]
        id_column = next(filter(None, (id_column_of(header, sheet) for header in headers)), None)
    else:
        id_column = find_column(settings.id, sheet.columns, "for --id")
    whole = typed_table(sheet, rules_file, replace(settings, id=id_column))
    if id_column:
        for path, (header, lines) in saved.items():
            check_task_ids(path, header, lines, sheet, id_column)

    gold = None
    # A gold column that has left the table since the questions cannot leak.
    if settings.gold is not None and matching(settings.gold, whole.columns):
        gold = find_column(settings.gold, whole.columns, "for --gold")
    settings = replace(settings, id=id_column, gold=gold)
    check_votes(settings)
    notes: list[str] = []
    if OTHERS in listed_classes(settings.classes):
        labels = [line[LABEL] for _, lines in saved.values() for line in lines]
        labels = list(whole[gold].dropna()) if simulating and gold else labels
        settings, notes = with_found_classes(settings, whole, dict.fromkeys(labels))
    rules = with_settings(rules_file, settings)
    if settings.merge:
        notes.append(f"The classes are now {listing(rules.classes or ())}.")
    table = whole.drop(columns=[gold] if gold else [])
    return Task(table, rules, settings, whole, needed_part(sheet, whole), () if simulating else paths, notes)
