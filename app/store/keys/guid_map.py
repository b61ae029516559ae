"""Which GUID and ID each key has in Meadow."""

from collections import Counter
from collections.abc import Iterable, Sequence
from typing import Literal, NamedTuple

from sqlalchemy import Connection, bindparam, delete, func, select, update

from app.store import entities
from app.store.engine import bulk
from app.store.engine.locks import lock
from app.store.entities import Entity
from app.store.keys.holders import Holder, collation_slot, own_holders
from app.store.tables import MATCHED_TIES, Tie, guid_map, slot, slots_of
from app.store.tables import entities as entity_table

Drift = Literal["row_gone", "row_deleted", "row_restored", "row_edited"]

BOUND = "guid-map"  # The `matched_by` of a key that an admin has given its row.
BY_SYSTEM = "system "  # Starts that of a key which took the row of the same key in the system that is named next.


class Entry(NamedTuple):
    """`id` is None until a row is known to exist. `hash` is that of the last confirmed delivery, if it still counts."""

    key: str
    guid: str
    id: int | None = None
    deleted: bool = False
    hash: str | None = None
    is_new: bool = False
    run_id: str | None = None
    delivered_at: float | None = None
    repeat_digest: str | None = None  # Tells a repeat of the last delivered text without marshaling it.
    stamp: str | None = None  # The row's UpdateDate after that delivery.
    restoring: bool = False
    drift: Drift | None = None  # `id` and `deleted` follow Meadow, and this says how they differ from what we want.
    before: str | None = None  # As JSON, what the row held before a write that is not confirmed yet.
    matched_by: str | None = None  # What gave the key a row that was not made for it.
    match_digest: str | None = None  # Stands for the values that matched no row, so that the key made its own.
    deleted_by_other: bool = False  # Another key of ours has deleted the row, so this one has no say in that.
    tie: Tie = "created"

    @property
    def is_matched(self) -> bool:
        return self.tie in MATCHED_TIES

    @property
    def is_new_match(self) -> bool:
        """No write has confirmed the match yet."""
        return self.tie == "matched" and self.run_id is None

    @property
    def is_matched_by_system(self) -> bool:
        return self.matched_by is not None and self.matched_by.startswith(BY_SYSTEM)

    @property
    def should_be_deleted(self) -> bool:
        return self.drift == "row_restored" or (self.deleted and self.drift != "row_deleted")

    @property
    def is_unconfirmed(self) -> bool:
        return self.is_new or self.before is not None

    @property
    def is_live(self) -> bool:
        return self.id is not None and not self.deleted


_STORED = tuple("meadow_id" if name == "id" else name for name in Entry._fields)
_SAVED = ("slot", "entity_id", "collation_key", "in_flight", *_STORED)
_ENTRIES = select(*(guid_map.c[name] for name in _STORED))
_IN_SLOTS = bulk.Among(guid_map.c.slot, "slots")
_HAS_ROW = guid_map.c.meadow_id.is_not(None)
_HAD_ROW = _HAS_ROW | guid_map.c.drift.is_not(None)
_BY_SLOTS = _ENTRIES.where(_IN_SLOTS)
_GUIDS_IN_FLIGHT = select(guid_map.c.guid).where(guid_map.c.in_flight == bindparam("entity_id"))
_RESTORING = _ENTRIES.where(guid_map.c.in_flight == bindparam("entity_id"), guid_map.c.restoring)
_COUNT_LIVE = select(func.count(guid_map.c.meadow_id)).where(_IN_SLOTS, ~guid_map.c.deleted)


def by_keys(connection: Connection, entity_id: int, keys: Iterable[str]) -> dict[str, Entry]:
    rows = connection.execute(_BY_SLOTS, bulk.slots(entity_id, keys)).all()
    return {row[0]: Entry._make(row) for row in rows}


def by_guid(connection: Connection, entity: Entity, guid: str) -> list[Entry]:
    keys = [holder.key for holder in own_holders(connection, entity, [guid])]
    return list(by_keys(connection, entity.id, keys).values())


def by_id(connection: Connection, entity_id: int, meadow_id: int) -> list[Entry]:
    found = _ENTRIES.where(guid_map.c.meadow_id == meadow_id, guid_map.c.entity_id == entity_id)
    return list(map(Entry._make, connection.execute(found)))


def page(
    connection: Connection, entity_id: int, after_key: str | None, limit: int, *, missing_too: bool = False
) -> list[Entry]:
    """List the keys that have a row, live or deleted. `missing_too` adds those whose row is gone."""
    wanted = _ENTRIES.where(slots_of(guid_map, entity_id, after_key or ""), _HAD_ROW if missing_too else _HAS_ROW)
    return list(map(Entry._make, connection.execute(wanted.order_by(guid_map.c.slot).limit(limit)).all()))


def count(connection: Connection, entity_id: int) -> int:
    """A key that has lost its row counts too."""
    return connection.execute(select(func.count()).where(slots_of(guid_map, entity_id), _HAD_ROW)).scalar_one()


def lock_guids(connection: Connection, entity_name: str) -> None:
    """Systems share an entity's GUIDs, so they take turns to choose among them."""
    lock(connection, f"guids {entity_name}")


