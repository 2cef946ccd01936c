"""The HTTP side of Label Studio's ML backend protocol, behind a secret and a limit on size."""

import asyncio
import logging
import re
import secrets
from collections.abc import Callable
from typing import Any, TypeVar

from fastapi import BackgroundTasks, FastAPI, HTTPException, Request
from fastapi.concurrency import run_in_threadpool
from fastapi.responses import HTMLResponse, JSONResponse, RedirectResponse, Response
from pydantic import BaseModel, ValidationError
from starlette.requests import ClientDisconnect
from starlette.types import ASGIApp, Receive, Scope, Send

from ls_backend.api.client import describe
from ls_backend.server.events import Backend
from ls_backend.server.owner_page import TEMPLATES, OwnerPage

log = logging.getLogger(__name__)

MAX_BODY_BYTES = 64 * 2**20
OPEN_ROUTES = {("GET", "/health"), ("GET", "/ready")}
OWNER_ROUTE = re.compile(r"/owner/([^/]+)(/(status|report|labels\.csv)?)?")
# An annotator waits no longer than this for a refit. It goes on, and orders the queue when it ends.
MAX_WAIT_SECONDS = 10
# The link is the secret, so it must not travel as a referrer; and no text of a task may run or call out.
PAGE_HEADERS = {"Referrer-Policy": "no-referrer", "Cache-Control": "no-store", "X-Robots-Tag": "noindex"}
PAGE_POLICY = (
    "default-src 'none'; style-src 'unsafe-inline'; img-src data:; frame-src 'self'; connect-src 'self'"
)
WRONG_LINK = "This link is wrong, or no longer in use. warm-studio serve prints the right one as it starts."

Body = TypeVar("Body", bound=BaseModel)


class Event(BaseModel):
    action: str


class TaskPayload(BaseModel):
    id: int
    data: dict[str, Any]
    meta: dict[str, Any] | None = None


class Batch(BaseModel):
    tasks: list[TaskPayload]


class _Starting(Exception):
    pass


def create_app(backend: Backend) -> ASGIApp:
    """The routes. None reads an address or a key from a request."""
    app = FastAPI(openapi_url=None)
    overdue: set[asyncio.Future[Any]] = set()

    async def in_time(work: Callable[..., Any], *arguments: Any) -> Any:
        """Wait for `work` within the limit. While earlier work is past it, do not queue up behind that."""
        if not overdue:
            job = asyncio.ensure_future(run_in_threadpool(work, *arguments))
            if (await asyncio.wait([job], timeout=MAX_WAIT_SECONDS))[0]:
                return job.result()
            log.warning("A refit is taking over %d s. Labeling goes on in the last order.", MAX_WAIT_SECONDS)
            overdue.add(job)
            job.add_done_callback(overdue.discard)
        raise HTTPException(503, "The backend is busy.")

    @app.get("/health")
    async def health() -> JSONResponse:
        return JSONResponse({"status": "UP"})

    @app.get("/ready")
    async def ready() -> JSONResponse:
        return JSONResponse({"ready": backend.loop is not None}, 200 if backend.loop else 503)

    @app.post("/setup")
    async def setup(request: Request) -> JSONResponse:
        await _read(request)
        return JSONResponse({"model_version": backend.loop.version if backend.loop else "warm-starting"})

    @app.post("/predict")
    async def predict(request: Request) -> JSONResponse:
        tasks = (await _parse(request, Batch)).tasks
        if (loop := backend.loop) is None:
            raise HTTPException(503, "The backend is still starting.")
        try:
            run: Any = in_time if len(tasks) == 1 else run_in_threadpool
            made = await run(loop.predict, [dict(task) for task in tasks])
        except HTTPException:
            raise
        except Exception as error:
            log.warning("No prediction: %s", describe(error))
            raise HTTPException(503, "The backend's log has the cause.") from None
        return JSONResponse({"results": [made[task.id] for task in tasks], "model_version": loop.version})

    @app.post("/webhook")
    async def webhook(request: Request, afterwards: BackgroundTasks) -> JSONResponse:
        action = (await _parse(request, Event)).action
        # The answer waits for the work, because Label Studio picks the next task as soon as it has one.
        await in_time(backend.handle, action)
        if action == "START_TRAINING" and backend.loop:
            afterwards.add_task(backend.work_ahead, backend.loop.prepare)
        return JSONResponse({})

    _add_owner_routes(app, backend)
    return _guarded(app, backend.endpoint.authorization.encode(), backend.page_secret.encode())


