"""What `serve` notes in a project's description, which every annotator can read: the job's options."""

import json
import re
from typing import Any

from ls_backend.api.client import Studio
from ls_backend.api.project_setup import TITLE
from ls_backend.api.task_queries import CONTENT, TaskQueries, annotated_after
from warm_snorkel import WarmError

# Earlier releases put the link to the owner's page here.
LINK_LINE = re.compile(r"^Progress and labels: \S+/owner/[\w-]{43}/[ \t\r]*$\n?", re.MULTILINE)
OPTIONS_LINE = re.compile(r"^warm-studio options: (\{.*\})[ \t\r]*$\n?", re.MULTILINE)
ASKED_UNTIL = "asked_until"  # the last annotation from before questions were marked; up to it, all are asked


def options_line(record: dict[str, Any]) -> str:
    return f"warm-studio options: {json.dumps(record, ensure_ascii=False)}"


def write_record(studio: Studio, project: int, record: dict[str, Any]) -> None:
    """Put our line at the end of the description, and leave the owner's as they are."""
    before, line = studio.field(project, "description") or "", options_line(record)
    if line not in before or LINK_LINE.search(before):
        owners = OPTIONS_LINE.sub("", LINK_LINE.sub("", before)).rstrip()
        studio.update(project, description=f"{owners}\n{line}".lstrip("\n"))


def read_record(studio: Studio, project: int) -> dict[str, Any]:
    """The options of the last run. The model's connection has a copy, as a description may be rewritten."""
    queries = TaskQueries(studio, project)
    # Before the record is read, since another process writes that first.
    was_served = any(version.startswith("warm-") for version in queries.prediction_counts())
    if not (found := OPTIONS_LINE.search(studio.field(project, "description") or "")):
        copies = (each.description or "" for each in studio.backends(project) if each.title == TITLE)
        found = OPTIONS_LINE.search("\n".join(copies))
    try:
        record: dict[str, Any] = json.loads(found[1]) if found else {}
    except json.JSONDecodeError:
        raise WarmError(
            f"The line 'warm-studio options:' in the description of project {project} is damaged. "
            "Mend it, or delete it to go back to the options of the last serve."
        ) from None
    if ASKED_UNTIL not in record and (record or was_served):
        tasks = queries.where(CONTENT, annotated_after(0))
        record[ASKED_UNTIL] = max((each["id"] for task in tasks for each in task.annotations), default=0)
    return record
