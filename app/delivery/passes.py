"""A run of kind `integrate`: a pass over each entity's buffer, and then over the records that were deferred."""

from collections.abc import AsyncIterator, Awaitable, Callable
from functools import partial

from app.delivery.deferral import Pass
from app.delivery.dry_run import DryRunWriter
from app.delivery.finders import RowFinders
from app.delivery.loader import DeliveryState, EntityLoader
from app.delivery.meadow_writer import MeadowWriter
from app.delivery.missing_parents import MissingParentPolicy
from app.delivery.options import LoadOptions, Overrides, Target
from app.delivery.planning import delivery_steps, states_taken
from app.delivery.references import ReferenceResolver
from app.delivery.results import ResultLog
from app.delivery.take import as_taken
from app.delivery.writer import Writer
from app.ingest.identity import identity_change
from app.records.batches import batches, counted_batches
from app.records.fields import plain_name
from app.records.problems import BadRecord, Problem
from app.runs.planning import Plan, plan_entities
from app.runs.recorder import RunRecorder
from app.store import buffer, progress
from app.store.buffer import PAGE_BYTES, Buffered
from app.store.entities import Entity
from app.store.progress import EntityProgress
from app.systems import System

_PAGE = 1000


async def integrate(system: System, recorder: RunRecorder, overrides: Overrides | None = None) -> None:
    overrides = overrides or Overrides()
    steps = partial(delivery_steps, system, recorder.request, overrides.keys)
    plan = await recorder.write(plan_entities, recorder.claim, steps)
    await _Delivery(system, recorder, overrides, plan).run()


class _Delivery:
    def __init__(self, system: System, recorder: RunRecorder, overrides: Overrides, plan: Plan) -> None:
        self._system, self._recorder, self._overrides, self._plan = system, recorder, overrides, plan
        self._finders = RowFinders(system, recorder.cancellation)
        self._loaders: dict[str, EntityLoader] = {}
        writer: Writer
        if recorder.request.dry_run:
            resolver = ReferenceResolver(system, self._finders)
            writer = DryRunWriter(recorder, resolver, overrides.on_payload)
        else:
            writer = real = MeadowWriter(recorder, self._finders)
            resolver = ReferenceResolver(system, self._finders, real.correct)
        missing_parents = MissingParentPolicy(system.name, (entity.name for entity, _ in plan))
        self._state = DeliveryState(recorder, resolver, missing_parents, writer, ResultLog(recorder, writer))

    async def run(self) -> None:
        try:
            try:
                await self._state.writer.begin_run()
                for entity, step in self._plan:
                    await self._first_pass(entity, step)
                    self._state.missing_parents.upcoming.remove(entity.name)
                await self._later_passes()
            except Exception as error:  # The requests in flight still finish, and are recorded.
                self._recorder.cancellation.cancel(error)
            for loader in self._loaders.values():
                await loader.drain()
        finally:
            for loader in self._loaders.values():
                loader.abandon()
            await self._state.results.flush()
        await self._recorder.cancellation.check()

    async def _first_pass(self, entity: Entity, step: EntityProgress) -> None:
        await self._recorder.write(progress.start, self._recorder.run_id, entity.name)
        try:
            loader = self._loaders[entity.name] = EntityLoader(self._state, await self._target(entity, step))
        except BadRecord as unusable:
            await self._fail_all(entity, step, unusable.problem)
            return
        await loader.begin()
        deferred = self._state.missing_parents.deferred
        async for page in self._pages(entity, step, loader.drain):
            await loader.load([one for one in page if not deferred.holds((entity.name, one.key))], Pass.FIRST)

    async def _later_passes(self) -> None:
        deferred = self._state.missing_parents.deferred
        for this_pass, nodes in deferred.rounds():
            for name, loader in self._loaders.items():
                ours = [node for node in nodes if node[0] == name]
                if this_pass is Pass.PATCH:
                    ours = [node for node in ours if node[1] in loader.awaiting_patch]
                for some in batches(ours, _PAGE, PAGE_BYTES, deferred.sizes.__getitem__):
                    keys = [key for _, key in some]
                    page = await self._system.database.read(buffer.fetch, loader.target.entity.id, keys)
                    await loader.load(page, this_pass)
                await loader.drain()

    async def _target(self, entity: Entity, step: EntityProgress) -> Target:
        options = self._system.options_for(entity.name)
        if change := identity_change(entity, options):
            raise BadRecord("identity_changed", change)
        return Target(
            entity,
            await self._finders.of(entity.system, entity.name),
            LoadOptions.of(options, self._recorder.request, step, self._overrides),
            is_parent=any(plain_name(entity.name) in other.parents for other, _ in self._plan),
        )

    async def _fail_all(self, entity: Entity, step: EntityProgress, problem: Problem) -> None:
        results = self._state.results
        async for page in self._pages(entity, step, results.flush):
            results.add(entity, [as_taken(record).result("failed", problem) for record in page])
            await results.flush()
            await self._recorder.cancellation.check()

    async def _pages(
        self, entity: Entity, step: EntityProgress, drain: Callable[[], Awaitable[None]]
    ) -> AsyncIterator[list[Buffered]]:
        read, run_id, last = self._system.database.read, self._recorder.run_id, step.high_water_mark
        batch_size = self._system.options_for(entity.name).bulk_upsert_batch_size
        size = min(max(_PAGE, batch_size * self._system.servers.settings.concurrency), 10 * _PAGE)
        if self._overrides.keys is not None:
            for keys in counted_batches(self._overrides.keys, size):
                yield await read(buffer.fetch, entity.id, keys)
            await drain()
            return
        for state in states_taken(self._recorder.request):
            after = 0
            while page := await read(buffer.page, entity.id, state, after, size, last, run_id):
                after = page[-1].position
                yield page
            await drain()  # A record that is posted again while in flight changes state, and must not be taken twice.
