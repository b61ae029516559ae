"""Metric totals. They live in the database, so that every process reports the same ones."""

from sqlalchemy import Connection, select

from app.records.jsonio import decode, to_text
from app.store import bulk
from app.store.tables import totals
from app.telemetry.meter import Increments, Series


def add(connection: Connection, increments: Increments) -> None:
    # In one order everywhere, or two processes could deadlock.
    rows = [(series.name, to_text(series.labels), series.part, amount) for series, amount in sorted(increments)]
    bulk.upsert(connection, totals, ("name", "labels", "part", "value"), rows, add=("value",))


def read(connection: Connection) -> dict[Series, float]:
    rows = connection.execute(select(totals))
    return {Series(name, tuple(decode(labels)), part): value for name, labels, part, value in rows}
