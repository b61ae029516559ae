"""Walks the GUID map against Meadow, reports what differs, and corrects the map. It never writes to Meadow."""

from collections import Counter

from app.delivery.finders import RowFinders
from app.delivery.remembering import after_lookup
from app.errors import RunFailure
from app.meadow.reads import GuidLookup
from app.records.problems import BadRecord, Problem, quoted, warning
from app.runs.planning import plan_entities
from app.runs.recorder import RunRecorder
from app.store import Connection, guid_map, progress
from app.store.entities import Entity
from app.store.guid_map import Entry
from app.store.progress import Counts, EntityProgress
from app.systems import System

_PAGE = 2000
_REPOST = "Post the record again to deliver it."


async def reconcile(system: System, recorder: RunRecorder) -> None:
    finders = RowFinders(system, recorder.cancellation)
    for entity, step in await recorder.write(plan_entities, recorder.claim, _steps):
        await recorder.write(progress.start, recorder.run_id, entity.name)
        try:
            reader = (await finders.of(entity.system, entity.name)).reader
        except BadRecord as unusable:
            raise RunFailure(unusable.problem.detail) from None
        cursor = step.cursor
        while entries := await system.database.read(guid_map.page, entity.id, cursor, _PAGE):
            # By GUID, not by ID: only that shows duplicates.
            lookups = await reader.by_guids(entry.guid for entry in entries)
            await recorder.write(_record, recorder, entity, entries, lookups)
            cursor = entries[-1].key


def _steps(_connection: Connection, asked: list[Entity]) -> list[EntityProgress]:
    return [EntityProgress(one.name, Counts(total=one.mapped)) for one in asked if one.guid_prefix is not None]


def _record(
    connection: Connection, recorder: RunRecorder, entity: Entity, entries: list[Entry], lookups: dict[str, GuidLookup]
) -> None:
    outcomes: Counter[str] = Counter()
    corrections, found = [], []
    for entry in entries:
        lookup = lookups.get(entry.guid, GuidLookup())
        row = lookup.best(entry.id)
        seen = after_lookup(entry, row)
        problem = _difference(entry, seen, lookup)
        outcomes["failed" if problem else "unchanged"] += 1
        if not problem and entry.hash and entry.stamp and row and row.stamp != entry.stamp:
            problem = warning("row_edited", f"The row {quoted(entry.guid)} has changed since its delivery. {_REPOST}")
        if problem:
            found.append((entry.key, problem))
        # Without an UpdateDate, nothing shows whether the row still holds what was delivered.
        if problem or (entry.hash and (recorder.request.force or not entry.stamp)):
            corrections.append((entry, seen._replace(hash=None)))
    if not recorder.request.dry_run:
        guid_map.correct(connection, entity, corrections)
    recorder.count(connection, entity.name, outcomes, found, cursor=entries[-1].key)


def _difference(entry: Entry, seen: Entry, lookup: GuidLookup) -> Problem | None:
    row = f"The row {quoted(entry.guid)}"
    live = sorted(found.id for found in lookup.rows if not found.deleted)
    if len(live) > 1:
        detail = (
            f"{row} is in Meadow {len(live)} times, with IDs {quoted(live)}. The map uses {seen.id}; remove the others."
        )
        return Problem("duplicate_guid", detail)
    if seen.id is None:
        return Problem("row_gone", f"{row} (ID {entry.id}) is gone from Meadow. {_REPOST}")
    if seen.deleted and not entry.deleted:
        return Problem("row_deleted", f"{row} was deleted in Meadow. {_REPOST}")
    if entry.deleted and not seen.deleted:
        return Problem(
            "row_restored", f"{row} was deleted by us, and is live in Meadow. Post the delete again to remove it."
        )
    if seen.id != entry.id:
        return Problem(
            "id_changed", f"{row} has ID {seen.id} in Meadow, not {entry.id}. Post its children again to link them."
        )
    return None
