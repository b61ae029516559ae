"""One run may delete only a share of an entity's mapped rows, unless it has consent.

Without `MaxDeleteFraction`, that holds for inferred deletes alone.
"""

from app.delivery.model.values import Taken
from app.records.codes import Code
from app.records.holds import FEW, delete_limit, too_many_deletes
from app.records.options import AdapterOptions
from app.records.problems import Problem
from app.store import Connection
from app.store.buffer import holds
from app.store.entities import Entity
from app.store.runs.runs import RunRequest


def delete_share(entity: Entity, options: AdapterOptions, request: RunRequest) -> int | None:
    """Count the rows that a run may delete. None means that there is no limit."""
    if Code.DELETES_HELD in request.allowed.union(options.allow) or not options.perform_deletes:
        return None
    return delete_limit(entity.mapped, options.max_delete_fraction)


def delete_budget(connection: Connection, entity: Entity, options: AdapterOptions, request: RunRequest) -> int | None:
    """A run may delete its share, or none if the buffer has more. Under a fraction, a hold covers later deletes."""
    share, is_usual = delete_share(entity, options, request), options.max_delete_fraction is None
    if share is None or (is_usual and entity.mapped <= FEW):
        return share
    if not holds.has_deletes(connection, entity.id, held_only=False):
        return share
    is_holding = not is_usual and holds.counts(connection, entity)[Code.DELETES_HELD]
    return 0 if is_holding or holds.count_live_deletes(connection, entity.id, inferred_only=is_usual) > share else share


class DeleteGuard:
    """Spends the budget, which also covers deletes that arrive during the run or find a row that was not mapped."""

    def __init__(self, budget: int | None, entity: Entity, options: AdapterOptions) -> None:
        self._budget, self._entity, self._fraction = budget, entity, options.max_delete_fraction

    def objection(self, delete: Taken) -> Problem | None:
        """Call it once for each delete. None lets that one go ahead."""
        is_guarded = self._fraction is not None or delete.origin.inferred
        if self._budget is None or not is_guarded or Code.DELETES_HELD in delete.origin.allowed:
            return None
        self._budget -= 1
        if self._budget >= 0:
            return None
        return too_many_deletes(self._entity.name, None, self._entity.mapped, self._fraction)
