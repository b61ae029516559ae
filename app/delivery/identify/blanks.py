"""A blank clears only a value that its key has written. What people have typed into the row stays."""

from collections.abc import Set

from app.delivery.model.values import Marshaled
from app.records.jsonio import decode
from app.records.kept import Kept
from app.store.keys.guid_map import Entry


def filled_columns(delivered: Kept) -> set[str]:
    return {column for column, value in delivered.values.items() if value}


def spared_columns(record: Marshaled, filled: Set[str] | None, *, is_matched: bool, is_forced: bool) -> Set[str]:
    """`filled` is None if nothing is kept of the key. Then the row counts as ours, unless it was matched."""
    entry = record.taken.entry or Entry(record.taken.key, "")
    if is_matched:  # A write of unknown outcome may have filled the columns that it has noted.
        return record.blanks - (filled or set()) - set(decode(entry.before or "{}"))
    if filled is None or is_forced or entry.hash is None or entry.tie == "addressed":
        return frozenset()
    return record.blanks - filled
