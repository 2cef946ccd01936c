"""What a proxy, or another edition of the server, does to requests. A stand-in passes the rest on."""

import json
import threading
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

import httpx
import pytest

from ls_backend.api import client
from ls_backend.api.client import Studio, StudioError
from ls_backend.create import create_project
from tests.ls_backend.support import PATIENCE_SECONDS, RULES, Project, User, patients
from warm_snorkel.files import load_rules

PAGE = {"Content-Type": "text/html"}


@pytest.fixture
def proxy(server):
    """`proxy.intercept(method, path, headers, send)` returns a response, or None to pass the request on."""

    class Handler(BaseHTTPRequestHandler):
        def do_GET(self):
            body, headers = self.rfile.read(int(self.headers.get("Content-Length", 0))), dict(self.headers)

            def send():
                address = server.url + self.path
                return httpx.request(
                    self.command, address, content=body, headers=headers, timeout=PATIENCE_SECONDS
                )

            response = stand_in.intercept(self.command, self.path, headers, send) or send()
            self.send_response(response.status_code)
            for name in {"content-type", "retry-after", "location"} & {*response.headers}:
                self.send_header(name, response.headers[name])
            self.end_headers()
            self.wfile.write(response.content)

        do_POST = do_DELETE = do_PATCH = do_GET

        def log_message(self, *_):
            pass

    with ThreadingHTTPServer(("127.0.0.1", 0), Handler) as stand_in:
        stand_in.url = f"http://127.0.0.1:{stand_in.server_port}"
        threading.Thread(target=stand_in.serve_forever, daemon=True).start()
        yield stand_in
        stand_in.shutdown()


def test_a_rejected_access_token_is_renewed_once(server, project, proxy):
    token, seen = User.sign_up(server, "renewal@example.com").call("POST", "token/")["token"], []

    def refuse(count):
        def intercept(method, path, headers, send):
            if bearer := headers.get("Authorization") or headers.get("authorization"):
                seen.append(bearer)
                return httpx.Response(401, json={"detail": "Expired."}) if len(seen) <= count else None
            return None

        return intercept

    proxy.intercept, studio = refuse(1), Studio(proxy.url, token)
    assert studio.project(project.id, ["id"]) == {"id": project.id} and seen[0] != seen[1]
    proxy.intercept = refuse(100)
    with pytest.raises(StudioError, match="refused the API key"):
        studio.project(project.id, ["id"])


def test_too_many_requests_are_sent_again_and_create_nothing_twice(server, owner, proxy, monkeypatch):
    turns = iter(range(1_000))
    busy = httpx.Response(429, headers=PAGE | {"Retry-After": "0"}, text="<h1>Too Many Requests</h1>")
    proxy.intercept = lambda *_: busy if next(turns) % 3 < 2 else None
    studio = Studio(proxy.url, server.token)
    assert len(Project(owner, create_project(studio, patients(7, seed=41), load_rules(RULES))).tasks()) == 7
    monkeypatch.setattr(client, "PAUSES", (0, 0))
    proxy.intercept = lambda *_: busy
    with pytest.raises(StudioError, match=r"too many \(status 429\). Raise the rate limit"):
        studio.project(1, ["id"])


def test_a_missing_project_is_told_from_a_wrong_address(server, proxy):
    missing = httpx.Response(404, headers=PAGE, text="<h1>Not Found</h1>")
    proxy.intercept = lambda method, path, *_: missing if "/projects/" in path else None
    with pytest.raises(StudioError, match="has no project 9999"):
        Studio(proxy.url, server.token).project(9_999, ["id"])
    proxy.intercept = lambda *_: missing
    with pytest.raises(StudioError, match="does not answer as Label Studio does"):
        Studio(proxy.url, server.token).project(9_999, ["id"])


@pytest.mark.parametrize("outcome", ["completed", "failed"])
def test_an_import_in_the_background_is_waited_for(server, owner, proxy, outcome):
    states, waiting = ["created", "in_progress", outcome], []

    def in_background(method, path, headers, send):
        if path.split("?")[0].endswith("/import"):
            waiting.append(send)
            return httpx.Response(201, json={"import": 7})
        if "/imports/7" in path:
            if (state := states.pop(0)) == "completed":
                waiting.pop()()
            return httpx.Response(200, json={"status": state, "error": "private-note-1 is invalid"})
        return None

    proxy.intercept = in_background
    arguments = Studio(proxy.url, server.token), patients(6, seed=len(outcome) + 50), load_rules(RULES)
    if outcome == "completed":
        assert len(Project(owner, create_project(*arguments, title=outcome)).tasks()) == 6
    else:
        with pytest.raises(StudioError, match=r"import 7 failed\. Its log has the cause\.$"):
            create_project(*arguments, title="Failed import")
        assert "Failed import" not in json.dumps(owner.call("GET", "projects/"))
