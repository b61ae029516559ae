"""The last step before a write leaves for Meadow: it is noted in our database, unless its records were discarded.

A discard and this note take turns, in any process. So a discard knows exactly which records it can still stop.
"""

import asyncio

from app.adapter.items import Item
from app.adapter.journal import Journal
from app.store import Connection, buffer, guid_map


class Withdrawn(Exception):
    """Some records of the request were discarded, so it was not sent. Send the others again."""


class Departures:
    def __init__(self, journal: Journal, entity_id: int, horizon: int) -> None:
        self._journal, self._entity_id, self._horizon = journal, entity_id, horizon
        self._next: list[Item] = []
        self._turn = asyncio.Lock()

    async def note(self, items: list[Item]) -> None:
        """Requests that are ready together share one transaction."""
        together = self._next
        together += items
        async with self._turn:
            if together is self._next:
                self._next = []
                await self._write(together)
        await self._journal.lifeline.check()
        if any(item.outcome == "discarded" for item in items):
            raise Withdrawn

    async def take_back(self, items: list[Item]) -> None:
        """For a request that certainly had no effect."""
        if keys := [item.key for item in items if not item.may_have_landed]:
            await self._journal.write(buffer.mark_unsent, self._entity_id, keys)

    async def _write(self, items: list[Item]) -> None:
        try:
            buffered = await self._journal.write(self._mark, items)
        except Exception as error:
            self._journal.lifeline.cut(error)
            return
        for item in items:
            if item.key not in buffered:
                item.conclude("discarded")

    def _mark(self, connection: Connection, items: list[Item]) -> set[str]:
        buffered = buffer.mark_sent(connection, self._entity_id, (item.key for item in items), self._horizon)
        restoring = (item.key for item in items if item.key in buffered and item.row and item.row.deleted)
        guid_map.note_restoring(connection, self._entity_id, restoring)
        return buffered
