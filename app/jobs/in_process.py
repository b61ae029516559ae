"""On SQLite the runs table is the queue, and the one process serves it."""

import asyncio
from collections.abc import Callable, Coroutine
from contextlib import suppress

from app.store import Database, StoreUnavailable, runs
from app.telemetry.logs import log

Drain = Callable[[str], Coroutine[None, None, None]]

_POLL_SECONDS = 1


async def work(database: Database, drain: Drain, wake: asyncio.Event, stop: asyncio.Event) -> None:
    draining: dict[str, asyncio.Task[None]] = {}

    async def drain_one(system: str) -> None:
        try:
            await drain(system)
            wake.set()  # A run may have been queued while this was ending.
        except Exception as error:
            log.error("drain_crashed", system=system, exc_info=error)
        finally:
            del draining[system]

    while not stop.is_set():
        wake.clear()
        with suppress(StoreUnavailable):
            for system in await database.read(runs.open_systems) - draining.keys():
                draining[system] = asyncio.create_task(drain_one(system))
        with suppress(TimeoutError):
            await asyncio.wait_for(wake.wait(), _POLL_SECONDS)
    await asyncio.gather(*draining.values())
