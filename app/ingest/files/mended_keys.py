"""A row that is held under a damaged key, such as 17.0, leaves when a later table has the sound key 17."""

from collections.abc import Iterable

from app.records.batches import counted_batches
from app.records.codes import Code
from app.records.incoming import ValidatedRecord
from app.records.values.doubts import key_gist
from app.store import Connection, key_tables
from app.store.buffer import buffer, holds
from app.store.buffer.buffer import Selection
from app.store.entities import Entity

_CODES = (Code.DOUBTFUL_KEY, Code.RENUMBERED)


def discard_mended(connection: Connection, before: Entity, records: Iterable[ValidatedRecord]) -> list[str]:
    """Return the keys that have left. `before` is the entity as it was before `records` were stored."""
    if holds.counts(connection, before).keys().isdisjoint(_CODES):
        return []
    posted = (record for record in records if record.origin and record.origin.table is not None)
    sound = {key_gist(row.key) for row in posted if not (row.origin and row.origin.warnings and row.origin.doubts)}
    mended = [key for key in holds.of_new_keys(connection, before, _CODES) if key_gist(key) in sound]
    for keys in counted_batches(mended, buffer.MOST_AT_ONCE):
        key_tables.discard(connection, before.id, Selection(keys=keys))
    return mended
