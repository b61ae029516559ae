"""A blank clears only a value that its key has written. What people have typed into the row stays."""

from collections.abc import Set
from typing import NamedTuple, Self

from app.delivery.model.values import Marshaled
from app.records.fields import Fields, spell_out
from app.records.jsonio import decode
from app.records.kept import Kept
from app.records.options import loose_name
from app.store.keys.guid_map import Entry


class Written(NamedTuple):
    """The columns that a key has given a value, and the loose names of all that it has posted."""

    filled: Set[str]
    posted: Set[str]
    fields: Fields

    @classmethod
    def of(cls, delivered: Kept, fields: Fields) -> Self:
        filled = {column for column, value in delivered.values.items() if value}
        return cls(filled, set(map(fields.loose_target, delivered.record)), fields)


def spared_columns(record: Marshaled, written: Written | None, *, is_matched: bool, is_forced: bool) -> Set[str]:
    """`written` is None if nothing is kept of the key. Then the row counts as ours, unless it was matched."""
    entry = record.taken.entry or Entry(record.taken.key, "")
    unfilled = record.blanks - (written.filled if written else set())
    if is_matched:  # A write of unknown outcome may have filled the columns that it has noted.
        return unfilled - set(decode(entry.before or "{}"))
    if written is None or is_forced or entry.hash is None or entry.tie == "addressed":
        return frozenset()
    if not (first_time := {column for column in unfilled if loose_name(column) not in written.posted}):
        return unfilled
    if entry.tie == "adopted":  # The key has written to its row before our records of it begin.
        return unfilled - first_time
    # An erasure also takes away what a key has written, and a null must still be able to remove that from Meadow.
    post = spell_out(decode(record.taken.text or "{}"))
    nulls = {written.fields.loose_target(name) for name, value in post.items() if value is None}
    return unfilled - {column for column in first_time if loose_name(column) in nulls}
