"""A run of kind `revert`. Meadow and all that we keep become as if another run's records had never been posted.

What something later builds on stays, and is named.
"""

from collections import defaultdict
from collections.abc import Iterable, Sequence
from functools import partial

from app.delivery.loader import EntityLoader
from app.delivery.model.options import Overrides
from app.delivery.model.values import Marshaled, Result, rewrite
from app.delivery.ordering import parents_first
from app.delivery.prepare.delete_guard import delete_share
from app.delivery.run import Delivery
from app.delivery.threads import in_thread
from app.errors import RunFailure
from app.meadow.reads import TableReader
from app.records.codes import Code
from app.records.identity.keys import addressed_guid
from app.records.problems import BadRecord, Problem, quoted
from app.repair.dependents import Dependents
from app.repair.reversal import Reversal
from app.repair.trail import Trail, read_trails
from app.repair.unmerging import Unmerger
from app.repair.withdrawal import withdraw
from app.runs.planning import plan_entities
from app.runs.recorder import RunRecorder
from app.store import Connection
from app.store.buffer import leftovers
from app.store.entities import Entity
from app.store.keys import history
from app.store.keys.guid_map import Entry
from app.store.keys.history import Written
from app.store.runs import problems, runs
from app.store.runs.progress import Counts, EntityProgress
from app.systems import System

_PAGE = 1000
_NEWEST = 2**63 - 1
# Old values and deleted rows return first, parents before children. Then rows are deleted, children before parents.
_UNMERGING, _PUTTING_BACK, _DELETING = 0, 1, 2


async def revert(system: System, recorder: RunRecorder) -> None:
    plan = await recorder.write(plan_entities, recorder.claim, partial(_steps, system, recorder))
    delivery = Delivery(system, recorder, plan, Overrides())

    async def work() -> None:
        reverts, not_reverted = [], await system.database.read(problems.keys_with, recorder.run_id, [Code.DELETES_HELD])
        dependents = Dependents(delivery, not_reverted)
        for entity, step in plan:
            if recorder.request.covers(entity.name):
                try:
                    loader = await delivery.loader(entity, step)
                    reverts.append(_EntityRevert(delivery, loader, step.cursor, dependents))
                except BadRecord as unusable:  # Records that failed for this very reason can still be withdrawn.
                    await withdraw(recorder, entity, None, keeps_content=False)
                    if await system.database.read(history.count, recorder.request.run or "", entity.id):
                        raise RunFailure(unusable.problem.detail) from None
        for entity_revert in reverts:
            await entity_revert.begin()
        for entity_revert in reverts:
            await entity_revert.run(_PUTTING_BACK)
            await entity_revert.unmerger.separate_rows()
        for entity_revert in reversed(reverts):
            await entity_revert.run(_DELETING)

    await delivery.run(work)


