"""A row that was undeleted for a write must not live on with its old values if that write is never confirmed."""

from contextlib import suppress

from app.adapter.identity import Locator, as_seen
from app.adapter.items import Identity
from app.adapter.journal import Journal
from app.adapter.links import Links
from app.meadow.errors import TryAgain
from app.meadow.writes import TableWriter
from app.records.problems import BadRecord
from app.store import Connection, entities, guid_map
from app.store.entities import Entity
from app.store.guid_map import Entry


async def delete_again(locator: Locator, one: Identity) -> None:
    async def attempt() -> None:
        await locator.locate([one], adopting=False)
        if one.row and not one.row.deleted:
            if not await TableWriter(locator.reader).delete(one.row.id):
                raise TryAgain(f"Meadow at {locator.reader.line.client.url} did not delete a row that it has.")
            one.row = one.row._replace(deleted=True)

    with suppress(BadRecord):  # The map then shows the row as live, which it is.
        await locator.reader.line.persist(attempt)


async def undo_interrupted(journal: Journal, links: Links) -> None:
    """Whether or not their records are still buffered. One that is restores its row again later in the run."""
    for entity, entries in await journal.database.read(_interrupted, journal):
        try:
            locator = await links.locator(entity.system, entity.name)
        except BadRecord:  # The entity is gone from Meadow, and so are its rows.
            continue
        await locator.reader.settle([entry.guid for entry in entries])
        for entry in entries:
            one = Identity(entry.key, entry)
            await delete_again(locator, one)
            undone = as_seen(entry, one.row)._replace(restoring=False)
            await journal.write(guid_map.save, entity, [undone])


def _interrupted(connection: Connection, journal: Journal) -> list[tuple[Entity, list[Entry]]]:
    asked = journal.claim.request.entities
    known = (
        entity for entity in entities.of_system(connection, journal.claim.system) if entity.guid_prefix is not None
    )
    found = (
        (entity, guid_map.restoring(connection, entity.id)) for entity in known if asked is None or entity.name in asked
    )
    return [(entity, entries) for entity, entries in found if entries]