def _add_owner_routes(app: FastAPI, backend: Backend) -> None:
    def page() -> OwnerPage:
        if backend.page is None:
            raise _Starting
        return backend.page

    @app.exception_handler(_Starting)
    def starting(request: Request, error: Exception) -> Response:
        return _notice("The backend is still starting. Reload this page in a moment.", 503)

    def html(text: str, policy: str = "") -> Response:
        content = text.encode(errors="replace")
        return HTMLResponse(content, headers=PAGE_HEADERS | {"Content-Security-Policy": PAGE_POLICY + policy})

    @app.get("/owner/{secret}")
    def without_slash(secret: str) -> Response:
        return RedirectResponse(f"{secret}/", headers=PAGE_HEADERS)  # relative, for a proxy's sub-path

    @app.get("/owner/{secret}/")
    def whole_page() -> Response:
        nonce = secrets.token_urlsafe()
        return html(page().page(nonce), f"; script-src 'nonce-{nonce}'")

    @app.get("/owner/{secret}/status")
    def status() -> Response:
        return html(page().status())

    @app.get("/owner/{secret}/report")
    def report() -> Response:
        return html(page().report())

    @app.get("/owner/{secret}/labels.csv")
    def labels() -> Response:
        download = {"Content-Disposition": 'attachment; filename="labels.csv"'}
        return Response(page().labels(), media_type="text/csv", headers=PAGE_HEADERS | download)


def _notice(text: str, status: int) -> Response:
    return HTMLResponse(TEMPLATES.get_template("notice.html").render(text=text), status, PAGE_HEADERS)


def _guarded(app: ASGIApp, authorization: bytes, page_secret: bytes) -> ASGIApp:
    def is_allowed(scope: Scope) -> bool:
        if owner := OWNER_ROUTE.fullmatch(scope["path"]):
            return scope["method"] == "GET" and secrets.compare_digest(owner[1].encode(), page_secret)
        given = dict(scope["headers"]).get(b"authorization", b"")
        return (scope["method"], scope["path"]) in OPEN_ROUTES or secrets.compare_digest(given, authorization)

    async def guard(scope: Scope, receive: Receive, send: Send) -> None:
        if is_allowed(scope):
            await app(scope, receive, send)
        elif scope["method"] == "GET":
            await _notice(WRONG_LINK, 401)(scope, receive, send)
        else:
            await JSONResponse({"detail": "The secret is missing or wrong."}, 401)(scope, receive, send)

    return guard


async def _read(request: Request) -> bytearray:
    too_large = f"A request may hold {MAX_BODY_BYTES // 2**20} MiB. Select fewer tasks."
    size = int(request.headers.get("content-length", 0))
    body = bytearray()
    try:
        if size <= MAX_BODY_BYTES:
            async for chunk in request.stream():
                body += chunk
                if (size := len(body)) > MAX_BODY_BYTES:
                    break
    except ClientDisconnect:
        raise HTTPException(400, "The request was cut short.") from None
    if size > MAX_BODY_BYTES:
        log.warning("Refused a request. %s", too_large)
        raise HTTPException(413, too_large)
    return body


async def _parse(request: Request, shape: type[Body]) -> Body:
    try:
        return await run_in_threadpool(shape.model_validate_json, await _read(request))
    except ValidationError:
        raise HTTPException(422, f"Expected a JSON object with {', '.join(shape.model_fields)}.") from None
