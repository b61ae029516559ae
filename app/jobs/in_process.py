"""On SQLite the runs table is the queue, and the one process serves it."""

import asyncio
from collections.abc import Callable, Coroutine
from contextlib import suppress
from contextvars import Context

from app.store import Database, StoreUnavailable, runs
from app.telemetry.logs import log

Drain = Callable[[str], Coroutine[None, None, None]]

_POLL_SECONDS = 1


class InProcessQueue:
    def __init__(self, database: Database, drain: Drain) -> None:
        self._database, self._drain = database, drain
        self._tasks: dict[str, asyncio.Task[None]] = {}
        self._asked: set[str] = set()

    async def work(self, wake: asyncio.Event, stop: asyncio.Event) -> None:
        while not stop.is_set():
            wake.clear()
            with suppress(StoreUnavailable):
                for system in await self._database.read(runs.open_systems):
                    self.ask(system)
            with suppress(TimeoutError):
                await asyncio.wait_for(wake.wait(), _POLL_SECONDS)
        await asyncio.gather(*self._tasks.values())

    def ask(self, system: str) -> None:
        """A system that is being drained is drained again, since a run may be queued just as that ends."""
        self._asked.add(system)
        if system not in self._tasks:
            # A context of its own keeps the ID of the request that asked out of the log lines of later runs.
            self._tasks[system] = asyncio.create_task(self._drain_while_asked(system), context=Context())

    async def _drain_while_asked(self, system: str) -> None:
        try:
            while system in self._asked:
                self._asked.remove(system)
                await self._drain(system)
        except Exception as error:
            log.error("drain_crashed", system=system, exc_info=error)
        finally:
            del self._tasks[system]
