"""A column such as a stock level changes in many rows by nature, so weak signs of damage do not count in it."""

from collections import Counter
from collections.abc import Mapping

from app.records.kept import Kept
from app.records.values.nulls import is_blank
from app.store import Connection
from app.store.engine.clock import now
from app.store.entities import Entity
from app.store.keys import history

SAMPLE = 50
_WRITES_A_KEY = 40
_RECENT_SECONDS = 40 * 24 * 3600  # This spans a monthly cycle.


def is_usual(connection: Connection, entity: Entity, column: str, sample: Mapping[str, object]) -> bool:
    """Tell whether two recent runs have each changed the column for over a third of the `sample`, or it undoes one.

    `sample` has the new value of each key. Undoing is what the end of a sale does, and the file that mends a bad one.
    """
    writes, _ = history.newest(connection, entity.id, list(sample), 0, _WRITES_A_KEY * len(sample))
    since, reverted = now(connection) - _RECENT_SECONDS, {write.reverts for write in writes}
    changed, undone = Counter[str](), Counter[str]()
    for write in writes:
        run_id, replaced = write.change.run_id, write.undo.replaced if write.undo else Kept()
        if write.is_post and write.change.at > since and run_id not in reverted and column in replaced.values:
            changed[run_id] += not is_blank(replaced.values[column])
            undone[run_id] += sample.get(write.change.key) in replaced.record.values()
    is_undoing = any(2 * count > len(sample) for count in undone.values())
    return is_undoing or sum(3 * count > len(sample) for count in changed.values()) > 1
