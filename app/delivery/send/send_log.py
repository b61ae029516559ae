"""The last step before a write leaves for Meadow: it is noted in our database, unless its records were discarded.

A discard and this note take turns, in any process. So a discard knows which records it can still stop.
"""

import asyncio
import time
from collections import deque
from collections.abc import Collection, Iterable
from dataclasses import dataclass, field
from itertools import islice

from app.runs.recorder import RunRecorder
from app.store import Connection
from app.store.buffer import buffer
from app.store.keys import guid_map

_AHEAD_SECONDS = 0.2


@dataclass
class _Group:
    """The requests that share one transaction."""

    keys: set[str] = field(default_factory=set)
    restoring: set[str] = field(default_factory=set)
    still_buffered: Collection[str] = ()


class SendLog:
    """A note costs half as much as a request for one record. So while such requests leave quickly, those that are
    next in line are noted ahead. That is taken back for any that has not left within `_AHEAD_SECONDS`.
    """

    def __init__(self, recorder: RunRecorder, entity_id: int, high_water_mark: int, concurrency: int) -> None:
        self._recorder, self._entity_id, self._high_water_mark = recorder, entity_id, high_water_mark
        self._concurrency = concurrency
        self._next, self._turn = _Group(), asyncio.Lock()
        self._in_line: dict[str, None] = {}
        self._asked_at: deque[float] = deque()
        self._ahead: set[str] = set()
        self._ahead_until = 0.0
        self._expiry: asyncio.Task[None] | None = None
        self._noted_early: set[str] = set()
        self._has_begun = False

    def note_early(self, connection: Connection, keys: set[str]) -> None:
        """A run's first few requests leave at once, so their note shares the transaction that chooses their GUIDs."""
        if not self._has_begun and 0 < len(keys) <= self._concurrency:
            self._noted_early = buffer.mark_sent(connection, self._entity_id, keys, self._high_water_mark)
        self._has_begun = True

    def expect(self, keys: Iterable[str]) -> None:
        """These buffered records have never been sent, and will leave in this order, each in a request of its own."""
        self._in_line.update(dict.fromkeys(keys))
        if self._noted_early:
            self._keep_ahead(self._ahead | self._noted_early)
            self._noted_early = set()

    def cease_to_expect(self, keys: Iterable[str]) -> None:
        for key in keys:
            self._in_line.pop(key, None)

    async def note(self, keys: Collection[str], restoring: Collection[str]) -> set[str]:
        """Returns those of the buffered `keys` that were discarded. `restoring` are about to be undeleted."""
        if not (keys or restoring):
            return set()
        self._asked_at.append(now := time.monotonic())
        is_noted = not restoring and now < self._ahead_until and self._ahead.issuperset(keys)
        for key in keys:
            self._in_line.pop(key, None)
            self._ahead.discard(key)
        if is_noted:
            return set()
        group = self._next
        group.keys.update(keys)
        group.restoring.update(restoring)
        async with self._turn:
            if group is self._next:
                self._next = _Group()
                await self._store(group)
        await self._recorder.cancellation.check()
        return {key for key in keys if key not in group.still_buffered}

    async def take_back(self, keys: Collection[str]) -> None:
        """Remove the note of a request that certainly had no effect."""
        if keys:
            await self._recorder.write(buffer.mark_unsent, self._entity_id, keys)

    async def take_back_ahead(self) -> None:
        async with self._turn:
            unsent, self._ahead, self._noted_early = self._ahead | self._noted_early, set(), set()
            try:
                await self.take_back(unsent)
            except Exception as error:  # No caller may be waiting to hear of it.
                self._recorder.cancellation.cancel(error)

    async def _store(self, group: _Group) -> None:
        ahead = self._ahead.union(islice(self._in_line, self._room_ahead()))
        group.keys |= ahead
        try:
            group.still_buffered = await self._recorder.write(self._mark, group)
        except Exception as error:  # It must stop the other requests of the group too.
            self._recorder.cancellation.cancel(error)
        if ahead:
            self._keep_ahead({key for key in ahead if key in group.still_buffered and key in self._in_line})

    def _keep_ahead(self, keys: set[str]) -> None:
        self._ahead, self._ahead_until = keys, time.monotonic() + _AHEAD_SECONDS
        if self._expiry:
            self._expiry.cancel()
        self._expiry = asyncio.create_task(self._expire())

    def _room_ahead(self) -> int:
        """Note half of what the recent pace would send in time. A first burst, with no replies yet, shows no pace."""
        while self._asked_at and self._asked_at[0] < time.monotonic() - _AHEAD_SECONDS:
            self._asked_at.popleft()
        return len(self._asked_at) // 2 if len(self._asked_at) > 2 * self._concurrency else 0

    async def _expire(self) -> None:
        await asyncio.sleep(_AHEAD_SECONDS)
        await self.take_back_ahead()

    def _mark(self, connection: Connection, group: _Group) -> set[str]:
        buffered = buffer.mark_sent(connection, self._entity_id, group.keys, self._high_water_mark)
        guid_map.note_restoring(connection, self._entity_id, group.restoring - (group.keys - buffered))
        return buffered
