"""Whether this process's worker is able to take runs."""

import asyncio
from contextlib import suppress

_PATIENCE_SECONDS = 3


class Readiness:
    """A process without a worker, or with SQLite's, which cannot fail to start, is always ready."""

    def __init__(self) -> None:
        self._is_working, self._known = True, asyncio.Event()
        self._known.set()

    def await_report(self) -> None:
        self._is_working = False
        self._known.clear()

    def report(self, *, is_working: bool) -> None:
        self._is_working = is_working
        self._known.set()

    async def is_ready(self) -> bool:
        with suppress(TimeoutError):
            await asyncio.wait_for(self._known.wait(), _PATIENCE_SECONDS)
        return self._is_working
