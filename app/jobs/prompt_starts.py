"""Starts an automatic run on time where its interval is shorter than the pause between the scheduler's rounds."""

import asyncio
from contextlib import suppress

from app.jobs import schedule
from app.jobs.schedule import AutoRun
from app.store import Database, StoreUnavailable


class PromptStarts:
    """`queued` is set whenever a run may have been queued."""

    def __init__(self, database: Database, queued: asyncio.Event) -> None:
        self._database, self._queued = database, queued
        self._tasks: dict[str, asyncio.Task[None]] = {}
        self._asked: dict[str, AutoRun] = {}

    def ask(self, system: str, auto_run: AutoRun) -> None:
        self._asked[system] = auto_run
        if system not in self._tasks:
            self._tasks[system] = asyncio.create_task(self._start_when_due(system))

    def stop(self) -> None:
        for task in self._tasks.values():
            task.cancel()

    async def _start_when_due(self, system: str) -> None:
        try:
            while auto_run := self._asked.pop(system, None):
                await asyncio.sleep(auto_run.delay_seconds or 0)
                with suppress(StoreUnavailable):  # The scheduler's next round tries again.
                    if await self._database.write(system, schedule.start_if_due, system, auto_run):
                        self._queued.set()
        finally:
            del self._tasks[system]
