"""`init` and `export`, and the messages for a wrong set-up."""

import socket
import subprocess
import sys

import jwt
import pandas as pd
import pytest

from ls_backend.create import create_project
from ls_backend.server.serve import serve as serve_here
from ls_backend.sync.job_settings import JobSettings
from ls_backend.sync.loop import Loop
from tests.ls_backend.support import (
    CLASSES,
    RULES,
    Project,
    choice,
    free_port,
    fresh_model,
    label,
    patients,
    truth,
    warm_studio,
)
from warm_snorkel import WarmError
from warm_snorkel.files import load_rules
from warm_snorkel.files.settings import Settings


def personal_token(expiry):
    """A personal access token of some other server."""
    return jwt.encode({"token_type": "refresh", "exp": expiry}, "the signing key of some other server")


def test_help_imports_nothing_slow():
    code = "import sys, ls_backend.cli; print({'torch', 'pandas', 'label_studio_sdk'} & set(sys.modules))"
    assert subprocess.check_output([sys.executable, "-c", code], text=True).strip() == "set()"


def test_init_serve_blind_and_export(server, owner, serve, tmp_path):
    table = patients(60).drop(columns="note").assign(smoker=[True, False] * 30)
    table.loc[3, "sugar"] = None
    saved = table.assign(patient=[f"{row:05}" for row in table.index])
    saved["diagnosis"] = [CLASSES[truth(row)] for _, row in table.iterrows()]
    saved.to_csv(tmp_path / "clinic.csv", index=False)

    done = warm_studio(server, "init", tmp_path / "clinic.csv", "--rules", RULES, "--id", "patient")
    assert done.returncode == 0, done.stderr
    assert "Left out as gold labels: diagnosis." in done.stdout
    project = Project(owner, int(done.stdout.split("--project ")[1].split()[0]))
    tasks = project.tasks()
    assert "diagnosis" not in str(tasks) and "sick" not in str(tasks)
    for line in ("sugar:\t(empty)", "smoker:\tFalse", "patient:\t00003"):
        assert line in tasks[3]["data"]["warm_row"]

    backend = serve(project, "--blind", "--features", "all")
    assert "Features: age, pressure, sugar, smoker." in backend.log
    model = fresh_model(table.set_axis([task["id"] for task in tasks]), features=list(table.columns))
    for _ in range(5):
        task = owner.next_task(project)
        assert [task["id"]] == model.query(1)
        (prediction,) = task["predictions"]
        assert (prediction["result"], prediction["score"]) == ([], None)
        owner.annotate(task["id"], choice(CLASSES[truth(task["data"])], target="row"))
        model.teach({task["id"]: truth(task["data"])})
    backend.kill()

    out, report = tmp_path / "labels.csv", tmp_path / "report.html"
    options = ["--rules", RULES, "--out", out, "--report", report]
    done = warm_studio(server, "export", "--project", project.id, *options)
    assert done.returncode == 0, done.stderr
    assert "Using --features all, as the project was asked with." in done.stdout
    written, expected = pd.read_csv(out, dtype={"patient": str}), model.labels()
    assert list(written) == ["task_id", "patient", "label", "p_healthy", "p_sick", "source"]
    assert written["task_id"].tolist() == expected.index.tolist()
    assert written["patient"].tolist() == saved["patient"].tolist()
    assert written["label"].tolist() == [CLASSES[found] for found in expected["label"]]
    assert written["p_sick"].tolist() == pytest.approx(expected["p_1"].tolist())
    assert "high_pressure" in report.read_text()


