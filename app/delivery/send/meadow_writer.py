"""The writer of a real run."""

import time
from collections.abc import Iterator, Sequence
from contextlib import suppress
from dataclasses import replace

from msgspec.structs import replace as replace_fields

from app.delivery.identify.unchanged import drop_repeats
from app.delivery.links import parents
from app.delivery.locate.locator import Locator
from app.delivery.locate.owners import Owners
from app.delivery.locate.value_finder import Columns, names_by_values
from app.delivery.model.options import Target
from app.delivery.model.remembering import after_lookup
from app.delivery.model.values import Result, Taken, Write
from app.delivery.model.writer import Report, Writer
from app.delivery.record import merges
from app.delivery.record.keeping import Keeper
from app.delivery.record.shared_rows import other_keys, rows_written, yield_to_writes
from app.delivery.send.overwritten_rows import undo_replacement
from app.delivery.send.restores import undo_interrupted
from app.delivery.send.send_log import SendLog
from app.delivery.send.sending import BatchSender
from app.ingest.merged_fields import pass_on
from app.meadow.reads import MeadowRow
from app.records.codes import Code
from app.records.identity.keys import addressed_guid
from app.records.incoming import NO_ORIGIN, ValidatedRecord
from app.records.problems import BadRecord, Parent
from app.runs.recorder import RunRecorder
from app.store import Connection, entities, key_tables
from app.store.buffer import buffer
from app.store.buffer.buffer import Conclusion
from app.store.entities import Entity
from app.store.keys import guid_map, matches, wakeups
from app.store.keys.guid_map import Entry
from app.store.keys.holders import may_be_shared
from app.store.keys.key_sets import rounded_keys, skipped
from app.store.runs import progress
from app.systems import System

_CLOCK_SKEW = 5  # Seconds, between the machines of two workers.
_DONE = ("updated", "deleted", "unchanged")


