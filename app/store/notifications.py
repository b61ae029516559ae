"""Notifications that have yet to arrive, and the alerts that each system has reported."""

import secrets
from collections.abc import Iterable
from typing import NamedTuple

from sqlalchemy import ColumnElement, Connection, delete, select, update

from app.store.engine import bulk
from app.store.engine.clock import now
from app.store.tables import notifications, reported_troubles

KEPT_SECONDS = 24 * 60 * 60
_LONGEST_BACKOFF = 900
_NEW = ("receiver", "message_id", "body", "attempts", "created_at", "due_at", "leased_until")


class Notification(NamedTuple):
    """`message_id` stays the same through all its `attempts`."""

    id: int
    message_id: str
    body: str
    attempts: int


def add(connection: Connection, receivers: Iterable[str], body: str) -> None:
    at = now(connection)
    rows = [(receiver, f"msg_{secrets.token_hex(16)}", body, 0, at, at, 0) for receiver in receivers]
    bulk.upsert(connection, notifications, _NEW, rows)


def receivers_due(connection: Connection) -> set[str]:
    due = select(notifications.c.receiver).where(notifications.c.due_at <= now(connection), ~_expired(connection))
    return set(connection.scalars(due.except_(select(notifications.c.receiver).where(_leased(connection)))))


def lease_next(connection: Connection, receiver: str, after: int, seconds: float) -> Notification | None:
    """Lease the receiver's oldest notification after that ID, unless some process is sending to that receiver."""
    ours = select(notifications.c.id).where(notifications.c.receiver == receiver).order_by(notifications.c.id).limit(1)
    first = connection.scalar(ours.where(notifications.c.id > after, ~_expired(connection)))
    if first is None or connection.scalar(ours.where(_leased(connection))) is not None:
        return None
    leased = update(notifications).where(notifications.c.id == first)
    leased = leased.values(leased_until=now(connection) + seconds, attempts=notifications.c.attempts + 1)
    returned = leased.returning(*(notifications.c[name] for name in Notification._fields))
    return Notification._make(connection.execute(returned).one())


def postpone(connection: Connection, receiver: str, failed: Notification, *, and_later: bool) -> None:
    which = notifications.c.id >= failed.id if and_later else notifications.c.id == failed.id
    due_at = now(connection) + min(2 ** (failed.attempts - 1), _LONGEST_BACKOFF)
    postponed = update(notifications).where(notifications.c.receiver == receiver, which)
    connection.execute(postponed.values(due_at=due_at, leased_until=0))


def remove(connection: Connection, notification_id: int) -> None:
    connection.execute(delete(notifications).where(notifications.c.id == notification_id))


def has_expired(connection: Connection) -> bool:
    return connection.scalar(select(notifications.c.id).where(_expired(connection)).limit(1)) is not None


def remove_expired(connection: Connection) -> int:
    return connection.execute(delete(notifications).where(_expired(connection))).rowcount


def reported(connection: Connection, system: str) -> str:
    """The alerts are a JSON list."""
    return connection.scalar(select(reported_troubles.c.troubles).where(reported_troubles.c.system == system)) or "[]"


def set_reported(connection: Connection, system: str, alerts: str) -> None:
    bulk.upsert(connection, reported_troubles, ("system", "troubles"), [(system, alerts)], replace=("troubles",))


def _expired(connection: Connection) -> ColumnElement[bool]:
    return notifications.c.created_at <= now(connection) - KEPT_SECONDS


def _leased(connection: Connection) -> ColumnElement[bool]:
    return notifications.c.leased_until > now(connection)
