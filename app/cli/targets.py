"""Where a command's work happens: through a server, or on the configured database."""

import asyncio
import re
import shlex
from collections.abc import AsyncIterator, Mapping
from contextlib import aclosing, asynccontextmanager, nullcontext
from pathlib import Path

from starlette.types import ASGIApp

from app.api.views import RunView
from app.bridge import Bridge
from app.cli.client import Client, run_path
from app.cli.display import CommandError, target_flags
from app.cli.flags import Common
from app.cli.local import Local
from app.cli.remote import Remote
from app.main import create_app, open_bridge
from app.settings import Settings, load_settings
from app.store.engine.database import database_url
from app.store.runs.problems import ProblemGroup
from app.telemetry.logs import configure_logging


class _OwnClient(Client):
    """There may be no worker, so this client executes the runs that it starts, and those queued before them."""

    def __init__(self, app: ASGIApp, bridge: Bridge) -> None:
        super().__init__("http://localhost", app=app)
        self._worker = bridge.worker
        self._draining: list[asyncio.Task[int]] = []

    async def follow(self, queued: RunView) -> tuple[RunView, list[ProblemGroup]]:
        self._draining.append(asyncio.create_task(self._worker.executor.drain(queued.system, self._worker.work)))
        try:
            return await super().follow(queued)
        except asyncio.CancelledError:  # After Ctrl-C, the next worker would otherwise resume the run.
            await self.send("POST", f"{run_path(queued.id)}/cancel")
            raise

    async def aclose(self) -> None:
        self._worker.stop()
        await asyncio.gather(*self._draining)
        await super().aclose()


def refuse_with_server(settings_by_flag: Mapping[str, object]) -> None:
    if names := [name for name, value in settings_by_flag.items() if value is not None]:
        listed = ", ".join(names)
        raise CommandError(f"With --server, {listed} must be set in that server's configuration, not by a flag.")


@asynccontextmanager
async def opened(
    settings: Settings, server: str | None, api_key: str | None, system: str
) -> AsyncIterator[Local | Remote]:
    _log_quietly(settings)
    if server:
        async with aclosing(Client(server, api_key)) as remote:
            yield Remote(remote, system)
    else:
        async with (
            open_bridge(settings) as bridge,
            _client_of(bridge, settings) if bridge.database.is_shared else nullcontext() as client,
        ):
            yield Local(bridge, system, client)


@asynccontextmanager
async def connected(common: Common) -> AsyncIterator[Client]:
    note_target(common.server, common.config)
    opening = aclosing(Client(common.server, common.api_key)) if common.server else _own_client(common.config)
    async with opening as client:
        yield client


def note_target(server: str | None, config: Path | None) -> None:
    """A login within the URL is left out."""
    flags = ["--server", re.sub("//[^/]*@", "//", server)] if server else ["--config", str(config)]
    target_flags.set(shlex.join(flags) if server or config else "")


@asynccontextmanager
async def _own_client(config: Path | None) -> AsyncIterator[Client]:
    settings = load_settings(config)
    _log_quietly(settings)
    url = database_url(settings.database_url.get_secret_value())
    # Opening would create an empty database, in which nothing would look wrong.
    if url.get_backend_name() == "sqlite" and not Path(str(url.database)).exists():
        raise CommandError(f"There is no database {url.database} here. Give --server, or the service's --config.")
    async with open_bridge(settings) as bridge, _client_of(bridge, settings) as client:
        bridge.check_systems()
        yield client


@asynccontextmanager
async def _client_of(bridge: Bridge, settings: Settings) -> AsyncIterator[Client]:
    # Whoever can open the database needs no key.
    open_settings = settings.model_copy(update={"api_keys": [], "allow_anonymous": True})
    app = create_app(open_settings, worker=False, bridge=bridge)
    async with app.router.lifespan_context(app), aclosing(_OwnClient(app, bridge)) as client:
        yield client


def _log_quietly(settings: Settings) -> None:
    configure_logging(settings.log_level if "log_level" in settings.model_fields_set else "ERROR")
