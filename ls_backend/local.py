"""Run a private Label Studio on loopback, for the demo, the tests and the benchmark."""

import json
import os
import secrets
import subprocess
import time
from contextlib import suppress
from pathlib import Path

import httpx

from ls_backend.api.client import Studio
from warm_snorkel import WarmError

EMAIL = "expert@example.com"
START_SECONDS = 900
OFFLINE = {
    "COLLECT_ANALYTICS": "false",
    "LATEST_VERSION_CHECK": "false",
    "SENTRY_DSN": "",
    "FRONTEND_SENTRY_DSN": "",
}
LOCAL_BACKENDS = {"ML_BLOCK_LOCAL_IP": "false", "SSRF_PROTECTION_ENABLED": "false"}


class LocalStudio:
    """A Label Studio whose database, log and generated login are kept in `folder`."""

    def __init__(
        self, program: Path, folder: Path, port: int, variables: dict[str, str] | None = None
    ) -> None:
        """`variables` are further settings of the server's, such as its database."""
        self._variables = variables or {}
        self.program, self.folder, self.port = program.absolute(), folder.absolute(), port
        self.url = f"http://127.0.0.1:{port}"
        self._process: subprocess.Popen[bytes] | None = None
        self.folder.mkdir(mode=0o700, parents=True, exist_ok=True)
        login = self.folder / "login.json"
        if not login.exists():
            login.touch(mode=0o600)
            login.write_text(json.dumps({"password": secrets.token_hex(8), "token": secrets.token_hex(20)}))
        saved = json.loads(login.read_text())
        self.password: str = saved["password"]
        self.token: str = saved["token"]

    def __enter__(self) -> "LocalStudio":
        self.start()
        return self

    def __exit__(self, *_: object) -> None:
        self.stop()

    def connect(self) -> Studio:
        return Studio(self.url, self.token)

    def start(self, *, local_backends: bool = True) -> None:
        """Start the server and wait until it answers."""
        own = {"BASE_DATA_DIR": str(self.folder), "USERNAME": EMAIL}
        own |= {"PASSWORD": self.password, "USER_TOKEN": self.token}
        inherited = {key: value for key, value in os.environ.items() if not key.startswith("LABEL_STUDIO_")}
        environment = inherited | OFFLINE | (LOCAL_BACKENDS if local_backends else {})
        environment |= {f"LABEL_STUDIO_{name}": value for name, value in own.items()} | self._variables
        options = f"--no-browser --enable-legacy-api-token --internal-host 127.0.0.1 --port {self.port}"
        log = self.folder / "label-studio.log"
        with log.open("ab") as output:
            self._process = subprocess.Popen(
                [str(self.program), "start", *options.split()],
                env=environment,
                cwd=self.folder,
                stdin=subprocess.DEVNULL,
                stdout=output,
                stderr=output,
            )
        try:
            deadline = time.monotonic() + START_SECONDS
            while not self._answers():
                if self._process.poll() is not None or time.monotonic() > deadline:
                    raise WarmError(f"Label Studio did not start. See {log}.")
                time.sleep(0.3)
        except BaseException:
            self.stop()
            raise

    def stop(self) -> None:
        if self._process is not None:
            self._process.terminate()
            self._process.wait()
            self._process = None

    def _answers(self) -> bool:
        with suppress(httpx.TransportError):
            return httpx.get(f"{self.url}/health/", trust_env=False).is_success
        return False
