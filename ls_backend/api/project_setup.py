"""What a project needs for the loop: the backend, its webhook and four settings. Nothing is added twice."""

import base64
import logging
import secrets
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field
from typing import Any

from label_studio_sdk.core.api_error import ApiError

from ls_backend.api.client import ONCE, Studio, StudioError, reason

log = logging.getLogger(__name__)

# The backend's name in Label Studio, and so the model version of the markers.
TITLE = "warm-snorkel"

SETTINGS = {
    "sampling": "Uncertainty sampling",
    "model_version": TITLE,
    "show_collab_predictions": True,
    # Label Studio waits 100 s for a training request but 1 s for an event, so the refit runs in the former.
    "min_annotations_to_start_training": 1,
}


@dataclass(frozen=True)
class Endpoint:
    """Where Label Studio finds this backend, and the secret that it must present."""

    url: str
    secret: str = field(default_factory=lambda: secrets.token_urlsafe(32), repr=False)

    @property
    def authorization(self) -> str:
        return basic_login(f"{TITLE}:{self.secret}")


def apply_settings(studio: Studio, project: int, wanted: dict[str, Any], current: dict[str, Any]) -> None:
    """Change the `current` settings that differ from `wanted`, and say which."""
    changes = {name: value for name, value in wanted.items() if current[name] != value}
    if changes:
        studio.update(project, **changes)
    for name, value in changes.items():
        log.info("Changed the project setting %s from %r to %r.", name, current[name], value)


def check_not_served(studio: Studio, project: int) -> None:
    """Raise if another backend of ours is answering."""
    for backend in studio.backends(project):
        if backend.title == TITLE and backend.state == "CO":
            raise StudioError(
                f"Project {project} is already served by the warm-studio at {backend.url}. "
                "Stop that one first; a project has one backend."
            )


def is_connected(studio: Studio, project: int) -> bool:
    """Unlike a listing of the models, this calls none of them and writes nothing."""
    query = {"extended": "true", "include_live_models": "true", "limit": 1}
    with studio.calling():
        versions = studio.request("GET", f"projects/{project}/model-versions/", params=query)
    return any(model["title"] == TITLE for model in versions["live"] or ())


def replaced_by(studio: Studio, project: int, endpoint: Endpoint) -> str | None:
    """The address of the backend that has taken this one's place, if one has."""
    with studio.calling():
        hooks = _own_webhooks(studio, project, endpoint)
    login = _login(hooks[0]) if hooks else ""
    replaced = login.startswith(basic_login(TITLE)) and login != endpoint.authorization
    return hooks[0].url.removesuffix("/webhook") if replaced else None


def attach(studio: Studio, project: int, endpoint: Endpoint, record: str = "") -> None:
    """Register the backend, which must be answering already, and configure the project.

    `record` becomes the description of the model's connection.
    """
    before = studio.project(project, list(SETTINGS))
    backends = studio.backends(project)
    if backends and backends[0].title != TITLE:
        raise StudioError(
            f"Project {project} is connected to the model {backends[0].title!r}, and Label Studio asks "
            "only one. Delete that connection under Settings > Model; its predictions will stay."
        )
    with studio.calling(), _registering(studio, endpoint):
        # The webhook comes first, or Label Studio would make one that lacks the secret.
        added = _register_webhook(studio, project, endpoint)
        try:
            _register_backend(studio, project, endpoint, record, backends[0].id if backends else None)
        except ApiError:
            if added:
                studio.client.webhooks.delete(added)
            raise
    if not backends:
        log.info("Connected the model %r at %s.", TITLE, endpoint.url)
    if added:
        log.info("Added a webhook to %s/webhook.", endpoint.url)
    apply_settings(studio, project, SETTINGS, before)


def authorize_webhooks(studio: Studio, project: int, backend_url: str, login: str) -> None:
    """Make events carry a backend's login, which Label Studio sends only with its other requests."""
    with studio.calling():
        for hook in _webhooks(studio, project):
            if hook.url == f"{backend_url.rstrip('/')}/webhook" and _login(hook) != login:
                headers = (hook.headers or {}) | {"Authorization": login}
                studio.client.webhooks.update(hook.id, headers=headers)


def _register_backend(
    studio: Studio, project: int, endpoint: Endpoint, record: str, existing: int | None
) -> None:
    connection: dict[str, Any] = {
        "project": project,
        "url": endpoint.url,
        "title": TITLE,
        "description": record,
        "auth_method": "BASIC_AUTH",
        "basic_auth_user": TITLE,
        "basic_auth_pass": endpoint.secret,
    }
    if existing is None:
        studio.client.ml.create(**connection, request_options=ONCE)
    else:
        studio.client.ml.update(existing, **connection)


def _webhooks(studio: Studio, project: int) -> list[Any]:
    return [hook for hook in studio.client.webhooks.list(project=str(project)) if hook.project == project]


def _own_webhooks(studio: Studio, project: int, endpoint: Endpoint) -> list[Any]:
    url, ours = f"{endpoint.url}/webhook", basic_login(TITLE)
    return [hook for hook in _webhooks(studio, project) if hook.url == url or _login(hook).startswith(ours)]


def _login(hook: Any) -> str:
    return (hook.headers or {}).get("Authorization", "")


def _register_webhook(studio: Studio, project: int, endpoint: Endpoint) -> int | None:
    """Returns the webhook's id if it is new."""
    webhooks = studio.client.webhooks
    ours = _own_webhooks(studio, project, endpoint)
    # An event only says that something changed. A payload would make the server count every task first.
    wanted: dict[str, Any] = {
        "url": f"{endpoint.url}/webhook",
        "headers": {"Authorization": endpoint.authorization},
        "send_payload": False,
        "send_for_all_actions": True,
        "is_active": True,
    }
    if ours:
        webhooks.update(ours[0].id, **wanted)
        return None
    return webhooks.create(project=project, **wanted, request_options=ONCE).id


@contextmanager
def _registering(studio: Studio, endpoint: Endpoint) -> Iterator[None]:
    try:
        yield
    except ApiError as error:
        if error.status_code == 403 and "address" in str(error.body):
            raise StudioError(
                f"Label Studio refuses to call {endpoint.url}, because it is a local address. "
                "Restart Label Studio with ML_BLOCK_LOCAL_IP=false and SSRF_PROTECTION_ENABLED=false."
            ) from None
        if error.status_code == 400 and "valid URL" in reason(error):
            raise StudioError(
                f"Label Studio refuses {endpoint.url} as a webhook's address: {reason(error)} It takes only "
                "localhost, an IP address, or a host name with a dot and no underscore. Give the backend "
                "such a name, as in --backend-url http://warm.internal:9090."
            ) from None
        if error.status_code == 400:
            raise StudioError(
                f"Label Studio at {studio.url} cannot reach this backend at {endpoint.url}. If it runs on "
                "another host or in a container, listen with --host and give its way here with "
                f"--backend-url, which must not redirect. Label Studio says: {reason(error)}"
            ) from None
        raise


def basic_login(login: str) -> str:
    # TITLE fills whole base64 groups, so its encoding begins that of every login of ours.
    return f"Basic {base64.b64encode(login.encode()).decode()}"
