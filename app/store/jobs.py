"""Procrastinate's tables, which exist on PostgreSQL only. A job says: execute this system's open runs."""

from importlib import resources

from sqlalchemy import Connection, delete, insert, select, text

from app.records.jsonio import to_text
from app.store.tables import job_schema

QUEUE = "runs"
TASK = "execute_runs"

_DEFER = text(
    "SELECT procrastinate_defer_jobs_v1(ARRAY[ROW(:queue, :task, 0, :lock, NULL, :args, NULL)]"
    "::procrastinate_job_to_defer_v1[])"
)
_LIVE = text("SELECT 1 FROM procrastinate_jobs WHERE lock = :lock AND status IN ('todo', 'doing') LIMIT 1")


def defer(connection: Connection, system: str) -> None:
    if connection.dialect.name == "postgresql":
        connection.execute(_DEFER, {"queue": QUEUE, "task": TASK, "lock": system, "args": to_text({"system": system})})


def ensure(connection: Connection, system: str) -> None:
    """Replace a job that ended before its run did, as one does when its worker shuts down."""
    if connection.scalar(_LIVE, {"lock": system}) is None:
        defer(connection, system)


def migrate(connection: Connection) -> None:
    """Install the schema of the Procrastinate release in use, or apply its migrations since the last one."""
    folder = resources.files("procrastinate.sql")
    scripts = {entry.name: entry for entry in (folder / "migrations").iterdir() if entry.name.endswith(".sql")}
    last = connection.scalar(select(job_schema.c.last_migration))
    due = [folder / "schema.sql"] if last is None else [scripts[name] for name in sorted(scripts) if name > last]
    for script in due:
        connection.exec_driver_sql(script.read_text(encoding="utf-8"), execution_options={"no_parameters": True})
    if due:
        connection.execute(delete(job_schema))
        connection.execute(insert(job_schema).values(last_migration=max(scripts)))
