"""Which rows a system may remove just by leaving their keys out of a snapshot or a list of children."""

from collections.abc import Collection

from app.store import Connection
from app.store.entities import Entity
from app.store.keys import guid_map
from app.store.keys.guid_map import Entry
from app.store.keys.holders import holders
from app.systems import System


def own_rows(connection: Connection, system: System, entity: Entity, entries: Collection[Entry]) -> list[Entry]:
    """A row is not ours if another system made or lent it, if we only ever add to it, or if we only addressed it."""
    only_adds = system.options_for(entity.name).on_no_match != "create"
    found = holders(connection, entity.name, (entry.guid for entry in entries if entry.is_matched))
    theirs = {holder.guid for holder in found if holder.is_owner and holder.entity_id != entity.id}

    def is_ours(entry: Entry) -> bool:
        if entry.is_matched:
            return not (only_adds or entry.is_matched_by_system or entry.guid in theirs)
        return entry.tie not in ("addressed", "relinked")

    return list(filter(is_ours, entries))


def removable(connection: Connection, system: System, entity: Entity, keys: Collection[str]) -> set[str]:
    """A key may have no row yet. Its delete would then take the row that it matches, which may be another's."""
    options = system.options_for(entity.name)
    borrows = options.match_system is not None or options.on_no_match != "create"
    if not keys or not (borrows or entity.has_matches or entity.has_addresses):
        return set(keys)
    entries = guid_map.by_keys(connection, entity.id, keys)
    ours = {entry.key for entry in own_rows(connection, system, entity, entries.values())}
    return ours if borrows else ours | (set(keys) - entries.keys())
