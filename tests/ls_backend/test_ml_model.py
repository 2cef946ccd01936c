"""The model class under the published label-studio-ml server, in that server's own environment."""

import json
import os
import signal
import subprocess

import httpx
import pytest

from tests.ls_backend.support import (
    PATIENCE_SECONDS,
    ROOT,
    RULES,
    environment,
    eventually,
    free_port,
    fresh_model,
    label,
    stand_in_backend,
    truth,
)

PROGRAMS = ROOT / ".venv-studio-ml/bin"

AS_VERSION_TWO = """
import json, sys
from ls_backend.ml_model import WarmModel

model, cache = WarmModel(project_id="1.2", label_config=None), {}
model.set = cache.__setitem__
model.fit("ANNOTATION_CREATED", {"annotation": {}})
print(json.dumps([model.predict(json.loads(sys.argv[1]), context={}), cache]))
"""


@pytest.fixture
def variables(server, project):
    path = f"{PROGRAMS}{os.pathsep}{os.environ['PATH']}"
    return environment(server, PATH=path, WARM_PROJECT=str(project.id), WARM_RULES=str(RULES))


@pytest.fixture
def ml_server(variables, tmp_path):
    """The steps that the docs give."""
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
    backend = eventually(lambda: owner.call("POST", "ml/", connection))
    owner.call("POST", f"ml/{backend['id']}/train")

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


def test_it_takes_the_calls_of_version_two(owner, project, variables, tmp_path):
    first = int(project.table.index[0])
    owner.annotate(first, label(1))
    tasks = [{"id": first, "data": project.table.loc[first].to_dict()}]
    with stand_in_backend() as url:
        owner.call("POST", "ml/", {"project": project.id, "url": url, "title": "two"})
        command = [PROGRAMS / "python", "-c", AS_VERSION_TWO, json.dumps(tasks)]
        (made,), cache = json.loads(subprocess.check_output(command, cwd=tmp_path, env=variables))
    model = fresh_model(project.table, {first: 1})
    assert made["result"] == label(model.predict(project.table.loc[[first]])[0])
    assert cache["model_version"]
    assert project.queue("two") == model.query(4)
