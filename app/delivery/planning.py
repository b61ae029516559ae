"""What a delivery takes from the buffers."""

from app.delivery.links.parents import wake_children
from app.delivery.model.options import Overrides
from app.delivery.ordering import parents_first
from app.delivery.prepare.delete_guard import delete_budget
from app.records.codes import Code
from app.records.problems import Problem
from app.runs.recorder import RunRecorder
from app.store import Connection, entities
from app.store.buffer import causes
from app.store.buffer.buffer import Selection
from app.store.engine.clock import now
from app.store.entities import Entity
from app.store.runs import problems
from app.store.runs.progress import Counts, EntityProgress
from app.store.runs.runs import RunRequest
from app.store.tables import BufferState
from app.systems import System

_STILL_WAITING = (
    "{:,} records go on waiting, and were not looked at, since none of their parents has arrived. "
    "The buffer lists each with its reason."
)


def cause_taken(request: RunRequest, state: BufferState) -> Selection | None:
    """A run that takes all records of that state has no selection."""
    keys = None if request.key is None else [request.key]
    return Selection(state, request.code, request.field, keys) if request.code and state != "pending" else None


def _count_taken(connection: Connection, entity: Entity, request: RunRequest, state: BufferState) -> int:
    cause = cause_taken(request, state)
    return causes.count(connection, entity, cause) if cause else int(getattr(entity, state))


def delivery_steps(
    system: System, recorder: RunRecorder, overrides: Overrides, connection: Connection, asked: list[Entity]
) -> list[EntityProgress]:
    request, states, keys = recorder.request, recorder.request.states, overrides.keys
    if not (request.dry_run or overrides.is_passing) and any(entity.waiting for entity in asked):
        wake_children(connection, asked, of_pending_too="waiting" not in states or request.code is not None)
        asked = [entity for entity in entities.of_system(connection, system.name) if request.covers(entity.name)]
    counts = {}
    for entity in asked:
        if keys is None:
            taken = sum(_count_taken(connection, entity, request, state) for state in states)
        else:
            taken = len(keys.get(entity.name, ()))
        if left := 0 if "waiting" in states or request.code or overrides.is_passing else entity.waiting:
            still_waiting = Problem(Code.STILL_WAITING, _STILL_WAITING.format(left))
            problems.add(connection, recorder.run_id, entity.name, [(None, still_waiting)])
        if taken or left:
            counts[entity] = Counts(total=taken + left, waiting=left, remaining=taken)
    ordered = list(parents_first(list(counts)))
    first = next((entity for entity in ordered if counts[entity].remaining), None)  # Starting it now saves a commit.
    return [
        EntityProgress(
            entity.name,
            counts[entity],
            entity.last_sequence,
            delete_budget(connection, entity, system.options_for(entity.name), request),
            started_at=now(connection) if entity is first else None,
        )
        for entity in ordered
    ]
