"""Living with a project: `init` twice, `add`, and what `export` reuses and names."""

import logging

import httpx
import pandas as pd
import pytest

from ls_backend.add import add_rows
from ls_backend.api.project_record import write_record
from ls_backend.create import create_project
from ls_backend.export import export_labels
from ls_backend.sync.job_settings import JobSettings
from ls_backend.sync.loop import Loop
from tests.ls_backend.support import (
    CONFIG,
    RULES,
    Project,
    choice,
    fresh_model,
    label,
    patients,
    truth,
    warm_studio,
)
from warm_snorkel import WarmError
from warm_snorkel.files import load_rules, read_table
from warm_snorkel.files.settings import Settings

DATE_RULES = """
from warm_snorkel import soft_labeling_function

classes = ["healthy", "sick"]

@soft_labeling_function(params={"days": 5})
def long_stay(x, days):
    return int((x.left - x.came).days > days)

lfs = [long_stay]
"""

# As release 0.1.0 wrote it, without the styles.
FIRST_CONFIG = """<View><HyperText name="row" value="$warm_row" inline="true" idColumn="note" dateColumns="[]"
goldColumns='["diagnosis"]'/><Choices name="label" toName="row" choice="single-radio" required="true">
<Choice value="healthy"/><Choice value="sick"/></Choices><View className="warm-why">
<Header value="What the rules say" size="5"/>
<TextArea name="warm_why" toName="row" editable="false" maxSubmissions="1"/></View></View>"""


@pytest.fixture
def studio(server, caplog):
    caplog.set_level(logging.INFO, "ls_backend")
    return server.connect()


@pytest.fixture
def settings():
    return JobSettings(load_rules(RULES))


def saved(table, path):
    table.to_csv(path, index=False)
    return path


def exported(studio, project, settings, folder):
    export_labels(studio, project, settings, folder / "labels.csv", None)
    return pd.read_csv(folder / "labels.csv")


def test_init_twice_makes_no_twin_unless_it_gets_another_title(studio, settings, caplog):
    table = patients(12, seed=101)
    first = create_project(studio, table, settings.rules, file="twin.csv")
    assert create_project(studio, table, settings.rules, file="renamed.csv") == first
    assert f"Project {first} already holds this table" in caplog.text
    assert create_project(studio, table, settings.rules, title="Second opinion") != first
    assert f"Project {first} holds the same table" in caplog.text
    assert create_project(studio, patients(12, seed=102), settings.rules, file="twin.csv") != first
    assert "has the same title" in caplog.text


def test_add_takes_only_new_rows_and_export_names_each_by_file_and_row(studio, settings, owner, tmp_path):
    table = patients(30, seed=103).drop(columns="note").assign(visits=3)
    table.iloc[25] = table.iloc[0]
    project = Project(owner, create_project(studio, table[:20], settings.rules, file="march.csv"))
    grown = table.assign(label=1, extra="x").rename(columns={"visits": "Visits"}).astype({"Visits": float})
    for _ in range(2):
        add_rows(studio, project.id, saved(grown, tmp_path / "april.csv"), settings)
    tasks = project.tasks()
    assert len(tasks) == 30
    assert {tuple(sorted(task["data"])) for task in tasks} == {tuple(sorted([*table, "warm_row"]))}
    owner.call("DELETE", f"tasks/{tasks[3]['id']}/")
    written = exported(studio, project.id, settings, tmp_path)
    assert written["row"].tolist() == [row for row in range(30) if row != 3]
    assert written["file"].tolist() == ["march.csv"] * 19 + ["april.csv"] * 10


def test_init_and_add_read_a_table_in_the_stated_encoding(server, owner, tmp_path):
    table = patients(6, seed=108).assign(note="Жалоб нет")
    for name, rows in [("first.csv", table[:4]), ("all.csv", table)]:
        rows.to_csv(tmp_path / name, index=False, encoding="cp1251")
    job = ["--rules", RULES, "--encoding", "cp1251"]
    done = warm_studio(server, "init", tmp_path / "first.csv", *job)
    project = Project(owner, int(done.stdout.split("--project ")[1].split()[0]))
    warm_studio(server, "add", tmp_path / "all.csv", "--project", project.id, *job)
    assert [task["data"]["note"] for task in project.tasks()] == table["note"].tolist()


def test_add_refuses_a_reused_id_and_a_missing_column(studio, settings, owner, tmp_path):
    table = patients(10, seed=104)
    project = Project(owner, create_project(studio, table, settings.rules, id_column="note"))
    with pytest.raises(WarmError, match="other values than the project for the note 'private-note-0'"):
        add_rows(studio, project.id, saved(patients(15, seed=105), tmp_path / "new.csv"), settings)
    with pytest.raises(WarmError, match="lacks 'sugar'"):
        add_rows(studio, project.id, saved(table.drop(columns="sugar"), tmp_path / "new.csv"), settings)
    assert len(project.tasks()) == 10


def test_a_project_of_the_first_release_is_added_to_served_and_exported(server, owner, serve, tmp_path):
    table = patients(20, seed=106)
    project = Project.create(owner, table[:15].assign(warm_row="<table></table>"), FIRST_CONFIG)
    owner.annotate(project.table.index[0], choice("sick", target="row"))
    for rank, task in enumerate(project.table.index[1:5].tolist()):
        marker = {"task": task, "result": [], "score": rank / 100, "model_version": "warm-snorkel"}
        owner.call("POST", "predictions/", marker)
    path = saved(table.assign(diagnosis=[0, 1] * 10), tmp_path / "all.csv")
    done = warm_studio(server, "add", path, "--project", project.id, "--rules", RULES)
    assert "Rows added: 5. Already in the project: 15." in done.stdout, done.stderr
    assert "diagnosis" not in str(project.tasks())
    project.table = table.set_axis([task["id"] for task in project.tasks()])
    serve(project).reaches(fresh_model(project.table, {project.table.index[0]: 1}, origin="asked"))
    assert "What the rules say" not in project.settings()["label_config"]


