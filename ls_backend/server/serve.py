"""`warm-studio serve`: listen, attach to the project, and keep its queue in order."""

import logging
import os
import socket
import threading
from collections.abc import Callable

import uvicorn

from ls_backend.api.client import Studio, web_address
from ls_backend.api.labeling_config import (
    NONE_CHOICE,
    WHY_HEADING,
    read_config,
    with_explanations,
    with_none_choice,
)
from ls_backend.api.project_setup import Endpoint, check_not_served
from ls_backend.server.events import Backend
from ls_backend.server.routes import create_app
from ls_backend.server.watchdog import watching
from ls_backend.sync.job_settings import JobSettings
from ls_backend.sync.loop import Loop
from ls_backend.sync.predictions import Display
from warm_snorkel import WarmError

log = logging.getLogger(__name__)

ANY_ADDRESS = ("", "0.0.0.0", "::")


def serve(
    studio: Studio,
    project: int,
    settings: JobSettings,
    *,
    host: str = "127.0.0.1",
    port: int = 9090,
    backend_url: str | None = None,
    page_url: str | None = None,
    preselect: float | None = None,
    audit: int | None = None,
    recheck: int | None = None,
    may_explain: Callable[[], bool] = lambda: False,
    on_ready: Callable[[], None] = lambda: None,
) -> None:
    """Run until interrupted. There is nothing to save, so a kill is as good as a clean stop.

    `may_explain` is asked if the labeling config has no room for explanations, and says whether to add it.
    """
    display = Display(bool(settings.options.over(settings.rules.settings).blind), preselect)
    if page_url is not None:
        page_url = str(web_address(page_url, "--page-url")).rstrip("/")
    if backend_url is not None:
        backend_url = str(web_address(backend_url, "--backend-url")).rstrip("/")
    elif host in ANY_ADDRESS:
        raise WarmError(f"With --host {host}, give --backend-url: where Label Studio finds this machine.")
    check_not_served(studio, project)
    settings = settings.of_project(studio, project)
    if settings.earlier.get("blind") and not display.blind:
        log.warning("The project was last served with --blind. Annotators now see the model's view.")
    with listen(host, port, "--host and --port") as listener:
        own_url = f"http://{f'[{host}]' if ':' in host else host}:{listener.getsockname()[1]}"
        # A name such as host.docker.internal means nothing to a browser.
        inner = backend_url is None or (".internal" in backend_url and host not in ANY_ADDRESS)
        address = page_url or (own_url if inner else str(backend_url))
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
            loop = Loop(studio, project, settings, display=display, audit=audit or 0)
            if recheck:
                settings.options.require_refining("--recheck")
            backend.start(loop)
            _update_config(studio, project, settings, None if display.blind else may_explain)
            loop.reread_config()
            if recheck:
                loop.recheck(recheck)
            if loop.project_model.is_auditing:
                log.info("The next tasks are random ones, with no votes shown, until %d are answered.", audit)
            elif audit:
                log.info("The audit has its %d answers already. For more, give a larger number.", audit)
            log.info("Progress and labels: %s/owner/%s/", address, backend.page_secret)
            with watching(listener):
                log.info(
                    'Ready. Tasks: %s. Answers: %s. Open %s/projects/%d and press "Label All Tasks".',
                    f"{len(loop.cache.data):,}",
                    f"{len(loop.project_model.answers.known):,}",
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


def _update_config(
    studio: Studio, project: int, settings: JobSettings, may_explain: Callable[[], bool] | None
) -> None:
    xml = studio.field(project, "label_config")
    config = read_config(xml, settings.rules, settings.options.tag)
    if config.display_tag and WHY_HEADING in xml:
        xml = xml.replace(WHY_HEADING, "")
        studio.update(project, label_config=xml)
    if config.has_tags and not config.none:
        xml = with_none_choice(xml, config)
        studio.update(project, label_config=xml)
        log.info("Added the choice %r to the labeling config, for rows with no tag.", NONE_CHOICE)
    if config.why_target or may_explain is None:
        return
    if may_explain():
        studio.update(project, label_config=with_explanations(xml, config))
        log.info("Added the explanations to the labeling config.")
    else:
        log.info("Annotators see no explanations. To add them to the labeling config, give --explain.")


def listen(host: str, port: int, option: str) -> socket.socket:
    """A listening socket, or an error that names the `option` to change."""
    family = socket.AF_INET6 if ":" in host else socket.AF_INET
    try:
        listener = socket.create_server((host, port), family=family)
    except OSError as error:
        cause = os.strerror(error.errno) if error.errno and error.errno > 0 else "Unknown host"
        raise WarmError(f"Cannot listen on {host}, port {port}: {cause}. Check {option}.") from None
    listener.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
    return listener
