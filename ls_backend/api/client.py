"""The connection to Label Studio, and its failures as messages that give the fix."""

import os
from collections.abc import Iterator
from contextlib import contextmanager
from json import JSONDecodeError
from typing import Any

import httpx
from label_studio_sdk import LabelStudio
from label_studio_sdk.core.api_error import ApiError
from label_studio_sdk.core.request_options import RequestOptions

from warm_snorkel import WarmError

TIMEOUT_SECONDS = 300
# A creation that is sent again after a failure could take effect twice.
ONCE: RequestOptions = {"max_retries": 0}
WHERE_KEYS_ARE = "Copy a token from Account & Settings in Label Studio into LABEL_STUDIO_API_KEY."


class StudioError(WarmError):
    """Label Studio is out of reach or refused a request. The message holds no key and no task data."""


class Studio:
    """One Label Studio server. Use `client` inside `with studio.calling()`."""

    def __init__(self, url: str, api_key: str) -> None:
        address = web_address(url, "LABEL_STUDIO_URL")
        if not (api_key.isascii() and api_key.isprintable()):
            raise StudioError(f"LABEL_STUDIO_API_KEY holds characters that no key has. {WHERE_KEYS_ARE}")
        self.url = str(address).rstrip("/")
        # Label Studio's built-in server stalls for 40 ms on each reuse of a connection.
        headers = {"Connection": "close"} if address.scheme == "http" else None
        with self.calling():
            self.client = LabelStudio(
                base_url=self.url, api_key=api_key, timeout=TIMEOUT_SECONDS, headers=headers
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

    @contextmanager
    def calling(self) -> Iterator[None]:
        """Turn the SDK's errors, which quote headers and bodies, into `StudioError`."""
        try:
            yield
        except (httpx.RequestError, JSONDecodeError) as error:
            raise StudioError(
                f"Cannot reach Label Studio at {self.url} ({type(error).__name__}). "
                "Start it, or correct LABEL_STUDIO_URL."
            ) from None
        except ApiError as error:
            raise StudioError(self._refusal(error)) from None

    def project(self, project: int, fields: list[str]) -> dict[str, Any]:
        """Some of a project's fields. Naming them spares the server from counting every task."""
        only: RequestOptions = {"additional_query_parameters": {"include": ",".join(fields)}}
        with self.calling():
            try:
                found = self.client.projects.get(project, request_options=only)
            except ApiError as error:
                if error.status_code != 404 or not isinstance(error.body, dict):
                    raise
                raise StudioError(
                    f"Label Studio at {self.url} has no project {project} for this key. "
                    "A project's id is the number after /projects/ in its address."
                ) from None
        return {name: getattr(found, name) for name in fields}

    def _refusal(self, error: ApiError) -> str:
        status = error.status_code or 0
        if status == 401 or (status == 400 and "refresh" in str(error.body)):
            legacy = "legacy" in str(error.body)
            cause = (
                "it is a legacy token, and those are turned off" if legacy else "it is wrong or has expired"
            )
            return f"Label Studio at {self.url} refused the API key: {cause}. {WHERE_KEYS_ARE}"
        if status == 403:
            return f"Label Studio at {self.url} does not let this key do that. Use a project manager's key."
        if status < 500 and not isinstance(error.body, dict):
            return (
                f"{self.url} does not answer as Label Studio does (status {status}). "
                "Set LABEL_STUDIO_URL to the server's own address, without /projects/..."
            )
        return f"Label Studio at {self.url} answered with status {status}. Its log has the cause."


def web_address(url: str, setting: str) -> httpx.URL:
    """`url`, if it is a plain http or https address."""
    try:
        address = httpx.URL(url)
    except httpx.InvalidURL:
        address = httpx.URL()
    if address.scheme not in ("http", "https") or not address.host or address.userinfo or address.query:
        raise StudioError(f"{setting} must be an address such as http://localhost:8080, with no login in it.")
    return address
