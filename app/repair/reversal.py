"""Decides what a revert does to one row: what it sends, what it leaves alone, and what we keep afterwards."""

from collections.abc import Iterator, Mapping, Sequence, Set
from functools import cached_property

from msgspec.structs import replace

from app.delivery.model.remembering import after_lookup
from app.delivery.model.values import Marshaled, Outcome, Result, Reverted, rewrite
from app.meadow.reads import MeadowRow
from app.records.codes import Code
from app.records.fields import Fields
from app.records.jsonio import Record, decode
from app.records.kept import Kept
from app.records.problems import Parent, Problem, quoted
from app.records.schema import Schema
from app.records.values.stored_values import is_stored_as, unset_value
from app.repair.memory import earlier_hash, earlier_versions
from app.repair.replay import Cell, Replay, State
from app.repair.trail import Trail
from app.store.keys.guid_map import Drift, Entry
from app.store.keys.history import PastWrite

FORCE = 'To revert it all the same, add "force": true, or --force.'
_ANOTHERS = object()  # It stands for a value that another key has written, and so equals none of ours.


class Reversal:
    """Call `look_at`, then `keep_row` if the row is needed, and at last `decide`."""

    def __init__(self, trail: Trail, entry: Entry, schema: Schema, fields: Fields, *, force: bool) -> None:
        self.trail, self.entry = trail, entry
        self.row: MeadowRow | None = None
        self._schema, self._fields, self._force = schema, fields, force
        self._replay = Replay(trail, schema, fields)
        self._spared_run: str | None = None
        writes = [step.write for step in trail.steps if step.write.was_sent]
        self._writes = [write for write in writes if write.change.run_id in trail.affected]
        self._written = _columns_of(self._writes)
        # What an earlier revert had to leave may go now, so its run's writes are looked at again.
        undone = [write for write in writes if write.change.run_id in trail.cancelled]
        names = self._written | _columns_of(undone)
        self._columns = {name: column for name, column in schema.writable.items() if name in names}
        self._is_new = bool(self._replay.creator) or any(write.change.outcome == "created" for write in self._writes)
        self._judges_row = bool(self._writes or undone or trail.cancelled_after)  # An unchanged post has only versions.
        self._subject, self._reason_to_stay = f"The row {quoted(trail.guid)}", list[Problem]()

    @property
    def state(self) -> State:
        """With force, a change since the run is overridden in all that the run wrote."""
        return self._replay.then if self._force else self._replay.now

    @property
    def removes_row(self) -> bool:
        return self._judges_row and not (self.state.is_live.value or self._reason_to_stay)

    @property
    def keeps_row(self) -> bool:
        return bool(self._reason_to_stay)

    @property
    def columns_to_read(self) -> Set[str]:
        """An edit in any column shows that someone is using a row that the run has made."""
        is_new = any(step.write.change.outcome == "created" for step in self.trail.steps)
        return self._schema.writable.keys() if is_new and self.removes_row else self._columns.keys()

    @property
    def undoes_match(self) -> bool:
        own, cancelled = [step.write for step in self.trail.own_steps], self.trail.cancelled
        was_matched = any(write.undo and write.undo.matched for write in own if write.change.run_id in cancelled)
        has_other_posts = any(write.is_post for write in own if write.change.run_id not in cancelled)
        return (was_matched or self.entry.tie == "relinked") and not has_other_posts

    def not_kept(self) -> Problem | None:
        if all(write.sent is not None for write in self._writes):
            return None
        is_plain_delete = self._writes[-1].change.outcome == "deleted" and self._schema.soft_deletes
        needs_values = self._replay.then.is_live.value and not is_plain_delete
        detail = f"What the run wrote to {quoted(self.trail.guid)} is not kept: it was erased, or KeepRecords is false."
        if needs_values or not self._force:
            return Problem(Code.NOT_KEPT, detail if needs_values else f"{detail} {FORCE}")
        return None

    def look_at(self, row: MeadowRow | None) -> None:
        self.row, replay = row, self._replay
        replay.look_at(row)
        if self._force or row is None or row.deleted:
            return
        if self.removes_row and replay.edited:
            self.keep_row(self._changed(replay.edited))
        elif replay.creator and replay.now.is_live.value:
            is_named = replay.creator in self.trail.affected
            self.keep_row(self._since("written", replay.now.is_live) if is_named else None)

    def keep_row(self, reason: Problem | None) -> None:
        """A row that the run has made keeps the run's values, since whatever needs the row builds on them."""
        self._reason_to_stay = [reason] if reason else []
        if creator := self._replay.creator:
            self._replay, self._spared_run = Replay(self.trail, self._schema, self._fields, creator), creator
            self._replay.look_at(self.row)

    def parents(self) -> set[Parent]:
        links = self._kept().links
        named = (cell.parent for cell in self._cells().values())
        return {*filter(None, named), *(links[name] for name in links.keys() & self._columns.keys())}

    def unnamed_parents(self) -> dict[str, tuple[Parent, int]]:
        """List the old IDs that are not of our making. Each comes with a later link, which shows its entity."""
        later = {name: parent for step in self.trail.steps for name, parent in step.after.links.items()}
        return {
            name: (later[name], cell.value)
            for name, cell in (self._cells().items() if later else ())
            if name in later
            and cell.parent is None
            and isinstance(cell.value, int)
            and not self._holds(name, cell.value)
        }

    def decide(
        self, ids: Mapping[Parent, int], reused: Set[str], run_id: str, *, unmatches: bool
    ) -> Marshaled | Result:
        """`ids` are the parents' present ones. The old ID in the `reused` columns belongs to another row by now."""
        was_live, is_live = self.row is not None and not self.row.deleted, self._is_to_be_live()
        values, broken = self._values(ids, reused)
        overridden = list(self._overridden(ids))
        names_changes = not self._force and self._spared_run != self.trail.run_id
        changes = map(self._changed, overridden) if names_changes else ()
        exceptions = [*(self._reason_to_stay or self._liveness_problem(is_live)), *changes, *broken]
        forced = [*overridden, *["Deleted"] * self._overrides_liveness(is_live)] if self._force else []
        is_wanted = (
            self.state.is_wanted or bool(self._reason_to_stay) if self._judges_row else not self.entry.should_be_deleted
        )
        records = self.trail.kept.values() if is_live else [self.trail.kept[self.trail.own]]
        due = (pair for record in records for pair in record.on_restore.items())
        values = {name: value for name, value in due if name not in self._columns} | values
        # What is not sent now goes into `on_restore`. Meadow updates only live rows, and blanking the unique columns of
        # several new rows would make them clash.
        is_sent = is_live or (was_live and not self._is_new)
        kept, shared_values = self._kept_afterwards(ids, forced)
        cancelled = self.trail.cancelled - {self._spared_run}
        until = self.trail.last_id if "Deleted" in forced else None
        reverted = Reverted(
            self.trail.run_id,
            kept if is_sent or not self._schema.soft_deletes else replace(kept, on_restore=values),
            self._drift(is_live, is_wanted),
            forced,
            shared_values,
            earlier_versions(self.trail, cancelled, until=until, is_wanted=is_wanted),
            exceptions,
            unmatches,
        )
        is_exact = (is_live or self.entry.deleted_by_other) and not (forced or broken or reverted.drift)
        write = rewrite(
            self.entry,
            values if is_sent else {},
            kept.links,
            run_id=run_id,
            is_delete=not is_live and (was_live or self.entry.is_unconfirmed),
            values_hash=earlier_hash(self.trail, self.entry, cancelled) if is_exact else None,
            reverted=reverted,
        )
        # An earlier attempt of this revert may have sent the write, which the history must then show.
        may_be_sent = self.entry.is_unconfirmed and self._writes
        confirms_match = is_live and self.entry.is_new_match and not unmatches
        if write.values or is_live != was_live or may_be_sent or confirms_match:
            return write
        return self._without_write(write, reverted, run_id)

    def _is_to_be_live(self) -> bool:
        if self._reason_to_stay or not self._judges_row:
            return self.row is not None and not self.row.deleted
        # The history has all of a row only where a delete has removed it for good.
        can_return = not self._schema.soft_deletes and any(write.change.outcome == "deleted" for write in self._writes)
        return bool(self.state.is_live.value) and (self.row is not None or can_return)

    def _overrides_liveness(self, is_live: bool) -> bool:
        return self._judges_row and is_live != self._replay.now.is_live.value

    def _liveness_problem(self, is_live: bool) -> list[Problem]:
        if not self._writes or is_live == self._replay.then.is_live.value:
            return []
        if self.row:
            return [self._since("written" if is_live else "deleted", self._replay.now.is_live)]
        if self._replay.now.is_live.by is None:
            detail = f"{self._subject} is gone from Meadow. A repair brings it back as it was."
        else:
            detail = f"{self._subject} has been removed by a later run. Revert that one first."
        return [Problem(Code.CHANGED_SINCE, detail)]

    def _cells(self, state: State | None = None) -> dict[str, Cell]:
        state = state or self.state
        cells = {name: state.cells[name] for name in self._columns if name in state.cells}
        return self._blanks | cells if state.is_blank_otherwise else cells

    @cached_property
    def _blanks(self) -> dict[str, Cell]:
        default = self._schema.default
        return {name: Cell(unset_value(column, default(name)), None) for name, column in self._columns.items()}

    def _holds(self, name: str, value: object) -> bool:
        stored = (self.row and self.row.values) or {}
        return name in stored and is_stored_as(self._columns[name], value, stored[name])

    def _values(self, ids: Mapping[Parent, int], reused: Set[str]) -> tuple[Record, list[Problem]]:
        values, broken, unconfirmed = {}, [], decode(self.entry.before or "{}")
        for name, cell in self._cells().items():
            value = _present_value(cell, ids)
            if self._holds(name, value) and name not in unconfirmed:
                continue
            if name in reused or (cell.parent and cell.parent not in ids):
                parent = f"{cell.parent.entity} {quoted(cell.parent.key)}" if cell.parent else f"ID {cell.value}"
                detail = f"{self._subject} had a link to {parent} in {name}, and that row is gone from Meadow."
                if not self._force and self._is_to_be_live():
                    remedy = "Run a repair, or revert with force to clear it."
                    broken.append(Problem(Code.LINK_BROKEN, f"{detail} {remedy}", name))
                    if self.row:
                        continue
                value = 0
            values[name] = value
        return values, broken

    def _overridden(self, ids: Mapping[Parent, int]) -> Iterator[str]:
        """Yield the run's columns to which something later has given another value than they had before it."""
        now = self._cells(self._replay.now)
        compared = now.keys() & self._written
        for name, cell in self._cells(self._replay.then).items() if self.row else ():
            old = _present_value(cell, ids)
            if name in compared and _present_value(now[name], ids) != old and not self._holds(name, old):
                yield name

    def _changed(self, name: str) -> Problem:
        cell = self._replay.now.cells.get(name, Cell(None, None))
        cause = "someone has entered in Meadow" if cell.by is None else "a later run has written"
        detail = f"{self._subject} has {quoted(cell.value)} in {name}, which {cause}. {FORCE}"
        return Problem(Code.CHANGED_SINCE, detail, name)

    def _since(self, verb: str, cell: Cell) -> Problem:
        how = f"{verb} by a later run" if cell.by else f"{verb.replace('written', 'restored')} in Meadow since"
        return Problem(Code.CHANGED_SINCE, f"{self._subject} has been {how}. {FORCE}")

    def _kept(self) -> Kept:
        return self._replay.now.kept[self.trail.own]

    def _kept_afterwards(self, ids: Mapping[Parent, int], forced: list[str]) -> tuple[Kept, Record]:
        own, kept = self.trail.own, self._kept()
        kept = kept.with_columns_of(self._replay.then.kept[own], self._columns if forced else (), self._fields)
        links = {name: parent for name, parent in kept.links.items() if name in self._columns and parent in ids}
        kept = kept.with_values({name: ids[parent] for name, parent in links.items()}, links)
        if not kept.values and (self._replay.creator or self.undoes_match):
            kept = Kept()
        shared_values, cells = {}, self._cells()
        records = {
            writer: old.whole() for writer, old in self.trail.kept.items() if writer not in self._replay.now.kept
        }
        records |= self._replay.now.kept | {own: kept}
        for name, column in self._columns.items() if len(self.trail.kept) > 1 else ():
            if values := [record.values[name] for record in records.values() if name in record.values]:
                shown = (value for value in values if name in cells and is_stored_as(column, value, cells[name].value))
                shared_values[name] = next(shown, values[-1])
        return kept.beside(dict.fromkeys(self.trail.kept[own].yielded, _ANOTHERS) | shared_values), shared_values

    def _drift(self, is_live: bool, is_wanted: bool) -> Drift | None:
        """Where the row is left unlike our last post, a repair can still mend it."""
        if is_live == is_wanted:
            return "row_edited" if is_live and self.entry.drift == "row_edited" else None
        return "row_restored" if is_live else "row_deleted" if self.row else "row_gone"

    def _without_write(self, write: Marshaled, reverted: Reverted, run_id: str) -> Result:
        seen = after_lookup(self.entry, self.row)._replace(hash=write.hash, repeat_digest=None, drift=reverted.drift)
        entry = seen._replace(deleted=self.row.deleted if self.row else reverted.drift is None)
        if entry.is_new_match:  # The key is back in the map, and someone else has deleted its row meanwhile.
            entry = entry._replace(run_id=run_id, deleted_by_other=entry.deleted)
        problem, others = next(iter(reverted.exceptions), None), reverted.exceptions[1:]
        outcome: Outcome = "failed" if problem else "unchanged"
        remembered = None if reverted.unmatches else entry
        return Result(write.taken, outcome, problem, (), remembered, write, other_faults=others)


def _columns_of(writes: Sequence[PastWrite]) -> set[str]:
    return {name for write in writes for name in (*(write.sent or ()), *(write.before or ()))}


def _present_value(cell: Cell, ids: Mapping[Parent, int]) -> object:
    """A parent may have another ID by now."""
    return ids.get(cell.parent, cell.value) if cell.parent else cell.value
