"""`warm-studio init`: a new project, with one task per row of a table."""

import hashlib
import json
import logging
import shlex
from collections.abc import Iterator, Sequence
from contextlib import suppress
from pathlib import Path
from typing import Any, cast

import pandas as pd

from ls_backend.api.client import ONCE, Studio, StudioError
from ls_backend.api.image_upload import with_images
from ls_backend.api.labeling_config import write_config
from ls_backend.api.project_record import ASKED_UNTIL, write_record
from ls_backend.api.task_data import origin_meta, task_data
from ls_backend.api.task_import import import_tasks
from ls_backend.sync.job_settings import JobSettings
from ls_backend.sync.task_cache import check_size
from warm_snorkel import ColumnarLFApplier, WarmError
from warm_snorkel.files import RulesFile
from warm_snorkel.files.gold import GoldFinder, named_gold
from warm_snorkel.files.parsing.label_studio import DISPLAY_KEY, IMAGE_KEY
from warm_snorkel.files.settings import Settings, named_features
from warm_snorkel.files.tables import table_sheet, typed_table
from warm_snorkel.frontend.classes import OTHERS, listed_classes, with_settings
from warm_snorkel.frontend.settings import settle
from warm_snorkel.frontend.votes import check_votes, with_found_classes, with_tidy_votes
from warm_snorkel.utils.names import find_column, matching

log = logging.getLogger(__name__)

TITLE_LENGTHS = range(3, 51)
# The task table would otherwise open with the readable copy of each row, and with the markers' counts.
HIDDEN_COLUMNS = [
    f"tasks:{name}"
    for name in f"""data.{DISPLAY_KEY} inner_id total_predictions predictions_score predictions_model_versions
    predictions_results annotations_results annotations_ids file_upload storage_filename created_at updated_at
    updated_by avg_lead_time draft_exists""".split()
]


def init_project(studio: Studio, path: Path, job: JobSettings, title: str | None, keep: str | None) -> None:
    """Make a project of the table at `path`, and say how to serve it."""
    written, flags = job.rules, job.options
    given, _ = settle(flags, written.settings, {}, written)
    check_votes(given)
    table = typed_table(table_sheet(path, written, given), written, given)
    found, notes = with_found_classes(given, table)
    for note in notes:
        log.info("%s", note)
    # Classes that were found live on in the labeling config.
    stated = [OTHERS] if OTHERS in listed_classes(given.classes) else given.classes
    recorded = Settings(votes=given.votes, classes=stated, merge=given.merge, rules=given.rules).given()
    project = create_project(
        studio,
        table,
        with_settings(written, found),
        title=title,
        file=path.name,
        id_column=flags.id,
        gold=flags.gold,
        image=given.image,
        folder=path.parent,
        keep=named_features(keep),
        options=recorded | {ASKED_UNTIL: 0} if recorded else None,
    )
    command = f"warm-studio serve --project {project}"
    if written.path:
        command += f" --rules {shlex.quote(str(written.path))}"
    elif not given.votes:
        command += " --embed COL"
    log.info("Next, run:\n  %s", command)


def create_project(
    studio: Studio,
    table: pd.DataFrame,
    rules: RulesFile,
    *,
    title: str | None = None,
    file: str = "table",
    id_column: str | None = None,
    gold: str | None = None,
    image: str | None = None,
    folder: Path = Path(),
    keep: Sequence[str] = (),
    options: dict[str, Any] | None = None,
) -> int:
    """Create the project and return its id. Gold labels are not uploaded; a failure leaves no project.

    A project that was made from the same table is returned instead, unless `title` differs from its own.
    Any `options` are recorded with a new one. The paths in the column `image` may start at `folder`.
    """
    check_size(len(table))
    name = title or file[: TITLE_LENGTHS[-1]]
    if len(name.strip()) not in TITLE_LENGTHS:
        raise WarmError(f"A project's title has {TITLE_LENGTHS[0]} to {TITLE_LENGTHS[-1]} characters.")
    if (id_column := id_column or rules.settings.id) is not None:
        id_column = find_column(id_column, table.columns, "for --id")
    gold = named_gold(table.columns, gold, rules.settings.gold)
    kept = [find_column(column, table.columns, "for --keep") for column in keep]
    image = image and find_column(image, table.columns, "for --image")
    table, left_out, hidden = without_gold(table, rules, [gold] if gold else [], [id_column, image, *kept])
    classes, shown = _classes(table, rules), shown_columns(table, rules, hidden, image)
    digest = hashlib.sha256(json.dumps([classes, id_column, *filter(None, [image])]).encode())
    for data in task_data(table, [], None):
        digest.update(json.dumps(data).encode())

    if (twin := _find_twin(studio, digest.hexdigest(), title, name)) is not None:
        return twin
    config = write_config(
        classes,
        table,
        has_tags=rules.has_tags,
        id_column=id_column,
        image_column=image,
        left_out=left_out,
        digest=digest.hexdigest(),
    )
    projects = studio.client.projects
    with studio.calling():
        made = projects.create(title=name, label_config=config, request_options=ONCE)
    project = cast(int, made.id)
    try:
        import_rows(studio, project, task_data(table, shown), range(len(table)), image, folder / file)
        if options:
            write_record(studio, project, options)
        apart = [column for column in table.columns if matching(column, rules.votes) or column == image]
        unseen = [*HIDDEN_COLUMNS, *(f"tasks:data.{column}" for column in apart)]
        view = {"title": "Default", "hiddenColumns": {"explore": unseen, "labeling": unseen}}
        with studio.calling():
            studio.request("POST", "dm/views/", {"project": project, "data": view})
    except BaseException:
        with suppress(StudioError), studio.calling():
            projects.delete(project)
        raise
    log.info("Created project %d at %s/projects/%d.", project, studio.url, project)
    return project


