"""One entity in one run. `EntityLoader._load` is the way of a page of records, stage by stage."""

from dataclasses import dataclass
from functools import partial

from msgspec.structs import replace

from app.delivery.identify.identifier import Identifier
from app.delivery.identify.matching import RowMatcher
from app.delivery.identify.unchanged import skip_unchanged
from app.delivery.links.deferral import Pass
from app.delivery.links.missing_parents import MissingParentPolicy
from app.delivery.links.references import ReferenceResolver
from app.delivery.links.unchanged_links import with_unchanged_links
from app.delivery.locate.locator import Locator
from app.delivery.model import remembering
from app.delivery.model.options import Target
from app.delivery.model.values import Marshaled, Result, Write
from app.delivery.model.writer import Report, Writer
from app.delivery.ordering import in_turns
from app.delivery.prepare.marshal import PageMarshaler
from app.delivery.prepare.take import hold_doubtful, take
from app.delivery.record.keeping import without_content
from app.delivery.record.results import ResultLog
from app.delivery.send.request_queue import RequestQueue, spread_batch_size
from app.delivery.threads import in_thread
from app.meadow.reads import MeadowRow
from app.records.batches import batches
from app.runs.recorder import RunRecorder
from app.store.buffer.buffer import Buffered
from app.systems import System


@dataclass(frozen=True)
class DeliveryState:
    system: System
    recorder: RunRecorder
    locator: Locator
    resolver: ReferenceResolver
    missing_parents: MissingParentPolicy
    writer: Writer
    results: ResultLog


