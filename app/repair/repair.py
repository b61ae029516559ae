"""A reconcile with `repair`: each row that differs is sent again from what we keep."""

from collections.abc import Set
from functools import partial

import msgspec

from app.delivery.links import parents
from app.delivery.links.deferral import Pass
from app.delivery.loader import EntityLoader
from app.delivery.model.options import Overrides
from app.delivery.model.values import Marshaled, Result, rewrite
from app.delivery.ordering import parents_first
from app.delivery.prepare.delete_guard import delete_budget
from app.delivery.prepare.marshal import hash_of
from app.delivery.run import Delivery
from app.errors import RunFailure
from app.records.codes import Code
from app.records.identity.keys import addressed_guid
from app.records.problems import BadRecord, Parent, Problem, quoted
from app.repair.drift import Comparison, as_mended, named
from app.repair.stray_rows import DONE, name_stray_rows
from app.repair.survey import Survey
from app.runs.planning import plan_entities
from app.runs.recorder import RunRecorder
from app.store import Connection
from app.store.buffer import buffer
from app.store.entities import Entity
from app.store.keys import guid_map, kept
from app.store.runs.progress import Counts, EntityProgress
from app.store.runs.runs import RunRequest
from app.systems import System


async def repair(system: System, recorder: RunRecorder) -> None:
    plan = await recorder.write(plan_entities, recorder.claim, partial(_steps, system, recorder.request))
    delivery = Delivery(system, recorder, plan, Overrides())

    async def work() -> None:
        await delivery.surveyor.begin()
        covered = [
            (entity, step) for entity, step in plan if recorder.request.covers(entity.name) and step.cursor != DONE
        ]
        for position, (entity, step) in enumerate(covered):
            try:
                loader = await delivery.loader(entity, step)
            except BadRecord as unusable:
                raise RunFailure(unusable.problem.detail) from None
            await loader.begin(drop_repeats=False)
            if entity.pending:  # A repair delivers the pending records of rows that differ.
                await delivery.surveyor.survey(entity.id)
            await _EntityRepair(delivery, loader, {later.id for later, _ in covered[position:]}).run(step.cursor)
            await name_stray_rows(system, recorder, entity, loader.target.finder)

    await delivery.run(work)


def mending(comparison: Comparison, returning: Set[Parent], url: str, run_id: str) -> Marshaled | Result:
    """Make the write that mends the row, or say why there is none. `returning` parents are yet to be repaired."""
    seen, is_delete = comparison.seen, comparison.seen.should_be_deleted
    warnings = list(map(as_mended, comparison.problems))
    has_hash = comparison.has_record and not is_delete and not addressed_guid(seen.key)
    write = rewrite(
        seen,
        comparison.wanted,
        comparison.kept.links if comparison.kept else {},
        run_id=run_id,
        is_delete=is_delete,
        values_hash=hash_of(url, comparison.wanted) if has_hash else None,
        warnings=warnings,
    )
    if duplicate := next((found for found in comparison.problems if found.code == Code.DUPLICATE_GUID), None):
        return write.taken.result("failed", duplicate)
    was_interrupted = seen.is_unconfirmed and (comparison.kept or is_delete)
    if seen.drift is None and not was_interrupted:
        return Result(write.taken, "unchanged", None, warnings)
    needs_record = seen.drift == "row_gone" or any(found.code == Code.ROW_EDITED for found in comparison.problems)
    if needs_record and not comparison.has_record:
        what = "is gone from Meadow" if seen.drift == "row_gone" else "has changed since its delivery"
        detail = f"The row {quoted(seen.guid)} {what}, and its record is not kept. Post the record again."
        return write.taken.result("failed", Problem(Code.NOT_KEPT, detail))
    for column, parent in () if is_delete else comparison.missing_parents.items():
        if parent not in returning:
            detail = f"Its parent, {named(parent)} of system {parent.system}, is gone from Meadow, and this run cannot"
            remedy = "bring it back. Post or repair that first."
            return write.taken.result("failed", Problem(Code.LINK_BROKEN, f"{detail} {remedy}", column, parent=parent))
    return write


class _EntityRepair:
    """`unfinished` are the IDs of this entity and of those after it."""

    def __init__(self, delivery: Delivery, loader: EntityLoader, unfinished: Set[int]) -> None:
        self._recorder, self._results = delivery.recorder, delivery.state.results
        self._loader, self._entity, self._unfinished = loader, loader.target.entity, unfinished
        self._survey = Survey(delivery.system, self._entity, loader.target.finder, delivery.state.resolver)

    async def run(self, cursor: str | None) -> None:
        url, run_id = self._loader.target.finder.session.url, self._recorder.run_id
        async for keys in self._survey.pages(cursor):
            page = await self._compare(keys)
            drifted = [comparison.entry.key for comparison in page if comparison.seen.drift]
            if newer := await self._deliver_newer(drifted):
                # A dry run's delivery has changed nothing, so a second look could only count those keys twice.
                again = [] if self._recorder.request.dry_run else await self._compare(list(newer))
                page = [comparison for comparison in page if comparison.entry.key not in newer] + again
            returning = await self._recorder.database.read(self._returning, page)
            decided = [mending(comparison, returning, url, run_id) for comparison in page]
            results = await self._loader.rewrite([decision for decision in decided if isinstance(decision, Marshaled)])
            results += (decision for decision in decided if isinstance(decision, Result))
            await self._results.save_page(self._entity, [_counted_once(result, newer) for result in results], keys[-1])

    async def _compare(self, keys: list[str]) -> list[Comparison]:
        page = await self._survey.compare(keys)
        corrections = [
            (comparison.entry, comparison.seen) for comparison in page if comparison.seen != comparison.entry
        ]
        if corrections and not self._recorder.request.dry_run:
            await self._recorder.write(parents.correct, self._entity, corrections)
        return page

    async def _deliver_newer(self, keys: list[str]) -> set[str]:
        """A pending record goes first, so that its row never gets the older values in between."""
        last, read = self._loader.target.options.high_water_mark, self._recorder.database.read
        heads = await read(buffer.heads, self._entity.id, keys) if keys else {}
        pending = [head for head in heads.values() if head.state == "pending" and head.sequence <= last]
        for batch in buffer.in_pages(pending):
            await self._loader.load(await read(buffer.fetch, self._entity.id, batch), Pass.DEFERRED)
        await self._loader.drain()
        return {head.key for head in pending}

    def _returning(self, connection: Connection, page: list[Comparison]) -> set[Parent]:
        missing = {parent for comparison in page for parent in comparison.missing_parents.values()}
        return {
            parent
            for parent, (entity, entry) in parents.mapped_parents(connection, missing).items()
            if entity.id in self._unfinished and kept.has_record(connection, entity.id, entry.key)
        }


def _counted_once(result: Result, counted: Set[str]) -> Result:
    if result.key not in counted:
        return result
    return msgspec.structs.replace(result, taken=msgspec.structs.replace(result.taken, is_counted=False))


def _steps(system: System, request: RunRequest, connection: Connection, asked: list[Entity]) -> list[EntityProgress]:
    return [
        EntityProgress(
            entity.name,
            Counts(total=guid_map.count(connection, entity.id)),
            entity.last_sequence,
            delete_budget(connection, entity, system.options_for(entity.name), request),
        )
        for entity in parents_first([entity for entity in asked if entity.guid_prefix is not None])
    ]