def in_flight(connection: Connection, entity_id: int) -> list[str]:
    return list(connection.scalars(_GUIDS_IN_FLIGHT, {"entity_id": entity_id}))


def ids_in_flight(connection: Connection, entity_id: int) -> dict[int, str]:
    # Adding 0 keeps the planner from walking the index of IDs.
    found = select(guid_map.c.meadow_id, guid_map.c.guid).where(guid_map.c.meadow_id + 0 > 0)
    return dict(connection.execute(found.where(guid_map.c.in_flight == entity_id)).all())


def note_restoring(connection: Connection, entity_id: int, keys: Iterable[str]) -> None:
    if slots := [slot(entity_id, key) for key in keys]:
        noted = update(guid_map).where(_IN_SLOTS).values(restoring=True, in_flight=entity_id)
        connection.execute(noted, bulk.slot_list(slots))


def restoring(connection: Connection, entity_id: int) -> list[Entry]:
    return list(map(Entry._make, connection.execute(_RESTORING, {"entity_id": entity_id})))


def restoring_guids(connection: Connection, entity_name: str) -> set[str]:
    """The rows may belong to any system."""
    named = select(entity_table.c.id).where(entity_table.c.entity == entity_name)
    return set(connection.scalars(select(guid_map.c.guid).where(guid_map.c.in_flight.in_(named), guid_map.c.restoring)))


def settle(connection: Connection, entity_id: int) -> None:
    connection.execute(update(guid_map).where(guid_map.c.in_flight == entity_id).values(in_flight=None))


def save(connection: Connection, entity: Entity, entries: Sequence[Entry], *, in_flight: bool = False) -> None:
    """A key that is in the map keeps its GUID, unless it is saved as `in_flight`."""
    if not entries:
        return
    slots = [slot(entity.id, entry.key) for entry in entries]
    live_before = connection.execute(_COUNT_LIVE, bulk.slot_list(slots)).scalar_one()
    rows = []
    for at, entry in zip(slots, entries, strict=True):
        flight_mark = entity.id if in_flight or entry.restoring else None
        rows.append((at, entity.id, collation_slot(entity, entry.key, entry.guid, entry.tie), flight_mark, *entry))
    # A GUID changes only when it is chosen for a write, and naming it in an update costs a write to its index.
    changing = ("in_flight", *_STORED[2:], *(("guid", "collation_key") if in_flight else ()))
    bulk.upsert(connection, guid_map, _SAVED, rows, replace=changing)
    entities.advance(connection, entity.id, Counter(mapped=sum(entry.is_live for entry in entries) - live_before))


def correct(connection: Connection, entity: Entity, corrections: Sequence[tuple[Entry, Entry]]) -> list[Entry]:
    """Replace each entry with what Meadow showed, unless a run has touched it since it was read. Returns the new."""
    being_written = set(in_flight(connection, entity.id))
    current = by_keys(connection, entity.id, [old.key for old, _ in corrections])
    applied = [new for old, new in corrections if current.get(old.key) == old and old.guid not in being_written]
    save(connection, entity, applied)
    return applied


def rename(connection: Connection, entity_id: int, old_key: str, new_key: str) -> None:
    """`new_key` must have no entry. The digest goes, since it is that of a text with the old key."""
    this = update(guid_map).where(guid_map.c.slot == slot(entity_id, old_key))
    connection.execute(this.values(slot=slot(entity_id, new_key), key=new_key, repeat_digest=None))


def forget_content(connection: Connection, entity_id: int, keys: Iterable[str]) -> None:
    """Without its digest, a repeat of the record goes through the stages, and is kept again."""
    cleared = update(guid_map).where(_IN_SLOTS).values(before=None, repeat_digest=None, match_digest=None)
    connection.execute(cleared, bulk.slots(entity_id, keys))


def is_in_flight(connection: Connection, entity_id: int, keys: Iterable[str]) -> bool:
    slots = bulk.slots(entity_id, keys)
    return bool(connection.scalar(select(func.count(guid_map.c.in_flight)).where(_IN_SLOTS), slots))


def clear_hashes(connection: Connection, outdated: Iterable[Holder]) -> None:
    if slots := [slot(holder.entity_id, holder.key) for holder in outdated]:
        connection.execute(update(guid_map).where(_IN_SLOTS).values(hash=None), bulk.slot_list(slots))


def forget(connection: Connection, entity_id: int) -> int:
    entities.change(connection, entity_id, guid_prefix=None, mapped=0)
    return connection.execute(delete(guid_map).where(slots_of(guid_map, entity_id))).rowcount


def forget_keys(connection: Connection, entity_id: int, keys: Iterable[str]) -> int:
    slots = bulk.slots(entity_id, keys)
    entities.advance(connection, entity_id, Counter(mapped=-connection.execute(_COUNT_LIVE, slots).scalar_one()))
    forgotten = connection.execute(delete(guid_map).where(_IN_SLOTS), slots).rowcount
    if connection.scalar(select(guid_map.c.slot).where(slots_of(guid_map, entity_id)).limit(1)) is None:
        entities.change(connection, entity_id, guid_prefix=None, mapped=0)
    return forgotten
