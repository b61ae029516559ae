"""Rows that several keys write, by a match or by their GUID. The last write to a column is the one we keep."""

from collections import defaultdict
from collections.abc import Mapping, Sequence
from itertools import chain

from app.delivery import remembering
from app.records.jsonio import Record
from app.store import Connection, entities, guid_map, kept, wakeups
from app.store.entities import Entity
from app.store.guid_map import Entry, Owner

Written = Mapping[str, tuple[Entry, Record]]  # By GUID, the key that wrote the row and what it sent.


def other_keys(connection: Connection, entity: Entity, written: Written) -> dict[Entity, list[str]]:
    """The keys of any system that have one of those rows, besides those that wrote them."""
    namesakes = {one.id: one for one in entities.all_systems(connection) if one.name == entity.name}
    found = [guid_map.addresses(connection, one.id, written) for one in namesakes.values() if one.has_addresses]
    found += (guid_map.matches(connection, one.id, written) for one in namesakes.values() if one.has_matches)
    if found:
        found.append(guid_map.owners(connection, entity.name, written))
    others: defaultdict[Entity, list[str]] = defaultdict(list)
    for one in chain.from_iterable(owners for by_collation in found for owners in by_collation.values()):
        is_other = one.guid in written and (one.entity_id, one.key) != (entity.id, written[one.guid][0].key)
        if is_other and one.entity_id in namesakes:
            others[namesakes[one.entity_id]].append(one.key)
    return others


def yield_to_writes(connection: Connection, entity: Entity, keys: Sequence[str], written: Written) -> None:
    """Those keys take each write as right, so that no repair of theirs undoes it, and no repeat is wrongly skipped."""
    entries = [one for one in guid_map.by_keys(connection, entity.id, keys).values() if one.guid in written]
    if moved := [
        remembering.after_other_write(one, written[one.guid][0])
        for one in entries
        if _differs(one, written[one.guid][0])
    ]:
        being_written = set(guid_map.in_flight(connection, entity.id))
        guid_map.save(connection, entity, [one for one in moved if one.guid in being_written], in_flight=True)
        guid_map.save(connection, entity, [one for one in moved if one.guid not in being_written])
        wakeups.tell_children(connection, entity, moved)
    guids = {one.key: one.guid for one in entries}
    for some in kept.in_pages(connection, entity.id, list(guids)):
        old, new = kept.by_keys(connection, entity.id, some), {}
        for key, record in old.items():
            sent = written[guids[key]][1]
            if overwritten := {name for name, value in sent.items() if record.values.get(name, value) != value}:
                new[key] = record.without(overwritten)
        kept.save(connection, entity.id, new, old)
        guid_map.clear_hashes(connection, (Owner(entity.id, key, guids[key]) for key in new))


def _differs(theirs: Entry, written: Entry) -> bool:
    if not (theirs.id or theirs.drift or theirs.deleted):  # It has never seen the row.
        return False
    return theirs.restoring or (theirs.id, theirs.should_be_deleted) != (written.id, written.deleted)
