"""The delete guard: one run may delete only a share of an entity's mapped rows, unless it has consent."""

from app.records.codes import Code
from app.records.options import AdapterOptions
from app.records.problems import Problem
from app.store import Connection
from app.store.buffer import buffer
from app.store.entities import Entity
from app.store.runs.runs import RunRequest


def delete_share(entity: Entity, options: AdapterOptions, request: RunRequest) -> int | None:
    """Count the rows that a run may delete. None means that there is no limit."""
    if options.max_delete_fraction is None or request.allow_deletes or not options.perform_deletes:
        return None
    return int(round(options.max_delete_fraction * entity.mapped, 6))


def delete_budget(connection: Connection, entity: Entity, options: AdapterOptions, request: RunRequest) -> int | None:
    """A run may delete its share. If the buffer has more deletes, or some are held already, all of them are held."""
    if (share := delete_share(entity, options, request)) is None:
        return None
    if buffer.count_live_deletes(connection, entity.id) <= share and not buffer.has_held_deletes(connection, entity.id):
        return share
    if not request.dry_run:
        buffer.hold_live_deletes(connection, entity.id)
    return 0


def deletes_held(entity: str, options: AdapterOptions) -> Problem:
    share = (
        "a snapshot's limit of a fifth"
        if options.max_delete_fraction is None
        else f"MaxDeleteFraction ({options.max_delete_fraction})"
    )
    detail = (
        f"The deletes of {entity} went beyond {share} of its mapped rows, and are held. "
        'If they are meant, start a run with "allow_deletes": true.'
    )
    return Problem(Code.DELETES_HELD, detail)


class DeleteGuard:
    """Spends the budget, which also covers deletes that arrive during the run or find a row that was not mapped."""

    def __init__(self, budget: int | None, held: Problem) -> None:
        self._budget, self._held = budget, held

    def objection(self) -> Problem | None:
        """Call it once for each delete. None lets that one go ahead."""
        if self._budget is None:
            return None
        self._budget -= 1
        return self._held if self._budget < 0 else None
