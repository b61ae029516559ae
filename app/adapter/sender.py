"""Writes records to Meadow until each is confirmed or refused."""

from collections.abc import Awaitable, Callable
from contextlib import suppress
from functools import partial

from app.adapter.identity import Locator, as_seen, look_alike
from app.adapter.items import Item, undecided
from app.meadow.errors import TryAgain
from app.meadow.reads import Row
from app.meadow.writes import TableWriter
from app.records.jsonio import Record
from app.records.problems import BadRecord, Problem

_UNMATCHED = Problem(
    "unmatched_reply",
    "Meadow answered with a row under a GUID that was not sent, and none for this record. "
    "Look for a server hook or trigger that rewrites GUIDs, and for the row that it left.",
)


def confirm(item: Item, row: Row) -> None:
    item.row = row
    item.conclude("created" if item.entry and item.entry.is_new else "updated")


class Sender:
    def __init__(self, locator: Locator) -> None:
        self._locator, self._reader, self._line = locator, locator.reader, locator.reader.line
        self._writer = TableWriter(locator.reader)

    async def upsert(self, items: list[Item], *, bulk: bool) -> None:
        # A record that is left out may be bad, or Meadow's database may have been down. The lookup waits until the
        # table can be read, and the second round keeps all that only met an outage away from the slow, risky way.
        for _ in range(2):
            await self._persist(items, partial(self._upsert, bulk=bulk))
            if not undecided(items):
                return
            await self._look_again(undecided(items))
        for item in undecided(items):
            await self._persist([item], self._write_alone)
            if item.outcome == "failed" and item.restored:
                await self._line.persist(partial(self._delete_again, item))

    async def delete(self, items: list[Item]) -> None:
        await self._persist(items, self._delete)

    async def _persist(self, items: list[Item], attempt: Callable[[list[Item]], Awaitable[None]]) -> None:
        uncertain = False

        async def carefully() -> None:
            nonlocal uncertain
            if uncertain:
                await self._reader.settle([item.guid for item in undecided(items)])
            if uncertain or any(item.seen_at != self._line.troubles for item in items):
                await self._look_again(undecided(items))
            try:
                await attempt(undecided(items))
            except TryAgain as error:
                uncertain = error.uncertain
                raise

        await self._line.persist(carefully)

    async def _look_again(self, items: list[Item]) -> None:
        await self._locator.locate(items, adopting=False)
        for item in items:
            item.entry = item.entry and as_seen(item.entry, item.row)
            if item.row is None and item.sightings.get(item.guid) and not item.is_delete:
                item.conclude("failed", look_alike(item.guid).problem)

    async def _upsert(self, items: list[Item], *, bulk: bool) -> None:
        for item in items:
            await self._restore(item)
        if not (items := undecided(items)):
            return
        confirmed = await self._writer.upsert(list(map(self._payload, items)), bulk=bulk)
        # Should two GUIDs have landed on one row, it is the later record's.
        rows = {row.guid: row for row in {row.id: row for row in confirmed}.values()}
        for item in items:
            if row := rows.pop(item.guid, None):
                confirm(item, row)
        for item in undecided(items) if rows else ():  # Another try could only add another stray row.
            item.conclude("failed", _UNMATCHED)

    async def _write_alone(self, items: list[Item]) -> None:
        await self._look_again(items)
        for item in undecided(items):
            await self._restore(item)
        for item in undecided(items):
            try:
                row = await self._writer.write_alone(self._payload(item))
            except BadRecord as refusal:
                item.conclude("failed", refusal.problem)
                continue
            if row.guid == item.guid:
                confirm(item, row)
            else:
                item.conclude("failed", _UNMATCHED)

    async def _restore(self, item: Item) -> None:
        if item.row and item.row.deleted:
            try:
                if not await self._writer.undelete(item.row.id):
                    await self._look_again([item])
                    if item.row and item.row.deleted:
                        raise TryAgain(f"Meadow at {self._line.client.url} did not restore a deleted row.")
                    return
            except BadRecord as refusal:
                item.conclude("failed", refusal.problem)
                return
            item.row, item.restored = item.row._replace(deleted=False), True

    async def _delete_again(self, item: Item) -> None:
        """The row was restored for a write that Meadow then refused, and must not live on with its old values."""
        await self._look_again([item])
        with suppress(BadRecord):
            if item.row and not item.row.deleted and await self._writer.delete(item.row.id):
                item.row = item.row._replace(deleted=True)

    async def _delete(self, items: list[Item]) -> None:
        for item in items:
            try:
                if item.row and not item.row.deleted and not await self._writer.delete(item.row.id):
                    await self._look_again([item])
                    if item.row and not item.row.deleted:
                        raise TryAgain(f"Meadow at {self._line.client.url} did not delete a row that it has.")
            except BadRecord as refusal:
                item.conclude("failed", refusal.problem)
                continue
            item.conclude("deleted")

    def _payload(self, item: Item) -> Record:
        """The ID spares Meadow a scan where GUIDs have no index, and the GUID keeps a stale ID harmless."""
        schema = self._reader.schema
        # A create would fill a missing IDCustomer from the login.
        base: Record = {schema.id_name: item.row.id} if item.row else dict.fromkeys(item.open_links, 0)
        return {**base, schema.guid_name: item.guid, **item.values}