class MeadowWriter(Writer):
    def __init__(self, system: System, recorder: RunRecorder, locator: Locator) -> None:
        self._system, self._recorder, self._locator = system, recorder, locator
        self._began = time.time() - _CLOCK_SKEW
        self._keepers: dict[int, Keeper] = {}
        self._column_sets: dict[int, Sequence[Columns]] = {}
        self._send_logs: dict[int, SendLog] = {}

    async def begin_run(self) -> None:
        await undo_interrupted(self._recorder, self._locator)

    async def end_run(self) -> None:
        for send_log in self._send_logs.values():
            await send_log.take_back_ahead()

    async def begin_entity(self, target: Target, repeat_prefix: str | None) -> None:
        entity, options = target.entity, target.options
        concurrency = target.finder.session.settings.concurrency
        self._send_logs[entity.id] = SendLog(self._recorder, entity.id, options.high_water_mark, concurrency)
        self._column_sets[entity.id] = target.match_column_sets
        self._keepers[entity.id] = Keeper(target, self._recorder.run_id)
        if not options.adapter.keep_records:  # A dry run's samples may be the records that are delivered now.
            await self._recorder.write(progress.remove_samples, entity.system, entity.name)
        # An earlier attempt may have left Meadow working on a request, which must end before those keys are sent.
        if guids := await self._recorder.database.read_few(guid_map.in_flight, entity.id):
            await target.finder.reader.settle(guids)
            await self._undo_replacements(target)
            await self._recorder.write(_settle, entity.id)
        if repeat_prefix and entity.mapped and options.adapter.perform_upserts and not options.request.force:
            await drop_repeats(self._recorder, target, repeat_prefix)

    def lock_guids(self, connection: Connection, target: Target) -> None:
        guid_map.lock_guids(connection, target.entity.name)

    def reserve(
        self, connection: Connection, target: Target, owners: Owners, writes: Sequence[Write], results: Sequence[Result]
    ) -> None:
        entity = target.entity
        if owners.rounded:
            adopted = {write.entry.guid for write in writes}
            given_way = [owner.key for owner in owners.rounded if owner.guid in adopted]
            _give_up_rows(connection, entity.id, given_way)
            rounded_keys.remove(connection, entity.id, given_way)
        # A write by GUID changes a row behind its key's back, so that key's next record must not be skipped.
        keys = (*(write.entry.key for write in writes), *(result.key for result in results))
        addresses = filter(None, map(addressed_guid, keys))
        addressed = (holder for guid in addresses for holder in owners.of(guid) if holder.guid == guid)
        guid_map.clear_hashes(connection, addressed)
        if writes:
            guid_map.save(connection, entity, [write.entry for write in writes], in_flight=True)
            entities.change(connection, entity.id, guid_prefix=target.finder.rule.prefix)
            if any(write.entry.is_matched for write in writes) and not entity.has_matches:
                entities.change(connection, entity.id, has_matches=True)
        if writes and self._recorder.request.takes_only_new and not target.options.hooks:  # A hook may take any time.
            unsent = {write.entry.key for write in writes if write.taken.is_buffered and not write.taken.sent}
            self._send_logs[entity.id].note_early(connection, unsent)

    def expect(self, target: Target, requests: Sequence[Sequence[Write]]) -> None:
        alone = (request[0].taken for request in requests if len(request) == 1)
        self._send_logs[target.entity.id].expect(taken.key for taken in alone if taken.is_buffered and not taken.sent)

    async def send(self, target: Target, writes: Sequence[Write], report: Report) -> None:
        sender = BatchSender(target, self._recorder.database, self._send_logs[target.entity.id], writes)
        try:
            if writes[0].taken.is_delete:
                await sender.delete()
            else:
                await sender.upsert(bulk=target.options.bulk, may_create=target.options.adapter.bulk_create)
        finally:
            self._send_logs[target.entity.id].cease_to_expect(write.entry.key for write in writes)
            report(sender.results(self._recorder.run_id))

    async def before_save(self, entity: Entity, results: Sequence[Result]) -> None:
        """Each system's keys change under its own lock, so that two systems cannot deadlock over a row they share."""
        read = self._recorder.database.read
        if not (await read(may_be_shared, entity.name) and (written := rows_written(results))):
            return
        url, systems = self._system.server_url(entity.name), self._system.systems
        own_keys = {guid: write.entry.key for guid, write in written.items()}
        for theirs, keys in (await read(other_keys, entity, own_keys)).items():
            if theirs.system in systems and systems[theirs.system].server_url(entity.name) == url:
                await self._recorder.write_in(theirs.system, yield_to_writes, theirs, keys, written)

    def save(self, connection: Connection, entity: Entity, results: Sequence[Result]) -> None:
        guid_map.save(connection, entity, [result.entry for result in results if result.entry])
        buffered = [result for result in results if result.is_final and result.taken.is_buffered]
        buffer.conclude(connection, entity.id, self._recorder.run_id, list(map(_conclusion, buffered)))
        _note_skipped(connection, entity, buffered)
        if keeper := self._keepers.get(entity.id):
            keeper.keep(connection, results)
        if writes := [result for result in results if result.is_write]:
            wakeups.tell_children(connection, entity, (result.entry for result in writes if result.entry))
            wakeups.tell(connection, dict.fromkeys(self._names_by_values(entity, writes), 0))
        if leaving := [result.key for result in results if result.gives_up_row or _undoes_match(result)]:
            _give_up_rows(connection, entity.id, leaving)
        if merged := [result for result in results if result.taken.merge and result.outcome in _DONE]:
            self._save_merges(connection, entity, [result.taken for result in merged])

    def _save_merges(self, connection: Connection, entity: Entity, records: Sequence[Taken]) -> None:
        for taken in records:
            if taken.merge and taken.origin.merged_into:
                posted = ValidatedRecord.of(taken.key, taken.text.encode(), False, taken.origin)
                pass_on(connection, self._system, entity, posted, taken.sequence, taken.merge)
            merges.adopt_children(connection, self._system, entity, taken)
        # The merge of a key with itself stands for one that was made before.
        new = [taken.merge for taken in records if taken.merge and taken.merge.old != taken.merge.new]
        if any(merge.takes_row for merge in new):  # The row may have been adopted just now.
            entities.change(connection, entity.id, guid_prefix=self._system.guid_rule(entity.name).prefix)
        has_history = self._system.options_for(entity.name).history_days > 0
        merges.apply(connection, entity, self._recorder.claim, new, has_history=has_history)

    async def after_save(self, results: Sequence[Result]) -> None:
        if len(self._system.systems) == 1:
            return
        named = {result.problem.parent for result in results if result.problem and result.problem.parent}
        named.update(parent for result in results if result.record for parent in result.record.linked.links.values())
        for name in self._system.systems.keys() - {self._system.name}:
            # Under that system's lock, either its parent is committed and we see it, or it comes later and sees us.
            theirs = [parent for parent in named if parent.system == name or addressed_guid(parent.key) is not None]
            if theirs:
                await self._recorder.write_in(name, parents.tell_again, theirs, self._began)

    async def _undo_replacements(self, target: Target) -> None:
        """Put back the deleted rows that interrupted writes replaced, while the entries still have the old IDs."""
        reader = target.finder.reader
        guids = await self._recorder.database.read(guid_map.ids_in_flight, target.entity.id)
        for row in (await reader.by_ids(guids)).values():
            if row.guid != guids[row.id]:
                with suppress(BadRecord):  # Meadow does not let us, so the key keeps the new row.
                    await undo_replacement(reader, row.id, guids[row.id])

    def _names_by_values(self, entity: Entity, writes: Sequence[Result]) -> Iterator[Parent]:
        if column_sets := self._column_sets.get(entity.id):
            for record in (result.record for result in writes if result.record):
                yield from names_by_values(entity.name, column_sets, record.values)


