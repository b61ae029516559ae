"""Connections and transactions, on SQLite or PostgreSQL."""

import asyncio
import stat
import threading
import time
from collections.abc import Callable, Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import AbstractContextManager, contextmanager, nullcontext, suppress
from functools import partial
from pathlib import Path
from typing import Any, Concatenate, ParamSpec, TypeVar

from filelock import FileLock, Timeout
from sqlalchemy import URL, Connection, Engine, create_engine, event, exc, make_url

from app.files.private import OWNER_ONLY, create_private
from app.store.engine.clock import Clock
from app.store.engine.commit_group import CommitGroup
from app.store.engine.errors import StoreUnavailable, translated
from app.store.engine.locks import STALL_SECONDS, lock

P = ParamSpec("P")
T = TypeVar("T")

_READERS = 8
_WRITERS = 32
_PREPARERS = 4
_LOG_BYTES = 16 << 20
_SESSION_SETTINGS = {
    "sqlite": (
        "PRAGMA journal_mode=WAL",
        "PRAGMA synchronous=FULL",
        "PRAGMA foreign_keys=ON",
        # Some builds overwrite every page that is freed, which writes each buffered record a second time.
        "PRAGMA secure_delete=FAST",
        # SQLite's own checkpoint would delay the answer to the write that triggers it, so `_limit_log` follows that.
        "PRAGMA wal_autocheckpoint=0",
        f"PRAGMA journal_size_limit={_LOG_BYTES}",
    ),
    "postgresql": (
        # A paused worker must not keep its system locked.
        f"SET idle_in_transaction_session_timeout='{STALL_SECONDS}s'",
        # A buffer is empty when it is analysed and full a second later, so the planner's estimates mislead it.
        "SET enable_seqscan=off",
        "SET enable_bitmapscan=off",
        "SET jit=off",
    ),
}


def database_url(spelled: str) -> URL:
    try:
        url = make_url(spelled)
    except (exc.ArgumentError, ValueError):
        raise ValueError("expected a URL such as sqlite:///meadow-bridge.db or postgresql://user@host/db") from None
    if url.get_backend_name() in ("postgres", "postgresql"):
        if "@" in (url.host or ""):  # The password's tail would show in messages, as the host's name.
            raise ValueError('write an "@" in the password as %40')
        return url.set(drivername="postgresql+psycopg")
    if url.get_backend_name() != "sqlite" or url.database in (None, "", ":memory:"):
        raise ValueError("the database must be a SQLite file or PostgreSQL")
    return url


