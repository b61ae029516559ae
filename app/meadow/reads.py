"""Reading one entity. Only filtered lists show that a row is absent: with its database down, Meadow answers other reads
with 404. But a host may cap its lists or filter them, so a row that one lacks is looked for further."""

import re
import time
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass, field
from datetime import datetime
from functools import partial
from typing import NamedTuple, TypeVar

from app.meadow import filters
from app.meadow.errors import MeadowFailure, SegmentTooLong, UnstorableText
from app.meadow.session import MeadowSession, together, within_limits
from app.records.batches import batches, counted_batches
from app.records.identity.collation import collation_key
from app.records.jsonio import Record
from app.records.schema import Schema
from app.records.values.dates import date_text
from app.records.values.stored_values import javascript_date, may_hold_date

T = TypeVar("T")

_LONGEST_SETTLING = 600
_SHORTEST_END = 6
_INTEGER = re.compile("-?[0-9]{1,9}")


class MeadowRow(NamedTuple):
    id: int
    guid: str
    deleted: bool
    stamp: str | None = None
    values: Record | None = None  # It has the columns that were asked for, as far as Meadow shows them.


@dataclass(slots=True)
class GuidLookup:
    """`rows` have the GUID, spelled exactly. With none, the GUID collides with another or cannot be stored."""

    rows: list[MeadowRow] = field(default_factory=list)

    def best(self, known_id: int | None = None) -> MeadowRow | None:
        return min(self.rows, key=lambda row: (row.id != known_id, row.deleted, row.id), default=None)


