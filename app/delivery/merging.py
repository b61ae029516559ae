"""Keys that change. A run settles these first, so that a new key finds the row of its old one and makes no second."""

from collections.abc import Sequence

from msgspec.structs import replace

from app.delivery.links.children import LinkColumn, link_columns
from app.delivery.links.foreign_children import Children, children_of
from app.delivery.loader import DeliveryState, EntityLoader
from app.delivery.model.remembering import after_lookup
from app.delivery.model.values import Linked, Marshaled, Outcome, Result, Taken
from app.delivery.prepare.take import as_taken, take
from app.meadow.reads import MeadowRow
from app.records.codes import Code
from app.records.fields import MERGE_FIELD
from app.records.problems import Problem, quoted
from app.store import Connection, key_tables
from app.store.buffer import buffer
from app.store.buffer.buffer import Buffered, Head, Selection
from app.store.entities import Entity
from app.store.keys import aliases, guid_map
from app.store.keys.guid_map import Entry
from app.store.keys.history import Merge
from app.store.keys.holders import own_holders

_DELETES_OFF = (
    "Both keys have a row, and one cannot be deleted, since PerformDeletes is false. Set it, or discard this."
)


class Merger:
    def __init__(self, state: DeliveryState, loader: EntityLoader) -> None:
        self._state, self._loader, self._target, self._entity = state, loader, loader.target, loader.target.entity
        self._read, self._is_dry = state.system.database.read, state.recorder.request.dry_run
        self._run_id = state.recorder.run_id
        self._columns: list[LinkColumn] | None = None
        self._assumed: dict[str, str] = {}  # These are the aliases that a dry run would have stored.

    async def merge(self, page: Sequence[Buffered]) -> None:
        """Merges that share a key go in turns, so that each sees what the one before has done."""
        while page:
            taken, ended = await self._read(take, self._state.system, self._target, page)
            self._loader.record(ended)
            later = await self._turn(taken)
            await self._loader.drain()
            await self._state.recorder.cancellation.check()
            self._state.resolver.forget()
            page = [row for row in await self._read(buffer.fetch, self._entity.id, later) if row.is_merge]

    async def take_over(self, page: list[Buffered]) -> None:
        """A new key that matches the row of a key which a snapshot lacks takes that row."""
        rows = await self._loader.matched_rows([record for record in page if not record.is_merge])
        for key, (delete, entry) in (await self._read(self._left_out, rows)).items():
            taken = as_taken(delete, entry)
            self._end(taken, Merge(delete.key, key, self._run_id, takes_row=True, is_stated=False), entry)
        await self._loader.drain()

    def _left_out(self, connection: Connection, rows: dict[str, MeadowRow]) -> dict[str, tuple[Buffered, Entry]]:
        takers = {row.guid: key for key, row in reversed(rows.items())}
        keys = {holder.key for holder in own_holders(connection, self._entity, takers)}
        entries = guid_map.by_keys(connection, self._entity.id, keys - self._target.merged)
        return {
            takers[entries[record.key].guid]: (record, entries[record.key])
            for record in buffer.fetch(connection, self._entity.id, entries)
            if record.is_delete and record.origin and record.origin.left_out
        }

    async def _turn(self, records: Sequence[Taken]) -> list[str]:
        """Returns the keys that must wait for the next turn."""
        named = {key for taken in records for key in (taken.key, taken.origin.merged_into or "")}
        ends = await self._ends(named)
        keys = {ends.get(key, key) for key in named}
        rows = await self._state.locator.by_keys(self._entity.system, self._entity.name, {key: {} for key in keys})
        rows |= {key: _row_of(entry) for key, entry in self._target.moved.items() if key in keys and entry.id}
        entries = await self._read(guid_map.by_keys, self._entity.id, keys)
        changing, staying, later, pairs = set[str](), set[str](), [], list[tuple[Taken, MeadowRow]]()
        without_write = list[tuple[Taken, Merge, Entry | None]]()
        merging = dict[str, int]()  # Each key that remains, with the sequence of a merge into it.
        for taken in records:
            old, new = taken.key, ends.get(taken.origin.merged_into or "", taken.origin.merged_into or "")
            survivor = rows[new] if new in rows and not rows[new].deleted else None
            if old in changing or old in staying or new in changing or ends.get(old) in changing:
                later.append(old)
                continue
            if ended := self._not_made(taken, new, ends.get(old, old), None if survivor else entries.get(new)):
                self._loader.record([ended])
                continue
            changing.add(old)
            (staying if survivor else changing).add(new)
            merging[new] = max(taken.sequence, merging.get(new, 0))
            entry = self._target.moved.get(old) or _entry(taken, rows.get(old))
            merge = Merge(old, new, self._run_id, takes_row=bool(entry and not survivor), has_survivor=bool(survivor))
            if survivor and entry and entry.guid != survivor.guid:
                merge = replace(merge, guids=(entry.guid, survivor.guid))
                pairs.append((replace(taken, entry=entry, merge=merge), survivor))
            else:
                without_write.append((taken, merge, entry))
        await self._drop_older_deletes(merging)
        for taken, merge, entry in without_write:
            self._end(taken, merge, entry)
        if pairs:
            await self._delete_second_rows(pairs)
        return later

    def _not_made(self, taken: Taken, new: str, end: str, new_entry: Entry | None) -> Result | None:
        """`end` is what the record's key stands for by now, and `new_entry` is given if `new` has no live row."""
        if new == end:
            detail = f"This key and {quoted(taken.origin.merged_into)} are merged already. Their key is {quoted(end)}."
            made = Merge(end, end, self._run_id, has_survivor=True)
            return Result(replace(taken, merge=made), "unchanged", None, [Problem(Code.MERGED, detail)])
        if end != taken.key:
            detail = f"This key was merged into {quoted(end)} before. Merge that one into {quoted(new)} instead."
            return taken.result("failed", Problem(Code.INVALID_MERGE, detail, MERGE_FIELD))
        if new_entry and (new_entry.id or new_entry.drift) and not new_entry.should_be_deleted:
            detail = (
                f"The row of {quoted(new)} is deleted or gone, and not by us. Run a repair, or post that key's delete."
            )
            return taken.result("failed", Problem(Code.ROW_GONE, detail, MERGE_FIELD))
        return None

    async def _drop_older_deletes(self, merging: dict[str, int]) -> None:
        """A merge into a key shows that it lives on, as a post of it would. Its delete would remove the merged row."""
        heads = await self._read(buffer.heads, self._entity.id, merging)
        older = [key for key, head in heads.items() if head.sequence < merging[key]]
        deletes = set(older) - await self._read(buffer.with_records, self._entity.id, older)
        if self._is_dry:
            self._target.merged.update(deletes)
        elif deletes:
            await self._state.recorder.write(_discard_unless_posted, self._entity, [heads[key] for key in deletes])

    async def _delete_second_rows(self, pairs: Sequence[tuple[Taken, MeadowRow]]) -> None:
        system, deletes = self._state.system, []
        if self._columns is None:
            self._columns = [column async for column in link_columns(system, self._state.locator, self._entity)]
        survivors = {taken.entry: survivor.id for taken, survivor in pairs if taken.entry}
        found = await children_of(system, self._entity, self._columns, survivors)
        for taken, survivor in pairs:
            children = found[taken.key]
            errors = [problem for problem in children.problems if problem.severity == "error"]
            if not self._target.options.adapter.perform_deletes:
                errors.append(Problem(Code.DELETES_OFF, _DELETES_OFF, MERGE_FIELD, "error"))
            if errors:
                self._loader.record([taken.result("failed", errors[0])])
            else:
                deletes.append(_delete(taken, children, survivor))
        self._loader.record(unwritten := await self._loader.rewrite(deletes))
        done = {delete.taken.key for delete in deletes} - {result.key for result in unwritten if result.problem}
        for taken, survivor in pairs if self._is_dry else ():
            if taken.merge and taken.key in done:
                self._assume(taken.merge)
                self._assume_row(taken.key, survivor)

    async def _ends(self, keys: set[str]) -> dict[str, str]:
        ends = await self._read(aliases.resolve, self._entity.system, self._entity.name, keys)
        for key in keys:
            while (end := ends.get(key, key)) in self._assumed:
                ends[key] = self._assumed[end]
        return ends

    def _end(self, taken: Taken, merge: Merge, entry: Entry | None) -> None:
        """Record a merge that needs no write to Meadow."""
        effect = ", which takes its row." if merge.takes_row else ". It has no row to hand over."
        detail = f"The key is merged into {quoted(merge.new)}{effect}"
        outcome: Outcome = "updated" if merge.takes_row else "unchanged"
        self._loader.record([Result(replace(taken, merge=merge), outcome, None, [Problem(Code.MERGED, detail)], entry)])
        if self._is_dry and merge.takes_row and entry:
            self._target.moved[merge.new] = entry._replace(key=merge.new)
            self._assume_row(merge.new, _row_of(entry))
        self._assume(merge)

    def _assume(self, merge: Merge) -> None:
        if self._is_dry:
            self._assumed[merge.old] = merge.new
            self._target.merged.add(merge.old)

    def _assume_row(self, key: str, row: MeadowRow) -> None:
        self._state.resolver.assume(self._entity.name, Entry(key, row.guid, row.id, row.deleted))


