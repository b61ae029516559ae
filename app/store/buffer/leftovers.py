"""The records that came with a run, and are still buffered. Those that it only tried again are an earlier run's."""

from typing import NamedTuple

from sqlalchemy import ColumnElement, Connection, func, select

from app.store.buffer.buffer import MOST_AT_ONCE, STATES, Selection, parts
from app.store.entities import Entity
from app.store.tables import buffer, run_entities, runs


class Leftover(NamedTuple):
    position: int
    key: str
    sequence: int
    sent: bool


def page(connection: Connection, entity: Entity, run_id: str, after: int) -> list[Leftover]:
    wanted = select(*(buffer.c[name] for name in Leftover._fields)).where(_of_run(entity, run_id))
    wanted = wanted.where(buffer.c.position > after).order_by(buffer.c.position).limit(MOST_AT_ONCE)
    rows = (row for _, part in parts(entity.id, Selection()) for row in connection.execute(wanted.where(part)))
    return sorted(map(Leftover._make, rows))[:MOST_AT_ONCE]


def count(connection: Connection, entity: Entity, run_id: str) -> int:
    return _count(connection, entity, _of_run(entity, run_id))


def count_posted_over(connection: Connection, entity: Entity, run_id: str) -> int:
    """Count the records that the run took, and that still have some of those fields below a later post's."""
    last = _last_taken(entity, run_id)
    return _count(
        connection, entity, (buffer.c.position <= last) & (buffer.c.sequence > last) & (buffer.c.inherited > 0)
    )


def _count(connection: Connection, entity: Entity, which: ColumnElement[bool]) -> int:
    ours = (buffer.c.entity_id == entity.id, buffer.c.state.in_(STATES), which)
    return connection.execute(select(func.count()).where(*ours)).scalar_one()


def _of_run(entity: Entity, run_id: str) -> ColumnElement[bool]:
    never_reached = buffer.c.first_run_id.is_(None) & (buffer.c.sequence <= _last_taken(entity, run_id))
    return (buffer.c.first_run_id == run_id) | never_reached


def _last_taken(entity: Entity, run_id: str) -> ColumnElement[int]:
    step = select(run_entities.c.high_water_mark).join(runs).where(runs.c.id == run_id, runs.c.delivers)
    return step.where(run_entities.c.entity == entity.name).scalar_subquery()
