"""One statement for a whole batch of rows. The rows travel as a single JSON parameter, which costs neither a round
trip nor a turn at the interpreter lock per row."""

from collections.abc import Sequence
from functools import cache
from typing import Any

from sqlalchemy import (
    Column,
    ColumnElement,
    Connection,
    Insert,
    Table,
    Text,
    bindparam,
    cast,
    func,
    literal_column,
    select,
    true,
)
from sqlalchemy.dialects import postgresql, sqlite

from app.records.jsonio import to_text


def upsert(
    connection: Connection,
    table: Table,
    names: tuple[str, ...],
    rows: Sequence[Sequence[object]],
    *,
    replace: tuple[str, ...] = (),
    add: tuple[str, ...] = (),
) -> None:
    """Insert `rows`. Where the primary key exists, `replace` those columns and `add` to those."""
    if rows:
        connection.execute(_statement(connection.dialect.name, table, names, replace, add), {"rows": to_text(rows)})


@cache
def _statement(
    dialect: str, table: Table, names: tuple[str, ...], replace: tuple[str, ...], add: tuple[str, ...]
) -> Insert:
    rows = bindparam("rows", type_=Text)
    insert: postgresql.Insert | sqlite.Insert
    if dialect == "postgresql":
        insert, source = postgresql.insert(table), func.jsonb_array_elements(cast(rows, postgresql.JSONB))
    else:
        insert, source = sqlite.insert(table), func.json_each(rows)
    given = source.table_valued("value")

    def cell(index: int, column: Column[Any]) -> ColumnElement[Any]:
        if dialect == "postgresql":
            return cast(given.c.value.op("->>")(literal_column(str(index))), column.type)
        return func.json_extract(given.c.value, literal_column(f"'$[{index}]'"))

    # SQLite needs the WHERE to tell ON CONFLICT from a join's ON.
    insert = insert.from_select(names, select(*(cell(i, table.c[name]) for i, name in enumerate(names))).where(true()))
    changes: dict[str, ColumnElement[Any]] = {name: insert.excluded[name] for name in replace}
    changes |= {name: table.c[name] + insert.excluded[name] for name in add}
    return insert.on_conflict_do_update(index_elements=list(table.primary_key), set_=changes) if changes else insert
