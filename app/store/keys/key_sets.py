"""Tables that only list some keys of each entity."""

from collections.abc import Iterable

from sqlalchemy import Connection, Table, bindparam, delete, select

from app.store import tables
from app.store.engine import bulk
from app.store.tables import slot, slots_of


class KeySet:
    def __init__(self, table: Table) -> None:
        self._table, self._in_slots = table, bulk.Among(table.c.slot, "slots")
        self._next = select(table).where(table.c.slot > bindparam("start")).order_by(table.c.slot).limit(1)

    def add(self, connection: Connection, entity_id: int, keys: Iterable[str]) -> None:
        rows = [(slot(entity_id, key),) for key in set(keys)]
        bulk.upsert(connection, self._table, ("slot",), rows, replace=("slot",))

    def among(self, connection: Connection, entity_id: int, keys: Iterable[str]) -> set[str]:
        if not (by_slot := {slot(entity_id, key): key for key in keys}):
            return set()
        found = connection.scalars(select(self._table).where(self._in_slots), bulk.slot_list(by_slot))
        return {by_slot[listed] for listed in found}

    def has_any(self, connection: Connection, entity_id: int) -> bool:
        start = slot(entity_id, "")
        return (connection.scalar(self._next, {"start": start}) or "").startswith(start)

    def remove(self, connection: Connection, entity_id: int, keys: Iterable[str]) -> None:
        if keys := list(keys):
            connection.execute(delete(self._table).where(self._in_slots), bulk.slots(entity_id, keys))

    def remove_all(self, connection: Connection, entity_id: int) -> None:
        connection.execute(delete(self._table).where(slots_of(self._table, entity_id)))


# The last post of these keys was dropped by `PerformUpserts` or `PerformDeletes`.
skipped = KeySet(tables.skipped)

# These keys of format 1 may stand for a longer number, since its mappings rounded numbers as JavaScript does.
# Only these keys can lose their row to an exact key. Any other key is what its sender meant.
rounded_keys = KeySet(tables.rounded_keys)

# The content of these keys was erased. Until one has a new record, no delete or late post may store it again.
erased_keys = KeySet(tables.erased_keys)
