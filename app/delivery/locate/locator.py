"""Finds rows for one run's keys and references alike: by key, by GUID, by an alias of either, or by values."""

import math
import time
from collections.abc import Awaitable, Callable, Mapping
from functools import partial
from itertools import chain

from app.delivery.locate.finder import KeyQuery, RowFinder
from app.delivery.locate.guid_choice import row_of
from app.delivery.locate.owners import Owners, read_owners
from app.delivery.locate.value_finder import ValueFinder
from app.meadow.cancellation import Cancellation
from app.meadow.reads import MeadowRow, TableReader
from app.meadow.schemas import fetch_schema
from app.records.codes import Code
from app.records.identity.guids import GuidRule
from app.records.identity.keys import addressed_guid, spellings
from app.records.problems import BadRecord, Problem
from app.store import entities
from app.store.entities import Entity
from app.store.keys import aliases, guid_map, history
from app.store.keys.guid_map import Entry
from app.systems import System

_FRESH_SECONDS = 2  # A field for a column that is newer than the schema would be left out, so this is short.


# Gets the entries of an entity, each with the row that Meadow has for it.
OnLookup = Callable[[Entity, list[tuple[Entry, MeadowRow | None]]], Awaitable[None]]


class Locator:
    def __init__(
        self,
        system: System,
        cancellation: Cancellation,
        on_lookup: OnLookup | None = None,
        *,
        reuses_schemas: bool = False,
    ) -> None:
        self.values, self._on_lookup = ValueFinder(), on_lookup
        self._system, self._cancellation, self._reuses_schemas = system, cancellation, reuses_schemas
        self._known: dict[tuple[str, str], RowFinder | Problem] = {}

    async def finder(self, system: str, entity: str) -> RowFinder:
        """Raises `BadRecord` for an entity that Meadow lacks, or whose rows cannot be identified."""
        if (system, entity) not in self._known:
            try:
                self._known[system, entity] = await self._new(self._system.systems[system], entity)
            except BadRecord as unusable:
                self._known[system, entity] = unusable.problem
        found = self._known[system, entity]
        if isinstance(found, Problem):
            raise BadRecord.of(found)
        return found

    async def by_keys(self, system: str, name: str, keys: Mapping[str, Mapping[str, str]]) -> dict[str, MeadowRow]:
        """Each key comes with its roundings, and may be a GUID's address. Deleted rows are found too."""
        finder, read = await self.finder(system, name), self._system.database.read
        entity, ends = await read(entities.find, system, name), {}
        if (entity and entity.has_aliases) or any(map(addressed_guid, keys)):
            ends = await read(aliases.resolve, system, name, keys)
        if ends:
            rows = await self.by_keys(system, name, {ends.get(key, key): keys[key] for key in keys})
            return {key: rows[end] for key in keys if (end := ends.get(key, key)) in rows}
        spelled = {key: spellings(key) for key in keys}
        entries = await read(guid_map.by_keys, entity.id, chain(*spelled.values())) if entity else {}
        known = {key: next(filter(None, map(entries.get, spelled[key])), None) for key in keys}
        locations = await finder.locate([KeyQuery(key, known[key], keys[key]) for key in keys])
        if entity and self._on_lookup:
            await self._on_lookup(entity, [(location.entry, location.row) for location in locations if location.entry])
        owners = Owners(entity.id if entity else None, {})
        if adopting := [location for location in locations if location.may_adopt]:
            owners = await read(read_owners, name, owners.entity_id, adopting)
        # A row that was undeleted for an unconfirmed write may be deleted again, so it counts as deleted.
        restoring = await read(guid_map.restoring_guids, name)
        rows = {location.key: row for location in locations if (row := row_of(location, owners))}
        return {key: row._replace(deleted=True) if row.guid in restoring else row for key, row in rows.items()}

    async def _new(self, system: System, entity: str) -> RowFinder:
        options, session = system.options_for(entity), system.session(entity, self._cancellation)
        name, asked_at = (session.url, entity), time.monotonic()
        if not self._reuses_schemas or asked_at > system.schemas_fetched_at.get(name, -math.inf) + _FRESH_SECONDS:
            known = partial(self._posted_to, session.url)
            system.schemas[name] = await fetch_schema(session, entity, options.date_fields, known)
            system.schemas_fetched_at[name] = asked_at
        schema = system.schemas[name]
        if schema.guid_column is None:
            raise BadRecord(Code.NO_GUID_COLUMN, f"{entity} has no {schema.guid_name} column to identify rows by.")
        return RowFinder(TableReader(session, schema), GuidRule.of(entity, options, schema.guid_column.size))

    async def _posted_to(self, url: str) -> dict[str, bool]:
        """List the entities that we know on that server, and whether any system has written to each."""
        written: dict[str, bool] = {}
        read = self._system.database.read
        for system in self._system.systems.values():
            for entity in await read(entities.of_system, system.name):
                if system.server_url(entity.name) == url:
                    was_written = entity.guid_prefix is not None or await read(history.has_any, entity.id)
                    written[entity.name] = written.get(entity.name, False) or was_written
        return written
