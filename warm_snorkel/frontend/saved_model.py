"""Save a task's model, and open it with the rules and the new rows that it is to label."""

from dataclasses import replace
from pathlib import Path
from typing import Any

from warm_snorkel.errors import WarmError
from warm_snorkel.files import RulesFile, load_rules
from warm_snorkel.files.parsing.sheet import warn
from warm_snorkel.files.refining.guesses import with_guesses
from warm_snorkel.files.settings import Settings
from warm_snorkel.files.tables import table_sheet
from warm_snorkel.frontend.classes import OTHERS, listed_classes, with_settings
from warm_snorkel.frontend.opening import read_task
from warm_snorkel.frontend.settings import new_model
from warm_snorkel.frontend.task import Task
from warm_snorkel.methods import ASTRA, ActiveWeaSuL, Nashaat
from warm_snorkel.model.checkpoint import Record
from warm_snorkel.model.data.features.embedding import Embed
from warm_snorkel.tags.model import TagRecords
from warm_snorkel.utils.names import find_column, fold, listing, matching
from warm_snorkel.utils.serialization import read_model, write_model
from warm_snorkel.utils.validation import column_of

# Importing the classes also lets their files be read.
METHODS = {ActiveWeaSuL.__name__: "active-weasul", Nashaat.__name__: "nashaat", ASTRA.__name__: "astra"}
JOB = "job"  # among a model's settings: those of the commands that say what its votes and classes are


def save_model(task: Task, model: Any, path: Path) -> None:
    """With the names that the task gives to classes and rows, and its columns of votes."""
    record = model._record()
    if task.rules.has_tags:
        write_model(path, replace(record, id_column=task.settings.id))
        return
    listed = [name for name in listed_classes(task.settings.classes) if name != OTHERS]
    job = Settings(votes=task.rules.votes or None, classes=listed or None, merge=task.settings.merge)
    if job.given():
        record = replace(record, settings=record.settings | {JOB: job.to_text()})
    classes = tuple(task.rules.classes) if task.rules.classes else None
    write_model(path, replace(record, classes=classes, id_column=task.settings.id))


def open_with_model(table: Path, rules_path: Path | None, flags: Settings, path: Path) -> tuple[Task, Any]:
    """The model's own settings count, but for the ids and for `costs` among the `flags`."""
    written = load_rules(rules_path)
    record = _record(path, written)
    job = Settings.from_text(record.settings.get(JOB, "{}"))
    if not written.lfs:
        if missing := [name for name in record.rules or () if name not in (job.votes or ())]:
            raise WarmError(
                f"{path} was saved with the rules {listing(missing)}. Give their file as --rules."
            )
        job = job.over(Settings(classes=list(record.classes) if record.classes else None))
    rules = with_settings(written, job)
    _check_classes(path, record, rules)
    settings = Settings(method=METHODS.get(record.model) or record.settings["method"], costs=flags.costs)
    rules = replace(rules, lfs=with_guesses(rules.lfs, [path, *filter(None, [rules_path])], None))
    features = [str(column_of(each)) for each in record.settings["features"] or ()]
    # A function that embeds a column cannot be saved, so it comes from the rules file again.
    model = new_model(
        settings, rules, record.settings["cardinality"], rules.settings.listed_embeds or features or None
    )
    model.load(path)

    stated = flags.over(rules.settings)
    # What was text when the model learned from it, such as a price, may be text again.
    numeric = [str(coder.column) for coder in record.encoder.features.numbers]
    embeds = [each for each in model.features if isinstance(each, Embed)]
    reading = replace(job, id=stated.id, features=numeric, embed=embeds, encoding=stated.encoding)
    saved_id = None if flags.id else record.id_column
    sheet = table_sheet(table, rules, replace(reading, id=saved_id or reading.id))
    if saved_id and matching(saved_id, sheet.columns):
        reading = replace(reading, id=saved_id)
    task = read_task(sheet, written, reading)
    if saved_id and reading.id != saved_id:
        warn(
            f"{table} has no column {saved_id!r}, so the labels name its rows by {task.key_name!r}. See --id."
        )
    for name in features:
        found = find_column(name, task.table.columns, "that the model learned from")
        if found != name:
            task.table = task.table.rename(columns={found: name})
    return task, model


def _record(path: Path, written: RulesFile) -> Record:
    record = read_model(path)
    if isinstance(record, TagRecords) != written.has_tags:
        kind = "classes, and not tags" if written.has_tags else "tags"
        raise WarmError(f"{path} has {kind}. Give as --rules the file that it was saved with.")
    if isinstance(record, TagRecords):  # what follows reads what all the tags share
        first = record.records[0]
        shared = first.settings | {"cardinality": len(written.classes or ())}
        record = replace(
            first, model="WARMLabelModel", rules=None, settings=shared, id_column=record.id_column
        )
    if not isinstance(record, Record) or record.model not in ("WARMLabelModel", *METHODS):
        raise WarmError(f"{path} is not a model that warm label --save wrote.")
    return record


def _check_classes(path: Path, record: Record, rules: RulesFile) -> None:
    if not rules.classes:
        return
    if len(rules.classes) != (saved := record.settings["cardinality"]):
        raise WarmError(f"{rules.path} has {len(rules.classes)} classes, but {path} was saved with {saved}.")
    if record.classes and list(map(fold, rules.classes)) != list(map(fold, record.classes)):
        raise WarmError(
            f"{rules.path} has the classes {listing(rules.classes)}, but {path} was saved with "
            f"{listing(record.classes)}, in this order. Put those back, or save the model again."
        )
