"""Sends one batch to Meadow until each of its records is confirmed, refused or discarded."""

import time
from collections.abc import Awaitable, Callable, Iterable, Sequence
from functools import partial
from typing import Literal

from msgspec.structs import replace

from app.delivery.locate.guid_choice import guid_conflict
from app.delivery.model import remembering
from app.delivery.model.options import Target
from app.delivery.model.values import Result, Write
from app.delivery.send.overwritten_rows import lost_values, overwritten_values, undo_replacement
from app.delivery.send.restores import delete_again
from app.delivery.send.send_log import SendLog
from app.meadow.errors import DatabaseHungUp, GuidInUse, TryAgain
from app.meadow.reads import MeadowRow
from app.meadow.writes import TableWriter
from app.records.codes import Code
from app.records.jsonio import Record, encode
from app.records.kept import Kept
from app.records.problems import BadRecord, Problem
from app.store import Database
from app.store.keys import kept

_UNMATCHED = Problem(
    Code.UNMATCHED_REPLY,
    "Meadow answered with a row under a GUID that was not sent, and none for this record. "
    "Look for a server hook or trigger that rewrites GUIDs, and for the row that it left.",
)
_HIDDEN = Problem(
    Code.HIDDEN_ROW,
    "Meadow has a row with this GUID that it does not show to our user, such as a deleted one of another tenant, and "
    "refuses to write it. Let the user see the row, or restore it in Meadow.",
)

_MOST_TRIES_ALONE = 3
_ALWAYS_FITS = 1024  # No database refuses a statement for the size of so short a record.


class _Withdrawn(Exception):
    """Some records of the request were discarded, so it was not sent. Send the others again."""


class _Sending:
    """One record while it is being sent."""

    __slots__ = ("end", "entry", "location", "may_have_landed", "restored", "row", "write")

    def __init__(self, write: Write) -> None:
        self.write, self.entry, self.location, self.row = write, write.entry, write.location, write.location.row
        self.may_have_landed = write.taken.sent
        self.restored = False  # A row may be live only because of it, and is deleted again unless it is confirmed.
        self.end: Literal["confirmed", "discarded"] | Problem | None = None

    @property
    def goes_alone(self) -> bool:
        """On meadow-endpoints 4.0.5, an update that is refused within an upsert crashes the server, and alone does not.

        So one is not upserted again once it has been refused, or its request has got no answer.
        """
        return self.row is not None and (self.may_have_landed or self.write.taken.was_refused)

    def confirm(self, row: MeadowRow | None) -> None:
        self.row, self.end = row, "confirmed"

    def result(self, run_id: str, now: float) -> Result:
        if self.end == "confirmed":
            entry = remembering.after_write(self.entry, self.write.record, self.row, run_id, now)
            return self.write.confirmed(entry, was_new=self.entry.is_new)
        entry = remembering.after_failure(self.entry, self.row, restoring=self.restored)
        if isinstance(self.end, Problem):
            result = self.write.taken.held_up(self.end, entry)
        else:
            result = self.write.taken.result("discarded", entry=entry)
        return replace(result, gives_up_row=entry.is_new_match and not (self.may_have_landed or self.restored))


def _open(records: Iterable[_Sending]) -> list[_Sending]:
    return [item for item in records if item.end is None]


