"""Keys of format 1 that may stand for a longer number, since its mappings rounded numbers as JavaScript does.

Only these keys can lose their row to an exact key. Any other key is what its sender meant.
"""

from collections.abc import Iterable

from sqlalchemy import Connection, delete, select

from app.records.jsonio import to_text
from app.store import bulk
from app.store.tables import rounded_keys, slot, slots_of

_IN_SLOTS = bulk.Among(rounded_keys.c.slot, "slots")


def among(connection: Connection, entity_id: int, keys: Iterable[str]) -> set[str]:
    by_slot = {slot(entity_id, key): key for key in keys}
    if not by_slot:
        return set()
    found = connection.scalars(select(rounded_keys.c.slot).where(_IN_SLOTS), {"slots": to_text(list(by_slot))})
    return {by_slot[one] for one in found}


def remove(connection: Connection, entity_id: int, keys: Iterable[str]) -> None:
    if slots := [slot(entity_id, key) for key in keys]:
        connection.execute(delete(rounded_keys).where(_IN_SLOTS), {"slots": to_text(slots)})


def remove_all(connection: Connection, entity_id: int) -> None:
    connection.execute(delete(rounded_keys).where(slots_of(rounded_keys, entity_id)))
