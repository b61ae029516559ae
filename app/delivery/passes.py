"""A run of kind `integrate`: a pass over each entity's buffer, and then over the records that were deferred."""

import time
from collections.abc import AsyncIterator, Awaitable, Callable, Set
from functools import partial

from app.delivery.links.deferral import Pass
from app.delivery.loader import EntityLoader
from app.delivery.merging import Merger
from app.delivery.model.options import Overrides
from app.delivery.planning import cause_taken, delivery_steps
from app.delivery.prepare.take import as_taken
from app.delivery.run import Delivery
from app.meadow.errors import MeadowFailure
from app.records.batches import PAGE_BYTES, batches, counted_batches
from app.records.fields import plain_name
from app.records.problems import BadRecord, Problem
from app.runs.planning import plan_entities
from app.runs.recorder import RunRecorder
from app.store.buffer import buffer, holds
from app.store.buffer.buffer import Buffered, Condition
from app.store.entities import Entity
from app.store.runs.progress import EntityProgress
from app.store.tables import IS_MERGE
from app.systems import System

_PAGE = 1000
_PAGE_WHILE_PASSED = 100
_PASSING_SECONDS = 30
_FEW = 10  # The stages find the repeats among so few records sooner than a transaction of their own would.


async def integrate(system: System, recorder: RunRecorder, overrides: Overrides | None = None) -> None:
    overrides = overrides or Overrides()
    plan = await recorder.write(plan_entities, recorder.claim, partial(delivery_steps, system, recorder, overrides))
    delivery = Delivery(system, recorder, plan, overrides, upcoming=(entity.name for entity, _ in plan))
    await delivery.run(_Passes(delivery).run)


class _Passes:
    def __init__(self, delivery: Delivery) -> None:
        self._delivery, self._state = delivery, delivery.state
        self._system, self._recorder, self._overrides = delivery.system, delivery.recorder, delivery.overrides
        self._loaders: dict[str, EntityLoader] = {}
        self._passed_at = self._recorder.passed_at

    async def run(self) -> None:
        """An entity that cannot be read fails the run, but only after those that do not depend on it have gone."""
        failures, held_up = list[MeadowFailure](), set[str]()
        await self._delivery.surveyor.begin()
        for entity, step in self._delivery.plan:
            if failures and (entity.parents & held_up or not await self._delivery.can_read(entity)):
                held_up.add(plain_name(entity.name))
            elif step.counts.remaining or step.started_at:  # Otherwise it has only records that go on waiting.
                try:
                    await self._first_pass(entity, step)
                except MeadowFailure as failure:
                    if loader := self._loaders.pop(entity.name, None):
                        await loader.drain()
                    await self._recorder.cancellation.check()
                    failures.append(failure)
                    held_up.add(plain_name(entity.name))
            self._state.missing_parents.upcoming.remove(entity.name)
        try:
            await self._later_passes(but_for=held_up)
        except MeadowFailure as failure:
            failures.append(failure)
        names = [entity.name for entity, _ in self._delivery.plan if plain_name(entity.name) in held_up]
        if 0 < len(names) < len(self._delivery.plan):
            raise MeadowFailure(f"{failures[0]} This holds up {', '.join(names)}.")
        if failures:
            raise failures[0]

    async def _first_pass(self, entity: Entity, step: EntityProgress) -> None:
        try:
            loader = self._loaders[entity.name] = await self._delivery.loader(entity, step)
        except BadRecord as unusable:
            await self._fail_all(entity, step, unusable.problem)
            return
        await loader.begin(drop_repeats=step.counts.remaining > _FEW)
        await self._change_keys(loader, step)
        # A program's own keys have been through a dry run of the whole buffer.
        if self._overrides.keys is None or self._overrides.is_passing:
            await self._delivery.surveyor.survey(entity.id)
        deferred = self._state.missing_parents.deferred
        async for page in self._pages(entity, step, loader.drain):
            await loader.load([record for record in page if not deferred.holds((entity.name, record.key))], Pass.FIRST)

    async def _change_keys(self, loader: EntityLoader, step: EntityProgress) -> None:
        entity, merger = loader.target.entity, Merger(self._state, loader)
        if entity.has_aliases:
            async for page in self._pages(entity, step, loader.drain, IS_MERGE):
                await merger.merge([record for record in page if record.is_merge])
        may_take_over = bool(loader.target.rules.columns and entity.mapped)
        if may_take_over and await self._system.database.read(holds.has_left_out, entity.id):
            async for page in self._pages(entity, step, loader.drain, holds.IS_NEW):
                await merger.take_over(page)

    async def _later_passes(self, but_for: Set[str]) -> None:
        deferred = self._state.missing_parents.deferred
        for this_pass, nodes in deferred.rounds():
            for name, loader in self._loaders.items():
                ours = [node for node in nodes if node[0] == name and not loader.target.entity.parents & but_for]
                if this_pass is Pass.PATCH:
                    ours = [node for node in ours if node[1] in loader.awaiting_patch]
                for batch in batches(ours, _PAGE, PAGE_BYTES, deferred.sizes.__getitem__):
                    keys = [key for _, key in batch]
                    page = await self._system.database.read(buffer.fetch, loader.target.entity.id, keys)
                    await loader.load(page, this_pass)
                await loader.drain()

    async def _fail_all(self, entity: Entity, step: EntityProgress, problem: Problem) -> None:
        results = self._state.results
        async for page in self._pages(entity, step, results.flush):
            results.add(entity, [as_taken(record).result("failed", problem) for record in page])
            await results.flush()
            await self._recorder.cancellation.check()

    async def _pages(
        self, entity: Entity, step: EntityProgress, drain: Callable[[], Awaitable[None]], *conditions: Condition
    ) -> AsyncIterator[list[Buffered]]:
        read, run_id, last = self._system.database.read, self._recorder.run_id, step.high_water_mark
        batch_size = self._system.options_for(entity.name).bulk_upsert_batch_size
        size = min(max(_PAGE, batch_size * self._system.servers.settings.concurrency), 10 * _PAGE)
        if self._overrides.keys is not None:
            for keys in counted_batches(self._overrides.keys[entity.name], size):
                yield await read(buffer.fetch, entity.id, keys, *conditions)
            await drain()
            return
        for state in self._recorder.request.states:
            taken = cause_taken(self._recorder.request, state)
            after, cause = 0, [part for _, part in buffer.parts(entity.id, taken)] if taken else []
            while after < last:
                most = _PAGE_WHILE_PASSED if await self._let_pass(drain) else size
                page = await read(buffer.page, entity.id, state, after, most, last, run_id, [*cause, *conditions])
                if not page:
                    break
                after = page[-1].position
                yield page
            await drain()  # A record that is posted again while in flight changes state, and must not be taken twice.

    async def _let_pass(self, drain: Callable[[], Awaitable[None]]) -> bool:
        """Tell whether small posts have been coming, which should then find the end of a page soon."""
        await self._recorder.let_pass(drain)
        if self._passed_at != self._recorder.passed_at:  # Some parent may have come or gone.
            self._passed_at = self._recorder.passed_at
            self._state.resolver.forget()
        return time.monotonic() < self._passed_at + _PASSING_SECONDS