def _entry(taken: Taken, row: MeadowRow | None) -> Entry | None:
    """A key that is not in the map may still have a row under its GUID."""
    if row:
        known = taken.entry if taken.entry and taken.entry.guid == row.guid else None
        return after_lookup(known or Entry(taken.key, row.guid, tie="adopted"), row)
    return taken.entry if taken.entry and (taken.entry.id or taken.entry.drift) else None


def _row_of(entry: Entry) -> MeadowRow:
    return MeadowRow(entry.id or 0, entry.guid, entry.deleted)


def _discard_unless_posted(connection: Connection, entity: Entity, read: Sequence[Head]) -> None:
    present = buffer.heads(connection, entity.id, (head.key for head in read))
    unposted = [head.key for head in read if present.get(head.key) == head]
    key_tables.discard(connection, entity.id, Selection(keys=unposted))


def _delete(taken: Taken, children: Children, survivor: MeadowRow) -> Marshaled:
    effect = f"Its row is deleted, and the {children.count:,} rows that link to it get the ID {survivor.id}."
    detail = f"The key is merged into {quoted(taken.origin.merged_into)}. {effect}"
    warnings = [Problem(Code.MERGED, detail), *children.problems]
    taken = replace(taken, is_delete=True, foreign_children=children.foreign)
    return Marshaled(Linked(taken, {}, warnings), {}, warnings)
