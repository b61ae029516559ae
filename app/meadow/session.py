"""One run's requests to a Meadow server: the one place that retries."""

import asyncio
from collections.abc import Awaitable, Callable, Iterable
from functools import partial
from typing import TypeVar

from tenacity import (
    AsyncRetrying,
    RetryCallState,
    retry_if_exception_type,
    stop_after_attempt,
    wait_exponential,
    wait_random,
)

from app.meadow import traits
from app.meadow.cancellation import Cancellation
from app.meadow.errors import MeadowFailure, SegmentTooLong, TryAgain, UnstorableText
from app.meadow.transport.client import BeforeSending, MeadowClient
from app.meadow.transport.replies import Reply
from app.telemetry.logs import log
from app.telemetry.meter import MEADOW_RETRIES

T = TypeVar("T")

_LONGEST_BACKOFF = 10


class MeadowSession:
    def __init__(
        self, client: MeadowClient, cancellation: Cancellation, retries: int, system: str | None = None
    ) -> None:
        self.client, self.cancellation = client, cancellation
        self.url, self.settings, self.traits = client.url, client.settings, traits.ServerTraits()
        self.retry_count = 0
        self._retries, self._system = retries, system

    @classmethod
    def without_retries(cls, client: MeadowClient) -> "MeadowSession":
        """Use this outside a run, where someone waits for the answer."""
        return cls(client, Cancellation(), retries=0)

    async def send(self, method: str, path: str, body: object = None, before: BeforeSending | None = None) -> Reply:
        """The request is tried once, since only the caller knows what must happen before a write can be repeated."""
        return await self.client.request(method, path, self.cancellation, body, before, self._system)

    async def read(self, path: str, *, exists: bool = False) -> Reply:
        """A GET is repeated while Meadow is failing. A 404 is the caller's to explain, unless the route `exists`."""
        return await self.with_retries(partial(self.read_once, path, exists=exists))

    async def read_once(self, path: str, *, exists: bool = False) -> Reply:
        reply = await self.send("GET", path)
        if reply.lacks_route and max(map(len, path.partition("?")[0].split("/"))) > traits.SHORT_SEGMENT:
            self.traits.note_short_segments()
            raise SegmentTooLong(f"Meadow at {self.url} refuses a filter that we need. {traits.LONGER_SEGMENTS}")
        if (reply.status == 404 and not exists) or (reply.ok and reply.body is not None):
            return reply
        if reply.code.startswith(traits.UNSTORABLE_TEXT_CODES):
            raise UnstorableText(f"Meadow at {self.url} answered {reply}.")
        if reply.ok:
            raise MeadowFailure(f"{self.url} does not answer with JSON. Check that it is Meadow's URL.")
        raise self.unexpected(reply)

    async def with_retries(self, attempt: Callable[[], Awaitable[T]]) -> T:
        try:
            return await attempt()  # Most succeed, and are spared the cost of setting up the retries.
        except TryAgain as error:
            failures = [error]

        async def from_first_failure() -> T:
            if failures:
                raise failures.pop()
            return await attempt()

        try:
            answer: T = await self._retrying()(from_first_failure)
        except TryAgain as error:
            gave_up = f" Gave up after {self._retries} retries." if self._retries else ""
            raise MeadowFailure(f"{error}{gave_up}") from None
        self.cancellation.trouble.note_success(self.url)
        return answer

    def unexpected(self, reply: Reply) -> Exception:
        said = f"Meadow at {self.url} answered {reply}."
        if reply.ok:
            return TryAgain(f"Meadow at {self.url} sent a reply that cannot be read.", uncertain=True)
        if reply.status == 404:  # A gateway says so of every route while it has no server behind it.
            return TryAgain(said)
        return TryAgain(said, uncertain=reply.body is None) if reply.status >= 500 else MeadowFailure(said)

    def _retrying(self) -> AsyncRetrying:
        delay = self.settings.retry_delay / 1000
        return AsyncRetrying(
            retry=retry_if_exception_type(TryAgain),
            stop=stop_after_attempt(self._retries + 1),
            wait=wait_exponential(delay, _LONGEST_BACKOFF) + wait_random(0, delay),
            sleep=self.cancellation.sleep,
            before_sleep=self._note_retry,
            reraise=True,
        )

    def _note_retry(self, state: RetryCallState) -> None:
        self.retry_count += 1
        self.cancellation.trouble.note_retry(self.url, str(state.outcome and state.outcome.exception()))
        self.client.meter.add(MEADOW_RETRIES.counted())
        log.warning("meadow_retry", attempt=state.attempt_number, delay=round(state.upcoming_sleep, 2))


async def within_limits(ask: Callable[[], Awaitable[T]]) -> T:
    """`ask` builds its requests from the session's traits, which the first refusal corrects."""
    try:
        return await ask()
    except SegmentTooLong:
        return await ask()


async def together(calls: Iterable[Awaitable[T]]) -> list[T]:
    """Await all calls as `gather` does, but cancel the rest at the first failure."""
    tasks = [asyncio.ensure_future(call) for call in calls]
    try:
        return await asyncio.gather(*tasks)
    except BaseException:
        for task in tasks:
            task.cancel()
        await asyncio.gather(*tasks, return_exceptions=True)
        raise
