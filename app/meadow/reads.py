"""Reading one entity. Only filtered lists are used: with its database down, Meadow answers other reads with 404."""

import time
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, field
from typing import NamedTuple, TypeVar

from app.meadow import filters
from app.meadow.errors import MeadowFailure, UnstorableText
from app.meadow.session import MeadowSession, together
from app.records.batches import batches
from app.records.collation import collation_key
from app.records.jsonio import Record
from app.records.schema import Schema

T = TypeVar("T")

_LONGEST_SETTLING = 600


class MeadowRow(NamedTuple):
    id: int
    guid: str
    deleted: bool
    stamp: str | None = None
    values: Record | None = None  # The columns that were asked for, as far as Meadow shows them.


@dataclass(slots=True)
class GuidLookup:
    """The rows that have a GUID, spelled exactly. With none, the GUID is taken by a look-alike or cannot be stored."""

    rows: list[MeadowRow] = field(default_factory=list)

    def best(self, known_id: int | None = None) -> MeadowRow | None:
        return min(self.rows, key=lambda row: (row.id != known_id, row.deleted, row.id), default=None)


class TableReader:
    def __init__(self, session: MeadowSession, schema: Schema, columns: Sequence[str] = ()) -> None:
        self.session, self.schema, self._columns = session, schema, columns
        self._extra = ",".join(map(filters.escaped, ["Deleted", *columns] if schema.soft_deletes else columns))

    def with_columns(self, names: Iterable[str]) -> "TableReader":
        """A reader whose rows have the values of those of `names` that a record can set."""
        return TableReader(self.session, self.schema, sorted(self.schema.writable.keys() & set(names)))

    async def by_ids(self, ids: Iterable[int]) -> dict[int, MeadowRow]:
        lists = self._lists(sorted(set(ids)))
        pages = await together(self._lite(filters.among(self.schema.id_name, part)) for part in lists)
        return {row.id: row for page in pages for row in map(self.row, page)}

    async def by_guids(self, guids: Iterable[str]) -> dict[str, GuidLookup]:
        """Only the GUIDs for which Meadow has something are in the result."""
        lookups: dict[str, GuidLookup] = {}
        for found in await together(map(self._look_up, self._guid_lists(guids))):
            lookups |= found
        return lookups

    async def has_guids_starting(self, start: str) -> bool:
        return bool(await self._lite(filters.resembling(self.schema.guid_name, start, as_prefix=True), limit=1))

    async def settle(self, guids: list[str]) -> None:
        """Wait until a request that we lost sight of has stopped changing these rows."""

        async def look() -> dict[int, Record]:
            pages = await together(map(self._with_guids, self._guid_lists(guids)))
            return {self.row(record).id: record for page in pages for record in page or ()}

        # The request changes a row once. Further changes are another writer's, and must not keep us waiting.
        first, changed, deadline = await look(), set[int](), time.monotonic() + _LONGEST_SETTLING
        while time.monotonic() < deadline:
            await self.session.cancellation.sleep(self.session.settings.settle_time / 1000)
            now = await look()
            differing = {row_id for row_id in first.keys() | now.keys() if first.get(row_id) != now.get(row_id)}
            if differing <= changed:
                return
            changed |= differing

    async def live_after(self, last_id: int, conditions: Iterable[str]) -> list[MeadowRow]:
        """A page of the live rows that meet all conditions, by ID."""
        id_name = self.schema.id_name
        return list(
            map(
                self.row,
                await self._page([*conditions, filters.compared(id_name, "GT", last_id), filters.ascending(id_name)]),
            )
        )

    async def records(self, path: str) -> list[Record]:
        """`path` follows the entity's plural."""
        reply = await self.session.read(f"{self.schema.entity}s/{path}", exists=True)
        if not isinstance(reply.body, list) or not all(isinstance(item, dict) for item in reply.body):
            raise MeadowFailure(f"Meadow at {self.session.url} answered a list of {self.schema.entity} with {reply}.")
        return reply.body

    def row(self, record: Record) -> MeadowRow:
        row_id = record.get(self.schema.id_name)
        if not isinstance(row_id, int) or self.schema.guid_name not in record:
            raise MeadowFailure(f"Meadow sent a row of {self.schema.entity} without its ID or GUID.")
        guid, stamp = record[self.schema.guid_name] or "", record.get("UpdateDate")
        values = {name: record[name] for name in self._columns if name in record} if self._columns else None
        return MeadowRow(row_id, guid, bool(record.get("Deleted")), stamp and str(stamp), values)

    def _guid_lists(self, guids: Iterable[str]) -> list[list[str]]:
        wanted = dict.fromkeys(guids)
        alone = [[guid] for guid in wanted if "," in guid or "~" in guid]
        listed = (guid for guid in wanted if "," not in guid and "~" not in guid)
        return [*self._lists(listed), *alone]

    def _lists(self, values: Iterable[T]) -> Iterator[list[T]]:
        traits = self.session.traits
        room = traits.list_bytes - min(len(self._extra), traits.column_bytes)
        return batches(values, traits.list_values, room, lambda value: len(filters.escaped(value)) + 1)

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
            # The page may be cut short, or Meadow equates GUIDs that we do not: narrow it down.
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
        """None if one of them has a character that the table cannot hold, such as an emoji in `utf8mb3`."""
        try:
            return await self._filtered_to_guids(guids)
        except UnstorableText:
            return None

    async def _filtered_to_guids(self, guids: list[str]) -> list[Record]:
        name, first = self.schema.guid_name, guids[0]
        if "~" not in first:
            return await self._lite(filters.among(name, guids) if guids[1:] else filters.compared(name, "EQ", first))
        # A filter cannot hold "~", but a pattern can match it. Unlike the route `By`, that finds deleted rows too.
        found = await self._lite(filters.resembling(name, first))
        return [record for record in found if collation_key(self.row(record).guid) == collation_key(first)]

    async def _lite(self, condition: str, limit: int | None = None) -> list[Record]:
        conditions = [condition, filters.deleted_too("Deleted")] if self.schema.soft_deletes else [condition]
        return await self._page(conditions, limit)

    async def _page(self, conditions: list[str], limit: int | None = None) -> list[Record]:
        wanted = f"{filters.filtered_to(*conditions)}/0/{limit or self.session.traits.page_size}"
        if len(self._extra) > self.session.traits.column_bytes:  # Too many to name, so whole rows are read.
            return await self.records(wanted)
        return await self.records(f"LiteExtended/{self._extra}/{wanted}" if self._extra else f"Lite/{wanted}")
