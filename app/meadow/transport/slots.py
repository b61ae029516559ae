"""The requests that may be in flight to one server, shared fairly among the systems that use it."""

import asyncio
import time
from collections import Counter
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager

_ACTIVE_SECONDS = 60


class Slots:
    """A free slot goes to the system that has the fewest. While another system is active, none takes the last one,
    so that a single record does not wait for a batch of a load to end. None stands for a caller that is no system.
    """

    def __init__(self, number: int) -> None:
        self._number = number
        self._held: Counter[str | None] = Counter()
        self._waiting: dict[asyncio.Future[None], str | None] = {}
        self._asked_at: dict[str, float] = {}

    @property
    def are_taken(self) -> bool:
        return self._held.total() >= self._number

    @asynccontextmanager
    async def held_by(self, system: str | None) -> AsyncIterator[None]:
        granted: asyncio.Future[None] = asyncio.Future()
        self._waiting[granted] = system
        if system is not None:
            self._asked_at[system] = time.monotonic()
        self._hand_out()
        try:
            await granted
            yield
        finally:
            if granted in self._waiting:
                del self._waiting[granted]
            else:
                self._held[system] -= 1
                self._hand_out()

    def _hand_out(self) -> None:
        while not self.are_taken:
            waiting = (request for request in self._waiting if not request.cancelled())
            first = min(waiting, key=lambda request: self._held[self._waiting[request]], default=None)
            if first is None or self._has_its_share(self._waiting[first]):
                return
            self._held[self._waiting.pop(first)] += 1
            first.set_result(None)

    def _has_its_share(self, system: str | None) -> bool:
        if self._held[system] < max(self._number - 1, 1):
            return False
        recently = time.monotonic() - _ACTIVE_SECONDS
        return any(at > recently for other, at in self._asked_at.items() if other != system)
