"""Reads `SchemaPath`: the extended schema that Meadow's schema compiler writes."""

import codecs
import re
from pathlib import Path

import msgspec

from app.clone.layout import Layout, layout_of
from app.errors import RunFailure
from app.records.jsonio import Record
from app.records.options import ENTITY_PATTERN
from app.records.schema import Column, ColumnKind

_KINDS: dict[str, ColumnKind] = {
    "ID": "integer",
    "ForeignKey": "integer",
    "Numeric": "integer",
    "Decimal": "decimal",
    "GUID": "text",
    "String": "text",
    "Text": "text",
    "DateTime": "date",
    "Boolean": "boolean",
    "JSON": "json",
    "JSONProxy": "json",
}


class _Column(msgspec.Struct, rename="pascal"):
    column: str
    data_type: str
    size: str | int | None = None
    storage_column: str | None = None


class _MeadowSchema(msgspec.Struct, rename="pascal"):
    default_identifier: str | None = None
    schema: list[Record] = []


class _Table(msgspec.Struct, rename="pascal"):
    table_name: str
    columns: list[_Column]
    meadow_schema: _MeadowSchema = msgspec.field(default_factory=_MeadowSchema)


class _Model(msgspec.Struct, rename="pascal"):
    tables: dict[str, _Table] | list[_Table]


def read_schema_file(path: Path) -> dict[str, Layout]:
    try:
        tables = msgspec.json.decode(path.read_bytes().removeprefix(codecs.BOM_UTF8), type=_Model).tables
        layouts = [_layout(table) for table in (tables.values() if isinstance(tables, dict) else tables)]
    except OSError as error:
        remedy = "Correct it, or leave it out to use Meadow's own schemas."
        raise RunFailure(f"SchemaPath: {path}: {error.strerror}. {remedy}") from None
    except (msgspec.DecodeError, ValueError, RunFailure) as error:
        raise RunFailure(f"SchemaPath: {path} is not a usable extended schema: {error}") from None
    if not layouts:
        raise RunFailure(f"SchemaPath: {path} has no tables.")
    return {layout.name: layout for layout in layouts}


def _layout(table: _Table) -> Layout:
    if not re.fullmatch(ENTITY_PATTERN, table.table_name):
        raise RunFailure(f"{table.table_name!r} is not an entity's name.")
    roles = {"ID": "AutoIdentity", "GUID": "AutoGUID"}
    stated = [
        {"Column": column.column, "Type": roles.get(column.data_type), "StorageColumn": column.storage_column}
        for column in table.columns
    ]
    columns = [_column(table.table_name, column) for column in table.columns]
    embedded = table.meadow_schema
    return layout_of(table.table_name, columns, [*embedded.schema, *stated], embedded.default_identifier)


def _column(table: str, column: _Column) -> Column:
    if column.data_type not in _KINDS:
        raise RunFailure(f"{table}.{column.column} has the unknown DataType {column.data_type!r}.")
    return Column.sized(column.column, _KINDS[column.data_type], column.size)
