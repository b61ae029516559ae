"""A temporary table of one connection, in which a large request's rows are made ready for the buffer.

Filling it takes no lock, and moving its rows needs no work in Python, so other requests wait for much less time.
"""

from collections.abc import Sequence

from sqlalchemy import (
    BigInteger,
    Column,
    Connection,
    Double,
    Integer,
    MetaData,
    Table,
    Text,
    bindparam,
    func,
    literal,
    select,
)
from sqlalchemy.dialects import postgresql, sqlite

from app.records.incoming import ValidatedRecord
from app.store.buffer.buffer import CONTENT, content_of
from app.store.engine import bulk
from app.store.engine.clock import now
from app.store.tables import buffer, slot

_staged = Table(
    "staged",
    MetaData(),
    Column("number", BigInteger().with_variant(Integer, "sqlite"), primary_key=True, autoincrement=False),
    Column("slot_end", Text),  # The entity may have no ID yet, and a slot starts with that.
    *(Column(name, buffer.c[name].type) for name in CONTENT),
    prefixes=["TEMPORARY"],
)
_SLOT = bindparam("scope", type_=Text) + _staged.c.slot_end
_IN_RANGE = (_staged.c.number >= bindparam("start"), _staged.c.number < bindparam("stop"))
_SEQUENCE = _staged.c.number + bindparam("shift", type_=BigInteger)
_NAMES = ("slot", "entity_id", "position", "sequence", "received_at", "state", "request_id", *CONTENT)
_ROWS = select(
    _SLOT,
    bindparam("entity", type_=Integer),
    _SEQUENCE,
    _SEQUENCE,
    bindparam("at", type_=Double),
    literal("pending"),
    bindparam("request", type_=Text),
    *(_staged.c[name] for name in CONTENT),
).where(*_IN_RANGE)
_MOVE = {
    "sqlite": sqlite.insert(buffer).from_select(_NAMES, _ROWS).on_conflict_do_nothing(),
    "postgresql": postgresql.insert(buffer).from_select(_NAMES, _ROWS).on_conflict_do_nothing(),
}
_BUFFERED_SEQUENCE = select(buffer.c.sequence).where(buffer.c.slot == _SLOT).scalar_subquery()
_NOT_MOVED = select(_staged.c.number).where(*_IN_RANGE, _BUFFERED_SEQUENCE != _SEQUENCE).order_by(_staged.c.number)


def is_allowed(connection: Connection) -> bool:
    """An administrator of PostgreSQL may have revoked the right to make temporary tables."""
    may_make = select(func.has_database_privilege(func.current_database(), "TEMPORARY"))
    return connection.dialect.name != "postgresql" or bool(connection.scalar(may_make))


def create(connection: Connection) -> None:
    _staged.create(connection)


def add(connection: Connection, start: int, records: Sequence[ValidatedRecord]) -> range:
    rows = [(number, slot("", record.key), *content_of(record)) for number, record in enumerate(records, start)]
    bulk.upsert(connection, _staged, tuple(_staged.columns.keys()), rows)
    return range(start, start + len(rows))


def keys(connection: Connection, numbers: range) -> list[str]:
    return list(connection.scalars(select(_staged.c.key).where(*_IN_RANGE), _bounds(numbers)))


def move(
    connection: Connection, entity_id: int, first_sequence: int, numbers: range, request_id: str | None
) -> list[int]:
    """Return the indexes in `numbers` of records whose keys are buffered already. The caller must merge those."""
    wanted = {**_bounds(numbers), "scope": str(entity_id), "shift": first_sequence - numbers.start}
    move_all = _MOVE[connection.dialect.name].execution_options(preserve_rowcount=True)
    values = {"entity": entity_id, "at": now(connection), "request": request_id}
    if connection.execute(move_all, wanted | values).rowcount == len(numbers):
        return []
    return [number - numbers.start for number in connection.scalars(_NOT_MOVED, wanted)]


def _bounds(numbers: range) -> dict[str, object]:
    return {"start": numbers.start, "stop": numbers.stop}
