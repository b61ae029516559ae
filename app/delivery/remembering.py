"""What we remember of a key after each thing that can happen to it. A run changes an entry through these alone."""

from app.delivery.values import Marshaled
from app.meadow.reads import MeadowRow
from app.store.guid_map import Entry


def after_lookup(entry: Entry, row: MeadowRow | None) -> Entry:
    """If Meadow differs from the entry, the last delivery does not count any more, and a repeat is sent again."""
    if row is None:
        seen = entry if entry.deleted else entry._replace(id=None)
    else:
        seen = entry._replace(id=row.id, deleted=row.deleted)
    return entry if seen == entry else seen._replace(hash=None)


def before_write(key: str, entry: Entry | None, guid: str, row: MeadowRow | None) -> Entry:
    """It has no hash, so that a write whose outcome we never learn cannot make a later record look unchanged."""
    seen = after_lookup(entry or Entry(key, guid), row)
    return seen._replace(guid=guid, hash=None, is_new=row is None or seen.is_new)


def after_write(entry: Entry, record: Marshaled, row: MeadowRow | None, run_id: str, now: float) -> Entry:
    return Entry(
        entry.key,
        entry.guid,
        row.id if row else entry.id,
        record.taken.is_delete,
        record.hash,
        record.linked.needs_patch and entry.is_new,
        run_id,
        now,
        record.repeat_digest,
        row.stamp if row else None,
    )


def after_failure(entry: Entry, row: MeadowRow | None, *, restoring: bool = False) -> Entry:
    return after_lookup(entry, row)._replace(restoring=restoring)


def after_needless_delete(entry: Entry | None, row: MeadowRow | None) -> Entry | None:
    """The row was deleted or gone already. None if the key never had one."""
    if entry is None:
        return None
    row_id = row.id if row and row.guid == entry.guid else entry.id
    return entry._replace(id=row_id, deleted=True, hash=None, is_new=False) if row_id else None
