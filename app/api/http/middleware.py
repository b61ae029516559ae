"""What every request passes through: an ID, a log line, and the guard against other sites' pages."""

import random
import re
import time
from collections.abc import Callable

from starlette.datastructures import Headers
from starlette.types import ASGIApp, Message, Receive, Scope, Send
from structlog.contextvars import bound_contextvars

from app.api.http.errors import problem
from app.telemetry.logs import log

_REQUEST_ID = re.compile(r"[A-Za-z0-9._-]{1,64}")
_NO_SNIFFING = (b"x-content-type-options", b"nosniff")


class Gate:
    def __init__(self, app: ASGIApp, refusal: Callable[[Scope, Headers], str | None]) -> None:
        self._app, self._refusal = app, refusal

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        if scope["type"] != "http":
            await self._app(scope, receive, send)
            return
        headers = Headers(scope=scope)
        given = headers.get("x-request-id", "")
        request_id = given if _REQUEST_ID.fullmatch(given) else f"{random.getrandbits(64):016x}"
        scope.setdefault("state", {})["request_id"] = request_id
        started, status = time.monotonic(), 0

        async def stamped(message: Message) -> None:
            nonlocal status
            if message["type"] == "http.response.start":
                status = message["status"]
                message["headers"] = [*message.get("headers", ()), (b"x-request-id", request_id.encode()), _NO_SNIFFING]
            await send(message)

        with bound_contextvars(request_id=request_id):
            try:
                refusal = self._refusal(scope, headers)
                await (problem(403, "forbidden", refusal) if refusal else self._app)(scope, receive, stamped)
            except Exception as error:
                log.error("request_crashed", exc_info=error)
                if status:
                    raise
                await problem(500, "internal_error", f"The log has the cause, under request {request_id}.")(
                    scope, receive, stamped
                )
            # A path or a query can hold a key, so the route's pattern is logged. Successful polls would drown the rest.
            write = log.debug if scope["method"] == "GET" and status < 400 else log.info
            route, elapsed = getattr(scope.get("route"), "path", None), time.monotonic() - started
            write("request", method=scope["method"], route=route, status=status, ms=round(elapsed * 1000, 1))
