"""Starts an automatic run on time where its interval is shorter than the pause between the scheduler's rounds."""

import asyncio
from collections.abc import Awaitable, Callable
from contextlib import suppress

from app.jobs.schedule import AutoRun
from app.store import StoreUnavailable


class PromptStarts:
    def __init__(self, start_if_due: Callable[[str, AutoRun], Awaitable[None]]) -> None:
        self._start_if_due = start_if_due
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
                    await self._start_if_due(system, auto_run)
        finally:
            del self._tasks[system]
