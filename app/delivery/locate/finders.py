"""One run's row finders. Each is made when it is first needed, from its table's schema."""

import math
import time
from functools import partial

from app.delivery.locate.finder import RowFinder
from app.meadow.cancellation import Cancellation
from app.meadow.reads import TableReader
from app.meadow.schemas import fetch_schema
from app.records.codes import Code
from app.records.identity.guids import GuidRule
from app.records.problems import BadRecord, Problem
from app.store import entities
from app.store.keys import history
from app.systems import System

_FRESH_SECONDS = 2  # A field for a column that is newer than the schema would be left out, so this is short.


class RowFinders:
    def __init__(self, system: System, cancellation: Cancellation, *, reuses_schemas: bool = False) -> None:
        self._system, self._cancellation, self._reuses_schemas = system, cancellation, reuses_schemas
        self._known: dict[tuple[str, str], RowFinder | Problem] = {}

    async def of(self, system: str, entity: str) -> RowFinder:
        """Raises `BadRecord` for an entity that Meadow lacks, or whose rows cannot be identified."""
        if (system, entity) not in self._known:
            try:
                self._known[system, entity] = await self._new(self._system.systems[system], entity)
            except BadRecord as unusable:
                self._known[system, entity] = unusable.problem
        found = self._known[system, entity]
        if isinstance(found, Problem):
            raise BadRecord(found.code, found.detail)
        return found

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
        """The entities of that server that we know of, and whether any system has written to them."""
        written: dict[str, bool] = {}
        for system in self._system.systems.values():
            for entity in await system.database.read(entities.of_system, system.name):
                if system.server_url(entity.name) == url:
                    was_written = entity.guid_prefix is not None or await system.database.read(
                        history.has_any, entity.id
                    )
                    written[entity.name] = written.get(entity.name, False) or was_written
        return written