class EntityLoader:
    def __init__(self, run: DeliveryState, target: Target) -> None:
        finder, options = target.finder, target.options
        self.target = target
        self.awaiting_patch: set[str] = set()
        self._run = run
        self._marshaler = PageMarshaler(finder, options.adapter, target.rules, options.hooks, target.match_column_sets)
        self._matcher = RowMatcher(run.system, target, run.locator)
        self._identifier = Identifier(run.recorder, run.writer, target, self._matcher, run.resolver, self.drain)
        self._requests = RequestQueue(finder.session.settings.concurrency, run.recorder.cancellation)

    async def begin(self, *, drop_repeats: bool) -> None:
        await self._run.writer.begin_entity(self.target, self._marshaler.repeat_prefix if drop_repeats else None)

    async def load(self, page: list[Buffered], this_pass: Pass) -> None:
        """It may return while the page's requests are in flight."""
        is_own_parent = self.target.entity.is_own_parent
        page = [record for record in page if not (record.is_merge or record.key in self.target.merged)]
        turns = in_turns(page, self.target.finder.rule, deletes_first=is_own_parent)
        for turn in turns.groups:
            if is_own_parent or turns.are_exclusive:  # A parent, or another write to the same row, may be in flight.
                await self.drain()
            await self._load(turn, this_pass)
        if turns.are_exclusive:
            await self.drain()

    async def rewrite(self, records: list[Marshaled]) -> list[Result]:
        """The confirmed writes are recorded when it returns. All other results are the caller's to record."""
        options = self.target.options.adapter
        allowed, ended = list[Marshaled](), list[Result]()
        for record in records:
            may_write = options.perform_deletes if record.taken.is_delete else options.perform_upserts
            if may_write:
                allowed.append(record)
            else:
                ended.append(record.taken.result("skipped"))

        def report(results: list[Result]) -> None:
            self._report([result for result in results if result.is_write])
            ended.extend(result for result in results if not result.is_write)

        async for identified in self._identifier.rounds(allowed):
            ended.extend(identified.results)
            await self._send(identified.writes, report)
        await self.drain()
        await self._run.recorder.cancellation.check()
        return ended

    async def matched_rows(self, page: list[Buffered]) -> dict[str, MeadowRow]:
        """Find the rows that these records match by their values, and record nothing."""
        taken, _ = await self._run.recorder.database.read(take, self._run.system, self.target, page)
        drafted, _ = await in_thread(self._marshaler.draft, taken)
        marshaled, _ = await self._marshaler.finish((await self._run.resolver.resolve(drafted))[0])
        records = await in_thread(self._marshaler.with_blanks, hold_doubtful(self.target, marshaled)[0])
        found = await self._matcher.find(records, self._matcher.start(records), ())
        pairs = zip(records, found, strict=True)
        return {record.taken.key: match.row for record, match in pairs if match.row and match.is_by_values}

    async def drain(self) -> None:
        await self._requests.drain()
        await self._run.results.flush()

    def abandon(self) -> None:
        self._requests.abandon()

    async def _load(self, page: list[Buffered], this_pass: Pass) -> None:
        run, target = self._run, self.target
        await run.results.make_room()
        await run.recorder.cancellation.check()
        read = run.recorder.database.read_few if len(page) == 1 else run.recorder.database.read
        taken, not_taken = await read(take, run.system, target, page)
        drafted, invalid = await in_thread(self._marshaler.draft, taken)
        resolved, badly_linked = await run.resolver.resolve(drafted)
        resolved = await with_unchanged_links(resolved, target.entity.id, run.recorder.database, run.resolver)
        linked, without_parent = run.missing_parents.apply(target, resolved, this_pass)
        marshaled, refused_by_hook = await self._marshaler.finish(linked)
        changed, unchanged = (marshaled, []) if target.options.sends_unchanged else skip_unchanged(marshaled)
        sound, held = hold_doubtful(target, changed)
        sound = await in_thread(self._marshaler.with_blanks, sound)
        ended = not_taken + invalid + badly_linked + without_parent + refused_by_hook + unchanged + held
        async for identified in self._identifier.rounds(sound, self._defer if this_pass is Pass.FIRST else None):
            writes, refused_with_guid = await self._show_hooks_final_guids(identified.writes)
            ended += identified.results + refused_with_guid
            self.record(sorted(ended, key=lambda result: result.taken.position))
            await self._send(writes, self._report)
            ended = []

    def _defer(self, record: Marshaled) -> None:
        self._run.missing_parents.defer(self.target, record.linked)

    async def _show_hooks_final_guids(self, writes: list[Write]) -> tuple[list[Write], list[Result]]:
        """A hook may build on the GUID, so it runs again for a record that got another one than it was shown."""
        misled = {write.entry.key: write for write in writes if write.record.hook_guid not in (None, write.entry.guid)}
        if not misled:
            return writes, []
        guids = {key: write.entry.guid for key, write in misled.items()}
        marshaled, failed = await self._marshaler.finish([write.record.linked for write in misled.values()], guids)
        again = {record.taken.key: record.within(misled[record.taken.key].writable) for record in marshaled}
        passed = (write for write in writes if write.entry.key in again or write.entry.key not in misled)
        return [replace(write, record=again.get(write.entry.key, write.record)) for write in passed], [
            replace(result, entry=remembering.after_failure(misled[result.key].entry, misled[result.key].location.row))
            for result in failed
        ]

    async def _send(self, writes: list[Write], report: Report) -> None:
        target, most_bytes = self.target, self.target.finder.session.traits.body_bytes
        upserts = [write for write in writes if not write.taken.is_delete]
        size = spread_batch_size(len(upserts), target.options.batch_size, target.finder.session.settings.concurrency)
        requests = [
            *batches(upserts, size, most_bytes, lambda write: write.taken.size),
            *([write] for write in writes if write.taken.is_delete),
        ]
        self._run.writer.expect(target, requests)
        await self._requests.add_page([partial(self._run.writer.send, target, request, report) for request in requests])

    def _report(self, results: list[Result]) -> None:
        self.awaiting_patch.update(result.key for result in results if result.awaits_patch)
        if self.target.is_parent:
            self._run.resolver.learn(self.target.entity.name, results)
        self.record(results)

    def record(self, results: list[Result]) -> None:
        keeps_content, results = self.target.options.adapter.keep_records, [result.with_origin() for result in results]
        self._run.results.add(self.target.entity, results if keeps_content else list(map(without_content, results)))
