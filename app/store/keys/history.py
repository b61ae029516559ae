"""A row for each write to Meadow. A system's rows are added under its lock, so their IDs are in order of commit.

A row whose outcome is "unchanged" notes a change to what we keep alone. Only reverts read those.
"""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from typing import Any, Literal, NamedTuple

from msgspec import Struct
from sqlalchemy import ColumnElement, Connection, Select, delete, func, select, update

from app.records.batches import counted_batches
from app.records.jsonio import Record, decode, decoder
from app.records.kept import Undo
from app.records.problems import Problem
from app.store import entities
from app.store.engine import bulk
from app.store.entities import Entity
from app.store.tables import entities as entity_table
from app.store.tables import guid_map, history, slot

WriteOutcome = Literal["created", "updated", "deleted"]

_CONTENT = ("sent", "before", "warnings", "undo")
_MOST_LISTED = 2000
_NO_CONTENT = dict.fromkeys(_CONTENT)
_IN_SLOTS = bulk.Among(history.c.slot, "slots")
_SIZE = func.coalesce(func.length(history.c.sent), 0) + func.coalesce(func.length(history.c.before), 0)
_IS_WRITE = history.c.outcome != "unchanged"
_decode_warnings, _decode_undo = decoder(list[Problem]), decoder(Undo)


class Merge(Struct, frozen=True, omit_defaults=True):
    """`new` took the row of `old`, or else `old` only became its alias. `guids` are theirs if both had a row."""

    old: str
    new: str
    run_id: str  # This run has made it. A revert, and the revert of that, keep the ID.
    takes_row: bool = False
    has_survivor: bool = False  # `new` had a live row of its own.
    guids: tuple[str, str] | None = None
    is_stated: bool = True  # Otherwise a snapshot has shown it.
    is_undone: bool = False


_decode_merge = decoder(Merge)


class NewWrite(NamedTuple):
    """Its content is JSON, or None where there is none or none is kept."""

    key: str
    guid: str
    meadow_id: int | None
    at: float
    outcome: str
    sent: str | None = None
    before: str | None = None
    warnings: str | None = None
    undo: str | None = None
    matched_by: str | None = None
    reverts: str | None = None
    merge: str | None = None
    request_id: str | None = None
    position: int | None = None
    sequence: int | None = None


class Written(NamedTuple):
    """`key` is the one that holds the row now."""

    id: int
    key: str
    is_create: bool


class Head(NamedTuple):
    """A write without its content."""

    id: int
    run_id: str
    reverts: str | None
    guid: str


class Change(NamedTuple):
    id: int
    entity: str
    key: str
    guid: str
    meadow_id: int | None
    run_id: str
    at: float
    outcome: WriteOutcome
    matched_by: str | None
    request_id: str | None
    position: int | None
    sequence: int | None


@dataclass(frozen=True)
class PastWrite:
    """`sent` is None if its content was not kept. Without `undo`, nothing was kept of the key before."""

    change: Change
    sent: Record | None
    before: Record | None
    warnings: list[Problem]
    undo: Undo | None
    reverts: str | None
    merge: Merge | None

    @property
    def was_sent(self) -> bool:
        """Otherwise only what we keep has changed."""
        return self.change.outcome in ("created", "updated", "deleted")

    @property
    def is_post(self) -> bool:
        """A sender asked for this write. Repairs and reverts only send again what we remember."""
        stated = self.undo.stated if self.undo else None
        return self.was_sent and not self.reverts and (stated is None or "Deleted" in stated)


_NAME = select(entity_table.c.entity).where(entity_table.c.id == history.c.entity_id).scalar_subquery()
_CHANGES = select(history.c.id, _NAME, *(history.c[name] for name in Change._fields[2:]))
_WRITES = _CHANGES.add_columns(*(history.c[name] for name in (*_CONTENT, "reverts", "merge")))


def add(connection: Connection, entity: Entity, run_id: str, writes: Sequence[NewWrite]) -> None:
    rows = [(slot(entity.id, write.key), *write) for write in writes]
    shared = {"system": entity.system, "entity_id": entity.id, "run_id": run_id}
    bulk.upsert(connection, history, ("slot", *NewWrite._fields), rows, shared=shared)


