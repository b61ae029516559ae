"""Sends one batch to Meadow until each of its records is confirmed, refused or discarded."""

import time
from collections.abc import Awaitable, Callable, Iterable, Sequence
from functools import partial
from typing import Literal

from msgspec.structs import replace

from app.delivery.locate.finder import KeyQuery, RowFinder
from app.delivery.locate.guid_choice import guid_conflict
from app.delivery.model import remembering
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
ReadKept = Callable[[list[str]], Awaitable[dict[str, Kept]]]

_MOST_TRIES_ALONE = 3
_ALWAYS_FITS = 1024  # No database refuses a statement for the size of so short a record.


class _Withdrawn(Exception):
    """Some records of the request were discarded, so it was not sent. Send the others again."""


class _Sending:
    """One record while it is being sent. Only this module sees it."""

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
    return [one for one in records if one.end is None]


class BatchSender:
    def __init__(self, finder: RowFinder, send_log: SendLog, writes: Sequence[Write], read_kept: ReadKept) -> None:
        self._read_kept = read_kept
        self._finder, self._session, self._send_log = finder, finder.session, send_log
        self._records, self._may_create = list(map(_Sending, writes)), False

    def results(self, run_id: str) -> list[Result]:
        now = time.time()
        return [one.result(run_id, now) for one in self._records if one.end]

    async def upsert(self, *, bulk: bool, may_create: bool = False) -> None:
        """With `may_create`, the first try of a batch of new rows is a create. Any further try is an upsert."""
        are_new = not any(one.row or one.may_have_landed for one in self._records)
        # On a table without Deleted, the newest Meadow creates a GUID twice if a gateway repeats the request.
        self._may_create = may_create and bulk and are_new and self._finder.schema.soft_deletes
        # Meadow leaves a record out of its reply both when it is bad and when the database is down. So retry the batch
        # once first: single creates, which name the cause, are slow, and crash Meadow while its database is down.
        for _ in range(2):
            await self._with_retries(self._records, partial(self._upsert, bulk=bulk))
            if all(one.goes_alone for one in _open(self._records)):
                break
            await self._look_again(_open(self._records))
        for one in _open(self._records):
            await self._with_retries([one], self._write_alone)
        for one in self._records:
            if one.restored and one.end != "confirmed":
                one.row, one.restored = await delete_again(self._finder, one.entry), False

    async def delete(self) -> None:
        """Of one row. A rewrite may first put back its values."""
        [one] = self._records
        if one.write.record.values:
            await self.upsert(bulk=False)
            one.end = None if one.end == "confirmed" else one.end
        await self._with_retries(self._records, self._delete)

    async def _with_retries(
        self, records: list[_Sending], attempt: Callable[[list[_Sending]], Awaitable[None]]
    ) -> None:
        uncertain = False  # Meadow may still be working on the last try.

        async def one_try() -> None:
            nonlocal uncertain
            if uncertain:
                await self._finder.reader.settle([one.entry.guid for one in _open(records)])
            if uncertain or any(self._finder.is_stale(one.location) for one in records):
                await self._look_again(_open(records))
            while True:
                try:
                    return await attempt(_open(records))
                except _Withdrawn:
                    continue
                except TryAgain as error:
                    uncertain = error.uncertain
                    for one in records:
                        one.may_have_landed |= uncertain or one.restored
                    unsent = (one for one in _open(records) if one.write.taken.is_buffered and not one.may_have_landed)
                    await self._send_log.take_back([one.entry.key for one in unsent])
                    raise

        await self._session.with_retries(one_try)

    def _table(self, records: list[_Sending]) -> TableWriter:
        async def before_sending() -> None:
            restoring = [one.entry.key for one in records if one.row and one.row.deleted]
            buffered = [one.entry.key for one in records if one.write.taken.is_buffered]
            if discarded := await self._send_log.note(buffered, restoring):
                for one in records:
                    if one.entry.key in discarded:
                        one.end = "discarded"
                raise _Withdrawn

        return TableWriter(self._finder.reader, before_sending)

    async def _look_again(self, records: list[_Sending]) -> None:
        locations = await self._finder.locate([KeyQuery(one.entry.key, one.entry) for one in records], adopting=False)
        for one, location in zip(records, locations, strict=True):
            has_moved = one.row and (location.row is None or location.row.id != one.row.id)
            if one.may_have_landed and has_moved and await self._undo_replacement(one):
                location = await self._finder.locate_again(one.entry.key, one.entry)
            one.location, one.row = location, location.row
            one.entry = remembering.after_lookup(one.entry, one.row)
            if one.row is None and location.by_guid.get(one.entry.guid) and not one.write.taken.is_delete:
                one.end = guid_conflict(one.entry.guid).problem

    async def _undo_replacement(self, one: _Sending) -> bool:
        try:
            return one.row is not None and await undo_replacement(self._finder.reader, one.row.id, one.entry.guid)
        except BadRecord as refusal:
            one.end = refusal.problem
            return True

    async def _add_lost_values(self, records: list[_Sending]) -> None:
        deleted = {one.row.id: one for one in _open(records) if one.row and one.row.deleted}
        if not (marks := await overwritten_values(self._finder.reader, deleted) if deleted else {}):
            return
        kept = await self._read_kept([deleted[row_id].entry.key for row_id in marks])
        for row_id, one in ((row_id, deleted[row_id]) for row_id in marks):
            record = one.write.record
            try:
                lost = lost_values(row_id, marks[row_id], record.values, kept.get(one.entry.key, Kept()).values)
                one.write = replace(one.write, record=replace(record, values=record.values | lost))
            except BadRecord as unknown:
                one.end = unknown.problem

    async def _upsert(self, records: list[_Sending], *, bulk: bool) -> None:
        records = [one for one in records if not one.goes_alone]
        await self._add_lost_values(records)
        for one in records:
            await self._restore(one)
        if not (records := _open(records)):
            return
        table, payloads = self._table(records), list(map(self._payload, records))
        creates, self._may_create = self._may_create and not self._session.retry_count, False
        confirmed = await (table.create_all(payloads) if creates else table.upsert(payloads, bulk=bulk))
        # Should two GUIDs have landed on one row, it is the later record's.
        rows = {row.guid: row for row in {row.id: row for row in confirmed}.values()}
        for one in records:
            if not (row := rows.pop(one.entry.guid, None)):
                continue
            is_new_row = one.row is not None and row.id != one.row.id
            one.may_have_landed |= is_new_row
            if is_new_row and await self._undo_replacement(one):
                continue  # The next try restores the old row.
            if is_new_row and one.write.problem_if_gone:
                # The row went after its lookup, so the upsert has made another.
                one.entry, one.restored, one.end = one.entry._replace(id=row.id), True, one.write.problem_if_gone
            else:
                one.confirm(row)
        if rows:  # Another try could only add another stray row.
            for one in _open(records):
                one.end = _UNMATCHED

    async def _write_alone(self, records: list[_Sending]) -> None:
        """A lookup before each try shows that the database is up. If it hangs up each time, the record is too large."""
        for one in records:
            size = len(encode(one.write.record.values))
            for _ in range(_MOST_TRIES_ALONE):
                try:
                    await self._create_or_update(one)
                    return
                except GuidInUse:
                    problem = _HIDDEN
                except DatabaseHungUp:
                    if size <= _ALWAYS_FITS:
                        raise
                    problem = _too_large(size)
            await self._look_again([one])
            one.end = one.end or problem

    async def _create_or_update(self, one: _Sending) -> None:
        await self._look_again([one])
        await self._add_lost_values([one])
        await self._restore(one)
        if one.end:
            return
        try:
            row = await self._table([one]).write_alone(self._payload(one))
        except BadRecord as refusal:
            one.end = refusal.problem
            return
        if row.guid == one.entry.guid:
            one.confirm(row)
        else:
            one.end = _UNMATCHED

    async def _restore(self, one: _Sending) -> None:
        if one.write.problem_if_gone and (one.row is None or one.row.deleted):
            one.end = one.end or one.write.problem_if_gone
        if one.end or not (one.row and one.row.deleted):
            return
        was_restored, one.restored = one.restored, True  # Until a reply says otherwise, since a reply can be lost.
        try:
            if await self._table([one]).undelete(one.row.id):
                one.row = one.row._replace(deleted=False)
                return
        except BadRecord as refusal:
            one.restored, one.end = was_restored, refusal.problem
            return
        except _Withdrawn:
            one.restored = was_restored
            raise
        one.restored = was_restored
        await self._look_again([one])
        if one.row and one.row.deleted:
            raise TryAgain(f"Meadow at {self._session.url} did not restore a deleted row.")

    async def _delete(self, records: list[_Sending]) -> None:
        for one in records:
            try:
                if one.row and not one.row.deleted and not await self._table([one]).delete(one.row.id):
                    await self._look_again([one])
                    if one.row and not one.row.deleted:
                        raise TryAgain(f"Meadow at {self._session.url} did not delete a row that it has.")
                one.confirm(one.row)
            except BadRecord as refusal:
                one.end = refusal.problem

    def _payload(self, one: _Sending) -> Record:
        """The ID spares Meadow a scan where GUIDs have no index, and the GUID keeps a stale ID harmless."""
        schema, record = self._finder.schema, one.write.record
        if one.row:
            return {schema.id_name: one.row.id, schema.guid_name: one.entry.guid, **record.values}
        # A create would fill a missing IDCustomer from the login, so links that are left out are sent as 0.
        left_out = {missing.reference.column: 0 for missing in record.linked.missing}
        return {**left_out, schema.guid_name: one.entry.guid, **record.values}


def _too_large(size: int) -> Problem:
    detail = (
        f"Meadow's database closes its connection whenever it gets this record of {size:,} bytes, and answers "
        "otherwise. Shorten the record, or raise the database's limit, such as max_allowed_packet."
    )
    return Problem(Code.REFUSED, detail)
