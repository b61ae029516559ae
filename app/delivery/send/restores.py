"""A row that was undeleted for a write must not live on with its old values if that write is never confirmed."""

from app.delivery.locate.finder import RowFinder
from app.delivery.locate.locator import Locator
from app.delivery.model import remembering
from app.meadow.errors import TryAgain
from app.meadow.reads import MeadowRow
from app.meadow.writes import TableWriter
from app.records.problems import BadRecord
from app.runs.recorder import RunRecorder
from app.store import Connection, entities
from app.store.entities import Entity
from app.store.keys import guid_map
from app.store.keys.guid_map import Entry
from app.store.runs.claims import Claim


async def delete_again(finder: RowFinder, entry: Entry) -> MeadowRow | None:
    """Returns the row as it is afterwards, which is live if Meadow refused."""

    async def attempt() -> MeadowRow | None:
        row = (await finder.locate_entries([entry]))[0].row
        if row is None or row.deleted:
            return row
        try:
            if await TableWriter(finder.reader).delete(row.id):
                return row._replace(deleted=True)
        except BadRecord:
            return row
        raise TryAgain(f"Meadow at {finder.session.url} did not delete a row that it has.")

    return await finder.session.with_retries(attempt)


async def undo_interrupted(recorder: RunRecorder, locator: Locator) -> None:
    """Delete such rows again. A record that is still buffered restores its row later in the run."""
    for entity, entries in await recorder.database.read_few(_interrupted, recorder.claim):
        try:
            finder = await locator.finder(entity.system, entity.name)
        except BadRecord:  # The entity is gone from Meadow, and so are its rows.
            gone = [remembering.after_undone_restore(entry, None) for entry in entries]
            await recorder.write(guid_map.save, entity, gone)
            continue
        await finder.reader.settle([entry.guid for entry in entries])
        for entry in entries:
            undone = remembering.after_undone_restore(entry, await delete_again(finder, entry))
            await recorder.write(guid_map.save, entity, [undone])


def _interrupted(connection: Connection, claim: Claim) -> list[tuple[Entity, list[Entry]]]:
    return [
        (entity, entries)
        for entity in entities.of_system(connection, claim.system)
        if entity.guid_prefix is not None and claim.request.covers(entity.name)
        if (entries := guid_map.restoring(connection, entity.id))
    ]
