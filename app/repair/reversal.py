"""What undoes one run's writes to one key, and whether the row still allows that."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import Self

from app.meadow.reads import MeadowRow
from app.records.codes import Code
from app.records.jsonio import Record
from app.records.kept import Kept, Undo
from app.records.problems import Parent, Problem, quoted
from app.records.schema import Schema
from app.records.values.stored_values import as_sendable, is_stored_as, is_unset
from app.store.keys.guid_map import Entry
from app.store.keys.history import PastWrite

FORCE = 'To revert it all the same, add "force": true, or --force.'


@dataclass(frozen=True)
class Reversal:
    """All of a run's writes to a key, as one. `undo` is newest first."""

    key: str
    guid: str
    last_id: int  # The ID of the last write in the history.
    has_content: bool
    was_created: bool
    was_live: bool
    was_deleted: bool
    sent: Record
    before: Record
    undo: Sequence[Undo | None]

    @classmethod
    def of(cls, writes: Sequence[PastWrite]) -> Self:
        """`writes` are oldest first."""
        first, last = writes[0], writes[-1].change
        was_created = first.change.outcome == "created"
        sent = {name: value for write in writes for name, value in (write.sent or {}).items()}
        before = {name: value for write in reversed(writes) for name, value in (write.before or {}).items()}
        return cls(
            last.key,
            last.guid,
            last.id,
            has_content=all(write.sent is not None for write in writes),
            was_created=was_created,
            was_live=not was_created and not (first.before or {}).get("Deleted"),
            was_deleted=last.outcome == "deleted",
            sent=_columns(sent),
            before={} if was_created else _columns(before),
            undo=[write.undo for write in reversed(writes) if write.undo or write.change.outcome == "created"],
        )

    @property
    def made_match(self) -> bool:
        """Tell whether the run gave the key a row that existed."""
        return not self.was_created and any(undo.matched for undo in self.undo if undo)

    @property
    def unmatched(self) -> str | None:
        """If the run was a revert that took the key's row away, this is what the key had been matched by."""
        return next((undo.unmatched for undo in self.undo if undo and undo.unmatched), None)

    @property
    def earlier_links(self) -> dict[str, Parent]:
        """List the links that the run replaced or dropped, where the row had the ID that we had given it."""
        links, values = dict[str, Parent](), dict[str, object]()
        for undo in filter(None, self.undo):
            links, values = links | undo.replaced.links, values | undo.replaced.values
        return {
            name: parent for name, parent in links.items() if name in values and self.before.get(name) == values[name]
        }

    def earlier_hash(self, entry: Entry, reverted_run: str, *, force: bool) -> str | None:
        """Where the key will stand as it did, a repeat of its old record is unchanged, so edits in Meadow stand."""
        is_as_left = (
            entry.run_id == reverted_run and not entry.drift and bool(entry.hash or (entry.deleted and not force))
        )
        return self.undo[-1].hash if is_as_left and self.was_live and self.undo and self.undo[-1] else None

    def values(self, schema: Schema) -> Record:
        writable = schema.writable
        return {name: as_sendable(writable[name], value) for name, value in self.before.items() if name in writable}

    def is_undone(self, schema: Schema, row: MeadowRow | None) -> bool:
        """Tell whether the row is live, and has its old values already."""
        if row is None or row.deleted or self.was_deleted or not self.was_live:
            return False
        stored, writable = row.values or {}, schema.writable
        return all(
            name in stored and is_stored_as(writable[name], value, stored[name])
            for name, value in self.values(schema).items()
        )


def objection(
    reversal: Reversal, schema: Schema, entry: Entry, row: MeadowRow | None, kept: Kept | None, *, force: bool
) -> Problem | None:
    subject = f"The row {quoted(reversal.guid)}"
    needs_values = reversal.was_live and not (reversal.was_deleted and schema.soft_deletes)
    if not reversal.has_content and (needs_values or not force):
        detail = f"What the run wrote to {quoted(reversal.guid)} is not kept: it was erased, or KeepRecords is false."
        return Problem(Code.NOT_KEPT, detail if needs_values else f"{detail} {FORCE}")
    if row is None and reversal.was_live and (schema.soft_deletes or not reversal.was_deleted):
        return Problem(Code.CHANGED_SINCE, f"{subject} is gone from Meadow. Run a repair, and then revert again.")
    is_live = row is not None and not row.deleted
    # An earlier attempt of this revert may have deleted or restored it.
    if force or row is None or (not is_live and not reversal.was_live):
        return None
    if is_live == reversal.was_deleted and not entry.is_unconfirmed:
        return Problem(Code.CHANGED_SINCE, f"{subject} has been {'restored' if is_live else 'deleted'} since. {FORCE}")
    for column, expected in _changes(reversal, schema, row.values or {}, kept or Kept()):
        found = quoted((row.values or {})[column])
        return Problem(
            Code.CHANGED_SINCE, f"{subject} has {found} in {column}, where the run {expected}. {FORCE}", column
        )
    return None


def _changes(reversal: Reversal, schema: Schema, stored: Record, kept: Kept) -> Iterator[tuple[str, str]]:
    """Yield each column that someone has set since, with what the run had done to it."""
    old_values = reversal.values(schema)
    for name, column in schema.writable.items():
        if name not in stored:
            continue
        if name in reversal.sent:
            accepted = [reversal.sent[name], *([old_values[name]] if name in old_values else [])]
            if not any(is_stored_as(column, value, stored[name]) for value in accepted):
                yield name, f"wrote {quoted(reversal.sent[name])}"
            continue
        is_from_login = name.startswith("ID") and name not in kept.values  # Meadow fills some IDs by itself.
        if reversal.was_created and not is_from_login and not is_unset(column, stored[name], schema.default(name)):
            yield name, "wrote nothing"


def _columns(values: Record) -> Record:
    return {name: value for name, value in values.items() if name != "Deleted"}
