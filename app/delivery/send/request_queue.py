"""One entity's requests in flight, so that Meadow works on one page while the next is prepared."""

import asyncio
import math
from collections import deque
from collections.abc import Awaitable, Callable, Sequence

from app.meadow.cancellation import Cancellation

Request = Callable[[], Awaitable[None]]

_PAGES_AHEAD = 2  # With one, Meadow would idle while the next page is looked up.
_SMALLEST_SPREAD_BATCH = 20


def spread_batch_size(records: int, most: int, concurrency: int) -> int:
    """Meadow writes a batch's rows one after another, so a few records land sooner in several requests."""
    return min(most, max(_SMALLEST_SPREAD_BATCH, math.ceil(records / concurrency)))


class RequestQueue:
    def __init__(self, concurrency: int, cancellation: Cancellation) -> None:
        self._slots, self._cancellation = asyncio.Semaphore(concurrency), cancellation
        self._pages: deque[asyncio.Future[list[None]]] = deque()

    async def add_page(self, requests: Sequence[Request]) -> None:
        """Returns as soon as there is room for another page."""
        if requests:
            self._pages.append(asyncio.gather(*map(self._send, requests)))
            await self._wait_until(_PAGES_AHEAD)

    async def drain(self) -> None:
        await self._wait_until(0)

    def abandon(self) -> None:
        for page in self._pages:
            page.cancel()

    async def _wait_until(self, pages_left: int) -> None:
        while len(self._pages) > pages_left:
            await self._pages[0]
            self._pages.popleft()

    async def _send(self, request: Request) -> None:
        async with self._slots:
            try:
                await self._cancellation.check()
                await request()
            except Exception as error:  # No new request starts, and those beside this one finish and are recorded.
                self._cancellation.cancel(error)
