"""The guards of the backend's own HTTP server."""

import base64
import http.client

import httpx
import pytest
from fastapi.testclient import TestClient

from ls_backend.api.project_setup import Endpoint
from ls_backend.server.events import Backend as Unstarted
from ls_backend.server.routes import MAX_BODY_BYTES, create_app
from tests.ls_backend.support import PATIENCE_SECONDS, PRIVATE, Backend, Project, free_port, label, patients


@pytest.fixture(scope="module")
def backend(server, owner, tmp_path_factory):
    started = Backend(server, Project.create(owner, patients(30)), tmp_path_factory.mktemp("routes"))
    try:
        yield started.wait_until_ready()
    finally:
        started.kill()


def test_health_and_ready_are_open_and_bare(backend):
    assert httpx.get(f"{backend.url}/health", timeout=PATIENCE_SECONDS).json() == {"status": "UP"}
    assert httpx.get(f"{backend.url}/ready", timeout=PATIENCE_SECONDS).json() == {"ready": True}


def test_it_is_healthy_but_not_ready_until_the_project_is_configured(server):
    client = TestClient(create_app(Unstarted(server.connect(), 1, Endpoint("http://127.0.0.1"))))
    assert (client.get("/health").status_code, client.get("/ready").status_code) == (200, 503)


@pytest.mark.parametrize("path", ["/setup", "/predict", "/webhook", "/docs", "/"])
@pytest.mark.parametrize("login", [None, ("warm-snorkel", "guess"), ("warm-snorkel", "")])
def test_everything_else_needs_the_secret(backend, path, login):
    body = {"action": "START_TRAINING", "tasks": []}
    assert httpx.post(backend.url + path, json=body, auth=login, timeout=PATIENCE_SECONDS).status_code == 401


@pytest.mark.parametrize("path", ["/predict", "/webhook"])
@pytest.mark.parametrize("body", [b"", b"[]", b"\xff", b'{"tasks": [{"id": "private-note"}], "action": 3}'])
def test_a_malformed_body_is_refused_and_not_echoed(backend, path, body):
    response = httpx.post(backend.url + path, content=body, headers=backend.headers, timeout=PATIENCE_SECONDS)
    assert response.status_code == 422
    assert PRIVATE not in response.text


def test_a_body_announced_as_too_large_is_refused_unread(backend):
    connection = http.client.HTTPConnection("127.0.0.1", backend.port, timeout=PATIENCE_SECONDS)
    connection.request(
        "POST", "/predict", headers=backend.headers | {"Content-Length": str(MAX_BODY_BYTES + 1)}
    )
    assert connection.getresponse().status == 413
    connection.close()


def test_a_streamed_body_is_refused_at_the_limit(backend):
    chunks = (b" " * 2**20 for _ in range(MAX_BODY_BYTES // 2**20 + 1))
    response = httpx.post(
        f"{backend.url}/setup", content=chunks, headers=backend.headers, timeout=PATIENCE_SECONDS
    )
    assert response.status_code == 413


def test_the_address_and_key_in_a_request_are_ignored(backend, owner):
    setup = {
        "hostname": f"http://127.0.0.1:{free_port()}",
        "access_token": "planted-token",
        "project": "99.1",
    }
    version = backend.post("/setup", setup).json()["model_version"]
    owner.annotate(backend.project.queue()[0], label(1))
    assert backend.post("/setup", setup).json()["model_version"] != version
    assert "planted-token" not in backend.log


def test_a_task_of_no_project_gets_an_empty_prediction(backend):
    (made,) = backend.predict(patients(1).set_axis([10**9]))
    assert made["result"] == []


def test_the_log_holds_no_secret_and_no_task_data(backend, server, owner):
    owner.annotate(owner.next_task(backend.project)["id"], label(0))
    encoded = backend.headers["Authorization"].split()[1]
    secret = base64.b64decode(encoded).decode().split(":")[1]
    assert len(secret) >= 32
    assert not [text for text in (server.token, encoded, secret, PRIVATE) if text in backend.log]