class _EntityRevert:
    def __init__(self, delivery: Delivery, loader: EntityLoader, cursor: str | None, dependents: Dependents) -> None:
        self._delivery, self._recorder, self._state = delivery, delivery.recorder, delivery.state
        self._loader, self._entity, self._finder = loader, loader.target.entity, loader.target.finder
        self._read, self._request = delivery.system.database.read, delivery.recorder.request
        self._dependents = dependents
        self._phase, self._before_id = map(int, (cursor or f"{_UNMERGING} {_NEWEST}").split())
        self.unmerger = Unmerger(delivery, self._entity, dependents)
        self._may_delete = self._phase > _UNMERGING  # An earlier attempt may have passed such rows.

    async def begin(self) -> None:
        await self._loader.begin(drop_repeats=False)
        keeps_content = self._loader.target.options.keeps_before
        await withdraw(self._recorder, self._entity, self._finder, keeps_content=keeps_content)
        if self._phase == _UNMERGING:
            await self.unmerger.change_keys(self._before_id, _UNMERGING)

    async def run(self, phase: int) -> None:
        """The newest write is undone first, so that within one entity too a child goes before its parent."""
        if phase < self._phase or (phase == _DELETING and not self._may_delete):
            return
        before_id = self._before_id if phase == self._phase else _NEWEST
        while page := await self._read(history.last_of_run, self._request.run or "", self._entity.id, before_id, _PAGE):
            before_id = page[-1].id
            self._may_delete |= any(write.is_create for write in page)
            results = await self._revert_page(page, phase)
            await self._state.results.save_page(self._entity, results, f"{phase} {before_id}")
            await self._recorder.cancellation.check()

    async def _revert_page(self, page: list[Written], phase: int) -> list[Result]:
        """A create is left for the deletes without being read. For any other write, only its trail shows the phase."""
        page = [write for write in page if phase == _DELETING or not write.is_create]
        keys = {write.key for write in page}
        found = await self._read(read_trails, self._delivery.system, self._entity, self._recorder.claim, keys)
        fixed = await self.unmerger.still_renamed(keys)
        last = [write for write in page if write.key in found and found[write.key].last_id == write.id]
        trails = [found[write.key] for write in last if not (found[write.key].is_done or write.key in fixed)]
        reversals, failed = await in_thread(self._reversals, trails)
        late = {write.key for write in last if write.is_create}
        late.update(reversal.entry.key for reversal in reversals if reversal.removes_row)
        self._may_delete |= bool(late)
        failed = [result for result in failed if (result.key in late) == (phase == _DELETING)]
        self._note_not_reverted(result.key for result in failed)
        due = [reversal for reversal in reversals if (reversal.entry.key in late) == (phase == _DELETING)]
        return failed + await self._revert(due) if due else failed

    def _reversals(self, trails: Sequence[Trail]) -> tuple[list[Reversal], list[Result]]:
        reversals, results, fields = [], [], self._delivery.system.validator(self._entity.name).fields
        for trail in trails:
            entry, problem = _entry_of(trail), None
            if entry is None:
                detail = f"The map no longer gives this key the row {quoted(trail.guid)}, so that row is left alone."
                problem = Problem(Code.NOT_KEPT, detail)
            else:
                reversal = Reversal(trail, entry, self._finder.schema, fields, force=self._request.force)
                if (problem := reversal.not_kept()) is None:
                    reversals.append(reversal)
                    continue
            write = rewrite(Entry(trail.key, trail.guid), {}, {}, run_id=self._recorder.run_id)
            results.append(write.taken.result("failed", problem))
        return reversals, results

    async def _revert(self, reversals: Sequence[Reversal]) -> list[Result]:
        finder = self._finder.with_columns({name for reversal in reversals for name in reversal.columns_to_read})
        locations = await finder.locate_entries(reversal.entry for reversal in reversals)
        for reversal, location in zip(reversals, locations, strict=True):
            reversal.look_at(location.row)
        await self._keep_needed_rows(reversals)
        matches = [reversal.entry for reversal in reversals if reversal.undoes_match]
        needed = await self._dependents.of_keys(self._entity, [entry.key for entry in matches if entry.is_matched])
        unmatched = {entry.key for entry in matches} - needed
        ids = await self._state.resolver.row_ids({parent for reversal in reversals for parent in reversal.parents()})
        reused = await self._reused_ids(reversals)

        def decide(reversal: Reversal) -> Marshaled | Result:
            key = reversal.entry.key
            return reversal.decide(ids, reused[key], self._recorder.run_id, unmatches=key in unmatched)

        decided = await in_thread(lambda page: list(map(decide, page)), reversals)
        writes = [decision for decision in decided if isinstance(decision, Marshaled)]
        results = [decision for decision in decided if isinstance(decision, Result)]
        unwritten = await self._loader.rewrite(writes)
        self._note_not_reverted(result.key for result in unwritten if result.problem)
        for taken in (decision.taken for decision in decided):
            columns = [problem.field for problem in taken.reverted.exceptions] if taken.reverted else []
            if any(column is None or column.startswith("ID") for column in columns):  # It is the whole row, or a link.
                self._note_not_reverted([taken.key])
        return results + unwritten

    def _note_not_reverted(self, keys: Iterable[str]) -> None:
        self._dependents.not_reverted.update((self._entity.name, key) for key in keys)

    async def _keep_needed_rows(self, reversals: Sequence[Reversal]) -> None:
        self._note_not_reverted(reversal.entry.key for reversal in reversals if reversal.keeps_row)
        going = {row.id: due for due in reversals if due.removes_row and (row := due.row) and not row.deleted}
        if going and not self._request.force:
            reasons = await self._dependents.of_rows(self._entity, {at: due.entry for at, due in going.items()})
            for reversal in (reversal for reversal in going.values() if reversal.entry.key in reasons):
                reversal.keep_row(reasons[reversal.entry.key])
                self._note_not_reverted([reversal.entry.key])

    async def _reused_ids(self, reversals: Sequence[Reversal]) -> dict[str, set[str]]:
        """Find the columns whose old ID belongs to a row that was made after the link had been replaced."""
        wanted = defaultdict[tuple[str, str], list[tuple[Reversal, str, int]]](list)
        reused = defaultdict[str, set[str]](set)
        for reversal in reversals:
            for column, (like, row_id) in reversal.unnamed_parents().items():
                if row_id and like.system in self._delivery.system.systems:
                    wanted[like.system, like.entity].append((reversal, column, row_id))
        for (system, name), links in wanted.items():
            finder = await self._state.locator.finder(system, name)
            if "createdate" in finder.schema.columns:
                reader = TableReader(finder.session, finder.schema, ["CreateDate"])
                rows = await reader.by_ids(row_id for _, _, row_id in links)
                for reversal, column, row_id in links:
                    made_at = (rows[row_id].values or {}).get("CreateDate") if row_id in rows else None
                    if made_at and reversal.row and reversal.row.stamp and made_at > reversal.row.stamp:
                        reused[reversal.entry.key].add(column)
        return reused


