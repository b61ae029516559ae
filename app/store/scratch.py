"""A database for a dry run of records that are not buffered. Nothing that is written to it is kept."""

import threading
from collections.abc import Iterator
from contextlib import contextmanager

from sqlalchemy import Connection, MetaData, exc, insert, select

from app.errors import RunFailure
from app.store.buffer import staging
from app.store.engine.database import Database
from app.store.engine.errors import translated
from app.store.tables import metadata

_COPIED = (
    "entities",
    "rounded_keys",
    "erased_keys",
    "aliases",
    "buffer",
    "versions",
    "list_versions",
    "list_members",
    "snapshots",
    "snapshot_keys",
)
_EMPTY = ("runs", "run_entities", "problems", "problem_groups", "problem_ranges", "totals", "wakeups", "skipped")
_FOR_A_REPLAY = ("stated_fields",)  # Any other dry run only writes there, and so starts with nothing.
# Neither a post nor a dry run writes to any other table, and each must show what a real run would see.
_READ_IN_PLACE = metadata.tables.keys() - {*_COPIED, *_EMPTY, *_FOR_A_REPLAY}


class Scratch(Database):
    """One connection to the real database, on which temporary tables hide the real ones of the same names."""

    def __init__(self, real: Database) -> None:
        super().__init__(real.url.render_as_string(hide_password=False), real.clock, is_second=True)
        self._turn = threading.Lock()
        self._connection: Connection | None = None

    def fill(self, *, for_replay: bool = False) -> None:
        with self.writing("") as connection:
            if not staging.is_allowed(connection):
                raise RunFailure(
                    "A post's dry run needs temporary tables. GRANT TEMPORARY on our database to our user."
                )
            hiding, schema = MetaData(), "pg_temp" if self.is_shared else "temp"
            for name, table in metadata.tables.items():
                if name not in _READ_IN_PLACE:
                    table.to_metadata(hiding, schema=schema)
            real_schema = "main"
            if self.is_shared:
                real_schema = connection.exec_driver_sql("SELECT current_schema()").scalar_one()
                connection.commit()
                # The copied counters must agree with the copied rows.
                connection.exec_driver_sql("SET TRANSACTION ISOLATION LEVEL REPEATABLE READ")
            hiding.create_all(connection, checkfirst=False)
            for name in (*_COPIED, *(_FOR_A_REPLAY if for_replay else ())):
                real = metadata.tables[name].to_metadata(MetaData(), schema=real_schema)
                copy = insert(hiding.tables[f"{schema}.{name}"]).from_select(real.columns.keys(), select(real))
                connection.execute(copy)
            self._protect_the_rest(connection)

    def close(self) -> None:
        with self._turn:
            if self._connection:
                self._connection.invalidate()
                self._connection.close()
        super().close()

    @contextmanager
    def reading(self) -> Iterator[Connection]:
        with self._turn:
            try:
                if self._connection is None:
                    self._connection = self.engine.connect()
                elif self._connection.invalidated:  # A new connection would see the real tables.
                    raise exc.OperationalError(None, None, ConnectionError("the connection of a dry run was lost"))
                try:
                    yield self._connection
                finally:
                    self._connection.rollback()
            except exc.SQLAlchemyError as error:
                raise translated(error) from None

    @contextmanager
    def _transaction(self, system: str) -> Iterator[Connection]:
        """A dry run takes no lock of the real database."""
        with self.reading() as connection:
            if not self.is_shared:
                connection.exec_driver_sql("BEGIN")
            yield connection
            connection.commit()

    def _protect_the_rest(self, connection: Connection) -> None:
        """A write to a real table would be a fault of ours, and must fail."""
        if self.is_shared:
            # The copied IDs did not come from this table's own sequence.
            connection.exec_driver_sql(
                "SELECT setval(pg_get_serial_sequence('pg_temp.entities', 'id'), max(id)) FROM pg_temp.entities"
            )
            connection.exec_driver_sql("SET default_transaction_read_only = on")  # Temporary tables stay writable.
        else:
            for name in _READ_IN_PLACE:
                connection.exec_driver_sql(f"CREATE TEMP VIEW {name} AS SELECT * FROM main.{name}")
