"""How a key finds its row in Meadow. This module asks Meadow, and `guid_choice` decides on the answers."""

from collections.abc import Iterable, Mapping, Sequence
from itertools import chain, islice
from typing import NamedTuple

from msgspec import Struct
from msgspec.structs import replace

from app.delivery.threads import in_thread
from app.meadow.reads import GuidLookup, MeadowRow, TableReader
from app.records.identity.guids import GuidRule
from app.records.identity.keys import addressed_guid
from app.records.identity.rounded_keys import rounded_key
from app.records.problems import Parent, Problem
from app.records.values.matching import Sought
from app.store.keys.guid_map import Entry


class KeyQuery(NamedTuple):
    """`roundings` has the rounded text for each long number that may be part of the key."""

    key: str
    entry: Entry | None
    roundings: Mapping[str, str] = {}


class Match(Struct, frozen=True):
    """What a key without a row looked for, and found: a `row` and what it was found `by`, a `problem`, or neither."""

    sought: Sought | None = None
    digest: str | None = None  # The digest of `sought` shows which other keys may be about to create the same row.
    by_guid: Mapping[str, GuidLookup | None] = {}  # What Meadow holds under the GUID that the record gives.
    row: MeadowRow | None = None
    by: str | None = None
    is_by_values: bool = False
    problem: Problem | None = None
    misses: Sequence[str] = ()  # Each completes the sentence "No row ...".
    awaited: Parent | None = None  # The arrival of this parent may give the key a row.


class Location(Struct, frozen=True):
    """What Meadow showed for a key.

    `row` is the one that the key's entry leads to. Without it, `by_guid` has each GUID that the key could have, best
    first, with what Meadow holds under it.
    """

    key: str
    entry: Entry | None
    row: MeadowRow | None
    by_guid: Mapping[str, GuidLookup | None]
    retry_count: int = 0  # How many retries the session had made before the lookup.
    alias_rows: Sequence[MeadowRow] = ()  # What Meadow has under another spelling of the key.
    match: Match | None = None

    @property
    def may_adopt(self) -> bool:
        return not self.row and bool(self.alias_rows or any(self.by_guid.values()))


class RowFinder:
    def __init__(self, reader: TableReader, rule: GuidRule) -> None:
        self.reader, self.rule = reader, rule
        self.session, self.schema = reader.session, reader.schema

    def with_columns(self, names: Iterable[str]) -> "RowFinder":
        return RowFinder(self.reader.with_columns(names), self.rule)

    async def locate(self, queries: Sequence[KeyQuery], *, adopting: bool = True) -> list[Location]:
        """The locations are in the order of `queries`. Unless `adopting`, only an entry's own GUID is looked for."""
        retry_count = self.session.retry_count
        by_id = await self.reader.by_ids(query.entry.id for query in queries if query.entry and query.entry.id)
        by_id |= await self.reader.unlisted(
            query.entry.id
            for query in queries
            if query.entry and query.entry.id and query.entry.is_live and query.entry.id not in by_id
        )
        locations = await in_thread(self._by_ids, queries, by_id, retry_count, adopting)
        if found := await self.reader.by_guids(guid for location in locations for guid in location.by_guid):
            locations = [_with_lookups(location, found) for location in locations]
        return await self._with_alias_rows(queries, locations) if adopting else locations

    async def locate_entries(self, entries: Iterable[Entry]) -> list[Location]:
        """Look only for the rows that these entries have, by their IDs and their own GUIDs."""
        return await self.locate([KeyQuery(entry.key, entry) for entry in entries], adopting=False)

    def is_stale(self, location: Location) -> bool:
        """A request has failed since the lookup, so Meadow may have been restarted or restored meanwhile."""
        return location.retry_count != self.session.retry_count

    def _by_ids(
        self, queries: Sequence[KeyQuery], by_id: Mapping[int, MeadowRow], retry_count: int, adopting: bool
    ) -> list[Location]:
        locations = []
        for key, entry, _ in queries:
            row = by_id.get(entry.id or 0) if entry else None
            # After a restore from a backup, the ID may belong to another row, so the GUID must match too.
            if entry and row and row.guid == entry.guid:
                locations.append(Location(key, entry, row, {}, retry_count))
            else:
                guids = ([entry.guid] if entry else []) + (self.rule.adoptable(key) if adopting else [])
                locations.append(Location(key, entry, None, dict.fromkeys(guids), retry_count))
        return locations

    async def _with_alias_rows(self, queries: Sequence[KeyQuery], locations: list[Location]) -> list[Location]:
        guids = {
            query.key: self.rule.adoptable(alias)
            for query, location in zip(queries, locations, strict=True)
            if query.roundings and not location.row and not (query.entry and query.entry.id)
            if (alias := rounded_key(query.key, query.roundings, composite=self.rule.composite))
        }
        if not (found := await self.reader.by_guids(chain(*guids.values()))):
            return locations
        best = {guid: row for guid, lookup in found.items() if (row := lookup.best())}
        return [
            replace(location, alias_rows=[best[guid] for guid in guids.get(location.key, ()) if guid in best])
            for location in locations
        ]


class FirstLoad:
    """Spares new keys their lookups, for as long as Meadow's only rows under the prefix are the ones we add."""

    def __init__(self, finder: RowFinder, *, is_possible: bool) -> None:
        self._finder, rule = finder, finder.rule
        self._applies = is_possible and not rule.cut_limits and rule.prefix.isascii()
        self._has_asked = False

    async def locate(self, queries: Sequence[KeyQuery], columns: Iterable[str]) -> list[Location]:
        finder = self._finder
        if self._applies and not self._has_asked:
            self._has_asked = True
            self._applies = not await finder.reader.has_guids_starting(finder.rule.common_start)
        self._applies = self._applies and not finder.session.retry_count and all(map(_is_new_and_plain, queries))
        if self._applies:
            return await in_thread(self._as_absent, queries)
        return await finder.with_columns(columns).locate(queries)

    def _as_absent(self, queries: Sequence[KeyQuery]) -> list[Location]:
        choices = self._finder.rule.choices
        return [Location(query.key, None, None, dict.fromkeys(islice(choices(query.key), 1))) for query in queries]


def _is_new_and_plain(query: KeyQuery) -> bool:
    """For ASCII keys, the map knows every GUID that Meadow's database would take for the same."""
    return query.entry is None and query.key.isascii() and addressed_guid(query.key) is None


def _with_lookups(location: Location, found: Mapping[str, GuidLookup]) -> Location:
    if location.row:
        return location
    own = found.get(location.entry.guid) if location.entry else None
    by_guid = {guid: found.get(guid) for guid in location.by_guid}
    # The GUID of a matched row is not ours, so others may have given it to further rows, none of which is the key's.
    is_lost_among_others = own and len(own.rows) > 1 and location.entry and location.entry.is_matched
    return replace(location, row=own.best() if own and not is_lost_among_others else None, by_guid=by_guid)
