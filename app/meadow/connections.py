"""HTTP connections to one server, which share their cookies."""

from functools import partial

import httpx

from app.meadow.environment import certificates, with_proxies

_KEEP_ALIVE = 2  # Node closes an idle connection after 5 s, and a request that meets the close has an unknown outcome.


class Connections:
    """Each has an httpx client to itself, since a shared pool polls all its sockets several times a request."""

    def __init__(self, headers: dict[str, str]) -> None:
        self.cookies = httpx.Cookies()
        self._open = partial(
            httpx.AsyncClient,
            headers=headers,
            cookies=self.cookies.jar,
            verify=certificates(),
            timeout=None,
            limits=httpx.Limits(keepalive_expiry=_KEEP_ALIVE),
        )
        self._all = [with_proxies(self._open)]
        self._idle = list(self._all)
        self.headers = self._all[0].headers

    async def send(self, request: httpx.Request) -> httpx.Response:
        if self._idle:
            client = self._idle.pop()
        else:
            self._all.append(client := self._open())
        try:
            response = await client.send(request)
        finally:
            self._idle.append(client)
        del response.stream  # It refers back to the response, which would keep both bodies until a garbage collection.
        return response

    async def aclose(self) -> None:
        for client in self._all:
            await client.aclose()
