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
from warm_snorkel.files.parsing.sheet import Sheet
from warm_snorkel.files.settings import DEFAULTS, Settings
from warm_snorkel.files.tables import table_sheet, typed_table
from warm_snorkel.frontend.classes import OTHERS, listed_classes, with_settings
from warm_snorkel.frontend.settings import settle
from warm_snorkel.frontend.task import Task
from warm_snorkel.frontend.votes import check_votes, with_found_classes
from warm_snorkel.utils.names import did_you_mean, find_column, listing, matching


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
    if suggesting:
        asked_with = {path: replace(own, method=None) for path, own in asked_with.items()}
    written = replace(rules_file.settings, method=None) if suggesting else rules_file.settings
    settings, notes = settle(flags, written, asked_with, rules_file)
    if suggesting and settings.features == DEFAULTS.features:
        settings = replace(settings, features="all")
    task = read_task(table_sheet(table, rules_file, settings), rules_file, settings, paths, simulating)
    pa.default_memory_pool().release_unused()  # which held the table's text, and the model could not reuse
    if not task.settings.gold:
        if flags.gold:
            find_column(flags.gold, task.table.columns, "for --gold")
        elif written.gold and did_you_mean(written.gold, task.table.columns):
            find_column(written.gold, task.table.columns, "for the setting 'gold'")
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
    existing = [path for path in paths if path.exists()]
    if settings.id is None:
        found = [id_column_of(path, sheet, settings.encoding) for path in existing]
        id_column = next(filter(None, found), None) if existing else id_column_of(None, sheet)
    else:
        id_column = find_column(settings.id, sheet.columns, "for --id")
    whole = typed_table(sheet, rules_file, replace(settings, id=id_column))
    for path in existing:
        check_task_ids(path, sheet, id_column, settings.encoding)

    gold = settings.gold
    if gold is not None:
        # A gold column that has left the table since the questions cannot leak.
        gold = find_column(gold, whole.columns, "for --gold") if matching(gold, whole.columns) else None
    settings = replace(settings, id=id_column, gold=gold)
    check_votes(settings)
    notes: list[str] = []
    if OTHERS in listed_classes(settings.classes):
        labels = [line[LABEL] for path in existing for line in read_lines(path, settings.encoding)[1]]
        labels = list(whole[gold].dropna()) if simulating and gold else labels
        settings, notes = with_found_classes(settings, whole, dict.fromkeys(labels))
    rules = with_settings(rules_file, settings)
    if settings.merge:
        notes.append(f"The classes are now {listing(rules.classes or ())}.")
    table = whole.drop(columns=[gold] if gold else [])
    return Task(table, rules, settings, whole, needed_part(sheet, whole), () if simulating else paths, notes)
