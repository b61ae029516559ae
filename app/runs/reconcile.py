"""Walks the GUID map against Meadow, reports what differs, and corrects the map. It never writes to Meadow."""

from collections import Counter

from app.adapter.adapter_set import AdapterSet
from app.adapter.identity import as_seen
from app.adapter.journal import Journal
from app.adapter.links import Links
from app.meadow.reads import Sighting
from app.records.problems import BadRecord, Problem, quoted, warning
from app.runs.conductor import RunFailure
from app.store import Connection, entities, guid_map, progress
from app.store.claims import Claim
from app.store.entities import Entity
from app.store.guid_map import Entry
from app.store.progress import Counts, EntityProgress

_PAGE = 2000
_REPOST = "Post the record again to deliver it."


async def reconcile(adapter_set: AdapterSet, journal: Journal) -> None:
    links = Links(adapter_set, journal.lifeline)
    for entity, step in await journal.write(_plan, journal.claim):
        await journal.write(progress.start, journal.claim.run_id, entity.name)
        try:
            reader = (await links.locator(entity.system, entity.name)).reader
        except BadRecord as unusable:
            raise RunFailure(unusable.problem.detail) from None
        cursor = step.cursor
        while entries := await adapter_set.database.read(guid_map.page, entity.id, cursor, _PAGE):
            # By GUID, not by ID: only that shows duplicates.
            sightings = await reader.by_guids(entry.guid for entry in entries)
            await journal.write(_record, journal, entity, entries, sightings)
            cursor = entries[-1].key
    await journal.write(progress.complete, journal.claim.run_id)


def _plan(connection: Connection, claim: Claim) -> list[tuple[Entity, EntityProgress]]:
    known = {entity.name: entity for entity in entities.of_system(connection, claim.system)}
    steps = progress.of_runs(connection, [claim.run_id]).get(claim.run_id)  # Even a dry one stores its cursor.
    if steps is None:
        asked = [known[name] for name in known if claim.request.entities is None or name in claim.request.entities]
        steps = [
            EntityProgress(entity.name, Counts(total=entity.mapped))
            for entity in asked
            if entity.guid_prefix is not None
        ]
        progress.plan(connection, claim.run_id, steps)
    return [(known[step.entity], step) for step in steps]


def _record(
    connection: Connection, journal: Journal, entity: Entity, entries: list[Entry], sightings: dict[str, Sighting]
) -> None:
    outcomes: Counter[str] = Counter()
    corrections, found = [], []
    for entry in entries:
        sighting = sightings.get(entry.guid, Sighting())
        row = sighting.best(entry.id)
        seen = as_seen(entry, row)
        problem = _difference(entry, seen, sighting)
        outcomes["failed" if problem else "unchanged"] += 1
        if not problem and entry.hash and entry.stamp and row and row.stamp != entry.stamp:
            problem = warning("row_edited", f"The row {quoted(entry.guid)} has changed since its delivery. {_REPOST}")
        if problem:
            found.append((entry.key, problem))
        # Without an UpdateDate, nothing shows whether the row still holds what was delivered.
        if problem or (entry.hash and (journal.claim.request.force or not entry.stamp)):
            corrections.append((entry, seen._replace(hash=None)))
    if not journal.claim.request.dry_run:
        guid_map.correct(connection, entity, corrections)
    journal.tally(connection, entity.name, outcomes, found, cursor=entries[-1].key)


def _difference(entry: Entry, seen: Entry, sighting: Sighting) -> Problem | None:
    row = f"The row {quoted(entry.guid)}"
    live = sorted(found.id for found in sighting.rows if not found.deleted)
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
