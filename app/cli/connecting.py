"""The API that an operator's command works through: that of --server, or one over the configured database."""

import asyncio
from collections.abc import AsyncIterator, Awaitable, Callable
from contextlib import aclosing, asynccontextmanager
from pathlib import Path
from typing import TypeVar

from starlette.types import ASGIApp

from app.api.views import RunView
from app.bridge import Bridge
from app.cli.client import Client, run_path
from app.cli.display import CommandError
from app.main import create_app, open_bridge
from app.settings import Settings, load_settings
from app.store.engine.database import database_url
from app.store.runs.problems import ProblemGroup
from app.telemetry.logs import configure_logging

T = TypeVar("T")


class _OwnClient(Client):
    """There may be no worker, so it executes the runs that it starts, and those that are queued before them."""

    def __init__(self, app: ASGIApp, bridge: Bridge) -> None:
        super().__init__("http://localhost", app=app)
        self._worker = bridge.worker
        self._draining: list[asyncio.Task[int]] = []

    async def follow(self, queued: RunView) -> tuple[RunView, list[ProblemGroup]]:
        self._draining.append(asyncio.create_task(self._worker.executor.drain(queued.system, self._worker.work)))
        try:
            return await super().follow(queued)
        except asyncio.CancelledError:  # Ctrl-C. The next worker would otherwise resume the run.
            await self.send("POST", f"{run_path(queued.id)}/cancel")
            raise

    async def aclose(self) -> None:
        self._worker.stop()
        await asyncio.gather(*self._draining)
        await super().aclose()


def through(server: str | None, api_key: str | None, config: Path | None, work: Callable[[Client], Awaitable[T]]) -> T:
    async def main() -> T:
        async with aclosing(Client(server, api_key)) if server else _own_client(config) as client:
            return await work(client)

    return asyncio.run(main())


@asynccontextmanager
async def _own_client(config: Path | None) -> AsyncIterator[Client]:
    settings = load_settings(config)
    configure_logging(settings.log_level if "log_level" in settings.model_fields_set else "ERROR")
    url = database_url(settings.database_url.get_secret_value())
    if url.get_backend_name() == "sqlite" and not Path(str(url.database)).exists():  # A new one would show no trouble.
        raise CommandError(f"There is no database {url.database} here. Give --server, or the service's --config.")
    async with open_bridge(settings) as bridge, client_of(bridge, settings) as client:
        bridge.check_systems()
        yield client


@asynccontextmanager
async def client_of(bridge: Bridge, settings: Settings) -> AsyncIterator[Client]:
    # Whoever can open the database needs no key.
    open_settings = settings.model_copy(update={"api_keys": [], "allow_anonymous": True})
    app = create_app(open_settings, worker=False, bridge=bridge)
    async with app.router.lifespan_context(app), aclosing(_OwnClient(app, bridge)) as client:
        yield client
