"""Rows that several keys write, by a match or by their GUID. The last write to a column is the one we keep."""

from collections import defaultdict
from collections.abc import Iterable, Mapping, Sequence
from typing import NamedTuple

from msgspec.structs import replace

from app.delivery.model import remembering
from app.delivery.model.values import Result
from app.records.jsonio import Record
from app.store import Connection, entities
from app.store.entities import Entity
from app.store.keys import guid_map, kept, wakeups
from app.store.keys.guid_map import Entry
from app.store.keys.holders import Holder, holders


class RowWrite(NamedTuple):
    """A plain update shows only that the row was live when it arrived, and another key may have deleted it since."""

    entry: Entry
    sent: Record
    is_plain_update: bool


def rows_written(results: Iterable[Result]) -> dict[str, RowWrite]:
    """The writes are keyed by GUID. A delete counts even if the row was deleted already."""
    return {
        result.entry.guid: RowWrite(
            result.entry,
            result.taken.reverted.shared_values if result.taken.reverted else result.record.values,
            result.outcome != "created"
            and not (result.taken.is_delete or (result.entry_before and result.entry_before.deleted)),
        )
        for result in results
        if result.entry and result.record and (result.is_write or result.taken.is_delete or result.taken.reverted)
    }


def other_keys(connection: Connection, entity: Entity, own_keys: Mapping[str, str]) -> dict[Entity, list[str]]:
    """Find the keys of any system that hold the rows with those GUIDs, besides the given ones."""
    by_id = {known.id: known for known in entities.named(connection, entity.name)}
    others: defaultdict[Entity, list[str]] = defaultdict(list)
    for holder in holders(connection, entity.name, own_keys):
        if holder.guid in own_keys and (holder.entity_id, holder.key) != (entity.id, own_keys[holder.guid]):
            others[by_id[holder.entity_id]].append(holder.key)
    return others


def deletes_of_others(connection: Connection, entity: Entity, own_keys: Mapping[str, str]) -> dict[str, Entry]:
    """Find, for each of those GUIDs, the entry of another key that has itself deleted the row."""
    return {
        entry.guid: entry
        for theirs, keys in other_keys(connection, entity, own_keys).items()
        for entry in guid_map.by_keys(connection, theirs.id, keys).values()
        if entry.should_be_deleted and not entry.deleted_by_other
    }


def yield_to_writes(
    connection: Connection, entity: Entity, keys: Sequence[str], written: Mapping[str, RowWrite]
) -> None:
    """Those keys take each write as right, so that no repair of theirs undoes it, and no repeat is wrongly skipped."""
    entries = {
        key: entry for key, entry in guid_map.by_keys(connection, entity.id, keys).items() if entry.guid in written
    }
    moved = {
        key: remembering.after_other_write(entry, written[entry.guid].entry)
        for key, entry in entries.items()
        if _differs(entry, written[entry.guid])
    }
    restamped, overwritten_keys = {}, list[str]()
    for page in kept.in_pages(connection, entity.id, list(entries)):
        old, new = kept.by_keys(connection, entity.id, page), {}
        for key in page:
            entry, write = entries[key], written[entries[key].guid]
            if key not in old:  # With no record to compare, a reconcile would take the new stamp for an edit.
                restamped[key] = entry._replace(stamp=entry.stamp and write.entry.stamp)
                continue
            after = old[key].beside(write.sent)
            if after.on_restore and not write.entry.deleted:  # The write that restored the row has sent these.
                after = replace(after, on_restore={})
            if after != old[key]:
                new[key] = after
        kept.save(connection, entity.id, new, old)
        overwritten_keys += new
    if changed := (restamped | moved).values():
        being_written = set(guid_map.in_flight(connection, entity.id))
        guid_map.save(connection, entity, [entry for entry in changed if entry.guid in being_written], in_flight=True)
        guid_map.save(connection, entity, [entry for entry in changed if entry.guid not in being_written])
        wakeups.tell_children(connection, entity, moved.values())
    guid_map.clear_hashes(connection, (Holder(entity.id, key, entries[key].guid) for key in overwritten_keys))


def _differs(theirs: Entry, write: RowWrite) -> bool:
    if not (theirs.id or theirs.drift or theirs.deleted):  # It has never seen the row.
        return False
    if theirs.restoring or theirs.id != write.entry.id:
        return True
    return theirs.should_be_deleted != write.entry.deleted and not write.is_plain_update
