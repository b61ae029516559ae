"""The clone's own two tables in the destination. They change in the same transaction as the rows they describe."""

from dataclasses import dataclass, field

import msgspec
import sqlalchemy as sa

from app.clone.scans import Checkpoint, ScanPage, ScanPlan
from app.clone.tables import LONG_TEXT, in_range
from app.errors import RunFailure
from app.records.jsonio import to_text
from app.records.problems import Problem
from app.store import tables as bridge_tables

_metadata = sa.MetaData()
_states = sa.Table(
    "meadow_bridge_clone",
    _metadata,
    sa.Column("table_name", sa.String(64), primary_key=True),
    sa.Column("owner", sa.String(64), nullable=False),
    sa.Column("state", LONG_TEXT, nullable=False),
)
_retries = sa.Table(
    "meadow_bridge_clone_retries",
    _metadata,
    sa.Column("table_name", sa.String(64), primary_key=True),
    sa.Column("row_id", sa.BigInteger, primary_key=True, autoincrement=False),
)

RESERVED_NAMES = tuple(_metadata.tables)


@dataclass(frozen=True)
class PageOutcome:
    """The last page's outcomes are kept, since a crash can come after the commit and before the run has counted."""

    position: str | None = None
    outcomes: dict[str, int] = field(default_factory=dict)
    problems: list[tuple[str | None, Problem]] = field(default_factory=list)


# Existing destinations store two of the fields under other names.
class TableState(msgspec.Struct, frozen=True, rename={"scan": "walk", "last_page": "receipt"}):
    """`shape` is a digest of the source and the columns, without which the rest means nothing."""

    shape: str
    checkpoint: Checkpoint
    run_id: str
    scan: ScanPlan
    last_page: PageOutcome


def open_tables(connection: sa.Connection, *, create: bool) -> list[str]:
    """Return the names of the tables that have been cloned into this destination."""
    inspector = sa.inspect(connection)
    # A URL can name the same database in many ways.
    if all(inspector.has_table(table.name) for table in (bridge_tables.guid_map, bridge_tables.run_entities)):
        raise RunFailure("Destination is a Meadow Bridge's own database. Give the clone one of its own.")
    if not all(map(inspector.has_table, RESERVED_NAMES)):
        if create:  # Checkpoints without their retries would hide rows.
            _metadata.drop_all(connection)
            _metadata.create_all(connection)
        return []
    return sorted(connection.scalars(sa.select(_states.c.table_name)))


def load(connection: sa.Connection, table: str) -> TableState | None:
    text = connection.scalar(sa.select(_states.c.state).where(_states.c.table_name == table))
    try:
        return msgspec.json.decode(text or "null", type=TableState)
    except msgspec.DecodeError:
        return None


def take(connection: sa.Connection, table: str, owner: str, state: TableState) -> None:
    connection.execute(sa.delete(_states).where(_states.c.table_name == table))
    connection.execute(sa.insert(_states).values(table_name=table, owner=owner, state=to_text(state)))


def save(connection: sa.Connection, table: str, owner: str, state: TableState) -> None:
    """Of two runs that copy one table, the later goes on: the earlier could write an older row over a newer."""
    ours = (_states.c.table_name == table) & (_states.c.owner == owner)
    if not connection.execute(sa.update(_states).where(ours).values(state=to_text(state))).rowcount:
        raise RunFailure(f"Another clone has taken over {table} in this destination.")


def retries(connection: sa.Connection, table: str, after: int, through: int, most: int) -> list[int]:
    due = sa.select(_retries.c.row_id).where(_retries_in(table, after, through))
    return list(connection.scalars(due.order_by(_retries.c.row_id).limit(most)))


def count_retries(connection: sa.Connection, table: str) -> int:
    return connection.execute(sa.select(sa.func.count()).where(_retries.c.table_name == table)).scalar_one()


def replace_retries(connection: sa.Connection, table: str, page: ScanPage, failed: list[int]) -> None:
    connection.execute(sa.delete(_retries).where(_retries_in(table, page.after, page.through)))
    if failed:
        connection.execute(sa.insert(_retries), [{"table_name": table, "row_id": row_id} for row_id in failed])


def _retries_in(table: str, after: int, through: int | None) -> sa.ColumnElement[bool]:
    return (_retries.c.table_name == table) & in_range(_retries.c.row_id, after, through)
