"""The buffered records of small posts, which may be delivered while a long run is under way."""

from typing import NamedTuple

from sqlalchemy import Connection, bindparam, func, select, update

from app.store.engine import bulk
from app.store.tables import IS_INFERRED, BufferState, buffer


class SmallPost(NamedTuple):
    key: str
    sequence: int
    received_at: float
    is_delete: bool
    is_inferred: bool


# Adding to a column keeps the planner from walking the entity's whole queue.
_AFTER = (
    select(buffer.c.key, buffer.c.sequence, buffer.c.received_at, buffer.c.is_delete, func.coalesce(IS_INFERRED, False))
    .where(buffer.c.small_sequence > bindparam("after"), buffer.c.entity_id + 0 == bindparam("entity"))
    .where(buffer.c.state + "" == bindparam("wanted"), buffer.c.position + 0 > bindparam("after"))
    .order_by(buffer.c.small_sequence)
    .limit(bindparam("most"))
)


def after(connection: Connection, entity_id: int, sequence: int, state: BufferState, most: int) -> list[SmallPost]:
    given = {"after": sequence, "entity": entity_id, "wanted": state, "most": most}
    return list(map(SmallPost._make, connection.execute(_AFTER, given)))


def unmark(connection: Connection, entity_id: int, keys: list[str]) -> None:
    """These records hold fields of a large post too, which only its own run may survey and deliver."""
    if keys:
        theirs = update(buffer).where(bulk.Among(buffer.c.slot, "slots"))
        connection.execute(theirs.values(small_sequence=None), bulk.slots(entity_id, keys))
