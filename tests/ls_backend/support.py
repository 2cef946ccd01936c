"""Annotators, projects and backend processes for tests against a real Label Studio."""

import os
import re
import socket
import subprocess
import sys
import threading
import time
from contextlib import contextmanager
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path

import httpx
import numpy as np
import pandas as pd
import pytest

from ls_backend.local import EMAIL
from tests.ls_backend import clinic_rules
from warm_snorkel import WARMLabelModel

ROOT = Path(__file__).parents[2]
RULES = Path(clinic_rules.__file__)
CLASSES = clinic_rules.classes
COMMAND = Path(sys.executable).with_name("warm-studio")
PATIENCE_SECONDS = 300  # only a guard against hanging
PRIVATE = "private-note"

CONFIG = """<View><Text name="text" value="$note"/><Choices name="label" toName="text">
<Choice value="Sick"/><Choice value="Healthy"/></Choices></View>"""


def patients(count, seed=0):
    random = np.random.default_rng(seed)
    table = pd.DataFrame(
        {
            "age": random.normal(55, 12, count).round(2),
            "pressure": random.normal(130, 18, count).round(2),
            "sugar": random.normal(5.5, 1.2, count).round(2),
        }
    )
    return table.assign(note=[f"{PRIVATE}-{row}" for row in range(count)])


def truth(row):
    return int((row["age"] - 55) / 12 + (row["pressure"] - 130) / 18 > 0)


def choice(value, tag="label", target="text"):
    return [{"from_name": tag, "to_name": target, "type": "choices", "value": {"choices": [value]}}]


def label(class_id):
    return choice(CLASSES[class_id].title())


def fresh_model(table, answers=(), skips=(), origin="volunteered", **settings):
    """What the library gives by itself. An answer is a class, or classes by annotator."""
    model = WARMLabelModel(**{"lfs": clinic_rules.lfs} | settings)
    model.fit(table)
    given = {task: by if isinstance(by, dict) else {EMAIL: by} for task, by in dict(answers).items()}
    lines = [(task, *each) for task, by in given.items() for each in by.items()]
    frame = pd.DataFrame(lines, columns=["task", "annotator", "label"]).set_index("task")
    model.teach(frame.assign(origin=origin))
    model.skip(list(skips))
    return model


def free_port():
    with socket.create_server(("127.0.0.1", 0)) as listener:
        return listener.getsockname()[1]


def eventually(check):
    """Repeat `check` until its assertions hold."""
    deadline = time.monotonic() + PATIENCE_SECONDS
    while True:
        try:
            return check()
        except AssertionError:
            if time.monotonic() > deadline:
                raise
            time.sleep(0.3)


def environment(server, **more):
    address = {"LABEL_STUDIO_URL": server.url, "LABEL_STUDIO_API_KEY": server.token}
    return os.environ | {"OMP_NUM_THREADS": "1"} | address | more


def warm_studio(server, *arguments, **variables):
    return subprocess.run(
        [COMMAND, *map(str, arguments)],
        env=environment(server, **variables),
        capture_output=True,
        text=True,
        timeout=PATIENCE_SECONDS,
    )


class User:
    """Someone who calls Label Studio's HTTP API, as its pages do."""

    def __init__(self, server, token=None, email=EMAIL):
        self.email = email
        headers = {"Connection": "close", "Authorization": f"Token {token or server.token}"}
        self.http = httpx.Client(base_url=server.url, headers=headers, timeout=PATIENCE_SECONDS)

    @classmethod
    def sign_up(cls, server, email):
        with httpx.Client(base_url=server.url, timeout=PATIENCE_SECONDS) as browser:
            browser.get("/user/signup/")
            form = {"email": email, "password": server.password, "how_find_us": "Other", "elaborate": ""}
            browser.post("/user/signup/", data=form | {"csrfmiddlewaretoken": browser.cookies["csrftoken"]})
            token = browser.get("/api/current-user/token").raise_for_status().json()["token"]
            return cls(server, token, email)

    def call(self, method, path, body=None, **params):
        response = self.http.request(method, f"/api/{path}", json=body, params=params)
        assert response.is_success, response.text
        return response.json() if response.content else None

    def next_task(self, project):
        return self.call("GET", f"projects/{project.id}/next/")

    def annotate(self, task, result, **more):
        return self.call("POST", f"tasks/{task}/annotations/", {"result": result, **more})["id"]


