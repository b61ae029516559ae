"""The delete guard: one run may delete only a share of an entity's mapped rows, unless it has consent."""

from app.records.options import AdapterOptions
from app.records.problems import Problem, warning
from app.store import Connection, buffer, entities
from app.store.buffer import STATES
from app.store.entities import Entity
from app.store.runs import RunRequest


def delete_budget(connection: Connection, entity: Entity, options: AdapterOptions, request: RunRequest) -> int | None:
    """How many rows the run may delete. Too many are all held, and stay held however the entity grows meanwhile."""
    budget = None
    if options.max_delete_fraction is not None and not request.allow_deletes:
        share = int(round(options.max_delete_fraction * entity.mapped, 6))
        wanted = buffer.count_live_deletes(connection, entity.id, STATES)
        budget = 0 if wanted > share or (wanted and entity.deletes_held) else share
    if entity.deletes_held and budget != 0 and not request.dry_run:
        entities.set_deletes_held(connection, entity.id, False)
    return budget


class DeleteGuard:
    """Spends the budget, which also covers deletes that arrive during the run or find a row that was not mapped."""

    def __init__(self, entity: str, options: AdapterOptions, budget: int | None) -> None:
        self.has_held, self._budget = False, budget
        detail = (
            f"The run would delete more than MaxDeleteFraction ({options.max_delete_fraction}) of the mapped rows of "
            f'{entity}. If that is meant, start a run with "allow_deletes": true.'
        )
        self._held = warning("deletes_held", detail)

    def objection(self) -> Problem | None:
        if self._budget is None:
            return None
        self._budget -= 1
        self.has_held = self._budget < 0
        return self._held if self.has_held else None
