"""On SQLite the runs table is the queue, and the one process serves it."""

import asyncio
from contextlib import suppress

from app.jobs.system_tasks import SystemTasks
from app.store import Database, StoreUnavailable
from app.store.runs import runs

_POLL_SECONDS = 1


async def work(database: Database, drains: SystemTasks, wake: asyncio.Event, stop: asyncio.Event) -> None:
    while not stop.is_set():
        wake.clear()
        with suppress(StoreUnavailable):
            for system in await database.read(runs.open_systems):
                drains.ask(system)
        with suppress(TimeoutError):
            await asyncio.wait_for(wake.wait(), _POLL_SECONDS)
    await drains.wait()
