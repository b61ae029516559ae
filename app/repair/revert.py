"""A run of kind `revert`: it undoes another run's writes, from the history."""

from collections.abc import Sequence
from functools import partial

from app.delivery.loader import EntityLoader
from app.delivery.locate.finder import KeyQuery
from app.delivery.model.options import Overrides
from app.delivery.model.values import Marshaled, Result, rewrite
from app.delivery.ordering import parents_first
from app.delivery.prepare.delete_guard import delete_share
from app.delivery.run import Delivery
from app.errors import RunFailure
from app.records.codes import Code
from app.records.kept import Kept, undone
from app.records.problems import BadRecord, Problem, quoted
from app.repair.dependents import still_linked
from app.repair.reversal import Reversal, objection
from app.runs.planning import plan_entities
from app.runs.recorder import RunRecorder
from app.store import Connection
from app.store.entities import Entity
from app.store.keys import guid_map, history, kept
from app.store.keys.guid_map import Entry
from app.store.runs import problems, runs
from app.store.runs.progress import Counts, EntityProgress
from app.systems import System

_PAGE = 1000
_NEWEST = 2**63 - 1
# Old values and deleted rows return first, parents before children. Then new rows go, children before parents.
_PUTTING_BACK, _DELETING = 1, 2


async def revert(system: System, recorder: RunRecorder) -> None:
    plan = await recorder.write(plan_entities, recorder.claim, partial(_steps, system, recorder))
    delivery = Delivery(system, recorder, plan, Overrides())

    async def work() -> None:
        reverts, not_reverted = [], await system.database.read(problems.keys_with, recorder.run_id, [Code.DELETES_HELD])
        for entity, step in plan:
            if recorder.request.covers(entity.name):
                try:
                    loader = await delivery.loader(entity, step)
                    reverts.append(_EntityRevert(delivery, loader, step.cursor, not_reverted))
                except BadRecord as unusable:
                    raise RunFailure(unusable.problem.detail) from None
        for entity_revert in reverts:
            await entity_revert.begin()
            await entity_revert.run(_PUTTING_BACK)
        for entity_revert in reversed(reverts):
            await entity_revert.run(_DELETING)

    await delivery.run(work)


