"""Which errors of the database mean that it is unavailable."""

from sqlalchemy import Connection, exc

from app.errors import BridgeError


class StoreUnavailable(BridgeError):
    """The database cannot be reached, opened or written. Try again later."""


def from_driver(connection: Connection, error: BaseException) -> BaseException:
    """Wrap an error of psycopg, met outside SQLAlchemy, as SQLAlchemy would have raised it."""
    if getattr(connection.connection.driver_connection, "broken", False):
        connection.invalidate()  # Otherwise the rollback would fail too, and hide this cause.
    return exc.DBAPIError.instance(None, None, error, connection.dialect.loaded_dbapi.Error)


def translated(error: Exception) -> Exception:
    if isinstance(error, exc.TimeoutError):
        return StoreUnavailable("Every connection to the database is busy.")
    if isinstance(error, exc.OperationalError | exc.InterfaceError | exc.InternalError):
        cause = str(error.orig).partition("\n")[0]
        return StoreUnavailable(f"The database is unavailable: {cause}")
    return error
