"""Locks between the processes that share PostgreSQL, which a paused or cut-off process cannot keep."""

from sqlalchemy import Connection, exc, text

STALL_SECONDS = 20
_LOCK_NOT_AVAILABLE = "55P03"
_KEY = "hashtextextended(:name, 0)"
_TRY = text(f"SELECT pg_try_advisory_xact_lock({_KEY})")
_WAIT = text(f"SELECT pg_advisory_xact_lock({_KEY})")
# PostgreSQL's own timeouts end a session that stalls between statements, but not one that stalls within a statement.
_END_STALLED_HOLDER = text(f"""
    SELECT pg_terminate_backend(pid) FROM pg_locks JOIN pg_stat_activity USING (pid)
    WHERE locktype = 'advisory' AND granted AND (classid::bigint << 32 | objid::bigint) = {_KEY}
    AND datname = current_database() AND usename = session_user AND wait_event IN ('ClientRead', 'ClientWrite')
    AND state_change < clock_timestamp() - make_interval(secs => :seconds)
""")


def lock(connection: Connection, name: str) -> None:
    """Hold `name` until the transaction ends. SQLite has one writer anyway."""
    if connection.dialect.name != "postgresql" or connection.scalar(_TRY, {"name": name}):
        return
    while not _granted_soon(connection, name):
        connection.exec_driver_sql("SELECT pg_stat_clear_snapshot()")
        connection.execute(_END_STALLED_HOLDER, {"name": name, "seconds": STALL_SECONDS})


def _granted_soon(connection: Connection, name: str) -> bool:
    try:
        with connection.begin_nested():
            connection.exec_driver_sql("SET LOCAL lock_timeout = '2s'")
            connection.execute(_WAIT, {"name": name})
            connection.exec_driver_sql("SET LOCAL lock_timeout TO DEFAULT")
    except exc.OperationalError as error:
        if getattr(error.orig, "sqlstate", None) != _LOCK_NOT_AVAILABLE:
            raise
        return False
    return True
