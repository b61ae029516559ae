"""How one run's requests are faring, for those who watch the run."""

import time
from collections import Counter
from collections.abc import Iterator
from contextlib import contextmanager
from itertools import chain

SILENT_SECONDS = 10


class RequestTrouble:
    def __init__(self) -> None:
        self._new_retries = 0
        self._settling: Counter[str] = Counter()
        self._taken_cause: str | None = None
        self._causes: dict[str, str] = {}  # This and the next two are keyed by URL.
        self._in_flight: Counter[str] = Counter()
        self._silent_since: dict[str, float] = {}

    def take_change(self) -> tuple[str | None, int] | None:
        """Return the present cause and the retries since the last call, or None if neither has changed."""
        cause, retries, earlier = self._cause(), self._new_retries, self._taken_cause
        self._taken_cause, self._new_retries = cause, 0
        return (cause, retries) if retries or cause != earlier else None

    def _cause(self) -> str | None:
        """There is no cause while every server answers, and no write has to settle."""
        long_ago = time.monotonic() - SILENT_SECONDS
        silent = (url for url in +self._in_flight if self._silent_since[url] < long_ago)
        silences = (f"Meadow at {url} has not answered for more than {SILENT_SECONDS} s." for url in silent)
        waits = (f"It waits until Meadow has finished an interrupted write to {name}." for name in +self._settling)
        return next(chain(self._causes.values(), silences, waits), None)

    def note_retry(self, url: str, cause: str) -> None:
        self._new_retries += 1
        self._causes[url] = cause

    def note_success(self, url: str) -> None:
        self._causes.pop(url, None)

    @contextmanager
    def settling(self, entity: str) -> Iterator[None]:
        self._settling[entity] += 1
        try:
            yield
        finally:
            self._settling[entity] -= 1

    @contextmanager
    def awaiting_reply(self, url: str) -> Iterator[None]:
        if not self._in_flight[url]:
            self._silent_since[url] = time.monotonic()
        self._in_flight[url] += 1
        try:
            yield
            self._silent_since[url] = time.monotonic()
        finally:
            self._in_flight[url] -= 1
