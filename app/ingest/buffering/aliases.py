"""An alias is another spelling of a key: its row's GUID, its accents composed otherwise, or its rounded number.
A key that was merged into another is an alias too.

A post under an alias shares its key's place in the buffer, so that the newer value wins.
"""

from collections.abc import Collection

from msgspec.structs import replace

from app.records.identity.collation import collation_key
from app.records.identity.guids import GuidRule
from app.records.identity.keys import ADDRESS_MARK, addressed_guid, composite_key, naming
from app.records.identity.rounded_keys import MAY_BE_ROUNDED
from app.records.incoming import NO_ORIGIN, ValidatedRecord
from app.records.jsonio import decode
from app.records.versions import is_older
from app.store import Connection, entities
from app.store.buffer import buffer, guid_hashes
from app.store.entities import Entity
from app.store.keys import aliases, guid_map, known_keys, snapshots, versions
from app.store.keys.holders import holders
from app.store.keys.key_sets import rounded_keys
from app.systems import System


def under_own_keys(
    connection: Connection, system: System, entity: Entity, records: list[ValidatedRecord]
) -> list[ValidatedRecord]:
    """Give the posted records, and those buffered for the same rows, the keys that their aliases stand for."""
    records = _with_stored_accents(connection, entity, records)
    keys = [record.key for record in records if not record.children]
    all_keys = " ".join(keys)  # One search of it tells that most requests have no key that needs more work.
    if MAY_BE_ROUNDED.search(all_keys):  # A key that is posted as it stands is exact, whatever it looks like.
        rounded_keys.remove(connection, entity.id, filter(MAY_BE_ROUNDED.search, keys))
    if entity.has_addresses or (ADDRESS_MARK in all_keys and any(map(addressed_guid, keys))):
        if not entity.has_addresses:
            entities.change(connection, entity.id, has_addresses=True)
        own = own_keys(connection, entity, system.guid_rule(entity.name), dict.fromkeys(keys))
        _rename(connection, system, entity, own)
        records = [replace(record, key=own[record.key]) if record.key in own else record for record in records]
    # A record that format 1 buffered under a rounded key becomes the older post of the exact one.
    exact = {record.rounded_key: record.key for record in reversed(records) if record.rounded_key}
    if stored := rounded_keys.among(connection, entity.id, exact):
        mapped = guid_map.by_keys(connection, entity.id, exact.values())
        _rename(connection, system, entity, {key: exact[key] for key in stored if exact[key] not in mapped})
    return records


def under_remaining_keys(
    connection: Connection, system: System, entity: Entity, records: list[ValidatedRecord], *, in_snapshot: bool
) -> list[ValidatedRecord]:
    """A late post of a key that was merged away goes to the key that remains.

    Its delete is left out. So is a version older than its last, and its row in an export that has the other key's own.
    """
    merging = {record.key for record in records if record.origin and record.origin.merged_into}
    if not entity.has_aliases:
        if merging:
            entities.change(connection, entity.id, has_aliases=True)
        return records
    keys = {key for record in records for key in (record.children.keys if record.children else [record.key])}
    found = aliases.direct(connection, entity.system, entity.name, keys).values()
    if returning := [alias.key for alias in found if not alias.is_stated]:
        aliases.forget(connection, entity.id, returning)
    ends = aliases.resolve(connection, entity.system, entity.name, (key for key in keys if not addressed_guid(key)))
    given = keys.intersection(ends.values())
    if ends and in_snapshot:
        given |= set(ends.values()) - snapshots.lacked(connection, entity.id, ends.values())
    passed, late, stored = [], [], versions.by_keys(connection, entity.id, ends) if ends else {}
    latest = {key: versions.decode_state(state).latest for key, (state, _) in stored.items()}
    for record in records:
        origin, end = record.origin or NO_ORIGIN, ends.get(record.key)
        if record.children:
            passed.append(_respelled(record, ends))
        elif end is None or origin.merged_into:
            passed.append(record)
        elif not (
            record.is_delete
            or (record.version and is_older(record.version, latest.get(record.key)))
            or (end in given and (in_snapshot or origin.table is not None))
        ):
            passed.append(as_post_of(system, entity, record, end))
            late.append(record.key)
    aliases.note_posts(connection, entity, late)
    return passed