class Project:
    """A project, and in `table` the rows that it ought to hold, by task id."""

    def __init__(self, owner, project_id):
        self.owner, self.id = owner, project_id
        self.table = pd.DataFrame()

    @classmethod
    def create(cls, owner, table, config=CONFIG):
        project = cls(owner, owner.call("POST", "projects/", {"title": "Test", "label_config": config})["id"])
        if len(table):
            project.add(table)
        return project

    def add(self, table, **more):
        tasks = [{"data": row, **more} for row in table.to_dict("records")]
        ids = self.owner.call("POST", f"projects/{self.id}/import", tasks, return_task_ids=True)["task_ids"]
        self.table = pd.concat([self.table, table.set_axis(ids)]) if len(self.table) else table.set_axis(ids)
        return ids

    def answer_next(self, user):
        task = user.next_task(self)
        user.annotate(task["id"], label(truth(task["data"])))
        return task["id"]

    def delete(self, task):
        self.owner.call("DELETE", f"tasks/{task}/")
        self.table = self.table.drop(index=task)

    def act(self, action, tasks):
        chosen = {"selectedItems": {"all": False, "included": list(tasks)}}
        self.owner.call("POST", "dm/actions", chosen, id=action, project=self.id)

    def settings(self):
        return self.owner.call("GET", f"projects/{self.id}/")

    def tasks(self):
        return self.owner.call("GET", "tasks/", project=self.id, page_size=10_000)["tasks"]

    def predictions(self, version):
        stored = self.owner.call("GET", "predictions/", project=self.id)
        return sorted((p for p in stored if p["model_version"] == version), key=lambda p: p["score"])

    def queue(self, version="warm-snorkel"):
        """The tasks under the first four markers."""
        return [marker["task"] for marker in self.predictions(version)[:4]]

    def team(self, server, count):
        return [User.sign_up(server, f"annotator{number}-{self.id}@example.com") for number in range(count)]

    def webhooks(self):
        return self.owner.call("GET", "webhooks/", project=self.id)

    def lose_events(self):
        """Cut off events and training requests, leaving the project's settings as they are."""
        self.owner.call("PATCH", f"webhooks/{self.webhooks()[0]['id']}/", {"is_active": False})
        (connection,) = self.owner.call("GET", "ml/", project=self.id)
        # Label Studio tries a new address before it saves it, so a stand-in answers there for a moment.
        with stand_in_backend() as url:
            self.owner.call("PATCH", f"ml/{connection['id']}", {"url": url, "project": self.id})


@contextmanager
def stand_in_backend():
    with ThreadingHTTPServer(("127.0.0.1", 0), Agreeable) as stand_in:
        threading.Thread(target=stand_in.serve_forever, daemon=True).start()
        try:
            yield f"http://127.0.0.1:{stand_in.server_port}"
        finally:
            stand_in.shutdown()


class Agreeable(BaseHTTPRequestHandler):
    def do_GET(self):
        self.rfile.read(int(self.headers.get("Content-Length", 0)))
        self.send_response(200)
        self.end_headers()
        self.wfile.write(b"{}")

    do_POST = do_GET


class Backend:
    """A `warm-studio serve` process."""

    def __init__(self, server, project, folder, *options, rules=RULES, port=None, url=None, **variables):
        self.project, self.port = project, port or free_port()
        self.url = url or f"http://127.0.0.1:{self.port}"
        self.log_file = folder / f"backend-{self.port}.log"
        arguments = ["serve", "--project", project.id, "--port", self.port, *options]
        arguments += ["--rules", rules] if rules else []
        with self.log_file.open("w") as log:
            self.process = subprocess.Popen(
                [COMMAND, *map(str, arguments)], env=environment(server, **variables), stdout=log, stderr=log
            )

    @property
    def log(self):
        return self.log_file.read_text()

    def wait_until_ready(self):
        def check():
            if self.process.poll() is not None:
                pytest.fail(self.log)
            assert "Ready." in self.log

        eventually(check)
        assert httpx.get(f"{self.url}/ready", timeout=PATIENCE_SECONDS).status_code == 200
        (self.headers,) = [hook["headers"] for hook in self.project.webhooks() if self.url in hook["url"]]
        return self

    @property
    def page(self):
        return re.search(r"Progress and labels: (\S+)", self.log)[1]

    def kill(self):
        self.process.kill()
        self.process.wait()

    def post(self, path, body):
        return httpx.post(self.url + path, json=body, headers=self.headers, timeout=PATIENCE_SECONDS)

    def predict(self, table):
        tasks = [{"id": task, "data": row} for task, row in table.to_dict("index").items()]
        response = self.post("/predict", {"tasks": tasks})
        assert response.status_code == 200
        return response.json()["results"]

    def reaches(self, model):
        """Wait until the queue is `model`'s, then compare the predictions too."""
        labels = model.labels()
        sample = labels.index[(labels["label"] >= 0) & ~labels.index.isin(model.answers.index)][:40]

        def check():
            assert self.project.queue() == model.query(4)
            scores = [result.get("score") for result in self.predict(self.project.table.loc[sample])]
            assert scores == pytest.approx(labels.loc[sample].filter(like="p_").max(axis=1).tolist())

        eventually(check)