class BatchSender:
    def __init__(self, target: Target, database: Database, send_log: SendLog, writes: Sequence[Write]) -> None:
        self._database, self._entity_id = database, target.entity.id
        self._finder, self._session, self._send_log = target.finder, target.finder.session, send_log
        self._records, self._may_create = list(map(_Sending, writes)), False

    def results(self, run_id: str) -> list[Result]:
        now = time.time()
        return [item.result(run_id, now) for item in self._records if item.end]

    async def upsert(self, *, bulk: bool, may_create: bool = False) -> None:
        """With `may_create`, the first try of a batch of new rows is a create. Any further try is an upsert."""
        are_new = not any(item.row or item.may_have_landed for item in self._records)
        # On a table without Deleted, the newest Meadow creates a GUID twice if a gateway repeats the request.
        self._may_create = may_create and bulk and are_new and self._finder.schema.soft_deletes
        # Meadow leaves a record out of its reply both when it is bad and when the database is down. So retry the batch
        # once first: single creates, which name the cause, are slow, and crash Meadow while its database is down.
        for _ in range(2):
            await self._with_retries(self._records, partial(self._upsert, bulk=bulk))
            if all(item.goes_alone for item in _open(self._records)):
                break
            await self._look_again(_open(self._records))
        for item in _open(self._records):
            await self._with_retries([item], self._write_alone)
        for item in self._records:
            if item.restored and item.end != "confirmed":
                item.row, item.restored = await delete_again(self._finder, item.entry), False

    async def delete(self) -> None:
        """A delete is always sent alone. A rewrite may first put back the row's values."""
        [item] = self._records
        if item.write.record.values:
            await self.upsert(bulk=False)
            item.end = None if item.end == "confirmed" else item.end
        await self._with_retries(self._records, self._delete)

    async def _with_retries(
        self, records: list[_Sending], attempt: Callable[[list[_Sending]], Awaitable[None]]
    ) -> None:
        uncertain = False  # Meadow may still be working on the last try.

        async def one_try() -> None:
            nonlocal uncertain
            if uncertain:
                await self._finder.reader.settle([item.entry.guid for item in _open(records)])
            if uncertain or any(self._finder.is_stale(item.location) for item in records):
                await self._look_again(_open(records))
            while True:
                try:
                    return await attempt(_open(records))
                except _Withdrawn:
                    continue
                except TryAgain as error:
                    uncertain = error.uncertain
                    for item in records:
                        item.may_have_landed |= uncertain or item.restored
                    unsent = (item for item in _open(records) if not item.may_have_landed)
                    await self._send_log.take_back([item.entry.key for item in unsent if item.write.taken.is_buffered])
                    raise

        await self._session.with_retries(one_try)

    def _table(self, records: list[_Sending]) -> TableWriter:
        async def before_sending() -> None:
            restoring = [item.entry.key for item in records if item.row and item.row.deleted]
            buffered = [item.entry.key for item in records if item.write.taken.is_buffered]
            if discarded := await self._send_log.note(buffered, restoring):
                for item in records:
                    if item.entry.key in discarded:
                        item.end = "discarded"
                raise _Withdrawn

        return TableWriter(self._finder.reader, before_sending)

    async def _look_again(self, records: list[_Sending]) -> None:
        locations = await self._finder.locate_entries(item.entry for item in records)
        for item, location in zip(records, locations, strict=True):
            has_moved = item.row and (location.row is None or location.row.id != item.row.id)
            if item.may_have_landed and has_moved and await self._undo_replacement(item):
                [location] = await self._finder.locate_entries([item.entry])
            item.location, item.row = location, location.row
            item.entry = remembering.after_lookup(item.entry, item.row)
            if item.row is None and location.by_guid.get(item.entry.guid) and not item.write.taken.is_delete:
                item.end = guid_conflict(item.entry.guid).problem

    async def _undo_replacement(self, item: _Sending) -> bool:
        try:
            return item.row is not None and await undo_replacement(self._finder.reader, item.row.id, item.entry.guid)
        except BadRecord as refusal:
            item.end = refusal.problem
            return True

    async def _add_lost_values(self, records: list[_Sending]) -> None:
        deleted = {item.row.id: item for item in _open(records) if item.row and item.row.deleted}
        if not (marks := await overwritten_values(self._finder.reader, deleted) if deleted else {}):
            return
        keys = [deleted[row_id].entry.key for row_id in marks]
        stored = await self._database.read(kept.by_keys, self._entity_id, keys)
        for row_id, item in ((row_id, deleted[row_id]) for row_id in marks):
            record = item.write.record
            try:
                lost = lost_values(row_id, marks[row_id], record.values, stored.get(item.entry.key, Kept()).values)
                item.write = replace(item.write, record=replace(record, values=record.values | lost))
            except BadRecord as unknown:
                item.end = unknown.problem

    async def _upsert(self, records: list[_Sending], *, bulk: bool) -> None:
        records = [item for item in records if not item.goes_alone]
        await self._add_lost_values(records)
        for item in records:
            await self._restore(item)
        if not (records := _open(records)):
            return
        table, payloads = self._table(records), list(map(self._payload, records))
        creates, self._may_create = self._may_create and not self._session.retry_count, False
        confirmed = await (table.create_all(payloads) if creates else table.upsert(payloads, bulk=bulk))
        # Should two GUIDs have landed on one row, it is the later record's.
        rows = {row.guid: row for row in {row.id: row for row in confirmed}.values()}
        for item in records:
            if not (row := rows.pop(item.entry.guid, None)):
                continue
            is_new_row = item.row is not None and row.id != item.row.id
            item.may_have_landed |= is_new_row
            if is_new_row and await self._undo_replacement(item):
                continue  # The next try restores the old row.
            if is_new_row and item.write.problem_if_gone:
                # The row went after its lookup, so the upsert has made another.
                item.entry, item.restored, item.end = item.entry._replace(id=row.id), True, item.write.problem_if_gone
            else:
                item.confirm(row)
        if rows:  # Another try could only add another stray row.
            for item in _open(records):
                item.end = _UNMATCHED

    async def _write_alone(self, records: list[_Sending]) -> None:
        """A lookup before each try shows that the database is up. If it hangs up each time, the record is too large."""
        for item in records:
            size = len(encode(item.write.record.values))
            for _ in range(_MOST_TRIES_ALONE):
                try:
                    await self._create_or_update(item)
                    return
                except GuidInUse:
                    problem = _HIDDEN
                except DatabaseHungUp:
                    if size <= _ALWAYS_FITS:
                        raise
                    problem = _too_large(size)
            await self._look_again([item])
            item.end = item.end or problem

    async def _create_or_update(self, item: _Sending) -> None:
        await self._look_again([item])
        await self._add_lost_values([item])
        await self._restore(item)
        if item.end:
            return
        try:
            row = await self._table([item]).write_alone(self._payload(item))
        except BadRecord as refusal:
            item.end = refusal.problem
            return
        if row.guid == item.entry.guid:
            item.confirm(row)
        else:
            item.end = _UNMATCHED

    async def _restore(self, item: _Sending) -> None:
        if item.write.problem_if_gone and (item.row is None or item.row.deleted):
            item.end = item.end or item.write.problem_if_gone
        if item.end or not (item.row and item.row.deleted):
            return
        was_restored, item.restored = item.restored, True  # Until a reply says otherwise, since a reply can be lost.
        try:
            if await self._table([item]).undelete(item.row.id):
                item.row = item.row._replace(deleted=False)
                return
        except BadRecord as refusal:
            item.restored, item.end = was_restored, refusal.problem
            return
        except _Withdrawn:
            item.restored = was_restored
            raise
        item.restored = was_restored
        await self._look_again([item])
        if item.row and item.row.deleted:
            raise TryAgain(f"Meadow at {self._session.url} did not restore a deleted row.")

    async def _delete(self, records: list[_Sending]) -> None:
        for item in records:
            try:
                if item.row and not item.row.deleted and not await self._table([item]).delete(item.row.id):
                    await self._look_again([item])
                    if item.row and not item.row.deleted:
                        raise TryAgain(f"Meadow at {self._session.url} did not delete a row that it has.")
                item.confirm(item.row)
            except BadRecord as refusal:
                item.end = refusal.problem

    def _payload(self, item: _Sending) -> Record:
        """The ID spares Meadow a scan where GUIDs have no index, and the GUID keeps a stale ID harmless."""
        schema, record = self._finder.schema, item.write.record
        if item.row:
            return {schema.id_name: item.row.id, schema.guid_name: item.entry.guid, **record.values}
        # A create would fill a missing IDCustomer from the login, so links that are left out are sent as 0.
        left_out = {missing.reference.column: 0 for missing in record.linked.missing}
        return {**left_out, schema.guid_name: item.entry.guid, **record.values}


def _too_large(size: int) -> Problem:
    detail = (
        f"Meadow's database closes its connection whenever it gets this record of {size:,} bytes, and answers "
        "otherwise. Shorten the record, or raise the database's limit, such as max_allowed_packet."
    )
    return Problem(Code.REFUSED, detail)