def test_export_reuses_what_serve_used_and_a_flag_overrides_it(
    studio, settings, owner, project, serve, tmp_path, caplog
):
    owner.call("PATCH", f"projects/{project.id}/", {"description": "Ours."})
    answers = {task: truth(row) for task, row in project.table[:12].iterrows()}
    for task, answer in answers.items():
        owner.annotate(task, label(answer))
    serve(project, "--features", "age,sugar", "--id", "note").kill()
    assert project.settings()["description"].startswith("Ours.\n")
    # The model's connection still has the options.
    owner.call("PATCH", f"projects/{project.id}/", {"description": "Rewritten."})
    for flag, features in [(None, ["age", "sugar"]), ("none", None)]:
        written = exported(studio, project.id, JobSettings(settings.rules, Settings(features=flag)), tmp_path)
        expected = fresh_model(project.table, answers, features=features).labels()
        assert written["p_sick"].tolist() == pytest.approx(expected["p_1"].tolist())
        assert written["note"].tolist() == project.table["note"].tolist()
    assert "Using --features none, though the project was asked with --features age,sugar" in caplog.text
    assert "Features" not in (again := serve(project)).log and "--features age,sugar" in again.log


def test_export_names_the_rows_of_a_table_tag_by_their_order(studio, settings, owner, tmp_path):
    config = CONFIG.replace('<Text name="text" value="$note"/>', '<Table name="text" value="$row"/>')
    project = Project.create(owner, pd.DataFrame({"row": patients(6).to_dict("records")}), config)
    export_labels(studio, project.id, settings, tmp_path / "labels.xlsx", None)
    written = pd.read_excel(tmp_path / "labels.xlsx", engine="calamine")
    assert list(written)[:3] == ["task_id", "row_number", "label"]
    assert written["row_number"].tolist() == list(range(6))


def test_data_that_changes_without_a_stamp_is_found(studio, settings, project, monkeypatch):
    loop = Loop(studio, project.id, settings)
    send, edited = httpx.Client.send, project.table.assign(age=project.table["age"] + 1)

    def send_edited(*arguments, **more):
        """As "Add Or Modify Data Field" leaves the tasks; Label Studio offers it only as an experiment."""
        response = send(*arguments, **more)
        body = response.json()
        for task in body.get("tasks", ()):
            task.get("data", {}).update(age=edited.loc[task["id"], "age"])
        return httpx.Response(response.status_code, json=body, request=response.request)

    monkeypatch.setattr(httpx.Client, "send", send_edited)
    loop.cache.spot_check()
    loop.cache.catch_up()
    assert [data["age"] for data in loop.cache.data.values()] == edited["age"].tolist()


def test_the_record_replaces_its_own_lines_only(studio, owner, project):
    owner.call("PATCH", f"projects/{project.id}/", {"description": "One.\nTwo."})
    for gold in ("a", "a\nb"):
        write_record(studio, project.id, {"gold": gold})
    lines = ["One.", "Two.", 'warm-studio options: {"gold": "a\\nb"}']
    assert project.settings()["description"].splitlines() == lines


def test_gold_of_any_name_is_neither_uploaded_nor_a_feature(studio, settings, owner, caplog):
    table = patients(300, seed=107).drop(columns="note")
    table["z9"] = [truth(row) for _, row in table.iterrows()]
    made = Project(owner, create_project(studio, table.rename(columns={"z9": "outcome"}), settings.rules))
    assert "outcome" not in str(made.tasks())

    project = Project.create(owner, table.assign(note="-"))
    loop = Loop(studio, project.id, JobSettings(settings.rules, Settings(features="all")))
    for task in project.table.index[:30].tolist():
        owner.annotate(task, label(project.table.loc[task, "z9"]))
    loop.after_annotation()
    assert "z9" not in loop.project_model.model.features and len(loop.project_model.model.answers) == 30

    project.act("delete_tasks", project.table.index.tolist())
    loop.catch_up()
    version = loop.version
    loop.catch_up()
    assert loop.project_model.model is None and loop.version == version


@pytest.mark.parametrize("spelling", ["%Y-%m-%d", "%d.%m.%Y"])
@pytest.mark.parametrize("route", ["init", "upload"])
def test_dates_mean_what_they_do_from_a_file(studio, owner, tmp_path, route, spelling):
    (tmp_path / "rules.py").write_text(DATE_RULES)
    rules = load_rules(tmp_path / "rules.py")
    came = pd.date_range("2024-01-10", periods=20, freq="5D")
    left = came + pd.to_timedelta(range(20), "D")
    table = pd.DataFrame(
        {"note": route + spelling, "came": came.strftime(spelling), "left": left.strftime(spelling)}
    )
    path = saved(table, tmp_path / "stays.csv")
    if route == "init":
        project = create_project(studio, read_table(path, rules=rules), rules)
    else:
        project = Project.create(owner, pd.DataFrame()).id
        owner.http.post(
            f"/api/projects/{project}/import", files={"stays.csv": ("stays.csv", path.read_bytes())}
        ).raise_for_status()
    model = Loop(studio, project, JobSettings(rules)).project_model.model
    assert model.votes()[:, 0].tolist() == [int(days > 5) for days in range(20)]
