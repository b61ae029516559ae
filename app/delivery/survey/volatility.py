"""A column such as a stock level changes in many rows by nature, so in it such a change is no sign of damage."""

from collections import Counter
from collections.abc import Sequence

from app.records.values.nulls import is_blank
from app.store import Connection
from app.store.engine.clock import now
from app.store.entities import Entity
from app.store.keys import history

SAMPLE = 50
_WRITES_A_KEY = 40
_RECENT_SECONDS = 40 * 24 * 3600  # This spans a monthly cycle.


def is_volatile(connection: Connection, entity: Entity, column: str, keys: Sequence[str]) -> bool:
    """Tell whether one recent run has changed the column for over a third of these keys, and was not reverted.

    So the file that mends such a change passes too, and one consent covers a change that recurs.
    """
    writes, _ = history.newest(connection, entity.id, keys, 0, _WRITES_A_KEY * len(keys))
    since, reverted = now(connection) - _RECENT_SECONDS, {write.reverts for write in writes}
    posts = (write for write in writes if write.is_post and write.change.at > since)
    replaced = ((post.change.run_id, post.undo.replaced.values.get(column)) for post in posts if post.undo)
    runs = Counter(run_id for run_id, old_value in replaced if not is_blank(old_value))
    return any(3 * count > len(keys) for run_id, count in runs.items() if run_id not in reverted)
