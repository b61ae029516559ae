"""Reads one of Meadow's tables. Only filtered lists and counts are used: they alone fail when its database is down."""

from datetime import UTC, datetime
from email.utils import parsedate_to_datetime
from typing import NamedTuple

from app.clone.layout import Layout
from app.meadow import filters
from app.meadow.errors import MeadowFailure
from app.meadow.session import MeadowSession
from app.meadow.transport.replies import Reply
from app.records.jsonio import Record


class NotServed(MeadowFailure):
    """Meadow has no routes for the table."""


class Count(NamedTuple):
    rows: int
    clock: datetime | None


class MeadowTable:
    """A range is the IDs above `after`, up to `through` or without end. Deleted rows are included."""

    def __init__(self, session: MeadowSession, layout: Layout, query_string: str | None) -> None:
        self.session, self._layout = session, layout
        self._with_deleted = [filters.deleted_too(layout.deleted)] if layout.deleted else []
        self._query = f"?{query_string.lstrip('?')}" if query_string and layout.deleted else ""

    async def page(self, after: int, size: int, through: int | None, since: str | None) -> dict[int, Record]:
        return await self._list(after, self._range(after, through, since), size)

    async def by_ids(self, ids: list[int]) -> dict[int, Record]:
        """`ids` must be in order, and few enough for a URL."""
        found: dict[int, Record] = {}
        while ids:
            listed = filters.among(self._layout.id, ids)
            if not (records := await self._list(ids[0] - 1, [listed], len(ids))):
                break
            found |= records
            last = max(records)
            ids = [row_id for row_id in ids if row_id > last]
        return found

    async def count(self, after: int, through: int | None = None, since: str | None = None) -> Count:
        return await self._count([*self._range(after, through, since), *self._with_deleted], self._query)

    async def count_live(self, after: int, through: int) -> int:
        live = [filters.compared(self._layout.deleted, "EQ", 0)] if self._layout.deleted else []
        return (await self._count([*self._range(after, through, None), *live], "")).rows

    def failure(self, what: str) -> MeadowFailure:
        return MeadowFailure(f"Meadow at {self.session.url} answered a read of {self._layout.name} with {what}.")

    def _range(self, after: int, through: int | None, since: str | None) -> list[str]:
        conditions = [filters.compared(self._layout.id, "GT", after)]
        if through is not None:
            conditions.append(filters.compared(self._layout.id, "LE", through))
        if since is not None and self._layout.updated:
            # SQLite compares dates as text, and stores them with a blank and no fraction.
            stamp = since.replace("T", " ").removesuffix(".000")
            conditions.append(filters.compared(self._layout.updated, "GE", stamp))
        return conditions

    async def _list(self, after: int, conditions: list[str], size: int) -> dict[int, Record]:
        wanted = filters.filtered_to(*conditions, *self._with_deleted, filters.ascending(self._layout.id))
        body = (await self._read(f"{wanted}/0/{size}{self._query}")).body
        if not isinstance(body, list):
            raise self.failure("something other than a list")
        records = {}
        for record in body:
            row_id = record.get(self._layout.id) if isinstance(record, dict) else None
            if not isinstance(row_id, int):
                raise self.failure(f"a row that has no {self._layout.id}")
            if row_id <= after:  # The scan would skip rows or never end.
                raise self.failure("rows out of ID order")
            records[row_id], after = record, row_id
        return records

    async def _count(self, conditions: list[str], query: str) -> Count:
        reply = await self._read(f"Count/{filters.filtered_to(*conditions)}{query}")
        rows = reply.body.get("Count") if isinstance(reply.body, dict) else None
        if not isinstance(rows, int):
            raise self.failure("something other than a count")
        return Count(rows, _clock(reply))

    async def _read(self, path: str) -> Reply:
        reply = await self.session.read(f"{self._layout.name}s/{path}")
        if reply.status == 404:
            raise NotServed(f"Meadow at {self.session.url} does not serve {self._layout.name} (HTTP 404).")
        return reply


def _clock(reply: Reply) -> datetime | None:
    try:
        moment = parsedate_to_datetime(reply.date or "")
    except ValueError:
        return None
    return moment.astimezone(UTC) if moment.tzinfo else moment
