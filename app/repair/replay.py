"""Goes through a row's writes without those of the cancelled runs, to learn what the row would be like by now.

Each write knows what the row held just before it. Where that is not what the write before had left, someone has edited
the row in between, and that edit counts like a write.
"""

from dataclasses import dataclass, field, replace
from typing import NamedTuple

from app.meadow.reads import MeadowRow
from app.records.fields import Fields
from app.records.jsonio import Record
from app.records.kept import Kept
from app.records.problems import Parent
from app.records.schema import Schema
from app.records.values.stored_values import as_sendable, is_stored_as, is_unset
from app.repair.trail import Step, Trail, Writer

EARLIER = "earlier"  # A value that was there before the trail begins has this in place of a run.
# A drift that a write has met tells whether our last post before it had asked for a live row.
_ROW_WAS_WANTED = {"row_gone": True, "row_deleted": True, "row_restored": False}


class Cell(NamedTuple):
    """`by` is the run that wrote the value, or None for an edit in Meadow. A link has its `parent`, if we know it."""

    value: object
    by: str | None
    parent: Parent | None = None


_NOT_LIVE = Cell(False, EARLIER)


@dataclass
class State:
    """A row as it would be. `is_wanted` tells whether our last post asks for a live row."""

    cells: dict[str, Cell] = field(default_factory=dict)
    is_live: Cell = _NOT_LIVE
    is_wanted: bool = False
    is_blank_otherwise: bool = False  # A column that has no cell is blank. Without this, it is unknown.
    kept: dict[Writer, Kept] = field(default_factory=dict)  # The key that has posted last comes last.


