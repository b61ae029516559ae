"""A proxy in front of a Meadow, where tests watch requests and inject faults."""

import asyncio
import json
import threading
from contextlib import contextmanager
from dataclasses import dataclass

import httpx

from tests.lab.processes import serving


@dataclass
class Call:
    """`path` follows Meadow's URL."""

    method: str
    path: str
    headers: dict
    body: bytes
    forward: object = None

    @property
    def is_write(self):
        return (self.method != "GET" and self.path != "Authenticate") or "/Undelete/" in self.path

    @property
    def records(self):
        sent = json.loads(self.body)
        return sent if isinstance(sent, list) else [sent]


LOST = object()  # As an answer, this breaks the connection.


class Proxy:
    """`fault` is an async function from a call to an `httpx.Response` or `LOST`; None passes the call on."""

    def __init__(self, meadow_url):
        self.fault, self.calls, self.most_in_flight = None, [], 0
        self._target, self._in_flight = meadow_url, 0

    @property
    def writes(self):
        return [call for call in self.calls if call.is_write]

    @contextmanager
    def running(self):
        with serving(self, date_header=False) as address:
            self.url = f"{address}/1.0/"
            yield self

    def once(self, matches, fault):
        """Apply `fault` to the first call that `matches`."""

        async def first_only(call):
            if matches(call):
                self.fault = None
                return await fault(call)
            return None

        self.fault = first_only

    async def __call__(self, scope, receive, send):
        if scope["type"] == "lifespan":
            await receive()
            async with httpx.AsyncClient(
                timeout=120, verify=False, limits=httpx.Limits(keepalive_expiry=2)
            ) as self._http:
                await send({"type": "lifespan.startup.complete"})
                await receive()
            await send({"type": "lifespan.shutdown.complete"})
            return
        body, more = b"", True
        while more:
            message = await receive()
            if message["type"] == "http.disconnect":
                return
            body, more = body + message["body"], message["more_body"]
        query = f"?{scope['query_string'].decode()}" if scope["query_string"] else ""
        headers = {name.decode(): value.decode() for name, value in scope["headers"] if name != b"host"}
        call = Call(scope["method"], scope["raw_path"].decode().removeprefix("/1.0/") + query, headers, body)
        call.forward = lambda: self._forward(call)
        self.calls.append(call)
        self._in_flight += 1
        self.most_in_flight = max(self.most_in_flight, self._in_flight)
        try:
            answer = (await self.fault(call) if self.fault else None) or await call.forward()
        finally:
            self._in_flight -= 1
        if answer is LOST:
            await send({"type": "http.response.start", "status": 200, "headers": [(b"content-length", b"9")]})
            return  # Without the promised body, uvicorn closes the connection.
        kept = [(name, value) for name, value in answer.headers.raw if name.lower() in _PASSED_BACK]
        await send({"type": "http.response.start", "status": answer.status_code, "headers": kept})
        await send({"type": "http.response.body", "body": answer.content})

    async def _forward(self, call):
        try:
            return await self._http.send(
                httpx.Request(call.method, self._target + call.path, headers=call.headers, content=call.body)
            )
        except httpx.HTTPError:
            return httpx.Response(502)


_PASSED_BACK = (b"content-type", b"set-cookie", b"retry-after", b"location", b"date")


async def lose_reply(call):
    await call.forward()
    return LOST


class Hold:
    """A fault that keeps a call waiting until the test lets go: before Meadow sees it, or `after`."""

    def __init__(self, after=False):
        self.reached, self.released, self._after = threading.Event(), threading.Event(), after

    async def __call__(self, call):
        answer = await call.forward() if self._after else None
        self.reached.set()
        while not self.released.is_set():
            await asyncio.sleep(0.01)
        return answer