class TableReader:
    def __init__(self, session: MeadowSession, schema: Schema, columns: Sequence[str] = ()) -> None:
        self.session, self.schema, self._columns = session, schema, columns
        self._extra = ",".join(map(filters.escaped, ["Deleted", *columns] if schema.soft_deletes else columns))
        writable = schema.writable if columns else {}
        self._may_be_dates = [name for name in columns if name in writable and may_hold_date(writable[name])]

    def with_columns(self, names: Iterable[str]) -> "TableReader":
        """The new reader's rows have the values of those of `names` that a record can set."""
        return TableReader(self.session, self.schema, sorted(self.schema.writable.keys() & set(names)))

    async def by_ids(self, ids: Iterable[int]) -> dict[int, MeadowRow]:
        wanted = sorted(set(ids))
        pages = await within_limits(lambda: together(map(self._with_ids, self._lists(self.schema.id_name, wanted))))
        return {row.id: row for page in pages for row in page}

    async def unlisted(self, ids: Iterable[int]) -> dict[int, MeadowRow]:
        """Read these rows one by one, since a list can leave out a live row, such as another tenant's."""

        async def read(row_id: int) -> MeadowRow | None:
            reply = await self.session.send("GET", f"{self.schema.entity}/{row_id}")
            if reply.ok and isinstance(reply.body, dict):
                return self.row((await self._with_stored_dates([reply.body]))[0])
            if reply.status in (403, 404, 405):
                return None
            raise self.session.unexpected(reply)

        found: dict[int, MeadowRow] = {}
        for batch in counted_batches(ids, self.session.traits.page_size):
            rows = await together(self.session.with_retries(partial(read, row_id)) for row_id in batch)
            found |= {row.id: row for row in rows if row}
        return found

    async def by_guids(self, guids: Iterable[str]) -> dict[str, GuidLookup]:
        """Only the GUIDs for which Meadow has something are in the result."""
        wanted, lookups = list(guids), dict[str, GuidLookup]()
        for found in await within_limits(lambda: together(map(self._look_up, self._guid_lists(wanted)))):
            lookups |= found
        return lookups

    async def has_guids_starting(self, start: str) -> bool:
        if self._has_number_guids:
            return False
        return bool(await within_limits(lambda: self._lite([self._guid_starting(start)], limit=1)))

    async def settle(self, guids: list[str]) -> None:
        """Wait until a request that we lost sight of has stopped changing these rows."""

        async def look() -> dict[int, Record]:
            pages = await within_limits(lambda: together(map(self._with_guids, self._guid_lists(guids))))
            return {self.row(record).id: record for page in pages for record in page or ()}

        # The request changes a row once. Further changes are another writer's, and must not keep us waiting.
        first, changed, deadline = await look(), set[int](), time.monotonic() + _LONGEST_SETTLING
        with self.session.cancellation.trouble.settling(self.schema.entity):
            while time.monotonic() < deadline:
                await self.session.cancellation.sleep(self.session.settings.settle_time / 1000)
                now = await look()
                differing = {row_id for row_id in first.keys() | now.keys() if first.get(row_id) != now.get(row_id)}
                if differing <= changed:
                    return
                changed |= differing

    async def live_under(self, start: str, last_id: int) -> list[MeadowRow]:
        """Return one page of the live rows whose GUID may start with `start`, in order of ID."""
        if self._has_number_guids:
            return []
        return await within_limits(lambda: self.live_after(last_id, [self._guid_starting(start)]))

    async def deleted_with(self, column: str, value: str) -> MeadowRow | None:
        conditions = [filters.compared(column, "EQ", value), filters.compared("Deleted", "EQ", 1)]
        return next(map(self.row, await self._page(conditions, limit=1)), None)

    async def live_after(self, last_id: int, conditions: Iterable[str]) -> list[MeadowRow]:
        """Return one page of the live rows that meet all conditions, in order of ID."""
        page = await self._page([*conditions, filters.compared(self.schema.id_name, "GT", last_id)])
        return list(map(self.row, page))

    def row(self, record: Record) -> MeadowRow:
        row_id = record.get(self.schema.id_name)
        if not isinstance(row_id, int) or self.schema.guid_name not in record:
            raise MeadowFailure(f"Meadow sent a row of {self.schema.entity} without its ID or GUID.")
        guid, stamp = record[self.schema.guid_name], record.get("UpdateDate")
        guid = "" if guid is None else str(guid)  # Meadow's sample schemas have a GUID column of integers.
        values = {name: record[name] for name in self._columns if name in record} if self._columns else None
        return MeadowRow(row_id, guid, bool(record.get("Deleted")), str(stamp) if stamp else None, values)

    @property
    def _has_number_guids(self) -> bool:
        return self.schema.guid_column is not None and self.schema.guid_column.kind == "integer"

    def _guid_starting(self, start: str) -> str:
        shown = self._fitting(self.schema.guid_name, start, lambda length: start[:length])
        return filters.resembling(self.schema.guid_name, shown, as_prefix=True)

    def _guid_lists(self, guids: Iterable[str]) -> list[list[str]]:
        # A column of integers holds no other text, and PostgreSQL would refuse to compare it with any.
        wanted = [guid for guid in dict.fromkeys(guids) if not self._has_number_guids or _INTEGER.fullmatch(guid)]
        alone = [[guid] for guid in wanted if "," in guid or "~" in guid]
        listed = (guid for guid in wanted if "," not in guid and "~" not in guid)
        return [*self._lists(self.schema.guid_name, listed), *alone]

    def _lists(self, column: str, values: Iterable[T]) -> Iterator[list[T]]:
        most = self.session.traits.list_values
        return batches(values, most, self._room(column), lambda value: len(filters.escaped(value)) + 1)

    def _room(self, column: str) -> int:
        """Return how many bytes are left for the values in a condition on that column."""
        others = "~".join(
            [filters.among(column, ()), filters.deleted_too("Deleted"), filters.ascending(self.schema.id_name)]
        )
        return self.session.traits.room_for_values(len(others), len(self._extra))

    def _fitting(self, column: str, text: str, part: Callable[[int], str]) -> str:
        """Return the longest part of `text` that fits in a pattern, or all of it if only a useless stub would."""
        room = self._room(column) - len(filters.escaped("%"))
        parts = map(part, range(len(text), _SHORTEST_END - 1, -1))
        return next((shown for shown in parts if len(filters.escaped(shown)) <= room), text)

    async def _with_ids(self, ids: list[int]) -> list[MeadowRow]:
        rows: list[MeadowRow] = []
        while ids and (page := await self._lite([filters.among(self.schema.id_name, ids)])):
            rows += map(self.row, page)
            last = max(row.id for row in rows)
            ids = [row_id for row_id in ids if row_id > last] if self._may_be_cut(page) else []
        return rows

    def _may_be_cut(self, page: list[Record]) -> bool:
        return len(page) >= self.session.traits.longest_page

    async def _look_up(self, guids: list[str]) -> dict[str, GuidLookup]:
        records = await self._with_guids(guids)
        rows = list(map(self.row, records or ()))
        if len(guids) == 1:
            if records is None:
                return {guids[0]: GuidLookup()}  # No row can have it, and none can be given it.
            exact = [row for row in rows if row.guid == guids[0]]
            return {guids[0]: GuidLookup(exact)} if rows else {}
        by_collation_key: dict[str, list[str]] = {}
        for guid in guids if rows else ():
            by_collation_key.setdefault(collation_key(guid), []).append(guid)
        if (
            records is None
            or len(rows) >= self.session.traits.page_size
            or any(collation_key(row.guid) not in by_collation_key for row in rows)
        ):
            # There may be more rows, or Meadow equates GUIDs that we do not: narrow it down.
            half = len(guids) // 2
            return await self._look_up(guids[:half]) | await self._look_up(guids[half:])
        lookups: dict[str, GuidLookup] = {}
        for row in rows:
            for guid in by_collation_key[collation_key(row.guid)]:
                lookup = lookups.setdefault(guid, GuidLookup())
                if guid == row.guid:
                    lookup.rows.append(row)
        return lookups

    async def _with_guids(self, guids: list[str]) -> list[Record] | None:
        """None means that a GUID has a character that the table cannot hold, such as an emoji in `utf8mb3`."""
        name, first = self.schema.guid_name, guids[0]
        try:
            if guids[1:] or ("~" not in first and len(filters.escaped(first)) <= self._room(name)):
                condition = filters.among(name, guids) if guids[1:] else filters.compared(name, "EQ", first)
                return await self._rows_for(guids, condition)
            # A filter cannot hold "~" or a long GUID, but a pattern can. Unlike the route `By`, it finds deleted rows.
            end = self._fitting(name, first, lambda length: first[-length:])
            pattern = filters.resembling(name, end, as_suffix=end != first)
            return await self._rows_for(guids, pattern, lambda guid: collation_key(guid) == collation_key(first))
        except UnstorableText:
            return None

    async def _rows_for(
        self, guids: list[str], condition: str, is_wanted: Callable[[str], bool] = lambda _: True
    ) -> list[Record]:
        """Read pages until each GUID has its row, no row can have been left out, or a full page is together."""
        traits, id_name = self.session.traits, self.schema.id_name
        found, lacking, count, page = list[Record](), set(guids), 0, await self._lite([condition])
        while page:
            rows = list(map(self.row, page))
            found += (record for record, row in zip(page, rows, strict=True) if is_wanted(row.guid))
            lacking.difference_update(row.guid for row in rows)
            if not lacking or not self._may_be_cut(page) or len(found) >= traits.page_size:
                break
            count += len(page)
            if traits.has_short_segments:  # There is no room for one more condition.
                page = await self._lite([condition], offset=count)
            else:
                page = await self._lite([condition, filters.compared(id_name, "GT", rows[-1].id)])
        return found

    async def _lite(self, conditions: list[str], limit: int | None = None, offset: int = 0) -> list[Record]:
        with_deleted = [filters.deleted_too("Deleted")] if self.schema.soft_deletes else []
        return await self._page([*conditions, *with_deleted], limit, offset)

    async def _page(self, conditions: list[str], limit: int | None = None, offset: int = 0) -> list[Record]:
        """Rows come in order of ID. SQL Server also needs an order for any paged list."""
        traits, filtered = self.session.traits, filters.filtered_to(*conditions, filters.ascending(self.schema.id_name))
        route = f"LiteExtended/{self._extra}/" if self._extra else "Lite/"
        if len(self._extra) > traits.column_bytes:  # The columns are too many to name, so whole rows are read.
            route = ""
        path = f"{self.schema.entity}s/{route}{filtered}/{offset}/{limit or traits.page_size}"
        reply = await self.session.read(path, exists=True)
        page = reply.body
        if not isinstance(page, list) or not all(isinstance(item, dict) for item in page):
            raise MeadowFailure(f"Meadow at {self.session.url} answered a list of {self.schema.entity} with {reply}.")
        traits.longest_page = max(traits.longest_page, len(page))
        return await self._with_stored_dates(page)

    async def _with_stored_dates(self, records: list[Record]) -> list[Record]:
        """Dates keep the form in which Meadow sends them, so nothing changes for a host that runs in UTC."""
        zone = self.session.client.host_zone
        for column in self._may_be_dates:
            for record in records:
                if sent := javascript_date(record.get(column)):
                    is_at_least = partial(self._is_at_least, record, column)
                    stored = zone.known(sent) or await zone.stored(sent, is_at_least)
                    record[column] = f"{stored.isoformat(timespec='milliseconds')}Z"
        return records

    async def _is_at_least(self, record: Record, column: str, moment: datetime) -> bool:
        conditions = [
            filters.compared(self.schema.id_name, "EQ", self.row(record).id),
            filters.compared(column, "GE", date_text(moment.replace(microsecond=0))),
            *([filters.compared("Deleted", "EQ", 1)] if record.get("Deleted") else []),
        ]
        try:
            reply = await self.session.read(f"{self.schema.entity}s/Count/{filters.filtered_to(*conditions)}")
        except SegmentTooLong:
            return False
        return isinstance(reply.body, dict) and bool(reply.body.get("Count"))
