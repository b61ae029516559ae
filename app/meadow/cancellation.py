"""A run's permission to go on, which is asked for before every request."""

import asyncio
import math
import time
from contextlib import suppress

from app.meadow.trouble import RequestTrouble


class Cancellation:
    def __init__(self) -> None:
        self.reason: Exception | None = None
        self.cancelled = asyncio.Event()
        self.valid_until = math.inf
        self.trouble = RequestTrouble()  # It is here because every request of the run has this object, and no other.

    def cancel(self, reason: Exception) -> None:
        """The first reason stands. Requests in flight go on; no new one starts."""
        self.reason = self.reason or reason
        self.cancelled.set()

    async def check(self) -> None:
        # A process that was paused must not send what it had prepared until it knows that the run is still its own.
        while self.reason is None and time.monotonic() > self.valid_until:
            await asyncio.sleep(0.05)
        if self.reason is not None:
            raise self.reason

    async def sleep(self, seconds: float) -> None:
        with suppress(TimeoutError):
            await asyncio.wait_for(self.cancelled.wait(), seconds)
        await self.check()
