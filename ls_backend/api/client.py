"""The connection to Label Studio, and its failures as messages that give the fix."""

import hmac
import os
import re
import time
import traceback
from base64 import urlsafe_b64encode
from collections.abc import Generator, Iterator
from contextlib import contextmanager
from json import JSONDecodeError
from typing import Any

import httpx
from label_studio_sdk import LabelStudio
from label_studio_sdk.core.api_error import ApiError
from label_studio_sdk.core.request_options import RequestOptions

from warm_snorkel import WarmError

TIMEOUT_SECONDS = 300
PAUSES = (1, 2, 4, 8, 16, 32)  # seconds, before each new try of a request that was one too many
# A creation that is sent again after a failure could take effect twice.
ONCE: RequestOptions = {"max_retries": 0}
WHERE_KEYS_ARE = "Copy a token from Account & Settings in Label Studio into LABEL_STUDIO_API_KEY."


class StudioError(WarmError):
    """Label Studio is out of reach or refused a request. The message holds no key and no task data."""


class TooLargeError(StudioError):
    """The server, or a proxy in front of it, refused a request for its size."""


class Studio:
    """One Label Studio server. Use `client` inside `with studio.calling()`."""

    def __init__(self, url: str, api_key: str) -> None:
        address = web_address(url, "LABEL_STUDIO_URL")
        if not (api_key.isascii() and api_key.isprintable()):
            raise StudioError(f"LABEL_STUDIO_API_KEY holds characters that no key has. {WHERE_KEYS_ARE}")
        self.url, self._key = str(address).rstrip("/"), api_key.encode()
        # Label Studio's built-in server stalls for 40 ms on each reuse of a connection.
        headers = {"Connection": "close"} if address.scheme == "http" else None
        with self.calling():
            http = httpx.Client(
                timeout=TIMEOUT_SECONDS,
                follow_redirects=True,
                auth=_Persistent(self),
                event_hooks={"response": [self._check]},
            )
            self.client = LabelStudio(
                base_url=self.url,
                api_key=api_key,
                timeout=TIMEOUT_SECONDS,
                headers=headers,
                httpx_client=http,
            )

    @classmethod
    def from_environment(cls) -> "Studio":
        """The server that `LABEL_STUDIO_URL` and `LABEL_STUDIO_API_KEY` name."""
        url, api_key = (os.environ.get(f"LABEL_STUDIO_{name}", "").strip() for name in ("URL", "API_KEY"))
        if not url:
            raise StudioError("Set LABEL_STUDIO_URL to Label Studio's address, as in http://localhost:8080.")
        if not api_key:
            raise StudioError(f"LABEL_STUDIO_API_KEY is not set. {WHERE_KEYS_ARE}")
        return cls(url, api_key)

    def secret(self, purpose: str) -> str:
        """The same in every run, stored nowhere, and known only to whoever holds the key."""
        return urlsafe_b64encode(hmac.digest(self._key, purpose.encode(), "sha256")).decode().rstrip("=")

    @contextmanager
    def calling(self) -> Iterator[None]:
        """Turn the SDK's errors, which quote headers and bodies, into `StudioError`."""
        try:
            yield
        except httpx.RequestError as error:
            # Only a failure to connect is quoted: the text of another could hold a header.
            cause = str(error) if isinstance(error, httpx.ConnectError) else type(error).__name__
            fix = "Start it, or correct LABEL_STUDIO_URL."
            if "CERTIFICATE_VERIFY_FAILED" in cause:
                fix = "If its certificate comes from your own authority, set SSL_CERT_FILE to that one's."
            raise StudioError(f"Cannot reach Label Studio at {self.url} ({cause}). {fix}") from None
        except JSONDecodeError:
            raise StudioError(self._not_label_studio("with a page that is not JSON")) from None
        except ApiError as error:
            raise StudioError(self._refusal(error)) from None

    def project(self, project: int, fields: list[str]) -> dict[str, Any]:
        """Some of a project's fields. Naming them spares the server from counting every task."""
        only: RequestOptions = {"additional_query_parameters": {"include": ",".join(fields)}}
        with self.calling():
            try:
                found = self.client.projects.get(project, request_options=only)
            except ApiError as error:
                if error.status_code != 404:
                    raise
                self.client.users.whoami()  # which fails if the address is at fault
                raise StudioError(
                    f"Label Studio at {self.url} has no project {project} for this key. "
                    "A project's id is the number after /projects/ in its address."
                ) from None
        return {name: getattr(found, name) for name in fields}

    def field(self, project: int, name: str) -> Any:
        return self.project(project, [name])[name]

    def backends(self, project: int) -> list[Any]:
        """The project's connections to models, oldest first. Label Studio tries each as it lists them."""
        with self.calling():
            return sorted(self.client.ml.list(project=project), key=lambda backend: backend.id)

    def update(self, project: int, **changes: Any) -> None:
        """Change some of a project's fields."""
        with self.calling():
            try:
                self.client.projects.update(project, **changes)
            except ApiError as error:
                if error.status_code != 400:
                    raise
                raise StudioError(
                    f"Label Studio refused a change to project {project}: {reason(error)}"
                ) from None

    def request(self, method: str, path: str, body: Any = None, **more: Any) -> Any:
        """Call a route of the API that the SDK has no method for. Use it inside `calling`."""
        http = self.client._client_wrapper.httpx_client
        response = http.request(f"api/{path}", method=method, json=body, **more)
        if response.is_error:
            raise ApiError(status_code=response.status_code, body={})
        return response.json()

    def _check(self, response: httpx.Response) -> None:
        """Name what a proxy did, before the SDK tries to read its page as JSON."""
        asked, status = response.request.url, response.status_code
        is_page = "html" in response.headers.get("content-type", "")
        if response.has_redirect_location:
            target = asked.join(response.headers["location"]).copy_with(query=None, userinfo=b"")
            # A redirect turns a write into a read, and drops the key. Django's own only adds a slash.
            if target != asked.copy_with(query=None, path=f"{asked.path}/"):
                raise StudioError(
                    f"{self.url} redirects to {str(target).split('/api/')[0]} (status {status}). "
                    "Set LABEL_STUDIO_URL to the address at which Label Studio itself answers."
                )
        elif status == 413:
            raise TooLargeError(
                f"{self.url} refused a request as too large (status 413). Raise the limit of the proxy "
                "in front of Label Studio, such as nginx's client_max_body_size."
            )
        elif is_page and response.is_error and status != 429 and asked.path.endswith("/token/refresh/"):
            raise ApiError(status_code=status)
        elif is_page and response.is_success:
            raise StudioError(self._not_label_studio("with a web page"))

    def _not_label_studio(self, how: str) -> str:
        return (
            f"{self.url} does not answer as Label Studio does, but {how}. "
            "Set LABEL_STUDIO_URL to the server's own address, without /projects/..."
        )

    def _refusal(self, error: ApiError) -> str:
        status = error.status_code or 0
        if status == 401 or (status == 400 and "refresh" in str(error.body)):
            cause = "it is wrong or has expired"
            if "legacy" in str(error.body):
                cause = "it is a legacy token, and those are turned off"
            return f"Label Studio at {self.url} refused the API key: {cause}. {WHERE_KEYS_ARE}"
        if status == 403:
            return f"Label Studio at {self.url} does not let this key do that. Use a project manager's key."
        if status < 500 and not isinstance(error.body, dict):
            return self._not_label_studio(f"with status {status}")
        if status == 404:
            return f"Label Studio at {self.url} no longer has what was asked for. Was the project deleted?"
        if status in (502, 503, 504):
            return f"Cannot reach Label Studio behind the proxy at {self.url} (status {status}). Start it."
        return f"Label Studio at {self.url} answered with status {status}. Its log has the cause."


