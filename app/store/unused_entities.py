"""An entity with nothing buffered and nothing remembered goes, so that a misspelt name does not stay for ever."""

from sqlalchemy import Connection

from app.store import entities, key_tables, totals
from app.store.entities import Entity
from app.store.keys import aliases, history, versions
from app.store.keys.key_sets import skipped
from app.store.runs import runs


def remove(connection: Connection, system: str) -> None:
    """Nothing is removed during a run, whose plan may name the entities. The run's end calls this again."""
    if any(row.system == system and row.started_at for row in runs.open_rows(connection)):
        return
    removed = [entity for entity in entities.of_system(connection, system) if _is_unused(connection, entity)]
    for entity in removed:
        key_tables.clear(connection, entity.id)
        entities.remove(connection, entity.id)
    if removed:
        totals.remove_failures(connection, system, {entity.name for entity in removed})


def _is_unused(connection: Connection, entity: Entity) -> bool:
    if entity.buffered or entity.guid_prefix is not None or entity.history_pruned or entity.has_snapshots:
        return False
    if entity.has_versions and versions.has_any(connection, entity.id):
        return False
    if entity.has_aliases and aliases.has_any(connection, entity.id):
        return False
    return not (history.has_any(connection, entity.id) or skipped.has_any(connection, entity.id))
