"""Events that could not be mapped. Each stays until it is replayed with success, or discarded."""

from collections.abc import Sequence
from typing import NamedTuple

from sqlalchemy import ColumnElement, Connection, bindparam, delete, func, insert, select, update

from app.records.batches import PAGE_BYTES, batches
from app.store.engine.clock import now
from app.store.tables import event_headers
from app.store.tables import rejected_events as events


class RejectedEvent(NamedTuple):
    """`problems`, `headers` and `event` are JSON."""

    id: int
    received_at: float
    confined: bool
    problems: str
    headers: str
    event: str


_HEADERS = select(event_headers.c.headers).where(event_headers.c.id == events.c.headers_id).scalar_subquery()
_WHOLE = select(*(_HEADERS if name == "headers" else events.c[name] for name in RejectedEvent._fields))
_REMOVE_UNUSED_HEADERS = delete(event_headers).where(
    event_headers.c.id == bindparam("unused"),
    ~select(events.c.id).where(events.c.headers_id == bindparam("unused")).exists(),
)


def add(connection: Connection, system: str, confined: bool, headers: str, rejected: Sequence[tuple[str, str]]) -> None:
    """`rejected` has each event with its problems."""
    headers_id = connection.scalar(insert(event_headers).values(headers=headers).returning(event_headers.c.id))
    shared = {"system": system, "received_at": now(connection), "confined": confined, "headers_id": headers_id}
    rows = [
        shared | {"event": event, "problems": problems, "size": len(event) + len(headers)}
        for event, problems in rejected
    ]
    connection.execute(insert(events), rows)


def count(connection: Connection, system: str, ids: Sequence[int] | None = None) -> int:
    return connection.execute(select(func.count()).where(_chosen(system, ids))).scalar_one()


def counts_by_system(connection: Connection) -> dict[str, int]:
    return dict(connection.execute(select(events.c.system, func.count()).group_by(events.c.system)).all())


def page(
    connection: Connection, system: str, ids: Sequence[int] | None, after: int, limit: int
) -> tuple[list[RejectedEvent], bool]:
    """Return the next events in order of arrival, and whether more follow."""
    sizes = select(events.c.id, events.c.size).where(_chosen(system, ids), events.c.id > after)
    found = connection.execute(sizes.order_by(events.c.id).limit(limit + 1)).all()
    fitting = [row.id for row in next(batches(found, limit, PAGE_BYTES, lambda row: row.size), [])]
    whole = _WHOLE.where(events.c.id.in_(fitting))
    return list(map(RejectedEvent._make, connection.execute(whole.order_by(events.c.id)))), len(found) > len(fitting)


def set_problems(connection: Connection, event_id: int, problems: str) -> None:
    connection.execute(update(events).where(events.c.id == event_id).values(problems=problems))


def remove(connection: Connection, system: str, ids: Sequence[int] | None) -> int:
    headers_ids = list(connection.scalars(delete(events).where(_chosen(system, ids)).returning(events.c.headers_id)))
    if headers_ids:
        connection.execute(_REMOVE_UNUSED_HEADERS, [{"unused": headers_id} for headers_id in set(headers_ids)])
    return len(headers_ids)


def _chosen(system: str, ids: Sequence[int] | None) -> ColumnElement[bool]:
    return (events.c.system == system) if ids is None else (events.c.system == system) & events.c.id.in_(ids)
