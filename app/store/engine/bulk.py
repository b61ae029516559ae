"""Statements over whole batches, which cost neither a round trip nor a turn at the interpreter lock for each row."""

from collections.abc import Iterable, Mapping, Sequence
from functools import cache
from itertools import chain
from math import nan
from typing import Any, TypeVar

from sqlalchemy import (
    Boolean,
    Column,
    Connection,
    Insert,
    MetaData,
    Table,
    Text,
    bindparam,
    cast,
    func,
    literal_column,
    select,
)
from sqlalchemy.dialects import postgresql, sqlite
from sqlalchemy.ext.compiler import compiles
from sqlalchemy.sql.compiler import SQLCompiler
from sqlalchemy.sql.functions import FunctionElement

from app.records.batches import PAGE_BYTES, batches
from app.records.jsonio import to_text
from app.store.engine.errors import from_driver
from app.store.tables import slot

Names = tuple[str, ...]
_Row = TypeVar("_Row", bound=Sequence[Any])
_Insert = TypeVar("_Insert", postgresql.Insert, sqlite.Insert)

_WORTH_A_COPY = 50  # COPY takes half the time for each row, but one more round trip.
_ROWS_A_STATEMENT = (50, 7, 1)  # The sizes are few, since every SQLite connection prepares each one for each table.


def upsert(
    connection: Connection,
    table: Table,
    names: Names,
    rows: Sequence[Sequence[object]],
    *,
    replace: Names = (),
    add: Names = (),
    shared: Mapping[str, object] | None = None,
) -> None:
    """Insert `rows`, each with the `shared` values. Where the key exists, `replace` some columns and `add` to some."""
    if not rows:
        return
    all_names, first = (*(shared or ()), *names), tuple((shared or {}).values())
    if connection.dialect.name == "postgresql":
        names, rows = all_names, [(*first, *row) for row in rows] if first else rows
        if len(rows) >= _WORTH_A_COPY and not (replace or add):
            _copy(connection, table, names, rows)
        else:
            connection.execute(_from_json(table, names, replace, add), {"rows": to_text(rows)})
        return
    values, start = _sqlite_values(table, names, rows), 0
    for size in _ROWS_A_STATEMENT:
        step = size * len(names)
        if groups := [(*first, *values[at : at + step]) for at in range(start, len(values) - step + 1, step)]:
            connection.exec_driver_sql(_from_values(table, all_names, replace, add, size, len(first)), groups)
            start += len(groups) * step


def _sqlite_values(table: Table, names: Names, rows: Sequence[Sequence[object]]) -> list[object]:
    """For None and booleans, sqlite3 searches for an adapter, which doubles an insert's time. NaN is stored as NULL."""
    values = list(chain.from_iterable(rows))
    for index in _with_nulls_or_booleans(table, names):
        column = values[index :: len(names)]
        values[index :: len(names)] = [
            nan if value is None else 0 if value is False else 1 if value is True else value for value in column
        ]
    return values


@cache
def _with_nulls_or_booleans(table: Table, names: Names) -> list[int]:
    columns = (table.c[name] for name in names)
    return [index for index, column in enumerate(columns) if column.nullable or isinstance(column.type, Boolean)]


def _copy(connection: Connection, table: Table, names: Names, rows: Sequence[Sequence[object]]) -> None:
    driver: Any = connection.connection.driver_connection
    columns = ", ".join(f'"{name}"' for name in names)
    try:
        with driver.cursor() as cursor, cursor.copy(f"COPY {table.name} ({columns}) FROM STDIN") as copy:
            for row in rows:
                copy.write_row(row)
    except connection.dialect.loaded_dbapi.Error as error:
        # SQLAlchemy has no COPY, and callers know its exceptions only.
        raise from_driver(connection, error) from None


@cache
def _from_json(table: Table, names: Names, replace: Names, add: Names) -> Insert:
    given = func.jsonb_array_elements(cast(bindparam("rows", type_=Text), postgresql.JSONB)).table_valued("value")
    cells = (
        cast(given.c.value.op("->>")(literal_column(str(index))), table.c[name].type)
        for index, name in enumerate(names)
    )
    return _on_conflict(postgresql.insert(table).from_select(names, select(*cells)), table, replace, add)


@cache
def _from_values(table: Table, names: Names, replace: Names, add: Names, size: int, shared: int) -> str:
    """The statement takes `size` rows as one flat tuple, which spares SQLAlchemy's work on each value."""
    row = f"({', '.join('?' * len(names))})"
    # A numbered mark is bound once for all rows.
    marks = [f"?{number}" if number <= shared else "?" for number in range(1, len(names) + 1)]
    return _from_one_row(table, names, replace, add).replace(row, ", ".join([f"({', '.join(marks)})"] * size))


@cache
def _from_one_row(table: Table, names: Names, replace: Names, add: Names) -> str:
    # SQLAlchemy lists the columns in their table's order, so this copy has them in the order of `names`.
    used = dict.fromkeys([*names, *replace])
    ordered = Table(table.name, MetaData(), *(Column(name, primary_key=name in table.primary_key) for name in used))
    insert = sqlite.insert(ordered).values(dict.fromkeys(names, literal_column("?")))
    return str(_on_conflict(insert, ordered, replace, add).compile(dialect=sqlite.dialect()))


def _on_conflict(insert: _Insert, table: Table, replace: Names, add: Names) -> _Insert:
    changes = {name: insert.excluded[name] for name in replace}
    sums = {name: table.c[name] + insert.excluded[name] for name in add}
    if not (changes or sums):
        return insert
    return insert.on_conflict_do_update(index_elements=list(table.primary_key), set_=changes | sums)


def slot_list(values: Iterable[str]) -> dict[str, str]:
    """Make the parameter for `Among(column, "slots")`."""
    return {"slots": to_text(list(values))}


def slots(scope: int | str, keys: Iterable[str]) -> dict[str, str]:
    return slot_list([slot(scope, key) for key in keys])


def fitting(rows: Sequence[_Row], limit: int) -> list[_Row]:
    """Take the first rows, as many as have content that fits in memory together. Each row ends with that size."""
    return next(batches(rows, limit, PAGE_BYTES, lambda row: row[-1]), [])


class Among(FunctionElement[bool]):
    """`Among(column, name)` is true for the values of the JSON list of text in the parameter `name`."""

    inherit_cache = True

    def __init__(self, column: Column[str], parameter: str) -> None:
        super().__init__(column, bindparam(parameter, type_=Text))


@compiles(Among)
def _among(element: Among, compiler: SQLCompiler, **options: Any) -> str:
    column, values = (compiler.process(clause, **options) for clause in element.clauses)
    if compiler.dialect.name == "postgresql":
        return f"{column} = ANY(ARRAY(SELECT jsonb_array_elements_text(CAST({values} AS jsonb))))"
    return f"{column} IN (SELECT value FROM json_each({values}))"
