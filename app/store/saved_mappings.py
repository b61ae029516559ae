"""The mappings that admins have saved for a system, beside those of the configuration."""

from sqlalchemy import Connection, delete, select

from app.records.jsonio import Record, decode, to_text
from app.store.engine import bulk
from app.store.tables import saved_mappings as table


def of_system(connection: Connection, system: str) -> dict[str, Record]:
    saved = select(table.c.name, table.c.mapping).where(table.c.system == system).order_by(table.c.name)
    return {name: decode(text) for name, text in connection.execute(saved)}


def save(connection: Connection, system: str, name: str, mapping: Record) -> None:
    bulk.upsert(
        connection, table, ("system", "name", "mapping"), [(system, name, to_text(mapping))], replace=("mapping",)
    )


def remove(connection: Connection, system: str, name: str) -> bool:
    return connection.execute(delete(table).where(table.c.system == system, table.c.name == name)).rowcount > 0
