"""Rows that others have linked to a parent enter our index of links, so that they follow it when it is merged."""

from collections.abc import Mapping, Sequence

from app.delivery.links.children import LinkColumn
from app.ingest.identity import entity_for
from app.meadow.reads import MeadowRow
from app.records.fields import plain_name
from app.records.identity.keys import ADDRESS_MARK
from app.records.kept import Kept
from app.records.problems import Parent
from app.store import Connection, entities
from app.store.entities import Entity
from app.store.keys import aliases, guid_map, kept
from app.store.keys.guid_map import Entry
from app.store.keys.holders import holders, links_to
from app.systems import System


def follow_from_now_on(
    connection: Connection, system: System, parent: Entity, link: LinkColumn, rows: Mapping[Entry, Sequence[MeadowRow]]
) -> None:
    """Each such row is addressed by its GUID, and we keep only that one link of it."""
    column, foreign = link.column.name, dict[MeadowRow, Entry]()
    names = aliases.names_of(connection, parent, {entry.key: entry.guid for entry in rows})
    for entry, children in rows.items():
        linked = {
            (ours.entity_id, ours.key) for ours in links_to(connection, names[entry.key]) if ours.column == column
        }
        held = holders(connection, link.entity, (row.guid for row in children))
        following = {holder.guid for holder in held if (holder.entity_id, holder.key) in linked}
        foreign |= {row: entry for row in children if row.guid not in following}
    if not foreign:
        return
    child = entity_for(connection, system, link.entity)
    prefix = child.guid_prefix if child.guid_prefix is not None else system.guid_rule(child.name).prefix
    entities.change(connection, child.id, has_addresses=True, guid_prefix=prefix)
    entities.set_parents(connection, child.id, child.parents | {plain_name(parent.name)})
    by_key = {ADDRESS_MARK + row.guid: row for row in foreign}
    known, old = guid_map.by_keys(connection, child.id, by_key), kept.by_keys(connection, child.id, by_key)
    entries = (known.get(key, Entry(key, row.guid, tie="addressed"))._replace(id=row.id) for key, row in by_key.items())
    guid_map.save(connection, child, [entry._replace(deleted=False) for entry in entries])
    new = {
        key: old.get(key, Kept()).with_values(
            {column: foreign[row].id}, {column: Parent(parent.system, parent.name, foreign[row].key)}
        )
        for key, row in by_key.items()
    }
    kept.save(connection, child.id, new, old)
