"""How a parent tells its children, in any system, that it has arrived or has a new ID.

It only ever adds rows here, so it cannot deadlock with a run of the children's system.
"""

from collections import Counter
from collections.abc import Iterable, Mapping, Sequence
from typing import Literal, NamedTuple

from sqlalchemy import ColumnElement, Connection, delete, func, insert, literal, select, update

from app.records.fields import plain_name
from app.records.problems import Parent
from app.store import entities
from app.store.engine import bulk
from app.store.engine.clock import now
from app.store.entities import Entity
from app.store.keys import aliases
from app.store.keys.guid_map import Entry
from app.store.tables import buffer, kept, links, parent_slot, slot, wakeups
from app.store.tables import entities as entity_table

Reason = Literal["arrived", "moved"]  # What the parent did. The child is waiting in the first case, else delivered.

_COLUMNS = ("entity_id", "reason", "child", "at")


class Moved(NamedTuple):
    """Some wakeups for a parent's new ID, and the keys of their children."""

    ids: list[int]
    keys: list[str]


def tell_children(connection: Connection, entity: Entity, entries: Iterable[Entry]) -> None:
    """Wake the children that wait for these entries. An entry with no live row wakes none."""
    known = entities.all_systems(connection)
    if any(_may_await(other, entity) for other in known):
        live = {entry.key: entry for entry in entries if entry.is_live}
        entity = next(other for other in known if other.id == entity.id)  # It may have got aliases since it was read.
        names = aliases.names_of(connection, entity, {key: entry.guid for key, entry in live.items()})
        tell(connection, {parent: entry.id or 0 for key, entry in live.items() for parent in names[key]})


def _may_await(child: Entity, parent: Entity) -> bool:
    """An entity can also wait for itself: under `MatchSystem`, its records wait for another system's rows."""
    return plain_name(parent.name) in child.parents or (child.name == parent.name and child.waiting > 0)


def tell(connection: Connection, live_ids: Mapping[Parent, int]) -> None:
    if not (ids := {parent_slot(parent): row_id for parent, row_id in live_ids.items()}):
        return
    parents, at = bulk.slot_list(ids), literal(now(connection))
    waiting = select(buffer.c.entity_id, literal("arrived"), buffer.c.slot, at)
    awaiting = bulk.Among(buffer.c.awaits, "slots") & buffer.c.awaits.is_not(None)
    connection.execute(insert(wakeups).from_select(_COLUMNS, waiting.where(awaiting)), parents)
    linked = select(links.c.parent, func.min(links.c.linked_id), func.max(links.c.linked_id)).group_by(links.c.parent)
    for parent, lowest, highest in connection.execute(linked.where(bulk.Among(links.c.parent, "slots")), parents).all():
        if not lowest == highest == ids[parent]:
            stale = select(links.c.entity_id, literal("moved"), links.c.child, at)
            stale = stale.where(links.c.parent == parent, links.c.linked_id != ids[parent])
            connection.execute(insert(wakeups).from_select(_COLUMNS, stale))


def check_links_of(connection: Connection, entity_id: int, keys: Iterable[str]) -> None:
    at = now(connection)
    bulk.upsert(connection, wakeups, _COLUMNS, [(entity_id, "moved", slot(entity_id, key), at) for key in keys])


def oldest_arrival(connection: Connection, entity_id: int) -> float | None:
    """Tell when the parent arrived, for the first record that still waits for nothing but a run."""
    still_waiting = select(buffer.c.state).where(buffer.c.slot == wakeups.c.child).scalar_subquery() == "waiting"
    first = select(wakeups.c.at).where(_of(entity_id, "arrived"), still_waiting).order_by(wakeups.c.id).limit(1)
    at: float | None = connection.scalar(first)
    return at


def wake_arrived(connection: Connection, entity_id: int) -> None:
    """Waiting records whose parent has arrived become pending."""
    told = delete(wakeups).where(_of(entity_id, "arrived")).returning(wakeups.c.child)
    if children := list(connection.scalars(told)):
        _wake(connection, entity_id, bulk.Among(buffer.c.slot, "slots"), bulk.slot_list(children))


def wake_keys(connection: Connection, entity_id: int, keys: Iterable[str]) -> None:
    """The records of these keys that wait for a row become pending."""
    _wake(connection, entity_id, bulk.Among(buffer.c.slot, "slots"), bulk.slots(entity_id, keys))


def wake_children_of_pending(connection: Connection, parent: Entity, child: Entity) -> int:
    """Waiting records whose parent, of the same system, is pending become pending too. Returns how many."""
    parents = buffer.alias("parents")
    name = func.substr(parents.c.slot, len(slot(parent.id, "")) + 1)
    awaited = select(literal(parent_slot(Parent(parent.system, parent.name, ""))) + name)
    pending = awaited.where(parents.c.entity_id == parent.id, parents.c.state == "pending")
    return _wake(connection, child.id, buffer.c.awaits.in_(pending), {})


def moved(connection: Connection, entity_id: int, limit: int) -> Moved:
    key = select(kept.c.key).where(kept.c.slot == wakeups.c.child).scalar_subquery()
    first = select(wakeups.c.id, key).where(_of(entity_id, "moved")).order_by(wakeups.c.id).limit(limit)
    rows = connection.execute(first).all()
    return Moved([row[0] for row in rows], list(dict.fromkeys(row[1] for row in rows if row[1] is not None)))


def count_moved(connection: Connection, entity_id: int) -> int:
    return connection.execute(select(func.count()).where(_of(entity_id, "moved"))).scalar_one()


def with_moved_parents(connection: Connection) -> list[tuple[str, str]]:
    """List the system and name of each entity that has rows to link again."""
    has_any = select(wakeups.c.id).where(wakeups.c.entity_id == entity_table.c.id, wakeups.c.reason == "moved").exists()
    named = select(entity_table.c.system, entity_table.c.entity).where(has_any)
    return [(system, name) for system, name in connection.execute(named)]


def remove(connection: Connection, ids: Sequence[int]) -> None:
    connection.execute(delete(wakeups).where(wakeups.c.id.in_(ids)))


def _of(entity_id: int, reason: Reason) -> ColumnElement[bool]:
    return (wakeups.c.entity_id == entity_id) & (wakeups.c.reason == reason)


def _wake(connection: Connection, entity_id: int, which: ColumnElement[bool], parameters: Mapping[str, str]) -> int:
    # Adding 0 keeps the planner from walking all of the entity's records.
    waiting = update(buffer).where(which, buffer.c.awaits.is_not(None), buffer.c.entity_id + 0 == entity_id)
    cleared = dict.fromkeys(("awaits", "problem", "problem_code", "problem_field"))
    woken = connection.execute(waiting.values(state="pending", **cleared), parameters).rowcount
    entities.advance(connection, entity_id, Counter(pending=woken, waiting=-woken))
    return woken
