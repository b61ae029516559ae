"""What a delivery takes from the buffers."""

from collections.abc import Collection

from app.delivery.delete_guard import delete_budget
from app.delivery.ordering import parents_first
from app.store import Connection
from app.store.buffer import BufferState
from app.store.entities import Entity
from app.store.progress import Counts, EntityProgress
from app.store.runs import RunRequest
from app.systems import System


def states_taken(request: RunRequest) -> tuple[BufferState, ...]:
    """Pending comes last, since a record that is posted again during the run moves there."""
    return ("failed", "waiting", "pending") if request.retry_failed else ("waiting", "pending")


def delivery_steps(
    system: System, request: RunRequest, keys: Collection[str] | None, connection: Connection, asked: list[Entity]
) -> list[EntityProgress]:
    def total(entity: Entity) -> int:
        return sum(getattr(entity, state) for state in states_taken(request)) if keys is None else len(keys)

    return [
        EntityProgress(
            entity.name,
            Counts(total=total(entity)),
            entity.last_sequence,
            delete_budget(connection, entity, system.options_for(entity.name), request),
        )
        for entity in parents_first(list(filter(total, asked)))
    ]
