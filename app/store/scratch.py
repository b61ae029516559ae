"""A throwaway copy of what a dry run reads."""

from sqlalchemy import Connection, Table, select

from app.records.batches import batches
from app.store import bulk
from app.store.buffer import PAGE_BYTES
from app.store.database import Database
from app.store.tables import buffer, entities, guid_map, metadata, rounded_keys

_ROWS_AT_ONCE = 2000


def copy(database: Database, scratch: Database) -> None:
    with database.reading() as source, scratch.writing("") as target:
        metadata.create_all(target)
        for table in (entities, guid_map, rounded_keys, buffer):
            _copy(source, target, table)


def _copy(source: Connection, target: Connection, table: Table) -> None:
    rows = map(tuple, source.execute(select(table), execution_options={"yield_per": 100}))
    for page in batches(rows, _ROWS_AT_ONCE, PAGE_BYTES, lambda row: len(str(row[-1]))):
        bulk.upsert(target, table, tuple(table.columns.keys()), page)
