"""A run of kind `reconcile`: it reports how Meadow differs from what we delivered, and notes that in the map."""

from collections import Counter
from functools import partial

from app.delivery.links import parents
from app.delivery.links.references import ReferenceResolver
from app.delivery.locate.locator import Locator
from app.errors import RunFailure
from app.records.problems import BadRecord
from app.repair.drift import Comparison
from app.repair.repair import repair
from app.repair.stray_rows import DONE, name_stray_rows
from app.repair.survey import Survey
from app.runs.planning import plan_entities
from app.runs.recorder import RunRecorder
from app.store import Connection
from app.store.entities import Entity
from app.store.keys import guid_map
from app.store.runs import progress
from app.store.runs.progress import Counts, EntityProgress
from app.systems import System


async def reconcile(system: System, recorder: RunRecorder) -> None:
    if recorder.request.repair:
        await repair(system, recorder)
        return
    locator = Locator(system, recorder.cancellation)
    resolver = ReferenceResolver(system, locator)
    for entity, step in await recorder.write(plan_entities, recorder.claim, _steps):
        if step.cursor == DONE:
            continue
        await recorder.write(progress.start, recorder.run_id, entity.name)
        try:
            finder = await locator.finder(entity.system, entity.name)
            survey = Survey(system, entity, finder, resolver)
        except BadRecord as unusable:
            raise RunFailure(unusable.problem.detail) from None
        async for keys in survey.pages(step.cursor):
            await recorder.write(partial(_record, recorder, entity, keys[-1]), await survey.compare(keys))
            await recorder.let_pass()
        await name_stray_rows(system, recorder, entity, finder)


def _steps(connection: Connection, asked: list[Entity]) -> list[EntityProgress]:
    mapped = (entity for entity in asked if entity.guid_prefix is not None)
    return [EntityProgress(entity.name, Counts(total=guid_map.count(connection, entity.id))) for entity in mapped]


def _record(recorder: RunRecorder, entity: Entity, cursor: str, connection: Connection, page: list[Comparison]) -> None:
    corrections = []
    for comparison in page:
        # With neither a record nor an UpdateDate, nothing shows whether the row still holds what was delivered.
        is_unproven = not (comparison.has_record or comparison.entry.stamp)
        is_doubtful = comparison.problems or recorder.request.force or is_unproven
        if (seen := comparison.seen._replace(hash=None) if is_doubtful else comparison.seen) != comparison.entry:
            corrections.append((comparison.entry, seen))
    if not recorder.request.dry_run:
        parents.correct(connection, entity, corrections)
    outcomes = Counter("failed" if comparison.problems else "unchanged" for comparison in page)
    found = [(comparison.entry.key, problem) for comparison in page for problem in comparison.problems]
    recorder.count(connection, entity.name, outcomes, found)
    recorder.set_cursor(connection, entity.name, cursor)
