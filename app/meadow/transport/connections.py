"""HTTP connections to one server, which share their cookies."""

from functools import partial
from urllib.request import getproxies

import httpx

from app.meadow.transport.environment import certificates, with_proxies

_KEEP_ALIVE = 2  # Node closes an idle connection after 5 s, and a request that meets the close has an unknown outcome.

_Connection = httpx.AsyncClient | httpx.AsyncHTTPTransport


class Connections:
    """Each connection has its own httpx pool, since a shared one polls all its sockets several times a request.

    A bare transport saves a tenth of a request's cost, but only a client follows the environment's proxies.
    """

    def __init__(self, headers: dict[str, str]) -> None:
        self.cookies = httpx.Cookies()
        verify, limits = certificates(), httpx.Limits(keepalive_expiry=_KEEP_ALIVE)
        client = partial(httpx.AsyncClient, headers=headers, verify=verify, timeout=None, limits=limits)
        first = with_proxies(client)
        self.headers = first.headers
        self._open = client if getproxies() else partial(httpx.AsyncHTTPTransport, verify=verify, limits=limits)
        self._all: list[_Connection] = [first]
        self._idle: list[_Connection] = []

    async def send(self, request: httpx.Request) -> httpx.Response:
        if self._idle:
            connection = self._idle.pop()
        else:
            self._all.append(connection := self._open())
        try:
            response = await _exchange(connection, request)
        finally:
            self._idle.append(connection)
        if "Set-Cookie" in response.headers:
            self.cookies.extract_cookies(response)
        del response.stream  # It refers back to the response, which would keep both bodies until a garbage collection.
        return response

    async def aclose(self) -> None:
        for connection in self._all:
            await connection.aclose()


async def _exchange(connection: _Connection, request: httpx.Request) -> httpx.Response:
    if isinstance(connection, httpx.AsyncClient):
        return await connection.send(request)
    response = await connection.handle_async_request(request)
    response.request = request
    try:
        await response.aread()
    finally:
        await response.aclose()
    return response
