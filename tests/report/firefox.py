"""Debian's Firefox, driven over WebDriver BiDi. Playwright needs a build of its own."""

import base64
import json
import re
import shutil
import subprocess
from contextlib import closing, contextmanager

import websocket

FIREFOX = shutil.which("firefox-esr") or shutil.which("firefox")


class Tab:
    def __init__(self, socket):
        self._socket = socket
        self._call("session.new", capabilities={})
        self._context = self._call("browsingContext.create", type="tab")["context"]

    def show(self, path, width):
        self._on_tab("setViewport", viewport={"width": width, "height": 800})
        self._on_tab("navigate", url=path.as_uri(), wait="complete")

    def evaluate(self, function):
        expression, target = f"JSON.stringify(({function})())", {"context": self._context}
        reply = self._call("script.evaluate", expression=expression, target=target, awaitPromise=False)
        return json.loads(reply["result"]["value"])

    def pdf(self):
        return base64.b64decode(self._on_tab("print", page={"width": 21.0, "height": 29.7})["data"])

    def _on_tab(self, command, **params):
        return self._call(f"browsingContext.{command}", context=self._context, **params)

    def _call(self, method, **params):
        self._socket.send(json.dumps({"id": 1, "method": method, "params": params}))
        reply = json.loads(self._socket.recv())
        assert reply["type"] == "success", reply
        return reply["result"]


@contextmanager
def firefox_tab(profile):
    (profile / "user.js").write_text('user_pref("network.dns.disabled", true);')  # so that it calls no home
    command = [FIREFOX, "--headless", "--no-remote", "--profile", profile, "--remote-debugging-port", "0"]
    with subprocess.Popen(command, stdout=subprocess.DEVNULL, stderr=subprocess.PIPE, text=True) as process:
        try:
            address = next(found[0] for line in process.stderr if (found := re.search(r"ws://\S+", line)))
            socket = websocket.create_connection(f"{address}/session", timeout=120, suppress_origin=True)
            with closing(socket):
                yield Tab(socket)
        finally:
            process.terminate()
