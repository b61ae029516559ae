"""Another program's database. Its tables are only read, all in one transaction, and a page at a time."""

import datetime as dt
import math
import sqlite3
import warnings
from collections.abc import Callable, Collection, Iterator
from contextlib import contextmanager
from decimal import Decimal
from functools import partial
from pathlib import Path
from typing import Any
from urllib.parse import quote

import msgspec
import sqlalchemy as sa
from sqlalchemy.dialects import mysql

from app.errors import RunFailure
from app.files.sources import Declared, Row, Table
from app.files.tables import TableRow
from app.files.workbooks.sheets import duration_text
from app.records.jsonio import decode
from app.records.problems import Place
from app.records.redaction import fit_to_show
from app.store.engine.urls import spelled_url, with_driver

_PAGE = 1000
_SETTING = "The database's URL"
_MYSQL = (
    "SET time_zone = '+00:00'",
    "SET SESSION TRANSACTION ISOLATION LEVEL REPEATABLE READ",
    "START TRANSACTION WITH CONSISTENT SNAPSHOT, READ ONLY",
)
_BEGIN = {
    "sqlite": ("BEGIN",),
    "postgresql": ("SET TRANSACTION ISOLATION LEVEL REPEATABLE READ READ ONLY", "SET LOCAL extra_float_digits = 3"),
    "mysql": _MYSQL,
    "mariadb": _MYSQL,
}


class Database:
    """`name` is the URL without its login and its query, either of which may hold a password."""

    def __init__(self, text: str) -> None:
        url = self._url = with_driver(spelled_url(text, _SETTING), _SETTING)
        self.name = str(sa.URL.create(url.get_backend_name(), host=url.host, port=url.port, database=url.database))
        self._secrets = [url.password, *(str(value) for key, value in url.query.items() if "pass" in key.lower())]

    @contextmanager
    def tables(self, schemas: Collection[str]) -> Iterator[list[Table]]:
        """Tables and views of the default schema go by their names, and those of `schemas` as schema.name."""
        with self._explained(self.name), self._connected() as connection:
            if statements := _BEGIN.get(connection.dialect.name):
                for statement in statements:
                    connection.exec_driver_sql(statement)
            else:
                connection.execution_options(isolation_level="SERIALIZABLE")
            inspector = sa.inspect(connection)
            yield [
                Table(
                    f"{schema}.{name}" if schema else name,
                    partial(self._rows, connection, schema, name),
                    partial(_declared, inspector, schema, name),
                )
                for schema in (None, *(name for name in inspector.get_schema_names() if name.casefold() in schemas))
                for name in (*inspector.get_table_names(schema), *inspector.get_view_names(schema))
            ]

    def _connected(self) -> sa.Connection:
        try:
            connection = self._engine().connect()
        except (TypeError, ValueError) as error:  # A driver refuses the options of a URL so.
            raise RunFailure(
                f"{self.name}: check the options of its URL. {fit_to_show(error, self._secrets)}"
            ) from None
        if isinstance(driver := connection.connection.driver_connection, sqlite3.Connection):
            # SQLite stores any bytes as text. This way they spoil only a record that is made of them.
            driver.text_factory = partial(bytes.decode, errors="surrogateescape")
        return connection

    def _engine(self) -> sa.Engine:
        url, options = self._url, dict[str, Any]()
        if url.get_backend_name() == "sqlite":
            if not (path := Path(url.database or "")).is_file():
                raise RunFailure(f"{self.name}: there is no such file. A full path has four slashes before it.")
            url = url.set(database=f"file:{quote(str(path))}", query={"mode": "ro", "uri": "true"})
        elif url.get_backend_name() == "postgresql":
            options["json_deserializer"] = decode  # The driver's own would round long numbers.
        return sa.create_engine(url, poolclass=sa.NullPool, **options)

    @contextmanager
    def _explained(self, subject: str) -> Iterator[None]:
        try:
            yield
        except sa.exc.SQLAlchemyError as error:
            cause = fit_to_show(getattr(error, "orig", None) or error, self._secrets)
            raise RunFailure(f"{subject} cannot be read: {cause}") from None

    def _rows(self, connection: sa.Connection, schema: str | None, name: str) -> Iterator[Row]:
        with self._explained(f"{self.name}, table {name},"):
            with warnings.catch_warnings(action="ignore", category=sa.exc.SAWarning):  # It warns of unknown types.
                inspector = sa.inspect(connection)
                described, key = inspector.get_columns(name, schema), inspector.get_pk_constraint(name, schema)
            names = tuple(column["name"] for column in described)
            readers = [_reader(column["type"], connection.dialect.name) for column in described]
            # Without types, values come as they are stored. SQLAlchemy would round SQLite's to the declared scale.
            query = sa.select(sa.table(name, *map(sa.column, names), schema=schema))
            query = query.order_by(*(query.selected_columns[column] for column in key["constrained_columns"]))
            with connection.execute(query, execution_options={"yield_per": _PAGE}) as result:
                for position, values in enumerate(result):
                    row = TableRow(
                        (name, None if value is None else read(value))
                        for name, read, value in zip(names, readers, values, strict=True)
                    )
                    row.columns, row.respelled = names, {}
                    yield Row(position, row, None, Place("row", position + 1))


def _declared(inspector: sa.Inspector, schema: str | None, name: str) -> Declared:
    links = {
        link["constrained_columns"][0]: (link["referred_table"], link["referred_columns"][0])
        for link in inspector.get_foreign_keys(name, schema)
        if len(link["constrained_columns"]) == len(link["referred_columns"]) == 1
    }
    return Declared(inspector.get_pk_constraint(name, schema)["constrained_columns"], links)


def _reader(kind: sa.types.TypeEngine[Any], dialect: str) -> Callable[[Any], object]:
    if isinstance(kind, mysql.BIT):
        return int.from_bytes
    if isinstance(kind, mysql.TIMESTAMP):  # The session is in UTC. A date of all zeros comes as text.
        return lambda value: _value(value.replace(tzinfo=dt.UTC) if isinstance(value, dt.datetime) else value)
    if isinstance(kind, sa.CHAR | sa.NCHAR) and dialect != "sqlite":  # Such a column pads its values with blanks.
        return lambda value: value.rstrip(" ") if isinstance(value, str) else _value(value)
    return _json if isinstance(kind, sa.JSON) and dialect != "postgresql" else _value


def _json(value: object) -> object:
    try:
        return decode(value) if isinstance(value, str) else _value(value)
    except msgspec.DecodeError:  # SQLite takes any text in such a column.
        return value


def _value(value: object) -> object:
    match value:
        case str() | int() | dict() | None:
            return value
        case float() | Decimal():
            return Decimal(str(value)) if math.isfinite(value) else str(value)
        case dt.date() | dt.time():
            return value.isoformat()
        case dt.timedelta():
            fraction = abs(value).microseconds
            whole = abs(value) - dt.timedelta(microseconds=fraction)
            sign, decimals = "-" if value.days < 0 else "", f".{fraction:06}" if fraction else ""
            return f"{sign}{duration_text(whole)}{decimals}"
        case bytes() | memoryview():
            return value.hex()
        case list():
            return list(map(_value, value))
    return str(value)
