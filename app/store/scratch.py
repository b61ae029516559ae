"""A throwaway copy of what a dry run reads."""

from sqlalchemy import Connection, Table, select

from app.records.batches import batches
from app.store import bulk
from app.store.buffer import PAGE_BYTES
from app.store.database import Database
from app.store.tables import metadata

_ROWS_AT_ONCE = 2000
_READ = (
    "entities",
    "guid_map",
    "rounded_keys",
    "buffer",
    "links",
    "versions",
    "list_versions",
    "list_members",
    "snapshots",
    "snapshot_keys",
)


def copy(database: Database, scratch: Database) -> None:
    with database.reading() as source, scratch.writing("") as target:
        metadata.create_all(target)
        for name in _READ:
            _copy(source, target, metadata.tables[name])


def _copy(source: Connection, target: Connection, table: Table) -> None:
    rows = map(tuple, source.execute(select(table), execution_options={"yield_per": 100}))
    for page in batches(rows, _ROWS_AT_ONCE, PAGE_BYTES, lambda row: len(str(row[-1]))):
        bulk.upsert(target, table, tuple(table.columns.keys()), page)
