"""`warm-studio serve`: listen, attach to the project, and keep its queue in order."""

import logging
import os
import socket
import threading
from collections.abc import Callable

import uvicorn

from ls_backend.api.client import Studio, web_address
from ls_backend.api.project_setup import Endpoint
from ls_backend.server.events import Backend
from ls_backend.server.routes import create_app
from ls_backend.sync.loop import Loop
from ls_backend.sync.project_model import JobSettings
from warm_snorkel import WarmError

log = logging.getLogger(__name__)


def serve(
    studio: Studio,
    project: int,
    settings: JobSettings,
    *,
    host: str = "127.0.0.1",
    port: int = 9090,
    backend_url: str | None = None,
    blind: bool = False,
    on_ready: Callable[[], None] = lambda: None,
) -> None:
    """Run until interrupted. There is nothing to save, so a kill is as good as a clean stop."""
    if backend_url is not None:
        backend_url = str(web_address(backend_url, "--backend-url")).rstrip("/")
    elif host in ("", "0.0.0.0", "::"):
        raise WarmError(f"With --host {host}, give --backend-url: where Label Studio finds this machine.")
    with listen(host, port, "--host and --port") as listener:
        own_url = f"http://{f'[{host}]' if ':' in host else host}:{listener.getsockname()[1]}"
        backend = Backend(studio, project, Endpoint(backend_url or own_url))
        config = uvicorn.Config(
            create_app(backend),
            lifespan="off",
            ws="none",
            log_config=None,
            access_log=False,
            timeout_graceful_shutdown=1,
        )
        server = uvicorn.Server(config)
        thread = threading.Thread(target=server.run, args=([listener],), daemon=True)
        thread.start()
        try:
            loop = Loop(studio, project, settings, blind=blind)
            backend.start(loop)
            log.info(
                'Ready. Tasks: %s. Answers: %s. Open %s/projects/%d and press "Label All Tasks".',
                f"{len(loop.cache.data):,}",
                f"{len(loop.project_model.consensus.answers):,}",
                studio.url,
                project,
            )
            on_ready()
            backend.poll(loop)
        except KeyboardInterrupt:
            log.info("Stopped. Label Studio holds every answer; run the same command to resume.")
        finally:
            server.should_exit = True
            thread.join()


def listen(host: str, port: int, option: str) -> socket.socket:
    """A listening socket, or an error that names the `option` to change."""
    try:
        listener = socket.create_server(
            (host, port), family=socket.AF_INET6 if ":" in host else socket.AF_INET
        )
    except OSError as error:
        cause = os.strerror(error.errno) if error.errno and error.errno > 0 else "Unknown host"
        raise WarmError(f"Cannot listen on {host}, port {port}: {cause}. Check {option}.") from None
    listener.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
    return listener
