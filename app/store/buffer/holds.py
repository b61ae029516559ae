"""Held records: their doubts are in their origin, and the first one that has no consent is their problem."""

from collections import Counter
from collections.abc import Mapping, Sequence
from itertools import count

from msgspec.structs import replace
from sqlalchemy import ColumnElement, Connection, bindparam, func, select, true, update

from app.records.codes import Code
from app.records.holds import reason_to_hold
from app.records.incoming import NO_ORIGIN, Origin
from app.records.jsonio import to_text
from app.records.problems import Problem
from app.store import entities
from app.store.buffer import buffer
from app.store.buffer.buffer import Selection
from app.store.entities import Entity
from app.store.tables import IS_INFERRED, guid_map, slot
from app.store.tables import buffer as table

_THIS = update(table).where(table.c.slot == bindparam("at"))
_HELD = table.c.held == true()  # SQLite uses a partial index only for a query that spells its condition alike.
_ENTRY = select(guid_map.c.slot).where(guid_map.c.slot == table.c.slot)
_LIVE_ENTRY = _ENTRY.where(guid_map.c.meadow_id.is_not(None), ~guid_map.c.deleted)

# These are conditions on buffered records. Within JSON, no text of a sender's can look like a member.
IS_LIVE_DELETE = (table.c.is_delete == true()) & _LIVE_ENTRY.scalar_subquery().is_not(None)
IS_NEW = ~table.c.is_delete & _LIVE_ENTRY.scalar_subquery().is_(None)
IS_CHANGE = ~table.c.is_delete & _LIVE_ENTRY.where(
    (table.c.digest == "") | ~func.coalesce(guid_map.c.repeat_digest, "").endswith(table.c.digest)
).scalar_subquery().is_not(None)
IS_PENDING = table.c.state == "pending"
IS_REPEAT = table.c.origin.contains('"lifted":[')
IS_TABLE_ROW = table.c.origin.contains('"table":"')
_HAS_CONSENT = func.coalesce(table.c.origin, "").like(f'%"allowed":[%"{Code.DELETES_HELD}"%')
_ANY_DELETE = select(table.c.held).where(table.c.is_delete == true(), table.c.entity_id == bindparam("entity")).limit(1)
_HELD_DELETE = _ANY_DELETE.where(table.c.held)


def add(connection: Connection, entity: Entity, doubts: Mapping[str, Sequence[Problem]], high_water_mark: int) -> None:
    """A record that has been posted again beyond `high_water_mark` is not the one that was doubted."""
    origins = {
        row.key: (row.origin or NO_ORIGIN).with_warnings(doubts[row.key])
        for row in buffer.fetch(connection, entity.id, doubts)
        if row.sequence <= high_water_mark
    }
    save(connection, entity, origins)


def add_to_unended_rows(connection: Connection, entity: Entity, doubt: Problem) -> None:
    unended = table.c.origin.contains('"may_be_cut":true') & IS_PENDING
    keys = connection.scalars(select(table.c.key).where(table.c.entity_id == entity.id, unended))
    add(connection, entity, {key: [doubt] for key in keys}, entity.last_sequence)


def save(connection: Connection, entity: Entity, origins: Mapping[str, Origin]) -> None:
    """Store each origin with the hold that follows from it. A pending record stays so until a run has counted it."""
    rows = []
    for key, origin in origins.items():
        problem = reason_to_hold(doubts, entity.system, entity.name) if (doubts := origin.doubts) else None
        rows.append({"at": slot(entity.id, key), "origin": to_text(origin), "digest": "", **buffer.cause_of(problem)})
    if rows:
        connection.execute(_THIS, rows)


def withdraw(connection: Connection, entity: Entity, code: Code) -> None:
    """The records that are held for `code` count as posted again, so that the next run judges them anew."""
    sequences = count(entity.last_sequence + 1)
    wanted = select(table.c.key).where(_of(entity.id), table.c.problem_code == code).limit(buffer.MOST_AT_ONCE)
    while keys := list(connection.scalars(wanted)):
        rows = buffer.fetch(connection, entity.id, keys)
        origins = {row.key: row.origin or NO_ORIGIN for row in rows}
        for key, origin in origins.items():
            origins[key] = replace(origin, warnings=tuple(kept for kept in origin.warnings if kept.code != code))
        save(connection, entity, origins)
        connection.execute(
            _THIS, [{"at": slot(entity.id, key), "state": "pending", "sequence": next(sequences)} for key in keys]
        )
        changes = Counter[str](pending=len(rows), last_sequence=len(rows))
        changes.subtract(row.state for row in rows)
        entities.advance(connection, entity.id, changes)


def counts(connection: Connection, entity: Entity) -> Counter[str]:
    """Count the entity's held records by code."""
    counted = select(table.c.problem_code, func.count()).where(_of(entity.id)).group_by(table.c.problem_code)
    return Counter(dict(connection.execute(counted).all()) if entity.buffered else {})


def count_waiting(connection: Connection, entity_id: int, code: Code, field: str | None) -> int:
    cause = buffer.of_cause(Selection(None, code, field))
    return connection.execute(
        select(func.count()).where(_of(entity_id), table.c.state + "" == "waiting", *cause)
    ).scalar_one()


def has_deletes(connection: Connection, entity_id: int, *, held_only: bool) -> bool:
    return connection.scalar(_HELD_DELETE if held_only else _ANY_DELETE, {"entity": entity_id}) is not None


def has_left_out(connection: Connection, entity_id: int) -> bool:
    deletes = select(table.c.held).where(table.c.is_delete == true(), table.c.entity_id == entity_id)
    return connection.scalar(deletes.where(table.c.origin.contains('"left_out":true')).limit(1)) is not None


def count_live_deletes(connection: Connection, entity_id: int, *, inferred_only: bool) -> int:
    """Count the mapped rows that the buffered deletes would remove, but for those that have consent."""
    wanted = (table.c.entity_id == entity_id, IS_LIVE_DELETE, ~_HAS_CONSENT, IS_INFERRED if inferred_only else true())
    return connection.execute(select(func.count()).select_from(table).where(*wanted)).scalar_one()


def _of(entity_id: int) -> ColumnElement[bool]:
    return _HELD & (table.c.entity_id == entity_id)
