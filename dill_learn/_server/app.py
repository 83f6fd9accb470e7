"""The routes, as an ASGI application."""

import json
import time
from typing import Any

from prometheus_client import CONTENT_TYPE_LATEST, generate_latest
from starlette.applications import Starlette
from starlette.concurrency import run_in_threadpool
from starlette.exceptions import HTTPException
from starlette.requests import ClientDisconnect, Request
from starlette.responses import Response
from starlette.routing import Route

from dill_learn._server import openapi
from dill_learn._server.answering import ServedModel
from dill_learn._server.metrics import Metrics
from dill_learn._server.parsing import Query, RequestError
from dill_learn._server.reloading import WatchedExport

# A small request costs less than handing it to a thread. Any other would hold up the event loop.
_SMALL_BYTES = 2**13
_HEADERS = {"x-content-type-options": "nosniff"}


def _as_text(label: Any) -> str:
    """For labels that JSON has no type for."""
    return label.isoformat() if hasattr(label, "isoformat") else str(label)


_encode = json.JSONEncoder(separators=(",", ":"), allow_nan=False, default=_as_text).encode


def _json(content: Any, status: int = 200, headers: Any = None) -> Response:
    return Response(_encode(content), status, _HEADERS | dict(headers or {}), "application/json")


def application(export: WatchedExport, max_bytes: int) -> Starlette:
    metrics = Metrics(export)

    async def predict(request: Request) -> Response:
        started = time.perf_counter()
        try:
            body, model = await _body(request, max_bytes), export.current
            small = len(body) <= _SMALL_BYTES
            parse = model.parser.parse
            query = parse(body) if small else await run_in_threadpool(parse, body)
            if small and not (query.contributions or query.quantiles):
                response = _answer(model, query)
            else:
                response = await run_in_threadpool(_answer, model, query)
        except RequestError as error:
            metrics.failed(error.status)
            return _json(error.content(), error.status)
        except Exception:
            metrics.failed(500)
            raise
        metrics.answered(len(query.rows), time.perf_counter() - started)
        return response

    async def health(request: Request) -> Response:
        problem = {} if export.problem is None else {"problem": export.problem}
        return _json({"status": "ok", "sha256": export.current.version, **problem})

    async def measures(request: Request) -> Response:
        return Response(generate_latest(metrics.registry), media_type=CONTENT_TYPE_LATEST)

    async def schema(request: Request) -> Response:
        return _json(openapi.description(export.current))

    async def no_route(request: Request, error: Any) -> Response:
        return _json({"error": error.detail}, error.status_code, error.headers)

    routes = [
        Route("/predict", predict, methods=["POST"]),
        Route("/health", health),
        Route("/metrics", measures),
        Route("/openapi.json", schema),
    ]
    return Starlette(routes=routes, exception_handlers={HTTPException: no_route})


def _answer(model: ServedModel, query: Query) -> Response:
    return _json(model.answer(query))


async def _body(request: Request, max_bytes: int) -> bytes:
    """One that is too large is refused by its declared length, or else as it passes the limit."""
    _check_size(int(request.headers.get("content-length", 0)), max_bytes)
    chunks, size = [], 0
    try:
        async for chunk in request.stream():
            chunks.append(chunk)
            size += len(chunk)
            _check_size(size, max_bytes)
    except ClientDisconnect:
        raise RequestError(400, "The body was cut short.") from None
    return b"".join(chunks)


def _check_size(size: int, max_bytes: int) -> None:
    if size > max_bytes:
        raise RequestError(413, f"The body is larger than the limit, {max_bytes:,} bytes.")
