"""The source's versions of each key, and of each list of children."""

from collections.abc import Collection, Iterable, Mapping, Sequence
from typing import NamedTuple

from sqlalchemy import Column, ColumnElement, Connection, Select, bindparam, case, delete, false, func, select, update

from app.records.fields import plain_name
from app.records.jsonio import decoder, to_text
from app.records.problems import Parent
from app.records.versions import KeyVersions, is_older, newest
from app.store.engine import bulk
from app.store.tables import buffer, guid_map, links, list_members, list_versions, parent_slot, slot, slots_of, versions

NONE_KNOWN = to_text(KeyVersions())

decode_state = decoder(KeyVersions)
_IN_SLOTS = bulk.Among(versions.c.slot, "slots")
_STATES = select(versions.c.key, versions.c.state, versions.c.previous).where(_IN_SLOTS)
_KEYS = (
    select(table.c.key).where(table.c.slot == list_members.c.child).scalar_subquery() for table in (versions, guid_map)
)
_MEMBERS = select(list_members.c.slot, list_members.c.child, func.coalesce(*_KEYS))
_PRESENT = _MEMBERS.where(list_members.c.has_left == false(), bulk.Among(list_members.c.slot, "slots"))
_LINKED_KEY = select(guid_map.c.key).where(guid_map.c.slot == links.c.child).scalar_subquery()
_LINKED = select(links.c.parent, links.c.column_name, _LINKED_KEY).where(
    bulk.Among(links.c.parent, "slots"), links.c.entity_id == bindparam("entity")
)


class Stored(NamedTuple):
    """Both fields hold `KeyVersions` as JSON."""

    state: str = NONE_KNOWN
    previous: str = NONE_KNOWN


def by_keys(connection: Connection, entity_id: int, keys: Iterable[str]) -> dict[str, Stored]:
    return {key: Stored(*rest) for key, *rest in connection.execute(_STATES, bulk.slots(entity_id, keys)).all()}


def delivered(connection: Connection, entity_id: int, keys: Iterable[str]) -> dict[str, str]:
    """Give each key's state without the posts that are still buffered."""
    is_buffered = select(buffer.c.slot).where(buffer.c.slot == versions.c.slot).exists()
    wanted = select(versions.c.key, case((is_buffered, versions.c.previous), else_=versions.c.state)).where(_IN_SLOTS)
    return dict(connection.execute(wanted, bulk.slots(entity_id, keys)).all())


def have_moved(of_slot: Column[str]) -> ColumnElement[bool]:
    return select(versions.c.slot).where(versions.c.slot == of_slot, versions.c.state != versions.c.previous).exists()


def _says_deleted(state: Column[str]) -> ColumnElement[bool]:
    return state.contains('"deleted":true') | state.contains('"left_out_of":')


def unsent(connection: Connection, entity_id: int, keys: Iterable[str], *, restored: bool = False) -> dict[str, str]:
    """Return what deleted keys had yet to send. A `restored` key keeps it only in case its record is discarded."""
    wanted = select(versions.c.key, versions.c.unsent).where(_IN_SLOTS, versions.c.unsent.is_not(None))
    wanted = wanted if restored else wanted.where(_says_deleted(versions.c.state))
    return dict(connection.execute(wanted, bulk.slots(entity_id, keys)).all())


def save(connection: Connection, entity_id: int, new: Mapping[str, Stored], unsent: Mapping[str, str]) -> None:
    names = tuple(versions.columns.keys())
    rows = [(slot(entity_id, key), key, *stored, unsent.get(key)) for key, stored in new.items()]
    bulk.upsert(connection, versions, names, rows, replace=names[2:])


def take_back(connection: Connection, slots: Select[str]) -> None:
    """Undo the versions of records that are discarded, which must not make older ones stale."""
    changed = versions.c.slot.in_(slots) & (versions.c.state != versions.c.previous)
    listed = select(versions.c.slot, versions.c.state, versions.c.previous).where(versions.c.state.contains('"lists":'))
    names, returning = set[str](), set[tuple[str, str, bool]]()
    for child, *states in connection.execute(listed.where(changed)).all():
        names.update(decode_state(states[0]).lists.values())
        returning.update((name, child, False) for state in states for name in decode_state(state).lists.values())
    _save_members(connection, list(returning))
    unsent = case((_says_deleted(versions.c.previous), versions.c.unsent))
    connection.execute(update(versions).where(changed).values(state=versions.c.previous, unsent=unsent))
    take_back_lists(connection, names)