def import_rows(
    studio: Studio, project: int, rows: Iterator[Any], places: Sequence[int], image: str | None, path: Path
) -> None:
    """Create a task of each row's data, and note its place in the table at `path`."""
    pictured = zip(places, with_images(studio, project, rows, image, path.parent), strict=True)
    tasks = ({"data": data, "meta": origin_meta(path.name, place)} for place, data in pictured)
    import_tasks(studio, project, tasks, len(places))


def without_gold(
    table: pd.DataFrame, rules: RulesFile, named: Sequence[str], kept: Sequence[str | None]
) -> tuple[pd.DataFrame, list[str], list[str]]:
    """What to upload; the columns left out; and those not to show, as a rule may read one named like gold."""
    if reserved := [name for name in (DISPLAY_KEY, IMAGE_KEY) if name in table]:
        raise WarmError(f"The column name {reserved[0]!r} is reserved. Rename that column.")
    finder = GoldFinder(table.drop(columns=list(named)), rules.classes, rules.own_lfs, rules.votes)
    suspects = [name for name in finder.evident if name not in kept]
    unread = [name for name in suspects if name not in rules.reads and not finder.is_read(name)]
    if left_out := sorted({*named, *unread}):
        log.info("Left out as gold labels: %s.", ", ".join(left_out))
    return table.drop(columns=left_out), left_out, suspects


def shown_columns(
    table: pd.DataFrame, rules: RulesFile, hidden: Sequence[str], image: str | None
) -> list[str]:
    """The columns that annotators see: those of the setting `show`, or else all that are not `hidden`.

    Votes are never among them. They are shown with the rules', so that `--blind` can hide them.
    Nor is the path of the `image`, which often names its class.
    """
    named = [
        find_column(name, table.columns, "for the setting 'show'")
        for name in named_features(rules.settings.show)
    ]
    shown = named or [name for name in table.columns if name not in (*hidden, image)]
    return [name for name in shown if not matching(name, rules.votes)]


def _find_twin(studio: Studio, digest: str, title: str | None, name: str) -> int | None:
    only: Any = {"additional_query_parameters": {"include": "id,title,label_config"}}
    with studio.calling():
        projects: list[Any] = list(studio.client.projects.list(page_size=100, request_options=only))
    ours = [each for each in projects if f"${DISPLAY_KEY}" in (each.label_config or "")]
    twins = [each for each in ours if digest in each.label_config]
    namesakes = [each for each in ours if each.title == name]
    if twin := next((each for each in twins if title in (None, each.title)), None):
        log.info(
            "Project %d already holds this table, so none was made. For a second, give another --title.",
            twin.id,
        )
        return int(twin.id)
    if twins:
        log.warning(
            "Project %d holds the same table. Its answers will not count in the new one.", twins[0].id
        )
    elif namesakes:
        log.warning(
            "Project %d has the same title. To add rows to it instead, use warm-studio add.", namesakes[0].id
        )
    return None


def _classes(table: pd.DataFrame, rules: RulesFile) -> list[str]:
    table, applier = with_tidy_votes(table, rules).reset_index(drop=True), ColumnarLFApplier(rules.lfs)
    sound = table.drop(index=applier.faults(table)["row"].unique())
    if not len(sound):
        applier.apply(table, progress_bar=False)  # raises the error that says why every row breaks a rule
    return rules.class_names(rules.cardinality(sound))
