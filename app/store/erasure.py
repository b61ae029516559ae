"""Removes the content of keys from every table. The keys themselves, their GUIDs and their IDs stay."""

from collections.abc import Sequence
from dataclasses import dataclass

from sqlalchemy import Connection

from app.store import buffer, guid_map, history, kept, problems, progress, receipts, runs, versions
from app.store.buffer import Selection
from app.store.entities import Entity

ERASED = "The detail was erased."


@dataclass(frozen=True)
class Erased:
    """How many kept records, writes of the history, and buffered records lost their content."""

    records: int = 0
    writes: int = 0
    buffered: int = 0


def is_in_use(connection: Connection, entity: Entity, keys: Sequence[str]) -> bool:
    """Whether a run may hold content of those keys in memory, which it would store again afterwards."""
    running = runs.running(connection, entity.system)
    if running is None or running.kind == "clone":
        return False
    is_taken = bool(buffer.heads(connection, entity.id, keys)) or guid_map.is_in_flight(connection, entity.id, keys)
    return is_taken or running.kind != "integrate" or running.dry_run


def erase(connection: Connection, system: str, name: str, entity: Entity | None, keys: Sequence[str]) -> Erased:
    """An entity that has left the lists may still be quoted by its problems."""
    problems.replace_details(connection, system, name, keys, ERASED)
    # Samples and receipts do not say whose values they quote, so all that could be these keys' go.
    progress.remove_samples(connection, system, name)
    receipts.replace_details(connection, system, name, ERASED)
    if entity is None:
        return Erased()
    records = sum(kept.has(connection, entity.id, key) for key in set(keys))
    kept.remove(connection, entity.id, keys)
    versions.remove_content(connection, entity.id, keys)
    guid_map.forget_content(connection, entity.id, keys)
    discarded = buffer.discard(connection, entity.id, Selection(keys=keys))
    writes = history.remove_content(connection, entity.id, keys)
    return Erased(records, writes, discarded.discarded + discarded.in_flight)
