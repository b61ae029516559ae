"""Work that can be asked for at any time, and of which each system does one at a time."""

import asyncio
from collections.abc import Awaitable, Callable
from contextvars import Context

from app.telemetry.logs import log


class SystemTasks:
    """`work` takes a system's name. `crash_event` is what the log calls an error in it."""

    def __init__(self, work: Callable[[str], Awaitable[None]], crash_event: str) -> None:
        self._work, self._crash_event = work, crash_event
        self._tasks: dict[str, asyncio.Task[None]] = {}
        self._asked: set[str] = set()

    def ask(self, system: str) -> None:
        """Work that is under way is done again afterwards, since it may have missed the reason for asking."""
        self._asked.add(system)
        if system not in self._tasks:
            # A context of its own keeps the ID of the request that asked out of the log lines of later runs.
            self._tasks[system] = asyncio.create_task(self._work_while_asked(system), context=Context())

    async def wait(self) -> None:
        await asyncio.gather(*self._tasks.values())

    def cancel(self) -> None:
        for task in self._tasks.values():
            task.cancel()

    async def _work_while_asked(self, system: str) -> None:
        try:
            while system in self._asked:
                self._asked.remove(system)
                await self._work(system)
        except Exception as error:
            log.error(self._crash_event, system=system, exc_info=error)
        finally:
            del self._tasks[system]
