"""The model class under the published label-studio-ml server, in that server's own environment."""

import json
import os
import signal
import subprocess

import httpx
import pytest

from tests.ls_backend.support import (
    CONFIG,
    PATIENCE_SECONDS,
    ROOT,
    RULES,
    environment,
    eventually,
    free_port,
    fresh_model,
    label,
    patients,
    stand_in_backend,
    truth,
)

PROGRAMS = ROOT / ".venv-studio-ml/bin"

# 2.x is unpublished. Like its server, this builds an object for each call, and passes on no other events.
AS_VERSION_TWO = """
import json, sys
from ls_backend.ml_model import WarmModel

cache = {}
for line in sys.stdin:
    model, call = WarmModel(project_id="1", label_config=None), json.loads(line)
    model.set = cache.__setitem__
    result = model.fit(call, {}) if isinstance(call, str) else model.predict(call, context={})
    print(json.dumps([result, cache]), flush=True)
"""
# Its own guard covers every route, and it reads the project from each event.
ROUTES_OF_VERSION_TWO = """
import flask, label_studio_ml.api as api

api._server = app = flask.Flask("two")
app.before_request(lambda: None if flask.request.authorization else ("Unauthorized", 401))
app.route("/health", endpoint="health")(lambda: {"status": "UP"})
app.route("/webhook", methods=["POST"])(lambda: {"read": flask.request.json["project"]["label_config"]})
import ls_backend.ml_model

client, event = app.test_client(), {"action": "ANNOTATION_CREATED"}
print(client.get("/health").status_code, client.post("/webhook", json=event).status_code)
print(client.post("/webhook", json=event, auth=("warm", "a-password")).status_code)
"""
LOGIN = ("warm", "a-password")


@pytest.fixture
def variables(server, project):
    path = f"{PROGRAMS}{os.pathsep}{os.environ['PATH']}"
    return environment(
        server, PATH=path, WARM_PROJECT=str(project.id), WARM_RULES=str(RULES), WARM_PRESELECT="0"
    )


@pytest.fixture
def ml_server(request, variables, tmp_path):
    """The steps that the docs give."""
    if login := getattr(request, "param", LOGIN):
        variables = variables | {"BASIC_AUTH_USER": login[0], "BASIC_AUTH_PASS": login[1]}
    (tmp_path / "model.py").write_text("from ls_backend.ml_model import WarmModel\n")
    program, port = PROGRAMS / "label-studio-ml", free_port()
    init = [program, "init", "warm-backend", "--script", "model.py:WarmModel"]
    subprocess.run(init, cwd=tmp_path, env=variables, check=True)
    start = [program, "start", "warm-backend", "--host", "127.0.0.1", "--port", str(port)]
    process = subprocess.Popen(start, cwd=tmp_path, env=variables, start_new_session=True)

    def answers():
        if process.poll() is not None:
            pytest.fail("label-studio-ml stopped.")
        try:
            httpx.get(f"http://127.0.0.1:{port}/health", timeout=PATIENCE_SECONDS)
        except httpx.ConnectError as error:
            raise AssertionError from error

    try:
        eventually(answers)
        yield f"http://127.0.0.1:{port}"
    finally:
        # The command starts the server through a shell, and the server starts a process per fit.
        os.killpg(process.pid, signal.SIGKILL)
        process.wait()


def test_it_predicts_and_refines_on_each_webhook(owner, project, ml_server):
    model = fresh_model(project.table)
    connection = {"project": project.id, "url": ml_server, "title": "my model"}
    connection |= {"auth_method": "BASIC_AUTH", "basic_auth_user": LOGIN[0], "basic_auth_pass": LOGIN[1]}
    backend = eventually(lambda: owner.call("POST", "ml/", connection))
    owner.call("POST", f"ml/{backend['id']}/train")
    for path in ("/predict", "/setup", "/webhook"):
        assert httpx.post(ml_server + path, json={}, timeout=PATIENCE_SECONDS).status_code == 401

    def in_order():
        assert project.queue("my model") == model.query(4)
        assert project.settings()["sampling"] == "Uncertainty sampling"

    def served_with_a_prediction():
        task = owner.next_task(project)
        assert task["predictions"]
        return task

    for _ in range(2):
        eventually(in_order)
        task = eventually(served_with_a_prediction)
        assert [task["id"]] == model.query(1)
        expected = model.labels().loc[task["id"], "label"]
        assert task["predictions"][0]["result"] == (label(expected) if expected >= 0 else [])
        annotation = owner.annotate(task["id"], label(truth(task["data"])))
        model.teach({task["id"]: truth(task["data"])})
    eventually(in_order)
    owner.call("DELETE", f"annotations/{annotation}/")
    model.forget([task["id"]])
    eventually(in_order)


@pytest.mark.parametrize("ml_server", [None], indirect=True)
def test_without_a_password_only_this_machine_may_call(ml_server):
    def status(**headers):
        return httpx.get(f"{ml_server}/metrics", headers=headers, timeout=PATIENCE_SECONDS).status_code

    assert (status(), status(**{"X-Forwarded-For": "127.0.0.1"})) == (200, 401)


@pytest.mark.slow
def test_under_version_two_health_is_open_and_an_event_needs_no_payload():
    variables = os.environ | {"BASIC_AUTH_USER": LOGIN[0], "BASIC_AUTH_PASS": LOGIN[1]}
    command = [PROGRAMS / "python", "-c", ROUTES_OF_VERSION_TWO]
    assert subprocess.check_output(command, env=variables, text=True).split() == ["200", "401", "200"]


def test_under_version_two_every_call_takes_in_what_no_event_announced(owner, project, variables, tmp_path):
    first = int(project.table.index[0])
    annotation = owner.annotate(first, label(1))
    command = [PROGRAMS / "python", "-c", AS_VERSION_TWO]
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "text": True}
    with (
        stand_in_backend() as url,
        subprocess.Popen(command, cwd=tmp_path, env=variables, **pipes) as process,
    ):
        owner.call("POST", "ml/", {"project": project.id, "url": url, "title": "two"})

        def call(request):
            print(json.dumps(request), file=process.stdin, flush=True)
            return json.loads(process.stdout.readline())

        def check(answers, tag="label"):
            (made,), cache = call([{"id": first, "data": project.table.loc[first].to_dict()}])
            model = fresh_model(project.table, answers)
            assert made["score"] == pytest.approx(model.predict_proba(project.table.loc[[first]]).max())
            assert made["result"][0]["from_name"] == tag and cache["model_version"]
            assert project.queue("two") == model.query(4)

        assert call("ANNOTATION_CREATED")[0] == {"answers": 1}
        check({first: 1})
        owner.call("DELETE", f"annotations/{annotation}/")
        project.add(patients(40, seed=1))
        owner.call("PATCH", f"projects/{project.id}/", {"label_config": CONFIG.replace('"label"', '"state"')})
        check({}, "state")
