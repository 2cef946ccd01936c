"""Label Studio's exports, JSON and JSON-MIN, as rows or as answers. Any other JSON is given back."""

from pathlib import Path
from typing import Any

from warm_snorkel.errors import WarmError
from warm_snorkel.files.parsing.records import Records
from warm_snorkel.files.parsing.sheet import cell_text
from warm_snorkel.utils.names import listing

ANNOTATION_ID = "annotation_id"
# JSON-MIN has a record for each annotation: the task's data and id, a field for each tag, then these.
ABOUT_ANNOTATION = ("annotator", ANNOTATION_ID, "lead_time", "created_at", "updated_at", "agreement")
# What `warm-studio` shows to annotators: the row as text, the address of its image, and the model's view.
DISPLAY_KEY, IMAGE_KEY, WHY_TAG = ADDED_BY_US = "warm_row", "warm_image", "warm_why"
ASKED_KEY = "warm_asked"  # in a task's `meta`: True if it was served as a question, or "audit"


def as_rows(records: Records) -> Records:
    """One for each task."""
    if _is_full(records):
        return [(number, _fields(task)) for number, task in records]
    if not _is_minimal(records):
        return records
    tasks: dict[Any, Any] = {}
    for number, record in records:
        tasks.setdefault(record["id"], (number, _without(record, *ABOUT_ANNOTATION)))
    return list(tasks.values())


def as_answers(path: Path, records: Records) -> Records:
    """One for each annotation: its task's fields, and the columns of an answers file."""
    if _is_minimal(records):
        return _minimal_answers(path, [each for each in records if each[1][ANNOTATION_ID] is not None])
    if not _is_full(records):
        return records
    given = [(number, task, each) for number, task in records for each in task.get("annotations") or ()]
    results = [_choices(each) for *_, each in given]
    tags = list(dict.fromkeys(tag for result in results for tag in result))
    is_answered = any(each.get("result") and not each.get("was_cancelled") for *_, each in given)
    if is_answered and "label" not in tags and len(tags) != 1:
        raise _no_class(path, tags)
    answers = []
    for (number, task, annotation), result in zip(given, results, strict=True):
        by = annotation.get("completed_by")
        choice = result.get("label") if "label" in tags else next(iter(result.values()), None)
        served = (task.get("meta") or {}).get(ASKED_KEY)
        label, kind = _spelled(choice), "asked" if served else ""
        if annotation.get("was_cancelled"):  # a skip can hold a choice
            label, kind = "", "skipped"
        elif served == "audit":
            kind = "audit"
        answer = {
            "label": label,
            "asked": kind,
            "annotator": by.get("email") or by.get("id") if isinstance(by, dict) else by,
            ANNOTATION_ID: annotation.get("id"),
        }
        answers.append((number, _fields(task) | answer))
    return answers


def _minimal_answers(path: Path, records: Records) -> Records:
    """Only their order tells tags from data, so no other field after the id may hold the tag's values."""
    values: dict[str, set[str]] = {}
    for _, record in records:
        keys = list(_without(record, *ABOUT_ANNOTATION))
        for key in keys[keys.index("id") + 1 :]:
            values.setdefault(key, set()).add(_spelled(record[key]))
    tag = "label" if "label" in values else next(reversed(values), "label")
    if len(alike := [key for key in values if values[key] & values[tag] - {""}]) > 1:
        raise _no_class(path, alike)
    return [
        (number, {"id": record["id"]} | _without(record, tag) | {"label": _spelled(record.get(tag))})
        for number, record in records
    ]


def _choices(annotation: dict[str, Any]) -> dict[str, Any]:
    parts = annotation.get("result") or ()
    return {part.get("from_name"): part["value"] for part in parts if picks(part.get("value")) is not None}


def picks(value: Any) -> list[Any] | None:
    """What the result of a Choices or a Taxonomy tag holds. None for another tag's."""
    return value.get("choices", value.get("taxonomy")) if isinstance(value, dict) else None


def leaf(choice: Any) -> Any:
    """A nested choice is a path, whose end names the class."""
    return choice[-1] if choice and isinstance(choice, list) else choice


def _spelled(choice: Any) -> str:
    """Several choices are joined, and so name no class."""
    if isinstance(choice, list) and len(choice) == 1 and picks(choice[0]):  # a Taxonomy's, in JSON-MIN
        choice = choice[0]
    if (picked := picks(choice)) is not None:
        return " + ".join(map(_spelled, picked))
    return cell_text(leaf(choice))


def _no_class(path: Path, tags: list[str]) -> WarmError:
    found = f"could be in any of {listing(tags)}" if tags else "is in none of the annotations"
    return WarmError(
        f"{path}: the class {found}. Export as JSON a project with one Choices tag, or one named 'label'."
    )


def _is_full(records: Records) -> bool:
    lists = [task[key] for _, task in records for key in ("annotations", "predictions") if key in task]
    is_marked = bool(lists) and all(isinstance(each, list) for each in lists)
    return is_marked and all(isinstance(task.get("data"), dict) for _, task in records)


def _is_minimal(records: Records) -> bool:
    return bool(records) and all({"id", *ABOUT_ANNOTATION[:3]} <= record.keys() for _, record in records)


def _fields(task: dict[str, Any]) -> dict[str, Any]:
    """An `id` in the data is the one by which the user's other files know the row, so it wins."""
    return ({"id": task["id"]} if "id" in task else {}) | _without(task["data"])


def _without(record: dict[str, Any], *keys: str) -> dict[str, Any]:
    return {key: value for key, value in record.items() if key not in (*keys, *ADDED_BY_US)}
