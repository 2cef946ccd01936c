"""The HTTP side of Label Studio's ML backend protocol, behind a secret and a limit on size."""

import logging
import secrets
from typing import Any, TypeVar

from fastapi import BackgroundTasks, FastAPI, HTTPException, Request
from fastapi.concurrency import run_in_threadpool
from fastapi.responses import JSONResponse
from pydantic import BaseModel, ValidationError
from starlette.requests import ClientDisconnect
from starlette.types import ASGIApp, Receive, Scope, Send

from ls_backend.server.events import Backend, describe

log = logging.getLogger(__name__)

MAX_BODY_BYTES = 64 * 2**20
OPEN_ROUTES = {("GET", "/health"), ("GET", "/ready")}

Body = TypeVar("Body", bound=BaseModel)


class Event(BaseModel):
    action: str


class Task(BaseModel):
    id: int
    data: dict[str, Any]


class Batch(BaseModel):
    tasks: list[Task]


def create_app(backend: Backend) -> ASGIApp:
    """The routes. None reads an address or a key from a request."""
    app = FastAPI(openapi_url=None)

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
            made = await run_in_threadpool(loop.predict, {task.id: task.data for task in tasks})
        except Exception as error:
            log.warning("No prediction: %s", describe(error))
            raise HTTPException(503, "The backend's log has the cause.") from None
        version = {"model_version": loop.version}
        return JSONResponse({"results": [made[task.id] | version for task in tasks]} | version)

    @app.post("/webhook")
    async def webhook(request: Request, afterwards: BackgroundTasks) -> JSONResponse:
        action = (await _parse(request, Event)).action
        # The answer waits for the work, because Label Studio picks the next task as soon as it has one.
        await run_in_threadpool(backend.handle, action)
        if action == "START_TRAINING" and backend.loop:
            afterwards.add_task(backend.work_ahead, backend.loop.prepare)
        return JSONResponse({})

    return _guarded(app, backend.endpoint.authorization.encode())


def _guarded(app: ASGIApp, authorization: bytes) -> ASGIApp:
    async def guard(scope: Scope, receive: Receive, send: Send) -> None:
        given = dict(scope["headers"]).get(b"authorization", b"")
        if (scope["method"], scope["path"]) in OPEN_ROUTES or secrets.compare_digest(given, authorization):
            await app(scope, receive, send)
        else:
            refusal = JSONResponse({"detail": "The secret is missing or wrong."}, 401)
            await refusal(scope, receive, send)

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
