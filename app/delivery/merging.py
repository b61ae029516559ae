"""Keys that change. A run settles these first, so that a new key finds the row of its old one and makes no second."""

from collections.abc import Sequence

from msgspec.structs import replace

from app.delivery.links.children import LinkColumn, link_columns
from app.delivery.links.foreign_children import follow_from_now_on
from app.delivery.loader import DeliveryState, EntityLoader
from app.delivery.locate.value_finder import guid_fault, guid_lookups
from app.delivery.model.remembering import after_lookup
from app.delivery.model.values import Linked, Marshaled, Outcome, Result, Taken
from app.delivery.prepare.take import as_taken, take
from app.meadow.reads import MeadowRow
from app.records.codes import Code
from app.records.fields import MERGE_FIELD
from app.records.problems import Problem, quoted
from app.store import Connection
from app.store.buffer import buffer
from app.store.buffer.buffer import Buffered
from app.store.keys import aliases, guid_map
from app.store.keys.guid_map import Entry
from app.store.keys.history import Merge
from app.store.keys.holders import holders


class Merger:
    def __init__(self, state: DeliveryState, loader: EntityLoader) -> None:
        self._state, self._loader, self._target, self._entity = state, loader, loader.target, loader.target.entity
        self._read, self._is_dry = state.system.database.read, state.recorder.request.dry_run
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
            self._end(taken, Merge(delete.key, key, takes_row=True, is_stated=False), entry)
        await self._loader.drain()

    def _left_out(self, connection: Connection, rows: dict[str, MeadowRow]) -> dict[str, tuple[Buffered, Entry]]:
        takers = {row.guid: key for key, row in reversed(rows.items())}
        found = holders(connection, self._entity.name, takers)
        keys = {holder.key for holder in found if holder.entity_id == self._entity.id and holder.guid in takers}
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
        changing, staying, later, deletes = set[str](), set[str](), [], list[Marshaled]()
        for taken in records:
            old, new = taken.key, ends.get(taken.origin.merged_into or "", taken.origin.merged_into or "")
            survivor = rows[new] if new in rows and not rows[new].deleted else None
            if old in changing or old in staying or new in changing or ends.get(old) in changing:
                later.append(old)
                continue
            if new == ends.get(old, old) or old in ends:
                self._loader.record([_needless(taken, new, ends.get(old, old))])
                continue
            changing.add(old)
            (staying if survivor else changing).add(new)
            entry = self._target.moved.get(old) or _entry(taken, rows.get(old))
            if survivor and entry and entry.guid != survivor.guid:
                merge = Merge(old, new, guids=(entry.guid, survivor.guid))
                deletes.append(_delete(replace(taken, entry=entry), merge, survivor))
                self._assume(merge)
            else:
                self._end(taken, Merge(old, new, takes_row=bool(entry and not survivor)), entry)
        if deletes:
            await self._include_foreign_children(deletes)
            self._loader.record(await self._loader.rewrite(deletes))
            for delete in deletes if self._is_dry else ():  # The writer has taken these keys to have no row.
                self._assume_row(delete.taken.key, rows[self._assumed[delete.taken.key]])
        return later

    async def _ends(self, keys: set[str]) -> dict[str, str]:
        ends = await self._read(aliases.resolve, self._entity.system, self._entity.name, keys)
        for key in keys:
            while (end := ends.get(key, key)) in self._assumed:
                ends[key] = self._assumed[end]
        return ends

    def _end(self, taken: Taken, merge: Merge, entry: Entry | None) -> None:
        """Record a merge that needs no write to Meadow."""
        effect = "takes its row" if merge.takes_row else "it stands for from now on"
        detail = f"The key is merged into {quoted(merge.new)}, which {effect}."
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

    async def _include_foreign_children(self, deletes: Sequence[Marshaled]) -> None:
        """Our own links follow an alias by themselves. Those that others have made must become ours first."""
        system, entity = self._state.system, self._entity
        entries = {entry.id: entry for delete in deletes if (entry := delete.taken.entry) and entry.id}
        if self._is_dry or not self._target.options.adapter.perform_deletes:
            return
        if self._columns is None:
            self._columns = [column async for column in link_columns(system, self._state.locator, entity)]
        for link in self._columns:
            children = await link.children(entries)
            lookups = await guid_lookups(link.finder, (row for rows in children.values() for row in rows))
            usable = {
                entries[row_id]: [row for row in rows if not guid_fault(link.finder.schema, row, lookups)]
                for row_id, rows in children.items()
            }
            if usable:
                await self._state.recorder.write(follow_from_now_on, system, entity, link, usable)


def _entry(taken: Taken, row: MeadowRow | None) -> Entry | None:
    """A key that is not in the map may still have a row under its GUID."""
    if row:
        entry = (
            taken.entry if taken.entry and taken.entry.guid == row.guid else Entry(taken.key, row.guid, tie="adopted")
        )
        return after_lookup(entry, row)
    return taken.entry if taken.entry and (taken.entry.id or taken.entry.drift) else None


def _row_of(entry: Entry) -> MeadowRow:
    return MeadowRow(entry.id or 0, entry.guid, entry.deleted)


def _needless(taken: Taken, new: str, end: str) -> Result:
    if new == end:
        detail = f"This key and {quoted(taken.origin.merged_into)} are merged already. Their key is {quoted(end)}."
        return Result(replace(taken, merge=Merge(end, end)), "unchanged", None, [Problem(Code.MERGED, detail)])
    detail = (
        f"This key was merged into {quoted(end)} before. If that key is to go into {quoted(new)}, merge it instead."
    )
    return taken.result("failed", Problem(Code.INVALID_MERGE, detail, MERGE_FIELD))


def _delete(taken: Taken, merge: Merge, survivor: MeadowRow) -> Marshaled:
    detail = (
        f"The key is merged into {quoted(merge.new)}. Its row is deleted, and its children link to ID {survivor.id}."
    )
    warnings = [Problem(Code.MERGED, detail)]
    return Marshaled(Linked(replace(taken, is_delete=True, merge=merge), {}, warnings), {}, warnings)
