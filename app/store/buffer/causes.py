"""An entity's buffer, counted by state and cause."""

from dataclasses import dataclass

from sqlalchemy import ColumnElement, Connection, case, func, select, true

from app.records.codes import Code
from app.store.buffer import buffer
from app.store.buffer.buffer import STATES, BufferState, Selection
from app.store.entities import Entity
from app.store.runs.problems import Example
from app.store.tables import buffer as table


@dataclass(frozen=True)
class BufferGroup:
    """Pending records have no `code`, unless they are held deletes. `deletes` of the `count` are deletes."""

    entity: str
    state: BufferState
    code: str | None
    field: str | None
    count: int
    deletes: int
    examples: list[Example]


@dataclass(frozen=True)
class Deletes:
    """`held` of the `count` need consent."""

    count: int = 0
    held: int = 0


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


def deletes(connection: Connection, entity: Entity, state: BufferState | None = None) -> Deletes:
    counted = select(func.count(), _how_many(table.c.held)).where(table.c.is_delete == true())
    # Adding "" keeps the planner on the index of deletes.
    counted = counted.where(table.c.entity_id == entity.id, table.c.state + "" == state if state else true())
    return Deletes(*connection.execute(counted).one()) if entity.buffered else Deletes()


def _pending(connection: Connection, entity: Entity) -> list[BufferGroup]:
    """Pending records are counted from the entity's counters, since a load may have a million."""
    found = deletes(connection, entity, "pending")
    held = BufferGroup(entity.name, "pending", Code.DELETES_HELD, None, found.held, found.held, [])
    others = BufferGroup(entity.name, "pending", None, None, entity.pending - found.held, found.count - found.held, [])
    return [group for group in (held, others) if group.count > 0]


def _grouped(
    connection: Connection, entity: Entity, state: BufferState, part: ColumnElement[bool]
) -> list[BufferGroup]:
    field = func.nullif(table.c.problem_field, "")
    rows = select(buffer.CAUSE.label("code"), field.label("field"), table.c.is_delete, table.c.position).where(part)
    cause = (selected := rows.subquery()).c.code, selected.c.field
    counted = select(*cause, func.count(), _how_many(selected.c.is_delete), func.min(selected.c.position))
    found = []
    for code, name, number, of_deletes, first in connection.execute(counted.group_by(*cause)).all():
        oldest = buffer.page(connection, entity.id, state, first - 1, 1, first)
        examples = [Example(record.key, record.problem.message) for record in oldest if record.problem]
        found.append(BufferGroup(entity.name, state, code, name, number, of_deletes, examples))
    return found


def _how_many(condition: ColumnElement[bool]) -> ColumnElement[int]:
    return func.count(case((condition, 1)))
