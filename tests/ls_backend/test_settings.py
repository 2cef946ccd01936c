"""The rules file's settings, costs, vectors and several annotators, from `init` to `export`."""

from pathlib import Path

import httpx
import numpy as np
import pandas as pd
import pytest

from ls_backend.create import create_project
from ls_backend.export import export_labels
from ls_backend.sync.job_settings import JobSettings
from ls_backend.sync.loop import Loop
from ls_backend.sync.predictions import Display
from tests.ls_backend.support import (
    CLASSES,
    PATIENCE_SECONDS,
    PRIVATE,
    RULES,
    Project,
    choice,
    fresh_model,
    label,
    patients,
    truth,
    warm_studio,
)
from warm_snorkel import Embed, WarmError
from warm_snorkel.files import load_rules
from warm_snorkel.files.settings import Settings

MORE_RULES = """
from snorkel.labeling import labeling_function

@labeling_function()
def noted(x):
    return 1 if "7" in x.note else -1

lfs.append(noted)
names = {"pressure": "blood pressure at rest"}
settings = {
    "id": "patient", "gold": "z9", "features": ["vector"], "show": ["age", "vector"],
    "costs": {"sick": 2}, "class_balance": {"sick": 0.4},
}
"""


def test_the_settings_and_the_flags_of_serve_reach_every_command(server, owner, serve, tmp_path):
    (rules := tmp_path / "clinic.py").write_text(RULES.read_text() + MORE_RULES)
    table = patients(70, seed=201).assign(patient=[f"p{row}" for row in range(70)])
    table["note"] += " as written at the visit"
    table["vector"] = list(np.random.default_rng(0).normal(size=(70, 12)).round(3))
    saved = table.assign(z9=np.arange(70) % 2)
    saved[:60].to_parquet(tmp_path / "first.parquet")
    saved.to_parquet(tmp_path / "all.parquet")
    done = warm_studio(server, "init", tmp_path / "first.parquet", "--rules", rules)
    project = Project(owner, int(done.stdout.split("--project ")[1].split()[0]))
    job = ["--project", project.id, "--rules", rules]
    assert "Rows added: 10." in warm_studio(server, "add", tmp_path / "all.parquet", *job).stdout
    tasks = project.tasks()
    assert not any("z9" in task["data"] or "sugar" in task["data"]["warm_row"] for task in tasks)

    backend = serve(project, "--costs", "sick=9", rules=rules)
    table.index = [task["id"] for task in tasks]
    model = fresh_model(table, lfs=load_rules(rules).lfs, features=["vector"], costs={1: 9})
    model.fit(table, class_balance=[0.6, 0.4])
    (helper,) = project.team(server, 1)
    for number in range(6):
        task = owner.next_task(project)
        assert [task["id"]] == model.query(1)
        for user, slips in [(owner, False), (helper, number < 2)]:
            answer = truth(task["data"]) ^ slips
            user.annotate(task["id"], choice(CLASSES[answer], target="row"))
            model.teach({task["id"]: answer}, by=user.email)
    shown = httpx.get(backend.page + "report", timeout=PATIENCE_SECONDS).text
    backend.kill()

    out, report = tmp_path / "labels.csv", tmp_path / "report.html"
    done = warm_studio(server, "export", *job, "--out", out, "--report", report)
    written, expected = pd.read_csv(out), model.labels()
    assert written["patient"].tolist() == table["patient"].tolist()
    assert written["p_sick"].tolist() == pytest.approx(expected["p_1"].tolist())
    assert written["label"].tolist() == [CLASSES[found] for found in expected["label"]]
    assert "Accuracy (90% interval)" in done.stdout
    assert "disagree on 2 of 6" in " ".join(done.stdout.split())
    for page in (shown, report.read_text()):
        for words in (f"Label Studio project {project.id}", "clinic.py", "pressure at rest", helper.email):
            assert words in page
    assert PRIVATE in report.read_text() and PRIVATE not in shown


def test_a_released_projects_record_gives_its_options(server, owner, project, tmp_path):
    description = Path(__file__).with_name("released-description.txt").read_text()
    owner.call("PATCH", f"projects/{project.id}/", {"description": description})
    export_labels(server.connect(), project.id, JobSettings(load_rules(RULES)), tmp_path / "labels.csv", None)
    expected = fresh_model(project.table, features=["age", "sugar"], costs={1: 9}, seed=3).labels()
    written = pd.read_csv(tmp_path / "labels.csv")
    assert written["p_sick"].tolist() == pytest.approx(expected["p_1"].tolist())
    assert written["label"].tolist() == [CLASSES[found] for found in expected["label"]]


def test_a_record_that_is_no_longer_json_is_not_taken_for_none(server, owner, project):
    owner.call("PATCH", f"projects/{project.id}/", {"description": 'warm-studio options: {"seed": 3,}'})
    with pytest.raises(WarmError, match="is damaged"):
        JobSettings(load_rules(RULES)).of_project(server.connect(), project.id)


def test_predictions_and_ticks_follow_the_costs(server, project):
    settings = JobSettings(load_rules(RULES), Settings(costs="sick=20"))
    loop = Loop(server.connect(), project.id, settings, display=Display(preselect=0.2))
    expected = fresh_model(project.table, costs={1: 20}).labels()
    assert ((expected["label"] == 1) & (expected["p_1"] < 0.5)).any()
    sent = [{"id": task, "data": data} for task, data in project.table.to_dict("index").items()]
    for task, made in loop.predict(sent).items():
        decided = expected.loc[task, "label"]
        assert made["score"] == pytest.approx(score := expected.loc[task, f"p_{decided}"])
        assert made["result"] == (label(decided) if score >= 0.2 else [])


def test_an_embedded_column_is_a_feature(server, project):
    options = Settings(embed="note")
    model = Loop(server.connect(), project.id, JobSettings(load_rules(RULES), options)).project_model.model
    expected = fresh_model(project.table, features=[Embed("note")], classes=["healthy", "sick"])
    pd.testing.assert_frame_equal(model.labels(), expected.labels())


@pytest.mark.parametrize("method", ["bayes", "paper", "nashaat", "active-weasul"])
def test_ground_truths_that_disagree_are_weighed_and_reported(server, owner, tmp_path, caplog, method):
    project = Project.create(owner, patients(30))
    # Only an import can leave a task with several.
    (first,) = project.add(patients(1, seed=1), annotations=[{"result": label(each)} for each in (1, 1, 0)])
    second = project.table.index[0]
    for class_id, is_truth in [(1, False), (0, True)]:
        owner.annotate(second, label(class_id), ground_truth=is_truth)
    settings = JobSettings(load_rules(RULES), Settings(method=method))
    export_labels(server.connect(), project.id, settings, tmp_path / "labels.csv", None)
    assert pd.read_csv(tmp_path / "labels.csv", index_col="task_id")["label"][[first, second]].tolist() == [
        "sick",
        "healthy",
    ]
    assert f"The ground truths of task {first} disagree" in caplog.text


def test_gold_that_was_uploaded_is_reported_and_no_task_is_edited(server, owner, caplog):
    studio, rules = server.connect(), load_rules(RULES)
    table = patients(30, seed=202).assign(z9=np.arange(30) % 2)
    project = Project(owner, create_project(studio, table, rules, title="Uploaded"))
    Loop(studio, project.id, JobSettings(rules, Settings(gold="z9"))).catch_up()
    assert "The tasks hold 'z9'" in caplog.text
    assert all("z9" in task["data"]["warm_row"] for task in project.tasks())