def _entry_of(trail: Trail) -> Entry | None:
    """A key may have left the map with a revert of its match, or once its row had followed a merge."""
    if trail.entry:
        return trail.entry if trail.entry.guid == trail.guid else None
    own = [step.write for step in trail.own_steps]
    if addressed_guid(trail.key) and not any(write.is_post for write in own):
        return Entry(trail.key, trail.guid, tie="relinked")
    if any(writer[0] == trail.own[0] and not addressed_guid(writer[1]) for writer in trail.kept.keys() - {trail.own}):
        return None  # Another key of this system has the row by now.
    last = own[-1].undo
    return Entry(trail.key, trail.guid, matched_by=last.unmatched, tie="matched") if last and last.unmatched else None


def _steps(system: System, recorder: RunRecorder, connection: Connection, asked: list[Entity]) -> list[EntityProgress]:
    request, reverted_id = recorder.request, recorder.request.run or ""
    written, created = (history.keys_by_entity(connection, reverted_id, outcome) for outcome in (None, "created"))
    reverted = runs.find(connection, reverted_id)
    counted = {step.entity: step.counts for step in reverted.entities} if reverted and reverted.request.writes else {}
    if not request.dry_run:
        runs.change(connection, reverted_id, reverted_by=recorder.run_id)
    steps = []
    for entity in parents_first(asked):
        counts = counted.get(entity.name, Counts())
        keys = written.get(entity.id, 0) + leftovers.count(connection, entity, reverted_id)
        found: list[tuple[str | None, Problem]] = []
        made = counts.created + counts.updated + counts.deleted
        if lost := max(0, made - history.count(connection, reverted_id, entity.id)):
            detail = f"{lost:,} of the run's writes are not in the history, so they cannot be undone. See HistoryDays."
            found.append((None, Problem(Code.NOT_KEPT, detail)))
        if merged := leftovers.count_posted_over(connection, entity, reverted_id):
            detail = (
                f"{merged:,} records stay buffered, since later posts were merged over the run's. Check their fields."
            )
            found.append((None, Problem(Code.STILL_BUFFERED, detail)))
        problems.add(connection, recorder.run_id, entity.name, found)
        options = system.options_for(entity.name)
        share = None if options.max_delete_fraction is None else delete_share(entity, options, request)
        budget = 0 if share is not None and created.get(entity.id, 0) > share else share
        if keys or found:
            steps.append(EntityProgress(entity.name, Counts(total=keys + lost, failed=lost), delete_budget=budget))
    return steps