def take_back_lists(connection: Connection, names: Collection[str]) -> None:
    """Give each list the newest version that one of its keys still shows. A wrong one would keep them deleted."""
    if not names:
        return
    known, shown = of_lists(connection, names), dict[str, str]()
    state = select(versions.c.state).where(versions.c.slot == list_members.c.child).scalar_subquery()
    listed = select(list_members.c.slot, state).where(bulk.Among(list_members.c.slot, "slots"))
    for name, text in connection.execute(listed, bulk.slot_list(known)):
        member = decode_state(text or NONE_KNOWN)
        stated = filter(None, (member.latest, member.left_out_at))
        possible = (version for version in stated if not is_older(known[name], version))
        if version := newest((shown.get(name), *possible)):
            shown[name] = version
    _remove_lists(connection, known)
    save_list_versions(connection, shown)


def _remove_lists(connection: Connection, names: Iterable[str]) -> None:
    removal = delete(list_versions).where(bulk.Among(list_versions.c.slot, "slots"))
    connection.execute(removal, bulk.slot_list(names))


def confirm(connection: Connection, entity_id: int, keys: Iterable[str]) -> None:
    """A key can stay buffered while an earlier post of it is delivered. No discard may take that post back."""
    connection.execute(update(versions).where(_IN_SLOTS).values(previous=versions.c.state), bulk.slots(entity_id, keys))


def remove_content(connection: Connection, entity_id: int, keys: Iterable[str] | None) -> None:
    which = slots_of(versions, entity_id) if keys is None else _IN_SLOTS
    removal = update(versions).where(which, versions.c.unsent.is_not(None)).values(unsent=None)
    connection.execute(removal, bulk.slots(entity_id, keys) if keys is not None else {})


def remove(connection: Connection, entity_id: int, keys: Sequence[str]) -> None:
    """The versions of the keys' lists go too, since a wrong one there would keep the keys deleted."""
    states = (decode_state(stored.state) for stored in by_keys(connection, entity_id, keys).values())
    _remove_lists(connection, (name for state in states for name in state.lists.values()))
    connection.execute(delete(versions).where(_IN_SLOTS), bulk.slots(entity_id, keys))


def remove_all(connection: Connection, entity_id: int) -> None:
    for table in (versions, list_versions, list_members):
        connection.execute(delete(table).where(slots_of(table, entity_id)))


def has_any(connection: Connection, entity_id: int) -> bool:
    known = select(versions.c.slot).where(slots_of(versions, entity_id), versions.c.state != NONE_KNOWN)
    listed = select(list_versions.c.slot).where(slots_of(list_versions, entity_id))
    return any(connection.scalar(query.limit(1)) for query in (known, listed))


def list_name(entity_id: int, column: str, parent: Parent) -> str:
    return slot(entity_id, f"{column}:{parent_slot(parent)}")


def of_lists(connection: Connection, names: Iterable[str]) -> dict[str, str]:
    wanted = select(list_versions).where(bulk.Among(list_versions.c.slot, "slots"))
    return dict(connection.execute(wanted, bulk.slot_list(names)).all())


def members(connection: Connection, entity_id: int, lists: Sequence[tuple[str, Parent]]) -> dict[str, set[str]]:
    """Return the keys that may be in each list, by its name. Rows that link to a parent join at its first list."""
    parents_by_name = {list_name(entity_id, column, parent): parent for column, parent in lists}
    found: dict[str, set[str]] = {name: set() for name in parents_by_name}
    unlinked = set(found)
    for name, child, key in connection.execute(_PRESENT, bulk.slot_list(found)):
        if not child:
            unlinked.remove(name)
        elif key is not None:
            found[name].add(key)
    if parents := {parent_slot(parent): parent for name, parent in parents_by_name.items() if name in unlinked}:
        rows = connection.execute(_LINKED, {"slots": to_text(list(parents)), "entity": entity_id}).all()
        linked = [(list_name(entity_id, plain_name(column), parents[parent]), key) for parent, column, key in rows]
        linked = [(name, key) for name, key in linked if name in unlinked and key is not None]
        set_members(connection, entity_id, linked)
        _save_members(connection, [(name, "", False) for name in unlinked])
        for name, key in linked:
            found[name].add(key)
    return found


def set_members(
    connection: Connection, entity_id: int, pairs: Iterable[tuple[str, str]], *, has_left: bool = False
) -> None:
    """Each pair has the name of a list, and a key."""
    _save_members(connection, [(name, slot(entity_id, key), has_left) for name, key in set(pairs)])


def _save_members(connection: Connection, rows: Sequence[tuple[str, str, bool]]) -> None:
    bulk.upsert(connection, list_members, ("slot", "child", "has_left"), rows, replace=("has_left",))


def save_list_versions(connection: Connection, by_name: Mapping[str, str]) -> None:
    bulk.upsert(connection, list_versions, ("slot", "version"), list(by_name.items()), replace=("version",))