class Database:
    """The writes of one system take turns, so they can neither deadlock nor commit out of order."""

    def __init__(self, spelled_url: str, clock: Clock = time.time, *, is_second: bool = False) -> None:
        """`is_second` is for a process that has this database open already."""
        self.clock = clock
        self.url = database_url(spelled_url)
        self.is_shared = self.url.get_backend_name() == "postgresql"
        self.engine = self._engine()
        self._file_lock = None if self.is_shared or is_second else self._own_file()
        self._log_file = Path(f"{Path(str(self.url.database)).resolve()}-wal")
        self._sole_writer: AbstractContextManager[object] = nullcontext() if self.is_shared else threading.Lock()
        self._readers = ThreadPoolExecutor(_READERS, "read")
        self._writers = ThreadPoolExecutor(_WRITERS, "write")
        self._preparers = ThreadPoolExecutor(_PREPARERS, "prepare")
        self._groups: dict[str, CommitGroup] = {}

    @property
    def driver_options(self) -> dict[str, Any]:
        """psycopg gets the URL as keyword arguments, since libpq would misread blanks and plus signs in its text."""
        _, options = self.engine.dialect.create_connect_args(self.url)
        return {name: value for name, value in options.items() if name != "context"}

    def close(self) -> None:
        self._preparers.shutdown()
        self._writers.shutdown()
        self._readers.shutdown()
        self.engine.dispose()
        if self._file_lock:
            self._file_lock.release()

    @contextmanager
    def reading(self) -> Iterator[Connection]:
        try:
            with self.engine.connect() as connection:
                yield connection
        except exc.SQLAlchemyError as error:
            raise translated(error) from None

    @contextmanager
    def writing(self, system: str) -> Iterator[Connection]:
        with self._transaction(system) as connection:
            yield connection
        self._limit_log()

    @contextmanager
    def _transaction(self, system: str) -> Iterator[Connection]:
        with self._sole_writer, self.reading() as connection, self._committing(connection, system):
            yield connection

    async def read(self, work: Callable[Concatenate[Connection, P], T], *args: P.args, **kwargs: P.kwargs) -> T:
        def run() -> T:
            with self.reading() as connection:
                return work(connection, *args, **kwargs)

        return await asyncio.get_running_loop().run_in_executor(self._readers, run)

    async def read_few(self, work: Callable[Concatenate[Connection, P], T], *args: P.args, **kwargs: P.kwargs) -> T:
        """This is for a few rows by an index, which SQLite reads in less time than it takes to wake a thread."""
        if not self._file_lock:
            return await self.read(work, *args, **kwargs)
        with self.reading() as connection:
            return work(connection, *args, **kwargs)

    async def write(
        self, system: str, work: Callable[Concatenate[Connection, P], T], *args: P.args, **kwargs: P.kwargs
    ) -> T:
        """Writes that arrive together share one commit, and each still succeeds or fails alone."""
        if system not in self._groups:
            self._groups[system] = CommitGroup(partial(self._transaction, system), self._writers, self._limit_log)
        return await asyncio.wrap_future(self._groups[system].add(lambda connection: work(connection, *args, **kwargs)))

    async def write_prepared(
        self, system: str, prepare: Callable[[Connection], None], work: Callable[[Connection], T]
    ) -> T:
        """`prepare` holds up no other write. It may fill temporary tables, which last until `work` has ended."""

        def run() -> T:
            with self.reading() as connection:
                try:
                    if not self.is_shared:
                        connection.exec_driver_sql("PRAGMA temp.page_size=65536")  # Large pages move in fewer reads.
                        connection.exec_driver_sql("BEGIN")
                    prepare(connection)
                    connection.commit()
                    with self._sole_writer, self._committing(connection, system):
                        return work(connection)
                finally:
                    connection.invalidate()
                    self._writers.submit(self._limit_log)

        return await asyncio.get_running_loop().run_in_executor(self._preparers, run)

    async def checkpoint(self) -> None:
        """Call this at a quiet moment, so that the writes which follow start with an empty log."""
        if self._file_lock:
            await asyncio.get_running_loop().run_in_executor(self._writers, self._checkpoint)

    def _limit_log(self) -> None:
        """SQLite cuts the file back to the limit when it starts the log anew, so a larger one needs a checkpoint."""
        with suppress(OSError):
            if self._file_lock and self._log_file.stat().st_size > _LOG_BYTES:
                self._checkpoint()

    def _checkpoint(self) -> None:
        # Before SQLite 3.51.3, a checkpoint beside a write can corrupt the file. If one fails, the log keeps all.
        with self._sole_writer, suppress(StoreUnavailable), self.reading() as connection:
            connection.exec_driver_sql("PRAGMA wal_checkpoint(PASSIVE)").all()

    @contextmanager
    def _committing(self, connection: Connection, system: str) -> Iterator[None]:
        try:
            if self.is_shared:
                lock(connection, f"system {system}")
            else:
                connection.exec_driver_sql("BEGIN IMMEDIATE")
            yield
            connection.commit()
        finally:
            connection.rollback()  # After a failure, the next writer must find the database free.

    def _engine(self) -> Engine:
        backend = self.url.get_backend_name()
        connect_args = {"connect_timeout": 5} if self.is_shared else {"isolation_level": None, "timeout": 30}
        try:
            engine = create_engine(
                self.url,
                connect_args=connect_args,
                pool_size=_READERS,
                max_overflow=_WRITERS + _PREPARERS + 1,
                pool_use_lifo=True,
                pool_pre_ping=self.is_shared,
                hide_parameters=True,
                execution_options={"clock": self.clock},
            )
        except ImportError:
            raise StoreUnavailable('PostgreSQL needs the "postgres" extra: pip install ".[postgres]"') from None

        @event.listens_for(engine, "connect")
        def prepare(driver_connection: Any, _record: object) -> None:
            for statement in _SESSION_SETTINGS[backend]:
                driver_connection.execute(statement)
            driver_connection.commit()

        return engine

    def _own_file(self) -> FileLock:
        path = Path(str(self.url.database)).resolve()
        file_lock = FileLock(f"{path}.lock", mode=OWNER_ONLY, thread_local=False)
        try:
            file_lock.acquire(blocking=False)
            create_private(path)
            for file in (Path(f"{path}{ending}") for ending in ("", "-wal", "-shm")):
                with suppress(FileNotFoundError, PermissionError):
                    if file.stat().st_mode & stat.S_IRWXO:  # Access for a group alone is an operator's choice.
                        file.chmod(OWNER_ONLY)
        except Timeout:
            raise StoreUnavailable(
                f"Another process is using {self.url.database}, and SQLite serves only one. "
                "Stop it, go through it with --server, or use PostgreSQL."
            ) from None
        except OSError as error:
            raise StoreUnavailable(f"Cannot open {self.url.database}: {error.strerror}.") from None
        return file_lock
