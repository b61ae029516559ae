"""Procrastinate's tables, which exist on PostgreSQL only. A job says: execute this system's open runs."""

from functools import cache
from pathlib import Path
from typing import TYPE_CHECKING

from sqlalchemy import Connection, delete, insert, select

from app.store.engine.errors import from_driver
from app.store.tables import job_schema

if TYPE_CHECKING:  # Procrastinate comes with the "postgres" extra only.
    from procrastinate import App

QUEUE = "runs"
TASK = "execute_runs"


def defer(connection: Connection, system: str) -> None:
    """The job is part of the connection's transaction."""
    if connection.dialect.name != "postgresql":
        return
    from procrastinate.exceptions import ConnectorException

    driver = connection.connection.driver_connection
    try:
        _deferring_app().configure_task(TASK, queue=QUEUE, lock=system, connection=driver).defer(system=system)
    except ConnectorException as error:  # Callers know SQLAlchemy's exceptions only.
        raise from_driver(connection, error.__cause__ or error) from None


@cache
def _deferring_app() -> "App":
    """The app is never opened, since each job brings its connection."""
    from procrastinate import App, SyncPsycopgConnector

    return App(connector=SyncPsycopgConnector())


def migrate(connection: Connection) -> None:
    """Install the schema of the Procrastinate release in use, or apply its migrations since the last one."""
    from procrastinate.schema import SchemaManager

    files = {file.name: file for file in Path(SchemaManager.get_migrations_path()).glob("*.sql")}
    last = connection.scalar(select(job_schema.c.last_migration))
    if last is None:
        due: list[str] = [SchemaManager.get_schema()]
    else:
        due = [files[name].read_text(encoding="utf-8") for name in sorted(files) if name > last]
    for script in due:
        connection.exec_driver_sql(script, execution_options={"no_parameters": True})
    if due:
        connection.execute(delete(job_schema))
        connection.execute(insert(job_schema).values(last_migration=max(files)))
