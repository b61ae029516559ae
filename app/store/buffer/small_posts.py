"""The buffered records of small posts, which may be delivered while a long run is under way."""

from typing import NamedTuple

from sqlalchemy import Connection, bindparam, func, select

from app.store.tables import IS_INFERRED, IS_MERGE, BufferState, buffer


class SmallPost(NamedTuple):
    key: str
    received_at: float
    is_delete: bool
    is_inferred: bool
    is_merge: bool


# Adding to a column keeps the planner from walking the entity's whole queue.
_AFTER = (
    select(
        buffer.c.key,
        buffer.c.received_at,
        buffer.c.is_delete,
        *(func.coalesce(it, False) for it in (IS_INFERRED, IS_MERGE)),
    )
    .where(buffer.c.small_sequence > bindparam("after"), buffer.c.entity_id + 0 == bindparam("entity"))
    .where(buffer.c.state + "" == bindparam("wanted"))
    .order_by(buffer.c.small_sequence)
    .limit(bindparam("most"))
)


def after(connection: Connection, entity_id: int, sequence: int, state: BufferState, most: int) -> list[SmallPost]:
    given = {"after": sequence, "entity": entity_id, "wanted": state, "most": most}
    return list(map(SmallPost._make, connection.execute(_AFTER, given)))
