"""Reading one entity. Only filtered lists are used: with its database down, Meadow answers other reads with 404."""

import time
from collections.abc import Iterable
from dataclasses import dataclass, field
from typing import NamedTuple
from urllib.parse import quote

from app.meadow.errors import MeadowFailure, UnstorableText
from app.meadow.line import Line, together
from app.records.batches import batches
from app.records.jsonio import Record
from app.records.likeness import fold
from app.records.schema import Schema

_PAGE = 250  # Meadow's own default, which no server is likely to cap.
_LONGEST_SETTLING = 600
_MOST_VALUES = 240
_LIST_BYTES = 7000  # Proxies often stop at a URL of 8,000.


class Row(NamedTuple):
    id: int
    guid: str
    deleted: bool
    stamp: str | None = None


@dataclass(slots=True)
class Sighting:
    """The rows that have a GUID, spelled exactly. With none, the GUID is taken by a look-alike or cannot be stored."""

    rows: list[Row] = field(default_factory=list)

    def best(self, known_id: int | None = None) -> Row | None:
        return min(self.rows, key=lambda row: (row.id != known_id, row.deleted, row.id), default=None)


class TableReader:
    def __init__(self, line: Line, schema: Schema) -> None:
        self.line, self.schema = line, schema

    async def by_ids(self, ids: Iterable[int]) -> dict[int, Row]:
        lists = batches(map(str, sorted(set(ids))), _MOST_VALUES, _LIST_BYTES, len)
        pages = await together(self._lite(f"FBL~{self.schema.id_name}~INN~{','.join(part)}") for part in lists)
        return {row.id: row for page in pages for row in map(self.row, page)}

    async def by_guids(self, guids: Iterable[str]) -> dict[str, Sighting]:
        """Only the GUIDs for which Meadow has something are in the result."""
        sightings: dict[str, Sighting] = {}
        for found in await together(map(self._sight, self._guid_lists(guids))):
            sightings |= found
        return sightings

    async def has_guids_starting(self, start: str) -> bool:
        return bool(await self._lite(self._like(start, "%"), limit=1))

    async def settle(self, guids: list[str]) -> None:
        """Wait until a request that we lost sight of has stopped changing these rows."""

        async def look() -> dict[int, Record]:
            pages = await together(map(self._with_guids, self._guid_lists(guids)))
            return {self.row(record).id: record for page in pages for record in page or ()}

        # The request changes a row once. Further changes are another writer's, and must not keep us waiting.
        first, changed, deadline = await look(), set[int](), time.monotonic() + _LONGEST_SETTLING
        while time.monotonic() < deadline:
            await self.line.lifeline.sleep(self.line.client.settings.settle_time / 1000)
            now = await look()
            differing = {row_id for row_id in first.keys() | now.keys() if first.get(row_id) != now.get(row_id)}
            if differing <= changed:
                return
            changed |= differing

    async def records(self, path: str) -> list[Record]:
        """`path` follows the entity's plural."""
        reply = await self.line.read(f"{self.schema.entity}s/{path}", exists=True)
        if not isinstance(reply.body, list) or not all(isinstance(item, dict) for item in reply.body):
            raise MeadowFailure(
                f"Meadow at {self.line.client.url} answered a list of {self.schema.entity} with {reply}."
            )
        return reply.body

    def row(self, record: Record) -> Row:
        row_id = record.get(self.schema.id_name)
        if not isinstance(row_id, int) or self.schema.guid_name not in record:
            raise MeadowFailure(f"Meadow sent a row of {self.schema.entity} without its ID or GUID.")
        stamp = record.get("UpdateDate")
        return Row(row_id, record[self.schema.guid_name] or "", bool(record.get("Deleted")), stamp and str(stamp))

    def _guid_lists(self, guids: Iterable[str]) -> list[list[str]]:
        wanted = dict.fromkeys(guids)
        alone = [[guid] for guid in wanted if "," in guid or "~" in guid]
        listed = (guid for guid in wanted if "," not in guid and "~" not in guid)
        return [*batches(listed, _MOST_VALUES, _LIST_BYTES, lambda guid: len(quote(guid, safe="")) + 1), *alone]

    async def _sight(self, guids: list[str]) -> dict[str, Sighting]:
        records = await self._with_guids(guids)
        rows = list(map(self.row, records or ()))
        if len(guids) == 1:
            if records is None:
                return {guids[0]: Sighting()}  # No row can have it, and none can be given it.
            exact = [row for row in rows if row.guid == guids[0]]
            return {guids[0]: Sighting(exact)} if rows else {}
        by_fold: dict[str, list[str]] = {}
        for guid in guids if rows else ():
            by_fold.setdefault(fold(guid), []).append(guid)
        if records is None or len(rows) >= _PAGE or any(fold(row.guid) not in by_fold for row in rows):
            # The page may be cut short, or Meadow sees a likeness that we do not: narrow it down.
            half = len(guids) // 2
            return await self._sight(guids[:half]) | await self._sight(guids[half:])
        sightings: dict[str, Sighting] = {}
        for row in rows:
            for guid in by_fold[fold(row.guid)]:
                sighting = sightings.setdefault(guid, Sighting())
                if guid == row.guid:
                    sighting.rows.append(row)
        return sightings

    async def _with_guids(self, guids: list[str]) -> list[Record] | None:
        """None if one of them has a character that the table cannot hold, such as an emoji in `utf8mb3`."""
        try:
            return await self._filtered_to_guids(guids)
        except UnstorableText:
            return None

    async def _filtered_to_guids(self, guids: list[str]) -> list[Record]:
        name, values = self.schema.guid_name, ",".join(quote(guid, safe="") for guid in guids)
        if "~" not in guids[0]:
            return await self._lite(f"FBV~{name}~EQ~{values}" if len(guids) == 1 else f"FBL~{name}~INN~{values}")
        # A filter cannot hold "~", but a pattern can stand in for it. Unlike `By`, that finds deleted rows too.
        found = await self._lite(self._like(guids[0]))
        return [record for record in found if fold(self.row(record).guid) == fold(guids[0])]

    def _like(self, text: str, ending: str = "") -> str:
        pattern = "".join("_" if character in "~%\\" else character for character in text) + ending
        return f"FBV~{self.schema.guid_name}~LK~{quote(pattern, safe='')}"

    async def _lite(self, condition: str, limit: int = _PAGE) -> list[Record]:
        if self.schema.soft_deletes:
            return await self.records(f"LiteExtended/Deleted/FilteredTo/{condition}~FBL~Deleted~INN~0,1/0/{limit}")
        return await self.records(f"Lite/FilteredTo/{condition}/0/{limit}")
