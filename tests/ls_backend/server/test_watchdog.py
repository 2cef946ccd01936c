"""A backend that is frozen, or stuck in a refit, does not hold up a submit."""

import signal
import threading
from types import SimpleNamespace

import httpx
from fastapi.testclient import TestClient

from ls_backend.api.project_setup import Endpoint
from ls_backend.server import routes
from tests.ls_backend.support import PATIENCE_SECONDS, eventually, fresh_model, label


def test_a_suspended_backend_turns_requests_away_and_catches_up_afterwards(owner, project, serve):
    backend = serve(project)
    task = owner.next_task(project)["id"]
    backend.process.send_signal(signal.SIGSTOP)
    assert backend.post("/webhook", {"action": "START_TRAINING"}).status_code == 503
    owner.annotate(task, label(1))
    assert owner.next_task(project)["id"] != task
    backend.process.send_signal(signal.SIGCONT)

    def answers_again():
        assert httpx.get(f"{backend.url}/health", timeout=PATIENCE_SECONDS).is_success

    eventually(answers_again)
    backend.reaches(fresh_model(project.table, {task: 1}, origin="asked"))
    backend.kill()

    def port_is_free():
        try:
            httpx.get(f"{backend.url}/health", timeout=PATIENCE_SECONDS)
        except httpx.ConnectError:
            return
        except httpx.TransportError:
            pass
        raise AssertionError

    eventually(port_is_free)


def test_no_request_waits_behind_a_refit_that_is_stuck(monkeypatch):
    monkeypatch.setattr(routes, "MAX_WAIT_SECONDS", 0.05)
    released, begun, endpoint = threading.Event(), [], Endpoint("http://127.0.0.1")

    def handle(action):
        begun.append(action)
        released.wait(PATIENCE_SECONDS)

    backend = SimpleNamespace(handle=handle, loop=None, endpoint=endpoint, page_secret="secret")
    app = routes.create_app(backend)

    async def without_lifespan(scope, receive, send):
        if scope["type"] == "http":
            return await app(scope, receive, send)
        for _ in range(2):
            await send({"type": f"{(await receive())['type']}.complete"})
        return None

    with TestClient(without_lifespan, headers={"Authorization": endpoint.authorization}) as client:

        def post():
            return client.post("/webhook", json={"action": "START_TRAINING"}).status_code

        assert [post(), post(), post()] == [503] * 3
        assert len(begun) <= 1
        released.set()

        def answers_again():
            assert post() == 200

        eventually(answers_again)