class Replay:
    """`now` is the row as it would be today, and `then` as it would have been when the reverted run had ended.

    The writes of `spared_run` count even though it is cancelled.
    """

    def __init__(self, trail: Trail, schema: Schema, fields: Fields, spared_run: str | None = None) -> None:
        self._schema, self._columns, self._fields, self._spared_run = schema, schema.writable, fields, spared_run
        self.now, self._after_run = State(), dict[str, State]()
        self.edited: str | None = None  # Someone has set this column while only cancelled posts kept the row live.
        self._watched: set[str] = set()  # Those posts have written these columns.
        # This cancelled run has made the row, which still has its values, since no revert could delete it.
        self.creator: str | None = None
        # The rest is the row as it really was, after the last step.
        self._values: Record = {}
        self._is_live: bool | None = None
        self._exists, self._is_new = True, False
        runs = {step.write.change.run_id for step in trail.steps}
        reverted = {trail.run_id, *(step.write.reverts for step in trail.steps)}
        undone = set[str]()  # A revert has left the row deleted while these runs stood cancelled.
        for step in trail.steps:
            run_id = step.write.change.run_id
            self.now.kept.setdefault(step.writer, step.before)
            self._look_before(step)
            if run_id == spared_run or run_id not in trail.cancelled:
                # A revert has nothing to add, unless the writes that it has undone are pruned.
                is_all_stated = step.write.undo is None or (step.write.reverts and step.write.reverts not in runs)
                self._apply(step, None if is_all_stated or not step.write.undo else step.write.undo.stated)
            elif step.write.is_post and step.write.change.outcome != "deleted" and not self.now.is_live.value:
                self._note_cancelled_post(step)
            self._note_effect(step)
            if (cancelled := trail.cancelled_after.get(step.write.change.id)) is not None:
                undone = cancelled & undone if self._is_live else cancelled
            if run_id in reverted:
                self._after_run[run_id] = replace(self.now, cells=dict(self.now.cells), kept=dict(self.now.kept))
        self.then = self._after_run.get(trail.run_id, self.now)
        self.creator = None if self.creator in undone else self.creator

    def look_at(self, row: MeadowRow | None) -> None:
        """Take in the edits since the last write."""
        if self._is_live is None:
            is_live = row is not None and not row.deleted
            self.now.is_live = self.then.is_live = Cell(is_live, EARLIER)
        elif (row is None and self._exists) or (row and row.deleted == self._is_live):
            self.now.is_live = Cell(row is not None and not row.deleted, None)
        self._see((row and row.values) or {}, Kept())

    def _note_cancelled_post(self, step: Step) -> None:
        """Without this post, the row would not be live."""
        write = step.write
        if not (_was_live(step) or step.before.values or self.now.kept[step.writer].values or _drift(step)):
            self.creator = write.change.run_id
        if write.change.outcome == "created":
            self._watched.update(self._columns)
        else:
            self._watched.update(write.undo.stated if write.undo and write.undo.stated else write.sent or ())

    def _look_before(self, step: Step) -> None:
        outcome, before, now = step.write.change.outcome, step.write.before or {}, self.now
        if not step.write.was_sent:
            return
        was_live = _was_live(step)
        is_lost = outcome == "created" and self._exists
        if self._is_live is None:
            now.is_live, now.is_wanted = Cell(was_live, EARLIER), _ROW_WAS_WANTED.get(_drift(step) or "", was_live)
        elif is_lost or was_live != self._is_live:
            now.is_live = Cell(was_live, None)
        if is_lost:  # Whatever makes the row again sends all that is kept.
            now.cells, now.is_blank_otherwise = self._kept_cells(now.kept[step.writer]), True
        self._see(before, step.before)

    def _see(self, stored: Record, kept: Kept) -> None:
        for name in stored.keys() & self._columns.keys():
            column, value = self._columns[name], stored[name]
            if name in self._values:
                is_edited = not is_stored_as(column, self._values[name], value)
            else:  # Meadow fills some IDs from the login.
                may_be_edited = self._is_new and not name.startswith("ID")
                is_edited = may_be_edited and not is_unset(column, value, self._schema.default(name))
            if is_edited or not (name in self._values or name in self.now.cells):
                self._drop_if_spared(name)
                self.edited = name if is_edited and name in self._watched else self.edited
                self.now.cells[name] = self._cell(name, value, None if is_edited else EARLIER, kept)
            self._values[name] = as_sendable(column, value)

    def _cell(self, name: str, stored: object, by: str | None, kept: Kept) -> Cell:
        """Meadow shows a number with about 15 digits, and our own copy has them all."""
        column = self._columns[name]
        is_number = column.kind in ("integer", "decimal")
        if is_number and name in kept.values and is_stored_as(column, kept.values[name], stored):
            return Cell(kept.values[name], by, kept.links.get(name))
        return Cell(as_sendable(column, stored), by)

    def _drop_if_spared(self, name: str) -> None:
        """No repair may put a reverted value back over its correction."""
        if name in self.now.cells and self.now.cells[name].by == (self._spared_run or ""):
            self.now.kept = {
                key: old.with_columns_of(Kept(), [name], self._fields) for key, old in self.now.kept.items()
            }

    def _apply(self, step: Step, stated: list[str] | None) -> None:
        write, now, sent = step.write, self.now, step.write.sent or {}
        run_id, outcome = write.change.run_id, write.change.outcome
        columns = self._columns.keys() & (sent if stated is None else stated)
        kept = now.kept.pop(step.writer) if columns else now.kept[step.writer]
        # Force has gone back to the state after its run, which a further revert may have changed since.
        forced = self._after_run.get(write.reverts or "") if stated else None
        if columns:
            source = forced.kept.get(step.writer, step.after) if forced else step.after
            kept = kept.with_columns_of(source, columns, self._fields)
        if stated is None or not write.reverts:
            kept = kept.with_post(self._fields, self._changed_fields(step))
        values = step.after.values | sent
        now.cells |= {name: Cell(values[name], run_id, step.after.links.get(name)) for name in columns & values.keys()}
        if forced:
            now.cells |= {name: forced.cells[name] for name in columns & forced.cells.keys()}
        if not write.reverts:  # Any other column was sent from what is kept.
            copied = {name for name in sent.keys() - columns if not stated or step.after.values.get(name) == sent[name]}
            now.cells |= {name: cell for name, cell in self._kept_cells(kept).items() if name in copied}
        if step.write.was_sent and (stated is None or "Deleted" in stated):
            now.is_live, now.is_wanted = Cell(outcome != "deleted", run_id), outcome != "deleted"
            self.edited, self._watched = None, set()
            if outcome == "deleted" and not self._schema.soft_deletes:
                now.cells, now.is_blank_otherwise, kept = {}, True, Kept()
        elif write.was_sent and not write.reverts and (outcome == "deleted" or not _was_live(step)):
            now.is_live = Cell(now.is_wanted, run_id)  # A repair gives the row what our last post has asked for.
        now.kept[step.writer] = kept

    def _changed_fields(self, step: Step) -> Record:
        """List the fields that the post has changed, with those of the key, which every post has."""
        old, fields = step.before.record, self._fields
        return {
            name: value
            for name, value in step.after.record.items()
            if name not in old or old[name] != value or fields.is_identity(fields.target(name))
        }

    def _note_effect(self, step: Step) -> None:
        outcome = step.write.change.outcome
        if step.write.was_sent:
            self._is_live, self._exists = outcome != "deleted", outcome != "deleted" or self._schema.soft_deletes
            if outcome == "created" or not self._exists:
                self._values, self._is_new = {}, True
            self._values |= step.write.sent or {}

    def _kept_cells(self, kept: Kept) -> dict[str, Cell]:
        return {name: Cell(value, EARLIER, kept.links.get(name)) for name, value in kept.values.items()}


def _was_live(step: Step) -> bool:
    return step.write.change.outcome != "created" and not (step.write.before or {}).get("Deleted")


def _drift(step: Step) -> str | None:
    return step.write.undo.drift if step.write.undo else None
