"""Runs on the connection that the service hands over; from the `alembic` command, on the configured database."""

from contextlib import closing

from alembic import context
from sqlalchemy import Connection

from app.store import Database
from app.store.runs import jobs
from app.store.tables import metadata


def is_ours(name: str | None, kind: str, _parents: object) -> bool:
    return kind != "table" or not str(name).startswith("procrastinate_")


def run(connection: Connection) -> None:
    context.configure(connection=connection, target_metadata=metadata, include_name=is_ours, render_as_batch=True)
    context.run_migrations()
    if connection.dialect.name == "postgresql" and context.get_context().get_current_revision():
        jobs.migrate(connection)


if "connection" in context.config.attributes:
    run(context.config.attributes["connection"])
else:
    from app.settings import load_settings

    with (
        closing(Database(load_settings().database_url.get_secret_value())) as database,
        database.writing("(migrations)") as opened,
    ):
        run(opened)
