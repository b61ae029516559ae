"""The connection to the destination, and the one place that translates its errors."""

import asyncio
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from pathlib import Path
from typing import Any, Concatenate, ParamSpec, TypeVar

from sqlalchemy import URL, Connection, Engine, create_engine, event, exc

from app.errors import RunFailure
from app.files.private import create_private
from app.records.redaction import fit_to_show

P = ParamSpec("P")
T = TypeVar("T")

_MYSQL_SESSION = (
    # Otherwise a value that does not fit is cut in silence, and the ID 0 is replaced.
    "SET sql_mode='STRICT_ALL_TABLES,NO_AUTO_VALUE_ON_ZERO'",
    "SET time_zone='+00:00'",
    "SET lock_wait_timeout=60",
)
_SESSION = {
    "mysql": _MYSQL_SESSION,
    "mariadb": _MYSQL_SESSION,
    "postgresql": (
        "SET timezone='UTC'",
        "SET lock_timeout='60s'",
        # A paused worker must not keep its successor waiting.
        "SET idle_in_transaction_session_timeout='60s'",
    ),
}
_CONNECT: dict[str, dict[str, object]] = {
    "pysqlite": {"isolation_level": None, "timeout": 30},
    "psycopg": {"connect_timeout": 10},
    "pymysql": {"connect_timeout": 10},
}
# Besides the drivers' data and integrity errors, a trigger, a check or an over-long entry can refuse a row.
_ROW_STATES = ("P0", "54")
_ROW_MYSQL_CODES = (1265, 1292, 1364, 1644, 3819, 4025)


class Destination:
    """All work runs on one thread, so closing waits its turn behind a transaction that a cancel left running."""

    def __init__(self, url: URL, *, read_only: bool) -> None:
        self._url, self._read_only = url, read_only
        self._thread = ThreadPoolExecutor(1, "clone")
        self._engine: Engine | None = None

    async def transact(self, work: Callable[Concatenate[Connection, P], T], *args: P.args, **kwargs: P.kwargs) -> T:
        def run() -> T:
            try:
                self._engine = self._engine or self._open()
                with self._engine.begin() as connection:
                    return work(connection, *args, **kwargs)
            except exc.SQLAlchemyError as error:
                raise RunFailure(f"The clone's destination failed: {cause_of(error, self._url)}") from None

        return await asyncio.get_running_loop().run_in_executor(self._thread, run)

    async def aclose(self) -> None:
        def close() -> None:
            if self._engine:
                self._engine.dispose()

        closing = self._thread.submit(close)
        self._thread.shutdown(wait=False)
        await asyncio.wait([asyncio.wrap_future(closing)], timeout=2)

    def _open(self) -> Engine:
        url, backend = self._url, self._url.get_backend_name()
        if backend == "sqlite" and self._read_only and not Path(str(url.database)).exists():
            url = url.set(database=":memory:")  # Connecting would create the file.
        elif backend == "sqlite":
            with suppress(OSError):  # Connecting meets the same fault, and names it.
                create_private(Path(str(url.database)))
        options = {
            name: value for name, value in _CONNECT.get(url.get_driver_name(), {}).items() if name not in url.query
        }
        try:
            engine = create_engine(url, connect_args=options, hide_parameters=True, pool_pre_ping=backend != "sqlite")
            event.listen(engine, "connect", self._prepare)
            if backend == "sqlite":  # Left to itself, the driver keeps savepoints and DDL out of transactions.
                begin = "BEGIN" if self._read_only else "BEGIN IMMEDIATE"
                event.listen(engine, "begin", lambda connection: connection.exec_driver_sql(begin))
            engine.connect().close()
        except (TypeError, ValueError):
            raise RunFailure("Destination.URL: the driver does not take the options after its '?'.") from None
        return engine

    def _prepare(self, driver_connection: Any, _record: object) -> None:
        backend, cursor = self._url.get_backend_name(), driver_connection.cursor()
        if backend == "sqlite" and not self._read_only:
            cursor.execute("PRAGMA journal_mode=WAL")  # Those who query the clone then do not block it.
        for statement in _SESSION.get(backend, ()):
            cursor.execute(statement)
        cursor.close()
        driver_connection.commit()


def blames_row(error: exc.DBAPIError) -> bool:
    if isinstance(error, exc.DataError | exc.IntegrityError):
        return True
    code = error.orig.args[0] if error.orig and error.orig.args else None
    return code in _ROW_MYSQL_CODES or str(getattr(error.orig, "sqlstate", "")).startswith(_ROW_STATES)


def cause_of(error: exc.SQLAlchemyError, url: URL) -> str:
    """The driver's message is cut to one short line, with no SQL or password."""
    if not isinstance(error, exc.DBAPIError) or not error.orig or not error.orig.args:
        return type(error).__name__
    return fit_to_show(error.orig.args[-1], (url.password, *url.normalized_query.get("password", ())))
