"""Whose row a record means when it gives a Meadow GUID in place of a key."""

from collections.abc import Collection
from itertools import chain

from app.records.codes import Code
from app.records.identity.collation import collation_key
from app.records.identity.guids import GuidRule
from app.records.identity.keys import ADDRESS_MARK, addressed_guid
from app.records.problems import Problem, quoted
from app.store import Connection, entities
from app.store.buffer import buffer, guid_hashes
from app.store.entities import Entity
from app.store.keys import guid_map
from app.systems import System


def unshared_guids(connection: Connection, system: System, entity: str, guids: Collection[str]) -> set[str]:
    """Those of `guids` that belong to another system which does not share its rows."""
    url = system.server_url(entity)
    neighbours = [one for one in system.systems.values() if one.server_url(entity) == url]
    rules = {one.name: one.guid_rule(entity) for one in neighbours}
    systems_by_id = {found.id: name for name in rules if (found := entities.find(connection, name, entity))}
    held = [guid_map.owners(connection, entity, guids)]
    held += (guid_map.matches(connection, entity_id, guids) for entity_id in systems_by_id)
    unshared = set()
    for guid in guids:
        holders = (one for by_collation in held for one in by_collation.get(collation_key(guid), ()))
        mapped = [systems_by_id[one.entity_id] for one in holders if one.entity_id in systems_by_id]
        # A row that is in no map yet is told by its prefix. A tie is no proof against the sender.
        owners = mapped or [max(rules, key=lambda name: (rules[name].prefix_match(guid), name == system.name))]
        if system.name not in (*owners, *system.systems[owners[0]].options_for(entity).shared_with):
            unshared.add(guid)
    return unshared


def not_shared(system: System, row: str | int, field: str) -> Problem:
    """`row` is the GUID or ID that the sender gave. It must learn no other, since a GUID spells out its key."""
    detail = (
        f"The row {quoted(row)} belongs to another system, and this sender is confined to "
        f"{system.name}. The other system can allow it with SharedWith."
    )
    return Problem(Code.NOT_SHARED, detail, field)


def own_keys(connection: Connection, entity: Entity, rule: GuidRule, keys: Collection[str]) -> dict[str, str]:
    """For each address, posted among `keys` or buffered, the key of this entity that means the same row.

    Both then share one place in the buffer, so that the newer value wins.
    """
    posted = [guid for key in keys if (guid := addressed_guid(key)) is not None]
    holders = [*guid_map.owners(connection, entity.name, posted).values()] if posted else []
    holders += guid_map.matches(connection, entity.id, posted).values() if posted and entity.has_matches else ()
    mapped = {owner.guid: owner for owner in chain(*holders)}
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
        owners = guid_map.owners(connection, entity.name, matches)
        for guid, key in matches.items():
            if entries[key].guid == guid if key in entries else collation_key(guid) not in owners:
                own[guid] = key
    return {ADDRESS_MARK + guid: key for guid, key in own.items()}


def _buffered_counterparts(
    connection: Connection, entity: Entity, rule: GuidRule, guids: list[str], keys: list[str]
) -> list[str]:
    """The buffered keys that could have one of `guids`, and the buffered addresses that could mean one of `keys`."""
    if keys and not buffer.has_key_starting(connection, entity.id, ADDRESS_MARK + rule.shortest_start):
        keys = []
    spelled = [key for guid in guids for key in rule.readable_keys(guid)]
    spelled += (ADDRESS_MARK + guid for key in keys for guid in rule.adoptable(key))
    found = list(buffer.heads(connection, entity.id, spelled)) if spelled else []
    hashes = list(filter(None, map(rule.hash_of, (*keys, *(ADDRESS_MARK + guid for guid in guids)))))
    return found + guid_hashes.keys_with(connection, entity, rule, hashes) if hashes else found
