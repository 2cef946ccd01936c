"""What Label Studio and Prodigy export, as a table and as answers."""

import json
from pathlib import Path

import pytest

from warm_snorkel import WarmError, WarmWarning
from warm_snorkel.files import read_table
from warm_snorkel.files.answers.lines import editing, read_lines
from warm_snorkel.files.settings import Settings
from warm_snorkel.frontend.opening import open_task

TEXTS = ["an offer", "a note", "big offer", "minutes", "agenda"]


def annotation(by, *choices, tag="kind", cancelled=False):
    result = [{"from_name": tag, "to_name": "text", "type": "choices", "value": {"choices": list(choices)}}]
    why = {"from_name": "comment", "to_name": "text", "type": "textarea", "value": {"text": ["ham"]}}
    return {"id": 70 + by, "completed_by": by, "result": [*result, why], "was_cancelled": cancelled}


def tasks(**data):
    given = [
        [annotation(1, "spam"), annotation(2, "ham")],
        [annotation(1, ["mail", "ham"])],
        [annotation(2, "spam", cancelled=True)],
        [annotation(1)],
        [],
    ]
    return [
        {
            "id": at + 1,
            "data": {name: values[at] for name, values in data.items()} | {"text": text},
            "annotations": annotations,
            "meta": {"warm_asked": True} if at == 1 else {},
        }
        for at, (text, annotations) in enumerate(zip(TEXTS, given, strict=True))
    ]


def minimal(*answers):
    return [
        {"text": TEXTS[task - 1], "id": task, **tags, "annotator": by, "annotation_id": by, "lead_time": 1.5}
        for task, by, tags in answers
    ]


MINIMAL = minimal((1, 1, {"kind": "spam"}), (1, 2, {"kind": "ham"}), (2, 1, {"kind": "ham"}), (3, None, {}))


@pytest.fixture(autouse=True)
def folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    Path("rules.py").write_text(
        "from snorkel.labeling import LabelingFunction\nclasses = ['ham', 'spam']\n"
        "lfs = [LabelingFunction('offer', lambda x: int('offer' in x.text))]"
    )


def saved(records):
    Path("export.json").write_text(json.dumps(records, indent=2))
    return Path("export.json")


def answers(table, path):
    task = open_task(Path(table), Path("rules.py"), Settings(), [path])
    return [(each.row, each.annotator, each.label, each.origin) for each in task.answers().annotations]


def test_tasks_are_rows():
    table = read_table(saved(tasks(warm_row=TEXTS)), id_column="id")
    assert table.to_dict("list") == {"id": list("12345"), "text": TEXTS}
    assert read_table(saved(MINIMAL))[["id", "text"]].to_dict("list") == {"id": [1, 2, 3], "text": TEXTS[:3]}


def test_other_json_with_a_data_field_keeps_it():
    assert read_table(saved([{"id": 1, "data": {"a": 2}}]))["data"][0] == {"a": 2}


def test_annotations_are_answers_and_cancelled_ones_are_skips():
    path = saved(tasks(label=["ham"] * 5))
    assert answers(path, path) == [
        ("1", "1", 1, "volunteered"),
        ("1", "2", 0, "volunteered"),
        ("2", "1", 0, "asked"),
        ("3", "2", None, "asked"),
    ]


def test_a_minimal_export_gives_the_same_classes():
    path = saved(MINIMAL)
    assert [each[:3] for each in answers(path, path)] == [("1", "1", 1), ("1", "2", 0), ("2", "1", 0)]


def write_table(key, ids):
    Path("t.csv").write_text(f"{key},text\n" + "".join(f"{n},{t}\n" for n, t in zip(ids, TEXTS, strict=True)))


@pytest.mark.parametrize("key", ["id", "mail"])
def test_answers_go_by_the_id_in_the_tasks_data(key):
    write_table(key, range(5))
    assert [each[0] for each in answers("t.csv", saved(tasks(**{key: range(5)})))] == ["0", "0", "1", "2"]


@pytest.mark.parametrize("records", [tasks(), MINIMAL])
def test_task_numbers_never_pass_for_the_ids_of_other_rows(records):
    write_table("id", range(5))
    with pytest.raises(WarmError, match="id '1' has the 'text' of another row"):
        answers("t.csv", saved(records))
    write_table("id", range(1, 6))
    assert answers("t.csv", saved(records))[0][:3] == ("1", "1", 1)


@pytest.mark.parametrize(
    ("given", "cause"),
    [
        ([annotation(1, "spam"), annotation(2, "ham", tag="mood")], "any of 'kind', 'mood'"),
        ([annotation(1, "spam", "ham")], r"'spam \+ ham' is not a class"),
        ([{"result": [{"from_name": "span", "value": {"labels": ["spam"]}}]}], "none of the annotations"),
    ],
)
def test_an_unclear_class_is_refused(given, cause):
    path = saved([tasks()[0] | {"annotations": given}])
    with pytest.raises(WarmError, match=cause):
        answers(path, path)


def test_two_fields_of_a_minimal_export_that_could_be_the_class_are_refused():
    with pytest.raises(WarmError, match="any of 'kind', 'gold'"):
        read_lines(saved(minimal((1, 1, {"kind": "ham", "gold": "spam"}), (2, 1, {"kind": "spam"}))))


def test_rejected_and_ignored_lines_are_no_answers():
    write_table("id", range(5))
    verdicts = enumerate(["accept", "reject", "ignore", "Rejected"])
    path = saved([{"id": row, "label": "spam", "answer": verdict} for row, verdict in verdicts])
    with pytest.warns(WarmWarning, match="left out 3 lines"):
        assert answers("t.csv", path) == [("0", "", 1, "volunteered")]


def test_editing_keeps_rejected_lines_without_showing_them():
    (path := Path("a.csv")).write_text("id,label,answer\n1,spam,reject\n2,reject,reject\n")
    with editing(path) as (_, lines):
        assert [line["id"] for line in lines] == ["2"]
    assert path.read_text() == "id,label,answer\n1,spam,reject\n2,reject,reject\n"


def test_editing_never_garbles_a_code_page():
    (path := Path("a.csv")).write_bytes(before := "id,label,note\r\n1,spam,très\r\n".encode("cp1252"))
    with pytest.raises(WarmError, match="--encoding"), editing(path):
        pass
    with editing(path, "cp1251"):  # which is wrong
        pass
    with pytest.raises(WarmError, match="has no '東'"), editing(path, "cp1252") as (_, lines):
        lines[0]["note"] = "東"
    assert path.read_bytes() == before


def test_what_only_annotators_see_is_no_column():
    Path("export.json").write_text(json.dumps(tasks(warm_row=TEXTS, warm_image=TEXTS)))
    assert list(read_table("export.json")) == ["id", "text"]