def as_post_of(system: System, entity: Entity, record: ValidatedRecord, key: str) -> ValidatedRecord:
    fields, named = system.validator(entity.name).fields, naming(entity.name, key, entity.key_fields)
    named = composite_key(named, entity.key_fields)[1] if entity.key_fields else named
    rest = {name: value for name, value in decode(record.text).items() if not fields.is_identity(fields.target(name))}
    return replace(record.with_values(named | rest), key=key)


def _with_stored_accents(
    connection: Connection, entity: Entity, records: list[ValidatedRecord]
) -> list[ValidatedRecord]:
    keys = [record.key for record in records if not record.key.isascii()]
    keys += [key for record in records if record.children for key in record.children.keys]
    if not (own := known_keys.respelled_keys(connection, entity.id, keys)):
        return records
    return [_respelled(record, own) for record in records]


def _respelled(record: ValidatedRecord, new_keys: dict[str, str]) -> ValidatedRecord:
    if listed := record.children:
        return replace(record, children=replace(listed, keys=[new_keys.get(key, key) for key in listed.keys]))
    return replace(record, key=new_keys.get(record.key, record.key))


def own_keys(connection: Connection, entity: Entity, rule: GuidRule, keys: Collection[str]) -> dict[str, str]:
    """Find the key that means the same row, for each address that is among `keys` or is buffered."""
    posted = [guid for key in keys if (guid := addressed_guid(key)) is not None]
    found = holders(connection, entity.name, posted)
    mapped = {holder.guid: holder for holder in found if holder.excludes(entity.id)}
    own = {guid: mapped[guid].key for guid in posted if guid in mapped and mapped[guid].entity_id == entity.id}
    unmapped = [guid for guid in posted if guid not in mapped and guid.startswith(rule.shortest_start)]
    candidates = [key for key in keys if addressed_guid(key) is None]
    for key in _buffered_counterparts(connection, entity, rule, unmapped, candidates):
        if (address := addressed_guid(key)) is None:
            candidates.append(key)
        else:
            unmapped.append(address)
    if unmapped:
        matches = rule.keys_of(unmapped, candidates)
        entries = guid_map.by_keys(connection, entity.id, matches.values())
        owned = {collation_key(holder.guid) for holder in holders(connection, entity.name, matches) if holder.is_owner}
        for guid, key in matches.items():
            if entries[key].guid == guid if key in entries else collation_key(guid) not in owned:
                own[guid] = key
    return {ADDRESS_MARK + guid: key for guid, key in own.items()}


def _buffered_counterparts(
    connection: Connection, entity: Entity, rule: GuidRule, guids: list[str], keys: list[str]
) -> list[str]:
    """Find the buffered keys that could have one of `guids`, and the buffered addresses that could mean `keys`."""
    if keys and not buffer.has_key_starting(connection, entity.id, ADDRESS_MARK + rule.shortest_start):
        keys = []
    spelled = [key for guid in guids for key in rule.readable_keys(guid)]
    spelled += (ADDRESS_MARK + guid for key in keys for guid in rule.adoptable(key))
    found = list(buffer.heads(connection, entity.id, spelled)) if spelled else []
    hashes = list(filter(None, map(rule.hash_of, (*keys, *(ADDRESS_MARK + guid for guid in guids)))))
    return found + guid_hashes.keys_with(connection, entity, rule, hashes) if hashes else found


def _rename(connection: Connection, system: System, entity: Entity, new_keys: dict[str, str]) -> None:
    if not new_keys:
        return
    buffered = set(buffer.heads(connection, entity.id, [*new_keys, *new_keys.values()]))
    for old, new in new_keys.items():
        if old in buffered and new not in buffered:
            buffer.rename(connection, entity.id, old, new, system.guid_rule(entity.name).hash_of(new))
            buffered.add(new)
