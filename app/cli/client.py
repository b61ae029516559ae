"""Calls to the API of a Meadow Bridge: one that is serving, or one in this process."""

from collections.abc import AsyncIterator, Callable, Iterator, Mapping
from contextlib import contextmanager
from typing import Any, TypeVar
from urllib.parse import quote

import httpx
import msgspec
from starlette.types import ASGIApp

from app.api.http.replies import MOST_ITEMS, Page
from app.api.views import RunView
from app.cli.display import CommandError, watch
from app.meadow.transport.environment import certificates, with_proxies
from app.records.jsonio import Record, decoder
from app.store.runs.problems import ProblemGroup
from app.store.runs.runs import RunRequest

T = TypeVar("T")
Query = Mapping[str, Any]


def path_of(system: str, entity: str | None = None) -> str:
    path = f"/v1/systems/{quote(system, safe='')}"
    return path if entity is None else f"{path}/entities/{quote(entity, safe='')}"


def run_path(run_id: str) -> str:
    return f"/v1/runs/{quote(run_id, safe='')}"


def read(response: httpx.Response, shape: type[T]) -> T:
    try:
        if response.is_success:
            return decoder(shape)(response.content)
        raise CommandError(f"The server answered {response.status_code}: {response.json()['detail']}")
    except (msgspec.MsgspecError, ValueError, KeyError, TypeError):
        raise CommandError(f"--server does not answer like Meadow Bridge (HTTP {response.status_code}).") from None


class Client:
    """With an `app`, no request leaves the process. A parameter whose value is None is left out."""

    def __init__(self, url: str, api_key: str | None = None, app: ASGIApp | None = None) -> None:
        if api_key and not (api_key.isascii() and api_key.isprintable()):
            raise CommandError("--api-key (BRIDGE_API_KEY): a key is printable ASCII.")
        headers = {"Authorization": f"Bearer {api_key}"} if api_key else {}
        timeout, transport = httpx.Timeout(10, read=None, write=None), httpx.ASGITransport(app) if app else None
        self._http = with_proxies(
            lambda: httpx.AsyncClient(headers=headers, timeout=timeout, verify=certificates(), transport=transport)
        )
        self._url = url.rstrip("/")

    async def aclose(self) -> None:
        await self._http.aclose()

    async def send(
        self, method: str, path: str, body: bytes | None = None, query: Query | None = None
    ) -> httpx.Response:
        with self._explained():
            return await self._http.request(method, self._url + path, content=body, params=_given(query))

    async def call(
        self, method: str, path: str, shape: type[T], query: Query | None = None, body: bytes | None = None
    ) -> T:
        return read(await self.send(method, path, body, query), shape)

    async def get(self, path: str, shape: type[T], query: Query | None = None) -> T:
        return await self.call("GET", path, shape, query)

    async def each_item(
        self, path: str, shape: type[Page[T]], query: Query, limit: int = MOST_ITEMS
    ) -> AsyncIterator[T]:
        """A page of `limit` items is fetched only when the caller has used up the one before."""
        cursor = None
        while True:
            page = await self.get(path, shape, {**query, "limit": limit, "cursor": cursor})
            for item in page.items:
                yield item
            if not (cursor := page.next_cursor):
                return

    async def items(self, path: str, query: Query | None = None, most: int | None = None) -> list[Record]:
        found: list[Record] = []
        async for item in self.each_item(path, Page[Record], query or {}, min(most or MOST_ITEMS, MOST_ITEMS)):
            found.append(item)
            if len(found) == most:
                break
        return found

    async def download(self, path: str, query: Query, write: Callable[[bytes], object]) -> None:
        with self._explained():
            async with self._http.stream("GET", self._url + path, params=_given(query)) as response:
                if not response.is_success:
                    await response.aread()
                    read(response, object)
                async for block in response.aiter_bytes():
                    write(block)

    async def run(self, system: str, request: RunRequest) -> tuple[RunView, list[ProblemGroup]]:
        body = request.model_dump_json(exclude_defaults=True).encode()
        return await self.follow(await self.call("POST", f"{path_of(system)}/runs", RunView, body=body))

    async def follow(self, queued: RunView) -> tuple[RunView, list[ProblemGroup]]:
        run = await watch(lambda: self.get(run_path(queued.id), RunView, {"wait": 0.3}))
        return run, await self.problem_groups(run)

    async def problem_groups(self, run: RunView) -> list[ProblemGroup]:
        return (await self.get(f"{run_path(run.id)}/problem-groups", Page[ProblemGroup])).items

    @contextmanager
    def _explained(self) -> Iterator[None]:
        try:
            yield
        except (httpx.HTTPError, httpx.InvalidURL) as error:
            detail = f"Cannot talk to Meadow Bridge at {self._url} ({type(error).__name__}). Check --server."
            raise CommandError(detail) from None


def _given(query: Query | None) -> dict[str, Any]:
    return {name: value for name, value in (query or {}).items() if value is not None}
