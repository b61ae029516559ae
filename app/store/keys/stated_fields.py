"""Which fields of a key have been posted since an event came, so that its replay overwrites none of them.

A post's `turn` is twice its event's ID. Any other post has the odd number after that of the system's last event.
"""

from collections import defaultdict
from collections.abc import Iterable, Mapping

from sqlalchemy import Connection, delete, select, tuple_

from app.records.jsonio import digest
from app.store import events
from app.store.engine import bulk
from app.store.tables import slot, stated_fields

_IN_SLOTS = bulk.Among(stated_fields.c.slot, "slots")
_PRUNED_AT_ONCE = 1000

Turns = dict[str, int]  # For each set of fields, as text, the last turn at which it was stated.


def turn_of(event_id: int) -> int:
    return 2 * event_id


def present_turn(connection: Connection, system: str) -> int | None:
    """Without a kept event there is nothing to replay, and so nothing to note."""
    last = events.last_id(connection, system)
    return None if last is None else turn_of(last) + 1


def by_keys(connection: Connection, entity_id: int, keys: Iterable[str]) -> defaultdict[str, Turns]:
    names, found = {slot(entity_id, key): key for key in keys}, defaultdict[str, Turns](dict)
    wanted = select(stated_fields.c.slot, stated_fields.c.fields, stated_fields.c.turn).where(_IN_SLOTS)
    for at, fields, turn in connection.execute(wanted, bulk.slot_list(names)):
        found[names[at]][fields] = turn
    return found


def save(connection: Connection, entity_id: int, turns: Mapping[tuple[str, str], int]) -> None:
    """`turns` are by key and set of fields."""
    rows = [
        (slot(entity_id, key), digest(fields.encode())[:12], fields, entity_id, turn)
        for (key, fields), turn in turns.items()
    ]
    bulk.upsert(connection, stated_fields, ("slot", "digest", "fields", "entity_id", "turn"), rows, replace=("turn",))


def prune(connection: Connection, system: str, entity_id: int) -> int:
    """What was stated before the oldest kept event cannot be newer than any."""
    first, table = events.first_id(connection, system), stated_fields.c
    old = select(table.slot, table.digest).where(table.entity_id == entity_id).limit(_PRUNED_AT_ONCE)
    old = old if first is None else old.where(table.turn < turn_of(first))
    return connection.execute(delete(stated_fields).where(tuple_(table.slot, table.digest).in_(old))).rowcount
