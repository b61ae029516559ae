"""Which rows a system may remove just by leaving their keys out of a snapshot or a list of children."""

from collections.abc import Collection

from app.records.identity.collation import collation_key
from app.records.identity.keys import addressed_guid
from app.store import Connection
from app.store.entities import Entity
from app.store.keys import guid_map, history
from app.store.keys.guid_map import Entry
from app.systems import System


def own_rows(connection: Connection, system: System, entity: Entity, entries: Collection[Entry]) -> list[Entry]:
    """Not one that another system made or lent to us, one that we only ever add to, or one that we only addressed."""
    matched = [entry for entry in entries if entry.matched_by]
    owners = guid_map.owners(connection, entity.name, (entry.guid for entry in matched)) if matched else {}
    only_adds = system.options_for(entity.name).on_no_match != "create"
    others = {
        entry.key
        for entry in matched
        if only_adds
        or entry.is_matched_by_system
        or any(
            one.guid == entry.guid and one.entity_id != entity.id for one in owners.get(collation_key(entry.guid), ())
        )
    }
    if addresses := {entry.key for entry in entries if addressed_guid(entry.key) is not None}:
        others |= addresses - history.created_among(connection, entity.id, addresses)
    return [entry for entry in entries if entry.key not in others]


def removable(connection: Connection, system: System, entity: Entity, keys: Collection[str]) -> set[str]:
    """Of keys that may have no row yet. The delete of such a one would take the row that it matches."""
    options = system.options_for(entity.name)
    borrows = options.match_system is not None or options.on_no_match != "create"
    if not keys or not (borrows or entity.has_matches or entity.has_addresses):
        return set(keys)
    entries = guid_map.by_keys(connection, entity.id, keys)
    ours = {entry.key for entry in own_rows(connection, system, entity, entries.values())}
    return ours if borrows else ours | (set(keys) - entries.keys())
