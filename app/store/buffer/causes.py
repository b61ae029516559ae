"""An entity's buffer, counted by state and cause."""

from dataclasses import dataclass

from sqlalchemy import ColumnElement, Connection, case, func, select, true

from app.store.buffer import buffer
from app.store.buffer.buffer import STATES, Selection
from app.store.entities import Entity
from app.store.runs.problems import Example
from app.store.tables import BufferState
from app.store.tables import buffer as table


@dataclass(frozen=True)
class BufferGroup:
    """Pending records have no `code`, unless they are held. Of the `count`, so many are `deletes`, and `held`.

    A discard with `up_to` spares what is posted after this count.
    """

    entity: str
    state: BufferState
    code: str | None
    field: str | None
    count: int
    deletes: int
    examples: list[Example]
    held: int
    up_to: int


_EXAMPLES = 3


def groups(connection: Connection, entity: Entity, selection: Selection) -> list[BufferGroup]:
    found = []
    for state, part in buffer.parts(entity.id, selection):
        if state == "pending" and selection in (Selection(), Selection("pending")):
            found += _pending(connection, entity)
        elif getattr(entity, state):
            found += _grouped(connection, entity, state, part)
    found.sort(key=lambda group: (-STATES.index(group.state), -group.count, group.code or "", group.field or ""))
    return found


def count(connection: Connection, entity: Entity, selection: Selection) -> int:
    counted = (select(func.count()).select_from(table).where(part) for _, part in buffer.parts(entity.id, selection))
    return sum(connection.execute(query).scalar_one() for query in counted)


def has_any(connection: Connection, entity: Entity, selection: Selection) -> bool:
    parts = (part for state, part in buffer.parts(entity.id, selection) if getattr(entity, state))
    return any(connection.scalar(select(table.c.position).where(part).limit(1)) is not None for part in parts)


def deletes(connection: Connection, entity: Entity, state: BufferState | None = None) -> int:
    counted = select(func.count()).where(table.c.is_delete == true())
    # Adding "" keeps the planner on the index of deletes.
    counted = counted.where(table.c.entity_id == entity.id, table.c.state + "" == state if state else true())
    return connection.execute(counted).scalar_one() if entity.buffered else 0


def _pending(connection: Connection, entity: Entity) -> list[BufferGroup]:
    """Pending records are counted from the entity's counters, since a load may have a million."""
    part = (table.c.held == true()) & (table.c.entity_id == entity.id) & (table.c.state + "" == "pending")
    held = _grouped(connection, entity, "pending", part) if entity.pending else []
    others = entity.pending - sum(group.count for group in held)
    of_deletes = deletes(connection, entity, "pending") - sum(group.deletes for group in held)
    unheld = BufferGroup(entity.name, "pending", None, None, others, of_deletes, [], 0, entity.last_sequence)
    return [*held, unheld] if others > 0 else held


def _grouped(
    connection: Connection, entity: Entity, state: BufferState, part: ColumnElement[bool]
) -> list[BufferGroup]:
    field = func.nullif(table.c.problem_field, "").label("field")
    columns = (table.c.problem_code, field, table.c.is_delete, table.c.held, table.c.position, table.c.sequence)
    rows = select(*columns).where(part).subquery()
    cause, numbers = (rows.c.problem_code, rows.c.field), (_how_many(rows.c.is_delete), _how_many(rows.c.held))
    counted = select(*cause, func.count(), *numbers, func.min(rows.c.position), func.max(rows.c.sequence))
    found = []
    for code, name, number, of_deletes, held, first, last in connection.execute(counted.group_by(*cause)).all():
        same = [part, *buffer.of_cause(Selection(None, code, name or ""))]
        most = min(number, _EXAMPLES) if held else 1
        shown = buffer.page(connection, entity.id, state, first - 1, most, conditions=same)
        examples = [Example(record.key, record.problem.message) for record in shown if record.problem]
        found.append(BufferGroup(entity.name, state, code, name, number, of_deletes, examples, held, last))
    return found


def _how_many(condition: ColumnElement[bool]) -> ColumnElement[int]:
    return func.count(case((condition, 1)))
