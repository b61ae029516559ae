"""Keys whose last post was dropped by `PerformUpserts` or `PerformDeletes`."""

from collections.abc import Iterable

from sqlalchemy import Connection, delete, select

from app.store import bulk
from app.store.tables import skipped, slot, slots_of

_IN_SLOTS = bulk.Among(skipped.c.slot, "slots")


def add(connection: Connection, entity_id: int, keys: Iterable[str]) -> None:
    bulk.upsert(connection, skipped, ("slot",), [(slot(entity_id, key),) for key in keys], replace=("slot",))


def among(connection: Connection, entity_id: int, keys: Iterable[str]) -> set[str]:
    by_slot = {slot(entity_id, key): key for key in keys}
    found = connection.scalars(select(skipped).where(_IN_SLOTS), bulk.slots(entity_id, by_slot.values()))
    return {by_slot[one] for one in found}


def has_any(connection: Connection, entity_id: int) -> bool:
    return connection.scalar(select(skipped).where(slots_of(skipped, entity_id)).limit(1)) is not None


def remove(connection: Connection, entity_id: int, keys: Iterable[str]) -> None:
    connection.execute(delete(skipped).where(_IN_SLOTS), bulk.slots(entity_id, keys))


def remove_all(connection: Connection, entity_id: int) -> None:
    connection.execute(delete(skipped).where(slots_of(skipped, entity_id)))