class _Persistent(httpx.Auth):
    """Sends a request again that was refused unread: for a stale access token, or as one too many."""

    def __init__(self, studio: Studio) -> None:
        self._studio = studio

    def auth_flow(self, request: httpx.Request) -> Generator[httpx.Request, httpx.Response, None]:
        pauses, may_renew = list(PAUSES), request.headers.get("Authorization", "").startswith("Bearer")
        while True:
            response = yield request
            if response.status_code == 401 and may_renew:
                request.headers.update(self._studio.client.get_auth_headers(refresh=True))
                may_renew = False
            elif response.status_code != 429:
                return
            elif pauses:
                pause, wanted = pauses.pop(0), response.headers.get("Retry-After", "")
                time.sleep(min(int(wanted), PAUSES[-1]) if wanted.isdecimal() else pause)
            else:
                raise StudioError(
                    f"{self._studio.url} keeps refusing requests as too many (status 429). "
                    "Raise the rate limit of Label Studio, or of the proxy in front of it."
                )


@contextmanager
def unless_gone() -> Iterator[None]:
    """Pass over a request about something that has been deleted meanwhile."""
    try:
        yield
    except ApiError as error:
        if error.status_code != 404:
            raise


def describe(error: Exception) -> str:
    """An error for the log. The text of an unexpected one could quote a task, so only its place is given."""
    if isinstance(error, WarmError):
        return str(error)
    if isinstance(error, OSError) and error.filename:
        return f"{error.filename}: {error.strerror}."
    return f"Unexpected {type(error).__name__} at:\n{''.join(traceback.format_tb(error.__traceback__))}"


def reason(error: ApiError) -> str:
    """What Label Studio found wrong with a request. Not for one that held tasks, which it would quote."""
    body = error.body if isinstance(error.body, dict) else {}
    found = body.get("validation_errors") or {"": [body.get("detail", f"status {error.status_code}")]}
    lines = [line for each in found.values() for line in (each if isinstance(each, list) else [each])]
    return " ".join(re.sub(r"<a .*?ML backend\.|\s+", " ", " ".join(map(str, lines))).split())


def web_address(url: str, setting: str) -> httpx.URL:
    """`url`, if it is a plain http or https address."""
    try:
        address = httpx.URL(url)
    except httpx.InvalidURL:
        address = httpx.URL()
    if address.scheme not in ("http", "https") or not address.host or address.userinfo or address.query:
        raise StudioError(f"{setting} must be an address such as http://localhost:8080, with no login in it.")
    return address
