"""Reads an entity's map, its kept records and Meadow's rows side by side, a page at a time."""

from collections.abc import AsyncIterator

from app.delivery.links.parents import mapped_parents
from app.delivery.links.references import ReferenceResolver
from app.delivery.locate.finder import RowFinder
from app.delivery.model.remembering import after_other_write
from app.delivery.record.shared_rows import deletes_of_others
from app.meadow.reads import GuidLookup
from app.records.values.matching import MatchRules
from app.repair.drift import Comparison, Parents, compare, with_whole_texts
from app.store.entities import Entity
from app.store.keys import guid_map, kept
from app.systems import System

_PAGE = 2000


class Survey:
    def __init__(self, system: System, entity: Entity, finder: RowFinder, resolver: ReferenceResolver) -> None:
        self._read, self._entity, self._finder, self._resolver = system.database.read, entity, finder, resolver
        self._rules = MatchRules.of(finder.schema, system.options_for(entity.name), system.name)
        self._has_hook = system.options_for(entity.name).marshal_hook is not None

    async def pages(self, cursor: str | None) -> AsyncIterator[list[str]]:
        """Yield the keys after `cursor` that have or should have a row."""
        while entries := await self._read(guid_map.page, self._entity.id, cursor, _PAGE, missing_too=True):
            for keys in await self._read(kept.in_pages, self._entity.id, [entry.key for entry in entries]):
                yield keys
            cursor = entries[-1].key

    async def compare(self, keys: list[str]) -> list[Comparison]:
        records = await self._read(kept.by_keys, self._entity.id, keys)
        if not self._has_hook:  # A hook may have shortened a text on purpose.
            records = {key: with_whole_texts(self._finder.schema, record) for key, record in records.items()}
        entries = await self._read(guid_map.by_keys, self._entity.id, keys)
        linked = {parent for record in records.values() for parent in record.links.values()}
        ids = await self._resolver.row_ids(linked)
        gone = await self._read(mapped_parents, linked - ids.keys()) if linked - ids.keys() else {}
        parents = Parents(ids, {parent for parent, (_, entry) in gone.items() if entry.should_be_deleted})
        reader = self._finder.reader.with_columns(column for record in records.values() for column in record.values)
        # By GUID, not by ID: only that shows duplicates.
        lookups = await reader.by_guids(entry.guid for entry in entries.values())
        unfound = (entry for entry in entries.values() if not lookups.get(entry.guid, GuidLookup()).rows)
        lacked = {entry.id: entry.guid for entry in unfound if entry.id}
        unlisted = (await reader.unlisted(lacked)).values()
        lookups |= {row.guid: GuidLookup([row]) for row in unlisted if row.guid == lacked.get(row.id)}
        deleted = {
            entry.guid: key
            for key, entry in entries.items()
            if entry.is_live and (row := lookups.get(entry.guid, GuidLookup()).best(entry.id)) and row.deleted
        }
        # Another key's delete that crossed with a write of ours is not noted in our entry, and stands all the same.
        theirs = await self._read(deletes_of_others, self._entity, deleted) if deleted else {}
        comparisons = []
        for entry in filter(None, map(entries.get, keys)):
            if entry.guid in theirs:
                comparisons.append(Comparison(entry, after_other_write(entry, theirs[entry.guid]), None, {}, {}, []))
            else:
                lookup, record = lookups.get(entry.guid, GuidLookup()), records.get(entry.key)
                comparisons.append(compare(reader.schema, self._rules, entry, lookup, record, parents))
        return comparisons