def rename(connection: Connection, entity_id: int, old_key: str, new_key: str, guid: str) -> None:
    """The writes to that row are found under `new_key` from now on. Each still shows the key that it was made for."""
    ours = update(history).where(history.c.slot == slot(entity_id, old_key), history.c.guid == guid)
    connection.execute(ours.values(slot=slot(entity_id, new_key)))


def present_keys(connection: Connection, entity_id: int, keys: Sequence[str]) -> list[str]:
    """Find the keys that hold the rows which were written under `keys`. This reads all of the entity's history."""
    slots = select(history.c.slot).where(history.c.entity_id == entity_id, history.c.key.in_(keys))
    return list(connection.scalars(select(guid_map.c.key).where(guid_map.c.slot.in_(slots))))


def newest(
    connection: Connection, entity_id: int, keys: Sequence[str] | None, before: int, limit: int
) -> tuple[list[PastWrite], bool]:
    """Returns a page of the writes to `keys`, or to any, below the ID `before` if set; and whether more follow."""
    wanted = history.c.entity_id == entity_id
    if keys is not None:
        wanted = history.c.slot.in_([slot(entity_id, key) for key in keys])
    return _page(connection, wanted & (history.c.id < before) if before else wanted, history.c.id.desc(), limit)


def of_run(
    connection: Connection, run_id: str, after: int, limit: int, *, outcome: str | None, entity: str | None
) -> tuple[list[PastWrite], bool]:
    wanted = (history.c.run_id == run_id) & (history.c.id > after)
    if outcome is not None:
        wanted &= history.c.outcome == outcome
    if entity is not None:
        wanted &= entity == _NAME
    return _page(connection, wanted, history.c.id.asc(), limit)


def changes(connection: Connection, system: str, after: int, limit: int) -> list[Change]:
    wanted = _CHANGES.where(history.c.system == system, history.c.id > after, _IS_WRITE)
    return list(map(Change._make, connection.execute(wanted.order_by(history.c.id).limit(limit))))


def system_of_run(connection: Connection, run_id: str) -> str | None:
    system: str | None = connection.scalar(select(history.c.system).where(history.c.run_id == run_id).limit(1))
    return system


def keys_by_entity(connection: Connection, run_id: str, outcome: WriteOutcome | None = None) -> dict[int, int]:
    """Count the keys of each entity that the run wrote."""
    counted = select(history.c.entity_id, func.count(history.c.slot.distinct())).where(history.c.run_id == run_id)
    if outcome:
        counted = counted.where(history.c.outcome == outcome)
    return dict(connection.execute(counted.group_by(history.c.entity_id)).all())


def count(connection: Connection, run_id: str, entity_id: int) -> int:
    return connection.execute(select(func.count()).where(_in_run(run_id, entity_id), _IS_WRITE)).scalar_one()


def last_of_run(connection: Connection, run_id: str, entity_id: int, before: int, limit: int) -> list[Written]:
    """List a page of the run's writes to one entity, newest first."""
    renamed = select(guid_map.c.key).where(guid_map.c.slot == history.c.slot).scalar_subquery()
    wanted = _in_run(run_id, entity_id) & (history.c.id < before) & history.c.merge.is_(None)
    found = select(history.c.id, func.coalesce(renamed, history.c.key), history.c.outcome == "created", _SIZE)
    rows = connection.execute(found.where(wanted).order_by(history.c.id.desc()).limit(limit)).all()
    return [Written._make(row[:-1]) for row in bulk.fitting(rows, limit)]


def merges_of_run(connection: Connection, run_id: str, entity_id: int, before: int, limit: int) -> list[PastWrite]:
    wanted = _WRITES.where(_in_run(run_id, entity_id), history.c.id < before, history.c.merge.is_not(None))
    return list(map(_write, connection.execute(wanted.order_by(history.c.id.desc()).limit(limit))))


