"""An entity with nothing buffered and nothing mapped goes, so that a misspelt name does not stay for ever."""

from sqlalchemy import Connection

from app.store import entities, rounded_keys, runs, totals


def remove(connection: Connection, system: str) -> None:
    """Not while a run is under way, whose plan may name them. Its end calls this again."""
    if any(row.system == system and row.started_at for row in runs.open_rows(connection)):
        return
    removed = entities.remove_unused(connection, system)
    for entity in removed:
        rounded_keys.remove_all(connection, entity.id)
    if removed:
        totals.remove_failures(connection, system, {entity.name for entity in removed})
