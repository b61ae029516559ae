"""The last step before a write leaves for Meadow: it is noted in our database, unless its records were discarded.

A discard and this note take turns, in any process. So a discard knows exactly which records it can still stop.
"""

import asyncio
from collections.abc import Collection
from dataclasses import dataclass, field

from app.runs.recorder import RunRecorder
from app.store import Connection, buffer, guid_map


@dataclass
class _Group:
    """The requests that share one transaction."""

    keys: list[str] = field(default_factory=list)
    restoring: list[str] = field(default_factory=list)
    still_buffered: Collection[str] = ()


class SendLog:
    def __init__(self, recorder: RunRecorder, entity_id: int, high_water_mark: int) -> None:
        self._recorder, self._entity_id, self._high_water_mark = recorder, entity_id, high_water_mark
        self._next, self._turn = _Group(), asyncio.Lock()

    async def note(self, keys: Collection[str], restoring: Collection[str]) -> set[str]:
        """Returns those of the buffered `keys` that were discarded. `restoring` are about to be undeleted."""
        if not (keys or restoring):
            return set()
        group = self._next
        group.keys += keys
        group.restoring += restoring
        async with self._turn:
            if group is self._next:
                self._next = _Group()
                try:
                    group.still_buffered = await self._recorder.write(self._mark, group)
                except Exception as error:  # It must stop the other requests of the group too.
                    self._recorder.cancellation.cancel(error)
        await self._recorder.cancellation.check()
        return {key for key in keys if key not in group.still_buffered}

    async def take_back(self, keys: Collection[str]) -> None:
        """For a request that certainly had no effect."""
        if keys:
            await self._recorder.write(buffer.mark_unsent, self._entity_id, keys)

    def _mark(self, connection: Connection, group: _Group) -> set[str]:
        buffered = buffer.mark_sent(connection, self._entity_id, group.keys, self._high_water_mark)
        guid_map.note_restoring(connection, self._entity_id, set(group.restoring) - (set(group.keys) - buffered))
        return buffered
