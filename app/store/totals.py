"""Metric totals. They live in the database, so that every process reports the same ones."""

from collections.abc import Collection

from sqlalchemy import Connection, delete, select

from app.records.jsonio import decode, to_text
from app.store.engine import bulk
from app.store.tables import totals
from app.telemetry.meter import OUTCOMES, Increments, Series


def add(connection: Connection, increments: Increments) -> None:
    # Every process writes the rows in the same order, or two could deadlock.
    rows = [(series.name, to_text(series.labels), series.part, amount) for series, amount in sorted(increments)]
    bulk.upsert(connection, totals, ("name", "labels", "part", "value"), rows, add=("value",))


def remove_failures(connection: Connection, system: str, entities: Collection[str]) -> None:
    """Drop the outcome counters of those `entities` whose records have done nothing but fail."""
    counters = {series.labels: value for series, value in read(connection).items() if series.name == OUTCOMES.name}
    ours = [labels for labels in counters if labels[0] == system and labels[1] in entities]
    in_use = {labels[1] for labels in ours if counters[labels] and labels[2] != "failed"}
    if unused := [to_text(labels) for labels in ours if labels[1] not in in_use]:
        removal = delete(totals).where(totals.c.name == OUTCOMES.name, bulk.Among(totals.c.labels, "unused"))
        connection.execute(removal, {"unused": to_text(unused)})


def read(connection: Connection) -> dict[Series, float]:
    rows = connection.execute(select(totals))
    return {Series(name, tuple(decode(labels)), part): value for name, labels, part, value in rows}
