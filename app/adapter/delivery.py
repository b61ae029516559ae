"""A run's passes over its entities: each in order, and then the records that had to wait for a parent."""

from collections.abc import AsyncIterator, Callable, Collection, Mapping
from dataclasses import dataclass, field

from app.adapter.adapter_set import AdapterSet
from app.adapter.courier import Courier, Orders
from app.adapter.deferred import Stage
from app.adapter.intake import key_fields_changed
from app.adapter.items import Item
from app.adapter.journal import Journal
from app.adapter.links import Links
from app.adapter.planning import plan, states_taken
from app.adapter.restores import undo_interrupted
from app.adapter.shift import Shift
from app.records.batches import batches, counted_batches
from app.records.guids import guid_prefix
from app.records.jsonio import Record, encode
from app.records.options import MarshalHook
from app.records.problems import BadRecord, Problem, quoted
from app.store import buffer, progress
from app.store.buffer import PAGE_BYTES, Buffered
from app.store.entities import Entity
from app.store.progress import EntityProgress

_PAGE = 1000
_SAMPLES = 5
_SAMPLE_BYTES = 10_000


@dataclass(frozen=True)
class Overrides:
    """What a program that calls an adapter itself can ask for, beyond a run's request."""

    hook: MarshalHook | None = None
    keys: Collection[str] | None = None
    bulk: bool | None = None
    on_rehearsed: Callable[[Item, Record], None] | None = None
    edits: Mapping[str, MarshalHook] = field(default_factory=dict)


class Delivery:
    def __init__(self, adapter_set: AdapterSet, journal: Journal, overrides: Overrides) -> None:
        self._set, self._journal, self._overrides = adapter_set, journal, overrides
        self._shift = Shift(journal, Links(adapter_set, journal.lifeline, journal), set(), set())
        self._couriers: dict[str, Courier] = {}
        self._samples: dict[str, list[Record]] = {}

    async def run(self) -> None:
        journal = self._journal
        steps = await journal.write(plan, self._set, journal.claim, self._overrides.keys)
        self._shift.parents.update(*(entity.parents for entity, _ in steps))
        self._shift.upcoming.update(entity.name for entity, _ in steps)
        try:
            try:
                if not journal.claim.request.dry_run:
                    await undo_interrupted(journal, self._shift.links)
                for entity, step in steps:
                    await self._first_pass(entity, step)
                    self._shift.upcoming.remove(entity.name)
                await self._later_passes()
            except Exception as error:
                journal.lifeline.cut(error)
            for courier in self._couriers.values():
                await courier.drain()
        finally:
            for courier in self._couriers.values():
                courier.abandon()
            await journal.flush()
        await journal.lifeline.check()
        for name, samples in self._samples.items():
            await journal.write(progress.set_samples, journal.claim.run_id, name, samples)
        await journal.write(progress.complete, journal.claim.run_id)

    async def _first_pass(self, entity: Entity, step: EntityProgress) -> None:
        await self._journal.write(progress.start, self._journal.claim.run_id, entity.name)
        try:
            courier = self._couriers[entity.name] = await self._courier(entity, step)
        except BadRecord as unusable:
            await self._fail_all(entity, step, unusable.problem)
            return
        await courier.settle()
        await courier.skip_repeats(step.horizon)
        async for rows in self._pages(entity, step, courier):
            await courier.deliver(
                [row for row in rows if not self._shift.deferred.holds((entity.name, row.key))], Stage.FIRST
            )

    async def _later_passes(self) -> None:
        deferred = self._shift.deferred
        for stage, nodes in deferred.rounds():
            for name, courier in self._couriers.items():
                wanted = [
                    node
                    for node in nodes
                    if node[0] == name and (stage is not Stage.PATCH or node[1] in courier.patchable)
                ]
                for page in batches(wanted, _PAGE, PAGE_BYTES, deferred.sizes.__getitem__):
                    rows = await self._set.database.read(buffer.fetch, courier.entity.id, [key for _, key in page])
                    await courier.deliver(rows, stage)
                await courier.drain()

    async def _courier(self, entity: Entity, step: EntityProgress) -> Courier:
        options = self._set.options_for(entity.name)
        key_fields, prefix = sorted(options.key_fields), guid_prefix(entity.name, options)
        if entity.key_fields != key_fields:
            raise BadRecord("identity_changed", key_fields_changed(entity, key_fields))
        if entity.guid_prefix not in (None, prefix):
            detail = (
                f"The GUID prefix of {entity.name} changed from {quoted(entity.guid_prefix)} to "
                f"{quoted(prefix)}, which would duplicate the rows delivered so far. "
                "Restore the setting, or have an admin forget this entity's GUID map."
            )
            raise BadRecord("identity_changed", detail)
        locator = await self._shift.links.locator(entity.system, entity.name)
        asked = self._overrides
        bulk = step.counts.total > options.record_threshold_for_bulk_upsert if asked.bulk is None else asked.bulk

        def sample(_item: Item, payload: Record) -> None:
            samples = self._samples.setdefault(entity.name, [])
            if len(samples) < _SAMPLES and len(encode(payload)) <= _SAMPLE_BYTES:
                samples.append(payload)

        budget = None if step.delete_budget is None else step.delete_budget - step.counts.deleted
        orders = Orders(
            options,
            asked.hook or options.marshal_hook,
            asked.edits,
            bulk,
            step.horizon,
            budget,
            asked.on_rehearsed or sample,
        )
        return Courier(self._shift, entity, locator, orders)

    async def _fail_all(self, entity: Entity, step: EntityProgress, problem: Problem) -> None:
        async for rows in self._pages(entity, step, None):
            items = [Item(row.key, version=row.version, outcome="failed", problem=problem) for row in rows]
            self._journal.note(entity, items)
            await self._journal.flush()
            await self._journal.lifeline.check()

    async def _pages(
        self, entity: Entity, step: EntityProgress, courier: Courier | None
    ) -> AsyncIterator[list[Buffered]]:
        database, claim = self._set.database, self._journal.claim
        in_flight = self._set.options_for(entity.name).bulk_upsert_batch_size * self._set.servers.settings.concurrency
        size = min(max(_PAGE, in_flight), 10 * _PAGE)
        if self._overrides.keys is not None:
            for keys in counted_batches(self._overrides.keys, size):
                yield await database.read(buffer.fetch, entity.id, keys)
        for state in states_taken(claim.request):
            after = 0
            while self._overrides.keys is None and (
                rows := await database.read(buffer.page, entity.id, state, after, size, step.horizon, claim.run_id)
            ):
                after = rows[-1].position
                yield rows
            if courier:  # A record that is posted again while in flight changes state, and must not be taken twice.
                await courier.drain()
