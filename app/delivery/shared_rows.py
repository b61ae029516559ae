"""Rows that several keys write, since some address them by GUID. The last write to a column is the one we keep."""

from collections.abc import Sequence
from itertools import chain

from app.delivery import remembering
from app.delivery.values import Result
from app.store import Connection, entities, guid_map, kept
from app.store.entities import Entity
from app.store.guid_map import Owner


def yield_to_writes(connection: Connection, entity: Entity, writes: Sequence[Result]) -> None:
    """The rows' other keys take each write as right, so that no repair of theirs undoes it."""
    written = {one.entry.guid: (one.entry, one.record) for one in writes if one.entry and one.record}
    if not (others := other_keys(connection, entity, {guid: entry.key for guid, (entry, _) in written.items()})):
        return
    known = {one.id: one for one in entities.all_systems(connection)}
    for other in others:
        entry, record = written[other.guid]
        theirs = guid_map.by_keys(connection, other.entity_id, [other.key])[other.key]
        if theirs.id and (theirs.restoring or theirs.should_be_deleted != entry.deleted):
            guid_map.save(connection, known[other.entity_id], [remembering.after_other_write(theirs, entry)])
        old = kept.by_keys(connection, other.entity_id, [other.key])
        values = old[other.key].values if old else {}
        if overwritten := {name for name, value in record.values.items() if values.get(name, value) != value}:
            kept.save(connection, other.entity_id, {other.key: old[other.key].without(overwritten)}, old)
            guid_map.clear_hashes(connection, [other])


def other_keys(connection: Connection, entity: Entity, keys_by_guid: dict[str, str]) -> list[Owner]:
    """The keys of any system that have one of those GUIDs, besides the entity's given ones."""
    if not keys_by_guid:
        return []
    addressing = [one.id for one in entities.all_systems(connection) if one.name == entity.name and one.has_addresses]
    if not addressing:
        return []
    found = [guid_map.owners(connection, entity.name, keys_by_guid)]
    found += (guid_map.addresses(connection, entity_id, keys_by_guid) for entity_id in addressing)
    holders = chain.from_iterable(owners for by_collation in found for owners in by_collation.values())
    return [
        one
        for one in holders
        if one.guid in keys_by_guid and (one.entity_id, one.key) != (entity.id, keys_by_guid[one.guid])
    ]
