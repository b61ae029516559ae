"""Our own links follow a merged key by themselves. This finds the links that others have made to its row."""

from collections import defaultdict
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field

from app.delivery.links.children import LinkColumn
from app.delivery.locate.value_finder import guid_fault, guid_lookups
from app.delivery.model.values import ForeignChild
from app.ingest.addresses import unshared_guids
from app.meadow.reads import MeadowRow
from app.records.codes import Code
from app.records.fields import MERGE_FIELD
from app.records.problems import Problem
from app.store import Connection
from app.store.entities import Entity
from app.store.keys import aliases
from app.store.keys.guid_map import Entry
from app.store.keys.holders import holders, links_to
from app.systems import System

_NOT_SHARED = (
    "Another system's {} links to its row. Merge the keys in that system, or have it allow this with SharedWith."
)
_LEFT = "{} with ID {} has no GUID of its own, and still links to the deleted row."
_CIRCLE = "The other key descends from this one by {}, and would become its own ancestor. Give it another parent first."


@dataclass
class Children:
    """An error among the `problems` stops the merge."""

    count: int = 0
    foreign: list[ForeignChild] = field(default_factory=list)
    problems: list[Problem] = field(default_factory=list)


async def children_of(
    system: System, parent: Entity, columns: Sequence[LinkColumn], survivors: Mapping[Entry, int]
) -> dict[str, Children]:
    """`survivors` has the ID of the row that each entry's row is merged into. The result is by key."""
    found, entries = defaultdict[str, Children](Children), {entry.id: entry for entry in survivors if entry.id}
    for link in columns:
        linked = {entries[row_id]: rows for row_id, rows in (await link.children(entries)).items()}
        foreign, unshared = await system.database.read(_foreign, system, parent, link, linked)
        lookups = await guid_lookups(link.finder, (row for rows in foreign.values() for row in rows))
        for entry, rows in linked.items():
            children = found[entry.key]
            children.count += len(rows)
            for row in foreign[entry]:
                if row.guid in unshared:
                    children.problems.append(Problem(Code.NOT_SHARED, _NOT_SHARED.format(link.entity), MERGE_FIELD))
                elif guid_fault(link.finder.schema, row, lookups):
                    children.problems.append(Problem(Code.CHILDREN_LEFT, _LEFT.format(link.entity, row.id)))
                else:
                    children.foreign.append(ForeignChild(link.entity, link.column.name, row))
            if link.entity == parent.name and entry.id in await _ancestors(link, survivors[entry]):
                children.problems.append(Problem(Code.INVALID_MERGE, _CIRCLE.format(link.column.name), MERGE_FIELD))
    return found


def _foreign(
    connection: Connection,
    system: System,
    parent: Entity,
    link: LinkColumn,
    linked: Mapping[Entry, Sequence[MeadowRow]],
) -> tuple[dict[Entry, list[MeadowRow]], set[str]]:
    """Also returns the GUIDs of those that belong to a system which does not share them."""
    names, foreign = aliases.names_of(connection, parent, {entry.key: entry.guid for entry in linked}), {}
    for entry, rows in linked.items():
        our_links = links_to(connection, names[entry.key])
        ours = {(own.entity_id, own.key) for own in our_links if own.column == link.column.name}
        held = holders(connection, link.entity, (row.guid for row in rows))
        following = {holder.guid for holder in held if (holder.entity_id, holder.key) in ours}
        foreign[entry] = [row for row in rows if row.guid not in following]
    guids = [row.guid for rows in foreign.values() for row in rows]
    return foreign, unshared_guids(connection, system, link.entity, guids) if guids else set()


async def _ancestors(link: LinkColumn, row_id: int) -> set[int]:
    reader, found = link.finder.reader.with_columns([link.column.name]), set[int]()
    while row_id and row_id not in found:
        found.add(row_id)
        row = (await reader.by_ids([row_id])).get(row_id)
        row_id = ((row and row.values) or {}).get(link.column.name) or 0
    return found
