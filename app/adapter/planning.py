"""What a run takes from the buffers, and in which order."""

from collections import Counter
from collections.abc import Collection, Iterator

from app.adapter.adapter_set import AdapterSet
from app.adapter.guard import delete_budget
from app.records.fields import plain_name
from app.store import Connection, entities, problems, progress
from app.store.buffer import State
from app.store.claims import Claim
from app.store.entities import Entity
from app.store.progress import Counts, EntityProgress
from app.store.runs import RunRequest


def states_taken(request: RunRequest) -> tuple[State, ...]:
    """Pending comes last, since a record that is posted again during the run moves there."""
    return ("failed", "waiting", "pending") if request.retry_failed else ("waiting", "pending")


def plan(
    connection: Connection, adapter_set: AdapterSet, claim: Claim, keys: Collection[str] | None
) -> list[tuple[Entity, EntityProgress]]:
    request = claim.request
    known = {entity.name: entity for entity in entities.of_system(connection, claim.system)}
    if not (steps := earlier_steps(connection, claim)):
        asked = [entity for entity in known.values() if request.entities is None or entity.name in request.entities]
        taken = {
            entity.name: step for entity in asked if (step := _step(connection, adapter_set, entity, request, keys))
        }
        steps = [taken[entity.name] for entity in parents_first([known[name] for name in taken])]
        progress.plan(connection, claim.run_id, steps)
    return [(known[step.entity], step) for step in steps]


def earlier_steps(connection: Connection, claim: Claim) -> list[EntityProgress]:
    """A run that resumes keeps its plan. A dry run leaves no marks to resume from, so it starts again."""
    if claim.request.dry_run:
        progress.clear(connection, claim.run_id)
        problems.clear(connection, claim.run_id)
    return progress.of_runs(connection, [claim.run_id]).get(claim.run_id, [])


def parents_first(chosen: list[Entity]) -> Iterator[Entity]:
    """Where entities refer to each other, the one with the fewest parents to come goes first."""
    left = Counter(plain_name(entity.name) for entity in chosen)
    to_come = {entity: set(entity.parents & left.keys()) - {plain_name(entity.name)} for entity in chosen}
    while to_come:
        ready = (entity for entity, parents in to_come.items() if not parents)
        entity = next(ready, None) or min(to_come, key=lambda entity: len(to_come[entity]))
        del to_come[entity]
        left[name := plain_name(entity.name)] -= 1
        for parents in () if left[name] else to_come.values():
            parents.discard(name)
        yield entity


def _step(
    connection: Connection, adapter_set: AdapterSet, entity: Entity, request: RunRequest, keys: Collection[str] | None
) -> EntityProgress | None:
    states = states_taken(request)
    total = sum(getattr(entity, state) for state in states) if keys is None else len(keys)
    if not total:
        return None
    budget = delete_budget(connection, entity, adapter_set.options_for(entity.name), request)
    return EntityProgress(entity.name, Counts(total=total), entity.last_version, budget)
