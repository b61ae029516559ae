"""What we remember of a key after each thing that can happen to it."""

from app.delivery.model.values import Marshaled, Taken
from app.meadow.reads import MeadowRow
from app.records.jsonio import Record, decode, to_text
from app.store.keys.guid_map import Entry


def after_lookup(entry: Entry, row: MeadowRow | None) -> Entry:
    """If Meadow differs from the entry, the last delivery does not count any more, and a repeat is sent again."""
    if entry.id is None and entry.drift is None and not entry.deleted:  # Nothing was ever delivered.
        seen = entry._replace(id=row.id, deleted=row.deleted) if row else entry
    elif row is None:
        gone = entry._replace(id=None, deleted=False, drift="row_gone")
        seen = entry._replace(deleted=True, drift=None) if entry.should_be_deleted else gone
    elif entry.deleted_by_other and not row.deleted:
        seen = entry._replace(id=row.id, deleted=False, deleted_by_other=False)
    elif row.deleted != entry.should_be_deleted:
        seen = entry._replace(id=row.id, deleted=row.deleted, drift="row_deleted" if row.deleted else "row_restored")
    else:
        drift = entry.drift if entry.drift == "row_edited" else None
        seen = entry._replace(id=row.id, deleted=row.deleted, drift=drift)
    return entry if seen == entry else seen._replace(hash=None)


def after_comparison(entry: Entry, *, is_edited: bool) -> Entry:
    if entry.drift not in (None, "row_edited"):
        return entry
    return entry._replace(drift="row_edited", hash=None) if is_edited else entry._replace(drift=None)


def after_repeat(entry: Entry, record: Marshaled) -> Entry:
    return entry._replace(repeat_digest=record.repeat_digest)


def after_skip(entry: Entry | None) -> Entry | None:
    """The next post must go through the stages even if it is a repeat, so that the key stops showing as skipped."""
    return entry._replace(repeat_digest=None) if entry and entry.repeat_digest and not entry.is_unconfirmed else None


def before_write(entry: Entry | None, taken: Taken, guid: str, row: MeadowRow | None, before: Record | None) -> Entry:
    """The entry has no hash, so that a write whose outcome we never learn cannot make a record look unchanged."""
    if entry is None and row is None:
        return Entry(taken.key, guid, is_new=True)
    seen = after_lookup(entry or Entry(taken.key, guid), row)
    if before is not None and taken.sent and seen.before:  # The row may hold the values of that first attempt by now.
        first = decode(seen.before)
        before = {name: value for name, value in before.items() if name != "Deleted" or taken.is_delete} | first
    is_new = row is None or seen.is_new
    return seen._replace(
        guid=guid, hash=None, is_new=is_new, before=None if is_new or before is None else to_text(before)
    )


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
        drift=record.taken.reverted.drift if record.taken.reverted else None,
        before=entry.before if record.linked.needs_patch else None,
        matched_by=entry.matched_by,
        match_digest=entry.match_digest,
        tie="created" if entry.is_new and not (entry.is_matched or record.taken.is_delete) else entry.tie,
    )


def after_other_write(entry: Entry, written: Entry) -> Entry:
    """Another key has deleted the same row, restored it, or made it again."""
    # Where two systems share a row, a mere repeat of the one must not undo the other's delete.
    stands = written.deleted and (entry.is_matched or written.is_matched)
    return entry._replace(
        id=written.id,
        deleted=written.deleted,
        deleted_by_other=stands,
        hash=entry.hash if stands else None,
        restoring=False,
        drift=None,
    )


def after_failure(entry: Entry, row: MeadowRow | None, *, restoring: bool = False) -> Entry:
    return after_lookup(entry, row)._replace(restoring=restoring, before=None)


def after_undone_restore(entry: Entry, row: MeadowRow | None) -> Entry:
    """The entry keeps `before`, since the interrupted write may have changed the row."""
    return after_lookup(entry, row)._replace(restoring=False)


def after_needless_delete(entry: Entry | None, row: MeadowRow | None) -> Entry | None:
    """The row was deleted or gone already. A key that never had a row gets no entry."""
    if entry is None:
        return None
    row_id = row.id if row and row.guid == entry.guid else entry.id
    deleted = entry._replace(
        id=row_id, deleted=True, hash=None, is_new=False, drift=None, before=None, deleted_by_other=False
    )
    return deleted if row_id or entry.drift else None
