"""Keys and GUIDs that were merged away, with what each stands for now. A chain of merges is a chain of aliases."""

from collections import defaultdict
from collections.abc import Iterable, Mapping
from itertools import filterfalse
from typing import NamedTuple

from sqlalchemy import Column, Connection, delete, select, update

from app.records.identity.keys import ADDRESS_MARK, addressed_guid, spellings
from app.records.problems import Parent
from app.store.engine import bulk
from app.store.entities import Entity
from app.store.keys import kept
from app.store.keys.holders import links_to
from app.store.tables import aliases, entities, parent_slot

_IN_SLOTS = bulk.Among(aliases.c.slot, "slots")


class Alias(NamedTuple):
    """An alias that no sender has stated serves only references, since its key may return as a record of its own."""

    key: str
    target: str
    is_stated: bool
    run_id: str  # This run has made the merge.
    has_posts: bool = False  # A late post of the key has gone to its target.


def add(connection: Connection, entity: Entity, alias: Alias) -> None:
    """An alias that would close a circle is left out, so that every chain has an end."""
    slot, target_slot = (_slot(entity.system, entity.name, key) for key in (alias.key, alias.target))
    connection.execute(delete(aliases).where(aliases.c.slot == slot))
    if resolve(connection, entity.system, entity.name, [alias.target]).get(alias.target, alias.target) != alias.key:
        row = (slot, entity.id, alias.key, target_slot, *alias[1:])
        bulk.upsert(connection, aliases, tuple(aliases.columns.keys()), [row])


def note_posts(connection: Connection, entity: Entity, keys: Iterable[str]) -> None:
    if slots := [_slot(entity.system, entity.name, key) for key in keys]:
        connection.execute(update(aliases).where(_IN_SLOTS).values(has_posts=True), bulk.slot_list(slots))


def remove(connection: Connection, system: str, entity: str, keys: Iterable[str]) -> None:
    connection.execute(delete(aliases).where(_IN_SLOTS), bulk.slot_list(_slot(system, entity, key) for key in keys))


def forget(connection: Connection, entity_id: int, keys: Iterable[str]) -> int:
    """The keys become free for other records. So the links that were made by them get their targets' names."""
    named = select(entities.c.system, entities.c.entity).where(entities.c.id == entity_id, entities.c.has_aliases)
    if not (owner := connection.execute(named).first()):
        return 0
    system, entity = owner
    found = direct(connection, system, entity, filterfalse(addressed_guid, keys))
    for key in (ends := resolve(connection, system, entity, found)):
        for link in list(links_to(connection, [Parent(system, entity, key)])):
            old = kept.by_keys(connection, link.entity_id, [link.key])
            value, parent = old[link.key].values[link.column], Parent(system, entity, ends[key])
            new = old[link.key].with_values({link.column: value}, {link.column: parent})
            kept.save(connection, link.entity_id, {link.key: new}, old)
        nearer = update(aliases).where(aliases.c.target_slot == _slot(system, entity, key))
        connection.execute(nearer.values(target=ends[key], target_slot=_slot(system, entity, ends[key])))
    remove(connection, system, entity, found)
    return len(found)


def has_any(connection: Connection, entity_id: int) -> bool:
    return connection.scalar(select(aliases.c.slot).where(aliases.c.entity_id == entity_id).limit(1)) is not None


def direct(connection: Connection, system: str, entity: str, keys: Iterable[str]) -> dict[str, Alias]:
    return {alias.key: alias for alias in _find(connection, aliases.c.slot, system, entity, keys)}


def resolve(connection: Connection, system: str, entity: str, keys: Iterable[str]) -> dict[str, str]:
    """Follow those of `keys` that are aliases to the end of their chains."""
    spelled = {spelling: key for key in keys for spelling in spellings(key)}
    ends = {spelled[key]: alias.target for key, alias in direct(connection, system, entity, spelled).items()}
    while further := direct(connection, system, entity, set(ends.values())):
        ends = {key: further[end].target if end in further else end for key, end in ends.items()}
    return ends


def leading_to(connection: Connection, entity: Entity, keys: Iterable[str]) -> dict[str, list[str]]:
    """List the aliases of each key that has any, the nearest first."""
    found, ends = defaultdict[str, list[str]](list), {key: key for key in keys} if entity.has_aliases else {}
    while nearer := _find(connection, aliases.c.target_slot, entity.system, entity.name, ends):
        ends = {alias.key: ends[alias.target] for alias in nearer}
        for key, end in ends.items():
            found[end].append(key)
    return dict(found)


def names_of(connection: Connection, entity: Entity, guids: Mapping[str, str]) -> dict[str, list[Parent]]:
    """List the names by which a reference can mean each key's row: its GUID, its key's spellings, and their aliases."""
    names = {key: list(dict.fromkeys([ADDRESS_MARK + guid, *spellings(key)])) for key, guid in guids.items()}
    earlier = leading_to(connection, entity, (name for own in names.values() for name in own))
    return {
        key: [Parent(entity.system, entity.name, name) for first in own for name in (first, *earlier.get(first, ()))]
        for key, own in names.items()
    }


def _find(connection: Connection, by: Column[str], system: str, entity: str, keys: Iterable[str]) -> list[Alias]:
    if not (slots := [_slot(system, entity, key) for key in keys]):
        return []
    wanted = select(*(aliases.c[name] for name in Alias._fields)).where(bulk.Among(by, "slots"))
    return list(map(Alias._make, connection.execute(wanted, bulk.slot_list(slots))))


def _slot(system: str, entity: str, key: str) -> str:
    return parent_slot(Parent(system, entity, key))
