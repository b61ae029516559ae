"""Asks Meadow which live rows link to some parents. Other systems and people make links that we know nothing of."""

import sys
from collections.abc import AsyncIterator, Collection
from contextlib import suppress
from typing import NamedTuple

from app.delivery.locate.finder import RowFinder
from app.delivery.locate.locator import Locator
from app.meadow.reads import MeadowRow
from app.meadow.value_lookup import ValueLookup
from app.records.fields import plain_name
from app.records.problems import BadRecord
from app.records.schema import Column
from app.records.values.matching import Sought
from app.store import Connection, entities
from app.store.entities import Entity
from app.store.keys import kept
from app.systems import System


class LinkColumn(NamedTuple):
    finder: RowFinder
    column: Column

    @property
    def entity(self) -> str:
        return self.finder.schema.entity

    async def children(self, ids: Collection[int], most: int = sys.maxsize) -> dict[int, list[MeadowRow]]:
        """Find up to `most` live rows for each parent's ID."""
        wanted = (Sought((self.column,), (str(row_id),)) for row_id in ids)
        found = await ValueLookup(self.finder.reader, [self.column], most).rows_with(wanted)
        return {int(sought.values[0]): rows for sought, rows in found.items()}


async def link_columns(system: System, locator: Locator, parent: Entity) -> AsyncIterator[LinkColumn]:
    """Look through the entities on the parent's server that any system has been posted or has options for."""
    for (owner, name), columns in (await system.database.read(_possible_columns, system, parent)).items():
        with suppress(BadRecord):  # Meadow lacks that entity.
            finder = await locator.finder(owner, name)
            for column in finder.schema.writable.values():
                if plain_name(column.name) in columns:
                    yield LinkColumn(finder, column)


def _possible_columns(connection: Connection, system: System, parent: Entity) -> dict[tuple[str, str], set[str]]:
    url, owners, found = system.server_url(parent.name), dict[str, str](), dict[tuple[str, str], set[str]]()
    for other in (system, *system.systems.values()):
        known = {entity.name: entity for entity in entities.of_system(connection, other.name)}
        for name in (name for name in (*known, *other.options.entities) if other.server_url(name) == url):
            references = other.options_for(name).references.values()
            columns = [f"ID{parent.name}", *(link.column or "" for link in references if link.entity == parent.name)]
            if name in known and plain_name(parent.name) in known[name].parents:
                columns += kept.link_columns(connection, known[name].id, other.systems, parent.name)
            found.setdefault((owners.setdefault(name, other.name), name), set()).update(map(plain_name, columns))
    return found
