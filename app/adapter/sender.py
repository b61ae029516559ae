"""Writes records to Meadow until each is confirmed or refused."""

from collections.abc import Awaitable, Callable
from functools import partial

from app.adapter.departures import Departures, Withdrawn
from app.adapter.identity import Locator, as_seen, look_alike
from app.adapter.items import Item, undecided
from app.adapter.restores import delete_again
from app.meadow.errors import DatabaseHungUp, TryAgain
from app.meadow.reads import Row
from app.meadow.writes import TableWriter
from app.records.jsonio import Record, encode
from app.records.problems import BadRecord, Problem

_UNMATCHED = Problem(
    "unmatched_reply",
    "Meadow answered with a row under a GUID that was not sent, and none for this record. "
    "Look for a server hook or trigger that rewrites GUIDs, and for the row that it left.",
)
_HANG_UPS_TO_BLAME = 3
_ALWAYS_FITS = 1024  # No database refuses a statement for the size of so short a record.


def _too_large(size: int) -> Problem:
    detail = (
        f"Meadow's database closes its connection whenever it gets this record of {size:,} bytes, and answers "
        "otherwise. Shorten the record, or raise the database's limit, such as max_allowed_packet."
    )
    return Problem("refused", detail)


async def _was_withdrawn(attempt: Awaitable[None]) -> bool:
    try:
        await attempt
    except Withdrawn:
        return True
    return False


def confirm(item: Item, row: Row) -> None:
    item.row = row
    item.conclude("created" if item.entry and item.entry.is_new else "updated")


class Sender:
    def __init__(self, locator: Locator, departures: Departures) -> None:
        self._locator, self._reader, self._line = locator, locator.reader, locator.reader.line
        self._departures = departures

    async def upsert(self, items: list[Item], *, bulk: bool) -> None:
        # A record that is left out may be bad, or Meadow's database may have been down. The lookup waits until the
        # table can be read, and the second round keeps all that only met an outage away from the slow, risky way.
        for _ in range(2):
            await self._persist(items, partial(self._upsert, bulk=bulk))
            if not undecided(items):
                break
            await self._look_again(undecided(items))
        for item in undecided(items):
            await self._persist([item], self._write_alone)
        for item in items:
            if item.restored and item.outcome in ("failed", "discarded"):
                await delete_again(self._locator, item)
                item.restored = False

    async def delete(self, items: list[Item]) -> None:
        await self._persist(items, self._delete)

    def _writer(self, items: list[Item]) -> TableWriter:
        return TableWriter(self._reader, partial(self._departures.note, items))

    async def _persist(self, items: list[Item], attempt: Callable[[list[Item]], Awaitable[None]]) -> None:
        uncertain = False

        async def carefully() -> None:
            nonlocal uncertain
            if uncertain:
                await self._reader.settle([item.guid for item in undecided(items)])
            if uncertain or any(item.seen_at != self._line.troubles for item in items):
                await self._look_again(undecided(items))
            try:
                while await _was_withdrawn(attempt(undecided(items))):
                    pass
            except TryAgain as error:
                uncertain = error.uncertain
                for item in items:
                    item.may_have_landed |= uncertain or item.restored
                await self._departures.take_back(undecided(items))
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
        confirmed = await self._writer(items).upsert(list(map(self._payload, items)), bulk=bulk)
        # Should two GUIDs have landed on one row, it is the later record's.
        rows = {row.guid: row for row in {row.id: row for row in confirmed}.values()}
        for item in items:
            if row := rows.pop(item.guid, None):
                confirm(item, row)
        for item in undecided(items) if rows else ():  # Another try could only add another stray row.
            item.conclude("failed", _UNMATCHED)

    async def _write_alone(self, items: list[Item]) -> None:
        """Each try follows a lookup. So a database that hangs up on a large record every time is not just down."""
        for hang_ups in range(_HANG_UPS_TO_BLAME + 1):
            await self._look_again(undecided(items))
            for item in undecided(items):
                if hang_ups == _HANG_UPS_TO_BLAME:
                    item.conclude("failed", _too_large(len(encode(item.values))))
                    return
                await self._restore(item)
            for item in undecided(items):
                try:
                    row = await self._writer([item]).write_alone(self._payload(item))
                except BadRecord as refusal:
                    item.conclude("failed", refusal.problem)
                except DatabaseHungUp:
                    if len(encode(item.values)) <= _ALWAYS_FITS:
                        raise
                else:
                    confirm(item, row) if row.guid == item.guid else item.conclude("failed", _UNMATCHED)
            if not undecided(items):
                return

    async def _restore(self, item: Item) -> None:
        if not (item.row and item.row.deleted):
            return
        was_restored, item.restored = item.restored, True  # Until a reply says otherwise, since one can be lost.
        try:
            if await self._writer([item]).undelete(item.row.id):
                item.row = item.row._replace(deleted=False)
                return
        except BadRecord as refusal:
            item.restored = was_restored
            item.conclude("failed", refusal.problem)
            return
        except Withdrawn:
            item.restored = was_restored
            raise
        item.restored = was_restored
        await self._look_again([item])
        if item.row and item.row.deleted:
            raise TryAgain(f"Meadow at {self._line.client.url} did not restore a deleted row.")

    async def _delete(self, items: list[Item]) -> None:
        for item in items:
            try:
                if item.row and not item.row.deleted and not await self._writer([item]).delete(item.row.id):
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
