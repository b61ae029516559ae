"""Creates the destination's tables and adds columns. Nothing is ever dropped or retyped."""

from hashlib import sha256
from typing import Any

import sqlalchemy as sa
from sqlalchemy.dialects import mssql, mysql
from sqlalchemy.engine.interfaces import ReflectedColumn
from sqlalchemy.schema import CreateColumn
from sqlalchemy.types import TypeEngine

from app.clone.layout import Layout
from app.errors import RunFailure
from app.records.schema import Column

_MYSQL = ("mysql", "mariadb")
_FLOAT_DIGITS = 15
_LONGEST_KEY = 450  # MySQL and SQL Server can both index this many characters.

LONG_TEXT = sa.Text().with_variant(mysql.LONGTEXT(), *_MYSQL).with_variant(mssql.NVARCHAR(), "mssql")
_DATE = sa.DateTime().with_variant(mysql.DATETIME(fsp=3), *_MYSQL).with_variant(mssql.DATETIME2, "mssql")


def in_range(row_id: sa.ColumnElement[Any], after: int, through: int | None) -> sa.ColumnElement[bool]:
    return row_id > after if through is None else (row_id > after) & (row_id <= through)


def existing_columns(connection: sa.Connection, layout: Layout) -> dict[str, ReflectedColumn]:
    """The destination's columns are matched to the layout's without regard to case."""
    inspector = sa.inspect(connection)
    if not inspector.has_table(layout.name):
        return {}
    found = {column["name"].lower(): column for column in inspector.get_columns(layout.name)}
    if layout.id.lower() not in found:
        raise RunFailure(f"The destination's table {layout.name} has no {layout.id}, so it is not a clone. Rename it.")
    return {column.name: found[column.name.lower()] for column in layout.columns if column.name.lower() in found}


def complete_table(connection: sa.Connection, layout: Layout) -> None:
    existing, table = existing_columns(connection, layout), _table(layout)
    if not existing:
        table.create(connection)
        return
    name = connection.dialect.identifier_preparer.format_table(table)
    for column in table.columns:
        if column.name not in existing:
            connection.exec_driver_sql(f"ALTER TABLE {name} ADD {CreateColumn(column).compile(connection)}")


def _table(layout: Layout) -> sa.Table:
    columns = [
        sa.Column(column.name, _type(column, layout), primary_key=column.name == layout.id, autoincrement=False)
        for column in layout.columns
    ]
    # Meadow lets rows share a GUID, so its index is not unique.
    indexes = [sa.Index(_index_name(layout.name, name), name) for name in (layout.guid, layout.deleted) if name]
    options: dict[str, Any] = {
        f"{dialect}_{option}": value
        for dialect in _MYSQL
        for option, value in (("charset", "utf8mb4"), ("collate", "utf8mb4_unicode_ci"), ("engine", "InnoDB"))
    }
    return sa.Table(layout.name, sa.MetaData(), *columns, *indexes, **options)


def _index_name(table: str, column: str) -> str:
    name = f"ix_{table}_{column}"
    return name if len(name) <= 60 else f"{name[:50]}_{sha256(name.encode()).hexdigest()[:8]}"


def _type(column: Column, layout: Layout) -> TypeEngine[Any]:
    """Each type is as wide as its database allows, so that a column which is widened in Meadow still fits."""
    if column.name == layout.guid:
        return sa.Text().with_variant(sa.Unicode(_LONGEST_KEY), *_MYSQL, "mssql")
    if column.name == layout.id or column.kind == "integer":
        return sa.BigInteger().with_variant(sa.Integer(), "sqlite")
    if column.kind == "boolean":  # Meadow keeps these as small integers, and serves them so.
        return sa.SmallInteger()
    if column.kind == "date":
        return _DATE
    if column.kind == "decimal":
        sized = sa.Numeric(column.size, column.scale) if column.size else sa.Numeric(38, 18)
        # SQLite's numbers are floats.
        in_sqlite = sized if column.size and column.size <= _FLOAT_DIGITS else sa.Text()
        return sized.with_variant(sa.Numeric(), "postgresql").with_variant(in_sqlite, "sqlite")
    return LONG_TEXT
