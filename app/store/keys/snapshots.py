"""Open snapshots, and the keys that have been posted since each was opened."""

import secrets
from collections.abc import Iterable, Mapping
from typing import NamedTuple

from sqlalchemy import ColumnElement, Connection, Table, delete, false, func, insert, select, true, update

from app.store import entities
from app.store.engine import bulk
from app.store.engine.clock import now
from app.store.tables import IS_INFERRED, IS_MERGE, buffer, guid_map, slot, slots_of, snapshot_keys, snapshots

_IN_SLOTS = bulk.Among(snapshot_keys.c.slot, "slots")
_MOST_OPEN = 10  # Each open snapshot of an entity costs every post to it a write.


class Snapshot(NamedTuple):
    id: str
    entity_id: int
    row_count: int
    record_count: int
    unfinished: int
    expires_at: float
    ending: str | None = None


def start(connection: Connection, entity_id: int, seconds: float) -> Snapshot:
    """The snapshot that was idle longest makes room, so that abandoned ones cannot stop tonight's export."""
    for abandoned in of_entity(connection, entity_id)[_MOST_OPEN - 1 :]:
        remove(connection, abandoned)
    snapshot = Snapshot(secrets.token_hex(8), entity_id, 0, 0, 0, now(connection) + seconds)
    connection.execute(insert(snapshots).values(snapshot._asdict()))
    entities.change(connection, entity_id, has_snapshots=True)
    return snapshot


def of_entity(connection: Connection, entity_id: int) -> list[Snapshot]:
    wanted = select(snapshots).where(snapshots.c.entity_id == entity_id).order_by(snapshots.c.expires_at.desc())
    return list(map(Snapshot._make, connection.execute(wanted)))


def save(connection: Connection, snapshot: Snapshot) -> None:
    connection.execute(update(snapshots).where(snapshots.c.id == snapshot.id).values(snapshot._asdict()))


def note_keys(connection: Connection, entity_id: int, keys: Iterable[str]) -> None:
    slots = sorted({slot(entity_id, key) for key in keys})
    for snapshot in of_entity(connection, entity_id):
        rows = [(snapshot.id, posted) for posted in slots]
        bulk.upsert(connection, snapshot_keys, ("snapshot_id", "slot"), rows, replace=("slot",))


def lacked(connection: Connection, entity_id: int, keys: Iterable[str]) -> set[str]:
    """Return the keys that the newest open snapshot lacks so far."""
    by_slot = {slot(entity_id, key): key for key in keys}
    for snapshot in of_entity(connection, entity_id)[:1]:
        posted = select(snapshot_keys.c.slot).where(snapshot_keys.c.snapshot_id == snapshot.id, _IN_SLOTS)
        seen = set(connection.scalars(posted, bulk.slot_list(by_slot)))
        return {key for at, key in by_slot.items() if at not in seen and snapshot.expires_at > now(connection)}
    return set()


def causes_of_holds(connection: Connection, snapshot: Snapshot) -> list[tuple[str, str | None]]:
    """List each code and field for which a record of the snapshot is held."""
    posted = select(snapshot_keys.c.slot).where(snapshot_keys.c.snapshot_id == snapshot.id)
    is_seen = posted.where(snapshot_keys.c.slot == buffer.c.slot).scalar_subquery().is_not(None)
    causes = select(buffer.c.problem_code, buffer.c.problem_field).distinct()
    held = causes.where(buffer.c.held == true(), buffer.c.entity_id == snapshot.entity_id, is_seen)
    return [(code, field) for code, field in connection.execute(held)]


def row_hashes(connection: Connection, snapshot_id: str, entity_id: int, keys: Iterable[str]) -> dict[str, str]:
    by_slot = {slot(entity_id, key): key for key in keys}
    wanted = select(snapshot_keys.c.slot, snapshot_keys.c.row_hashes).where(snapshot_keys.c.snapshot_id == snapshot_id)
    rows = connection.execute(wanted.where(_IN_SLOTS), bulk.slot_list(by_slot))
    return {by_slot[found]: hashes for found, hashes in rows if hashes}


def save_row_hashes(connection: Connection, snapshot_id: str, entity_id: int, by_key: Mapping[str, str]) -> None:
    rows = [(snapshot_id, slot(entity_id, key), hashes) for key, hashes in by_key.items()]
    bulk.upsert(connection, snapshot_keys, ("snapshot_id", "slot", "row_hashes"), rows, replace=("row_hashes",))


def unseen_mapped(connection: Connection, snapshot: Snapshot, after_key: str, limit: int) -> list[str]:
    """List the next keys that were not posted, and that have a live row or would get one from a run or a repair."""
    is_buffered = select(buffer.c.slot).where(buffer.c.slot == guid_map.c.slot, ~buffer.c.is_delete).exists()
    is_live = guid_map.c.meadow_id.is_not(None) & ~guid_map.c.deleted
    may_be_live = is_live | (guid_map.c.drift == "row_gone") | (guid_map.c.drift == "row_deleted") | is_buffered
    return _unseen(connection, guid_map, snapshot, after_key, limit, may_be_live)


def unseen_unmapped(connection: Connection, snapshot: Snapshot, after_key: str, limit: int) -> list[str]:
    """List the next keys that were not posted, and whose buffered record has never been on its way to Meadow."""
    is_mapped = select(guid_map.c.slot).where(guid_map.c.slot == buffer.c.slot).exists()
    may_go = ~buffer.c.is_delete | (buffer.c.held & IS_INFERRED)  # A damaged row can pass for a delete.
    return _unseen(
        connection, buffer, snapshot, after_key, limit, may_go & ~is_mapped & ~func.coalesce(IS_MERGE, false())
    )


def _unseen(
    connection: Connection, table: Table, snapshot: Snapshot, after_key: str, limit: int, condition: ColumnElement[bool]
) -> list[str]:
    # As a subquery with a value, it is one lookup for each key, whatever the planner believes of the tables.
    posted = select(snapshot_keys.c.slot).where(snapshot_keys.c.snapshot_id == snapshot.id)
    is_unseen = posted.where(snapshot_keys.c.slot == table.c.slot).scalar_subquery().is_(None)
    wanted = select(table.c.key).where(slots_of(table, snapshot.entity_id, after_key), is_unseen, condition)
    return list(connection.scalars(wanted.order_by(table.c.slot).limit(limit)))


def remove(connection: Connection, snapshot: Snapshot) -> None:
    connection.execute(delete(snapshot_keys).where(snapshot_keys.c.snapshot_id == snapshot.id))
    connection.execute(delete(snapshots).where(snapshots.c.id == snapshot.id))
    entities.change(connection, snapshot.entity_id, has_snapshots=bool(of_entity(connection, snapshot.entity_id)))


def remove_one_expired(connection: Connection, entity_id: int) -> bool:
    for snapshot in of_entity(connection, entity_id):
        if snapshot.expires_at <= now(connection):
            remove(connection, snapshot)
            return True
    return False
