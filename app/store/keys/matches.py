"""What the map knows of matches that are not settled: ours that were never sent, and other systems' new rows."""

from collections.abc import Iterable
from typing import NamedTuple

from sqlalchemy import ColumnElement, Connection, select

from app.records.jsonio import to_text
from app.store.engine import bulk
from app.store.tables import buffer, guid_map

_IS_BUFFERED = select(buffer.c.slot).where(buffer.c.slot == guid_map.c.slot).exists()
_HAS_OR_GETS_ROW = guid_map.c.meadow_id.is_not(None) | (guid_map.c.in_flight.is_not(None) & _IS_BUFFERED)


class CompetingKey(NamedTuple):
    """Another system's key whose row a new key of ours would match. Without an ID, that row is being created."""

    entity_id: int
    key: str
    meadow_id: int | None


def competing_by_digest(
    connection: Connection, own_entity_id: int, digests: Iterable[str]
) -> list[tuple[str, CompetingKey]]:
    digest = guid_map.c.match_digest
    theirs = bulk.Among(digest, "digests") & digest.is_not(None) & (guid_map.c.entity_id != own_entity_id)
    return _competing_keys(connection, digest, theirs, {"digests": to_text(list(digests))})


def competing_by_key(connection: Connection, entity_id: int, keys: Iterable[str]) -> list[tuple[str, CompetingKey]]:
    return _competing_keys(
        connection, guid_map.c.key, bulk.Among(guid_map.c.slot, "slots"), bulk.slots(entity_id, keys)
    )


def never_sent(connection: Connection, entity_id: int) -> list[str]:
    """List the keys that an interrupted run matched, and did not get to write."""
    was_sent = select(buffer.c.sent).where(buffer.c.slot == guid_map.c.slot, buffer.c.sent).exists()
    is_new_match = (guid_map.c.tie == "matched") & guid_map.c.run_id.is_(None)
    wanted = select(guid_map.c.key).where(guid_map.c.in_flight == entity_id, ~guid_map.c.restoring)
    return list(connection.scalars(wanted.where(is_new_match, ~was_sent)))


def _competing_keys(
    connection: Connection, by: ColumnElement[str], which: ColumnElement[bool], parameters: dict[str, str]
) -> list[tuple[str, CompetingKey]]:
    wanted = select(guid_map.c.entity_id, guid_map.c.key, guid_map.c.meadow_id, by.label("found_by"))
    rows = connection.execute(wanted.where(which, _HAS_OR_GETS_ROW), parameters).all()
    return [(row[-1], CompetingKey._make(row[:-1])) for row in rows]
