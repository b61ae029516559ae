"""The time, as every stored time and every deadline that rests on one takes it."""

from collections.abc import Callable

from sqlalchemy import Connection

Clock = Callable[[], float]  # It gives seconds since the epoch.


def now(connection: Connection) -> float:
    """Read the clock that the connection's `Database` was given."""
    clock: Clock = connection.get_execution_options()["clock"]
    return clock()