def heads(connection: Connection, entity_id: int, keys: Iterable[str]) -> dict[str, list[Head]]:
    """List each key's writes, oldest first. Merges are left out."""
    by_slot, found = {slot(entity_id, key): key for key in keys}, dict[str, list[Head]]()
    wanted = select(*(history.c[name] for name in (*Head._fields, "slot"))).where(_IN_SLOTS, history.c.merge.is_(None))
    for *head, its_slot in sorted(map(tuple, connection.execute(wanted, bulk.slot_list(by_slot)))):
        found.setdefault(by_slot[its_slot], []).append(Head._make(head))
    return found


def by_ids(connection: Connection, ids: Iterable[int]) -> dict[int, PastWrite]:
    pages = (_WRITES.where(history.c.id.in_(page)) for page in counted_batches(ids, _MOST_LISTED))
    return {row[0]: _write(row) for wanted in pages for row in connection.execute(wanted).all()}


def last_outcomes(
    connection: Connection, entity_id: int, keys: Iterable[str]
) -> dict[tuple[str, str | None], WriteOutcome]:
    """The outcome of each key's last write is listed under the key and that write's run."""
    last = select(func.max(history.c.id)).where(_IN_SLOTS, _IS_WRITE).group_by(history.c.slot)
    found = select(history.c.key, history.c.run_id, history.c.outcome).where(history.c.id.in_(last))
    return {(key, run_id): outcome for key, run_id, outcome in connection.execute(found, bulk.slots(entity_id, keys))}


def has_any(connection: Connection, entity_id: int) -> bool:
    return connection.scalar(select(history.c.id).where(history.c.entity_id == entity_id).limit(1)) is not None


def remove_content(connection: Connection, entity_id: int, keys: Iterable[str]) -> int:
    """Returns how many writes had content."""
    erased = update(history).where(_IN_SLOTS, history.c.sent.is_not(None) | history.c.warnings.is_not(None))
    return connection.execute(erased.values(_NO_CONTENT), bulk.slots(entity_id, keys)).rowcount


def remove_some_content(connection: Connection, entity: Entity, limit: int) -> bool:
    """Go on from where the last call stopped. Returns False at the end."""
    ids = list(connection.scalars(_oldest(entity, entity.history_blanked, limit)))
    if ids:
        with_content = update(history).where(history.c.id.in_(ids), history.c.sent.is_not(None))
        connection.execute(with_content.values(_NO_CONTENT))
        entities.change(connection, entity.id, history_blanked=ids[-1])
    return bool(ids)


def prune(connection: Connection, entity: Entity, older_than: float, limit: int) -> bool:
    """Remove the oldest writes. Returns False when none was old enough."""
    oldest = connection.execute(_oldest(entity, entity.history_pruned, limit).add_columns(history.c.at)).all()
    if last := max((row_id for row_id, at in oldest if at <= older_than), default=0):
        connection.execute(delete(history).where(history.c.entity_id == entity.id, history.c.id <= last))
        entities.change(connection, entity.id, history_pruned=last)
    return bool(last)


def _in_run(run_id: str, entity_id: int) -> ColumnElement[bool]:
    return (history.c.run_id == run_id) & (history.c.entity_id + 0 == entity_id)  # Adding 0 picks the index of runs.


def _oldest(entity: Entity, after: int, limit: int) -> Select[int]:
    ours = select(history.c.id).where(history.c.entity_id == entity.id, history.c.id > after)
    return ours.order_by(history.c.id).limit(limit)


def _page(
    connection: Connection, wanted: ColumnElement[bool], order: ColumnElement[Any], limit: int
) -> tuple[list[PastWrite], bool]:
    sizes = select(history.c.id, _SIZE).where(wanted, _IS_WRITE)
    found = connection.execute(sizes.order_by(order).limit(limit + 1)).all()
    ids = [row[0] for row in bulk.fitting(found, limit)]
    writes = by_ids(connection, ids)
    return [writes[write_id] for write_id in ids if write_id in writes], len(found) > len(ids)


def _write(row: Sequence[Any]) -> PastWrite:
    *change, sent, before, warnings, undo, reverts, merge = row
    return PastWrite(
        Change._make(change),
        sent and decode(sent),
        before and decode(before),
        _decode_warnings(warnings or "[]"),
        undo and _decode_undo(undo),
        reverts,
        merge and _decode_merge(merge),
    )
