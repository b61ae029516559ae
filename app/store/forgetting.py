"""Keys leave the map, and with them all that rests on it. Their history stays."""

from collections.abc import Sequence

from sqlalchemy import Connection

from app.store import guid_map, kept, skipped, versions


def keys(connection: Connection, entity_id: int, forgotten: Sequence[str]) -> int:
    kept.remove(connection, entity_id, forgotten)
    skipped.remove(connection, entity_id, forgotten)
    return guid_map.forget_keys(connection, entity_id, forgotten)


def all_keys(connection: Connection, entity_id: int) -> int:
    kept.remove_all(connection, entity_id)
    skipped.remove_all(connection, entity_id)
    versions.remove_all(connection, entity_id)
    return guid_map.forget(connection, entity_id)
