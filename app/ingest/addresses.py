"""Whose row a record means when it gives a Meadow GUID in place of a key."""

from collections.abc import Collection
from itertools import chain

from app.records.collation import collation_key
from app.records.guids import GuidRule
from app.records.keys import ADDRESS_MARK, addressed_guid
from app.records.problems import Problem, quoted
from app.store import Connection, buffer, entities, guid_map
from app.store.entities import Entity
from app.systems import System


def unshared_guids(connection: Connection, system: System, entity: str, guids: Collection[str]) -> set[str]:
    """Those of `guids` that belong to another system which does not share its rows."""
    url = system.server_url(entity)
    neighbours = [one for one in system.systems.values() if one.server_url(entity) == url]
    rules = {one.name: GuidRule.before_schema(entity, one.options_for(entity)) for one in neighbours}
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


def not_shared(system: System, guid: str, field: str) -> Problem:
    detail = (
        f"The row {quoted(guid)} belongs to another system, and this sender is confined to "
        f"{system.name}. The other system can allow it with SharedWith."
    )
    return Problem("not_shared", detail, field)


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
    candidates = [key for key in keys if addressed_guid(key) is None] + _buffered_keys(
        connection, entity, rule, unmapped
    )
    if entity.has_addresses and candidates:
        buffered = buffer.keys_starting(connection, entity.id, ADDRESS_MARK + rule.shortest_start)
        unmapped += [key.removeprefix(ADDRESS_MARK) for key in buffered]
    if unmapped:
        matches = rule.keys_of(unmapped, candidates)
        entries = guid_map.by_keys(connection, entity.id, matches.values())
        owners = guid_map.owners(connection, entity.name, matches)
        for guid, key in matches.items():
            if entries[key].guid == guid if key in entries else collation_key(guid) not in owners:
                own[guid] = key
    return {ADDRESS_MARK + guid: key for guid, key in own.items()}


def _buffered_keys(connection: Connection, entity: Entity, rule: GuidRule, guids: list[str]) -> list[str]:
    """The buffered keys that could have one of `guids`."""
    if any(map(rule.is_hashed, guids)):  # A hash does not tell its key.
        found = buffer.keys_starting(connection, entity.id, "")
    else:
        readable = [key for guid in guids for key in rule.readable_keys(guid)]
        found = list(buffer.heads(connection, entity.id, readable)) if readable else []
    return [key for key in found if addressed_guid(key) is None]