class _EntityRevert:
    """All entities of a revert share `not_reverted`: the entity and key of each row that it has left alone."""

    def __init__(
        self, delivery: Delivery, loader: EntityLoader, cursor: str | None, not_reverted: set[tuple[str, str]]
    ) -> None:
        self._not_reverted = not_reverted
        self._recorder, self._state, self._read = delivery.recorder, delivery.state, delivery.system.database.read
        self._loader, self._entity, self._finder = loader, loader.target.entity, loader.target.finder
        self._reverted_run = delivery.recorder.request.run or ""
        self._phase, self._before_id = map(int, (cursor or f"{_PUTTING_BACK} {_NEWEST}").split())

    async def begin(self) -> None:
        await self._loader.begin(drop_repeats=False)

    async def run(self, phase: int) -> None:
        """The newest write is undone first, so that within one entity too a child goes before its parent."""
        if phase < self._phase:
            return
        before_id = self._before_id if phase == self._phase else _NEWEST
        while page := await self._read(history.last_of_run, self._reverted_run, self._entity.id, before_id, _PAGE):
            before_id = page[-1][0]
            writes = await self._read(history.of_keys_in_run, self._reverted_run, self._entity.id, dict(page).values())
            folded = {key: Reversal.of(of_key) for key, of_key in writes.items()}
            reversals = [folded[key] for write_id, key in page if key in folded and folded[key].last_id == write_id]
            if due := [reversal for reversal in reversals if reversal.was_live == (phase == _PUTTING_BACK)]:
                results = await self._revert(due)
                self._not_reverted.update((self._entity.name, result.key) for result in results if result.problem)
                await self._state.results.save_page(self._entity, results, f"{phase} {before_id}")

    async def _revert(self, reversals: Sequence[Reversal]) -> list[Result]:
        request, run_id = self._recorder.request, self._recorder.run_id
        entries, todo, results = await self._read(self._still_to_do, reversals)
        records = await self._read(self._kept_records, [reversal.key for reversal in todo if reversal.was_created])
        unmatched = await self._read(self._matches_to_undo, todo, entries)
        schema = self._finder.schema
        reading = self._finder.with_columns(
            column
            for reversal in todo
            for column in (schema.writable if reversal.was_created else reversal.sent | reversal.before)
        )
        locations = await reading.locate(
            [KeyQuery(reversal.key, entries[reversal.key]) for reversal in todo], adopting=False
        )
        parent_ids = await self._state.resolver.row_ids(
            {parent for reversal in todo for parent in reversal.earlier_links.values()}
        )
        writes: list[Marshaled] = []
        for reversal, location in zip(todo, locations, strict=True):
            entry, links = entries[reversal.key], reversal.earlier_links
            # A parent from before the run may have another ID by now.
            values = reversal.values(schema) | {
                name: parent_ids[parent] for name, parent in links.items() if parent in parent_ids
            }
            write = rewrite(
                entry,
                values,
                links,
                run_id=run_id,
                is_delete=not reversal.was_live,
                values_hash=reversal.earlier_hash(entry, self._reverted_run, force=request.force),
                undo=reversal.undo,
                unmatches=reversal.key in unmatched,
            )
            if problem := objection(
                reversal, schema, entry, location.row, records.get(reversal.key), force=request.force
            ):
                results.append(write.taken.result("failed", problem))
            elif reversal.is_undone(schema, location.row) and not (
                entry.is_unconfirmed or reversal.key in unmatched or entry.is_new_match
            ):
                results.append(Result(write.taken, "unchanged", entry=entry._replace(hash=write.hash), record=write))
            else:
                writes.append(write)
        if not request.force and (going := [entries[write.taken.key] for write in writes if write.taken.is_delete]):
            self._not_reverted.update((self._entity.name, result.key) for result in results if result.problem)
            held = await self._read(still_linked, self._entity, going, self._not_reverted, request)
            results += (
                write.taken.result("failed", held[write.taken.key]) for write in writes if write.taken.key in held
            )
            writes = [write for write in writes if write.taken.key not in held]
        return results + await self._loader.rewrite(writes)

    def _kept_records(self, connection: Connection, keys: Sequence[str]) -> dict[str, Kept]:
        return {key: record for page in kept.pages(connection, self._entity.id, keys) for key, record in page.items()}

    def _still_to_do(
        self, connection: Connection, reversals: Sequence[Reversal]
    ) -> tuple[dict[str, Entry], list[Reversal], list[Result]]:
        """An earlier attempt of this revert has written and counted some, and the map may have forgotten others."""
        run_id, entity_id = self._recorder.run_id, self._entity.id
        entries = guid_map.by_keys(connection, entity_id, [reversal.key for reversal in reversals])
        done = {key for key, entry in entries.items() if entry.run_id == run_id}
        done.update(
            history.of_keys_in_run(
                connection, run_id, entity_id, (reversal.key for reversal in reversals if reversal.key not in entries)
            )
        )
        todo, forgotten = [], []
        for reversal in reversals:
            if reversal.unmatched and reversal.key not in entries:
                entries[reversal.key] = Entry(reversal.key, reversal.guid, matched_by=reversal.unmatched, tie="matched")
            if reversal.key in done:
                continue
            if reversal.key in entries and entries[reversal.key].guid == reversal.guid:
                todo.append(reversal)
            else:
                forgotten.append(_forgotten(reversal, run_id))
        return entries, todo, forgotten

    def _matches_to_undo(self, connection: Connection, todo: Sequence[Reversal], entries: dict[str, Entry]) -> set[str]:
        """A match that the run made goes with it, unless a later write or link of ours builds on it."""
        matched, unneeded = {reversal.key: reversal for reversal in todo if reversal.made_match}, []
        for page in kept.in_pages(connection, self._entity.id, list(matched)):
            records = kept.by_keys(connection, self._entity.id, page)
            unneeded += [key for key in page if not undone(records.get(key, Kept()), matched[key].undo).values]
        going, request = [entries[key] for key in unneeded], self._recorder.request
        needed = still_linked(connection, self._entity, going, self._not_reverted, request, by_key_only=True)
        return set(unneeded) - needed.keys()


def _forgotten(reversal: Reversal, run_id: str) -> Result:
    detail = f"The map no longer gives this key the row {quoted(reversal.guid)}, so that row is left alone."
    return rewrite(Entry(reversal.key, reversal.guid), {}, {}, run_id=run_id).taken.result(
        "failed", Problem(Code.NOT_KEPT, detail)
    )


def _steps(system: System, recorder: RunRecorder, connection: Connection, asked: list[Entity]) -> list[EntityProgress]:
    request, reverted_id = recorder.request, recorder.request.run or ""
    written, created = (history.keys_by_entity(connection, reverted_id, outcome) for outcome in (None, "created"))
    reverted = runs.find(connection, reverted_id)
    counted = {step.entity: step.counts for step in reverted.entities} if reverted and reverted.request.writes else {}
    steps = []
    for entity in parents_first(asked):
        counts, keys = counted.get(entity.name, Counts()), written.get(entity.id, 0)
        found: list[tuple[str | None, Problem]] = []
        if lost := max(
            0, counts.created + counts.updated + counts.deleted - history.count(connection, reverted_id, entity.id)
        ):
            detail = f"{lost:,} of the run's writes are not in the history, so they cannot be undone. See HistoryDays."
            found.append((None, Problem(Code.NOT_KEPT, detail)))
        if counts.remaining and (unconfirmed := len(guid_map.in_flight(connection, entity.id))):
            detail = f"Up to {unconfirmed:,} writes were under way when the run ended, and are not undone."
            found.append((None, Problem(Code.UNCONFIRMED_WRITES, detail)))
        problems.add(connection, recorder.run_id, entity.name, found)
        options = system.options_for(entity.name)
        share = None if options.max_delete_fraction is None else delete_share(entity, options, request)
        budget = 0 if share is not None and created.get(entity.id, 0) > share else share
        if keys or found:
            steps.append(EntityProgress(entity.name, Counts(total=keys + lost, failed=lost), delete_budget=budget))
    return steps