def test_export_keeps_the_answer_of_a_task_that_breaks_a_rule(server, owner, project, tmp_path):
    answered, unanswered = project.add(patients(2).assign(age="unknown"))
    owner.annotate(answered, label(1))
    out = tmp_path / "labels.csv"
    done = warm_studio(server, "export", "--project", project.id, "--rules", RULES, "--out", out)
    assert f"raises TypeError on tasks {answered}, {unanswered}" in done.stdout
    written = pd.read_csv(out, index_col="task_id")
    assert written.index.tolist() == project.table.index.tolist()
    assert written.loc[answered].tolist() == [150, "private-note-0", "sick", 0, 1, "answer"]
    assert written.loc[unanswered].dropna().tolist() == [151, "private-note-1", "breaks a rule"]
    assert not project.webhooks() and not project.queue()


def test_a_mistyped_option_cannot_make_a_feature_of_the_gold_labels_or_the_ids(server):
    studio, rules = server.connect(), load_rules(RULES)
    table = patients(20).assign(outcome=[0, 1] * 10, verdict=[0, 1] * 10)
    project = create_project(studio, table, rules, title="Gold", gold="verdict", keep=["outcome"])
    with pytest.raises(WarmError, match=r"for --gold\. Did you mean 'outcome'"):
        Loop(studio, project, JobSettings(rules, Settings(features="all", gold="outcom")))
    with pytest.raises(WarmError, match=r"for --id\. Did you mean 'note'"):
        Loop(studio, project, JobSettings(rules, Settings(features="all", id="notes")))
    assert (
        len(
            Loop(
                studio, project, JobSettings(rules, Settings(features="all", gold="verdict"))
            ).project_model.pool
        )
        == 20
    )


def test_a_failed_init_leaves_no_project(server, owner):
    before = owner.call("GET", "projects/")["count"]
    table = patients(5).assign(ratio=float("inf"))
    with pytest.raises(WarmError, match="'ratio' holds an infinite number"):
        create_project(server.connect(), table, load_rules(RULES), title="Failing")
    assert owner.call("GET", "projects/")["count"] == before


@pytest.mark.parametrize(
    ("variables", "message"),
    [
        ({"LABEL_STUDIO_URL": ""}, "Set LABEL_STUDIO_URL"),
        ({"LABEL_STUDIO_URL": "localhost"}, "must be an address such as"),
        ({"LABEL_STUDIO_URL": "http://127.0.0.1:{closed}"}, "Start it, or correct LABEL_STUDIO_URL"),
        ({"LABEL_STUDIO_URL": "{url}/projects/1"}, "the server's own address"),
        ({"LABEL_STUDIO_API_KEY": ""}, "LABEL_STUDIO_API_KEY is not set"),
        ({"LABEL_STUDIO_API_KEY": "wrong-key"}, "refused the API key"),
        ({"LABEL_STUDIO_API_KEY": "wrong-key\nmore"}, "characters that no key has"),
        ({"LABEL_STUDIO_API_KEY": personal_token(expiry=1)}, "refused the API key"),
        ({"LABEL_STUDIO_API_KEY": personal_token(expiry=2**33)}, "refused the API key"),
        ({}, "has no project 9999"),
    ],
)
def test_a_wrong_set_up_gets_one_message_with_the_fix(server, variables, message):
    variables = {name: value.format(closed=free_port(), url=server.url) for name, value in variables.items()}
    done = warm_studio(server, "serve", "--project", 9999, "--rules", RULES, **variables)
    assert done.returncode == 1
    (line,) = done.stderr.splitlines()
    assert message in line
    assert "wrong-key" not in line and server.token not in line


def test_a_busy_port_is_named(server, project):
    with socket.create_server(("127.0.0.1", 0)) as taken, pytest.raises(WarmError, match="already in use"):
        serve_here(server.connect(), project.id, JobSettings(load_rules(RULES)), port=taken.getsockname()[1])


def test_export_does_not_overwrite_the_rules(server, tmp_path):
    rules = tmp_path / "rules.py"
    rules.write_text("lfs = []")
    done = warm_studio(server, "export", "--project", 1, "--rules", rules, "--out", rules)
    assert "would overwrite an input" in done.stderr
    assert rules.read_text() == "lfs = []"