def _undoes_match(result: Result) -> bool:
    return bool(result.record and result.taken.reverted and result.taken.reverted.unmatches)


def _give_up_rows(connection: Connection, entity_id: int, keys: Sequence[str]) -> None:
    """The keys leave the map. Their versions stay, or an old post would pass for a new one."""
    key_tables.forget(connection, entity_id, keys, keep_versions=True)


def _settle(connection: Connection, entity_id: int) -> None:
    """A match counts once it is written. Until then, a corrected record or setting may lead to another row."""
    if unsent := matches.never_sent(connection, entity_id):
        _give_up_rows(connection, entity_id, unsent)
    guid_map.settle(connection, entity_id)


def _note_skipped(connection: Connection, entity: Entity, results: Sequence[Result]) -> None:
    if results and skipped.has_any(connection, entity.id):
        taken_up = (result.key for result in results if result.is_write or result.outcome == "unchanged")
        skipped.remove(connection, entity.id, taken_up)
    skipped.add(connection, entity.id, (result.key for result in results if result.outcome == "skipped"))


def _conclusion(result: Result) -> Conclusion:
    stays = result.outcome if result.outcome == "waiting" or result.outcome == "failed" else None
    problem = result.problem
    if problem and result.other_faults:
        others = (f"Also: {other.detail}" for other in result.other_faults)
        problem = replace(problem, detail=" ".join([problem.detail, *others]))
    if not (stays and problem):
        return Conclusion(result.key, result.taken.sequence, None, None)
    # Consent outlasts its run, and so does the guard's doubt, which the next run's own count might not raise.
    origin = replace_fields(result.taken.origin, allowed=result.taken.allowed)
    if problem.code == Code.DELETES_HELD and not origin.doubts:
        origin = origin.with_warnings([replace(problem, how_to_allow=None)])
    return Conclusion(result.key, result.taken.sequence, stays, problem, None if origin == NO_ORIGIN else origin)


async def correct_map(recorder: RunRecorder, entity: Entity, found: list[tuple[Entry, MeadowRow | None]]) -> None:
    """Without this, a lost parent that is posted again would be skipped as unchanged."""
    compared = ((entry, after_lookup(entry, row)) for entry, row in found if not entry.restoring)
    if stale := [(old, new) for old, new in compared if old != new]:
        await recorder.write_in(entity.system, parents.correct, entity, stale)
