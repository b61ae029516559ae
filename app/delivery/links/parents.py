"""What the map knows of parents, and how a change to one reaches its children."""

from collections import defaultdict
from collections.abc import Collection, Iterable, Sequence

from app.records.fields import plain_name
from app.records.identity.keys import addressed_guid
from app.records.problems import Parent
from app.store import Connection, entities
from app.store.entities import Entity
from app.store.keys import aliases, guid_map, wakeups
from app.store.keys.guid_map import Entry
from app.store.keys.holders import holders


def mapped_parents(connection: Connection, parents: Iterable[Parent]) -> dict[Parent, tuple[Entity, Entry]]:
    """A parent that is named by its GUID may be a key of any system."""
    known = entities.all_systems(connection)
    by_id, by_name = {entity.id: entity for entity in known}, {(entity.system, entity.name): entity for entity in known}
    keys: defaultdict[Entity, dict[str, list[Parent]]] = defaultdict(dict)
    by_guid: defaultdict[str, dict[str, Parent]] = defaultdict(dict)
    merging = {entity.name for entity in known if entity.has_aliases}
    for parent in parents:
        key = parent.key
        if parent.entity in merging:
            key = aliases.resolve(connection, parent.system, parent.entity, [key]).get(key, key)
        if (guid := addressed_guid(key)) is not None:
            by_guid[parent.entity][guid] = parent
        if entity := by_name.get((parent.system, parent.entity)):
            keys[entity].setdefault(key, []).append(parent)
    for name, wanted in by_guid.items():
        for holder in holders(connection, name, wanted):
            if holder.is_owner and holder.guid in wanted:
                keys[by_id[holder.entity_id]].setdefault(holder.key, []).append(wanted[holder.guid])
    return {
        parent: (entity, entry)
        for entity, wanted_keys in keys.items()
        for key, entry in guid_map.by_keys(connection, entity.id, wanted_keys).items()
        for parent in wanted_keys[key]
    }


def correct(connection: Connection, entity: Entity, corrections: Sequence[tuple[Entry, Entry]]) -> None:
    """Store what Meadow showed of some keys, and tell the children of those whose row is not where it was."""
    was = {old.key: (old.id, old.deleted) for old, _ in corrections}
    applied = guid_map.correct(connection, entity, corrections)
    if moved := [entry for entry in applied if (entry.id, entry.deleted) != was[entry.key]]:
        wakeups.tell_children(connection, entity, moved)


def tell_again(connection: Connection, parents: Collection[Parent], since: float) -> None:
    """Another system may have delivered these parents while their children were being stored, and so missed them."""
    found = mapped_parents(connection, parents).items()
    recent = {
        parent: entry.id or 0 for parent, (_, entry) in found if entry.is_live and (entry.delivered_at or 0) >= since
    }
    wakeups.tell(connection, recent)


def wake_children(connection: Connection, asked: Sequence[Entity], *, of_pending_too: bool) -> None:
    """Waiting records become pending if their parent has arrived, or with `of_pending_too` is about to."""
    for entity in asked:
        wakeups.wake_arrived(connection, entity.id)
    waiting, parents = [entity for entity in asked if entity.waiting], list(asked) if of_pending_too else []
    while parents:
        parent = parents.pop()
        for child in waiting:
            is_its_child = plain_name(parent.name) in child.parents
            if is_its_child and wakeups.wake_children_of_pending(connection, parent, child):
                parents.append(child)
