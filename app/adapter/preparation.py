"""What happens to a page of records before anything is sent: marshaling, hashing, and the choice of GUIDs."""

import asyncio
import inspect
from collections.abc import Awaitable, Iterable, Mapping, Sequence
from importlib.metadata import version

from app.adapter.guard import DeleteGuard
from app.adapter.identity import Locator, Owners, adopt, adopt_rounded, as_seen
from app.adapter.items import Item, undecided
from app.records.jsonio import Record, decode, digest, encode
from app.records.keys import addressed_guid
from app.records.likeness import fold
from app.records.marshaling import Marshaler, hook_error
from app.records.options import AdapterOptions, MarshalHook
from app.records.problems import BadRecord, quoted, warning
from app.records.rounded_keys import MARK, rounded_key, roundings
from app.store.guid_map import Entry, Owner

_RELEASE = version("meadow-bridge")


class Preparation:
    def __init__(
        self, locator: Locator, options: AdapterOptions, hook: MarshalHook | None, edits: Mapping[str, MarshalHook]
    ) -> None:
        """`edits` are further hooks, each for the one record with that key."""
        self._locator, self._hook, self._edits = locator, hook, edits
        self._marshaler = Marshaler(locator.reader.schema, options)
        url = locator.reader.line.client.url
        self._server = url.encode()  # What another server confirmed does not count.
        # With the same context, the same text gives the same values, unless a hook or a parent's ID has a say.
        settled = [_RELEASE, url, locator.reader.schema.document, options.model_dump(exclude={"marshal_hook"})]
        self.context = None if hook or edits else digest(encode(settled))[:12]

    def draft(self, items: Iterable[Item]) -> None:
        for item in items:
            try:
                draft = self._marshaler.draft(decode(item.text), item.inherited)
                item.drafted, item.references, item.warnings = draft.values, draft.references, draft.warnings
            except BadRecord as bad:
                item.conclude("failed", bad.problem)

    def note_roundings(self, items: Iterable[Item]) -> None:
        for item in items:
            if MARK in item.text:
                item.roundings = roundings(decode(item.text))
                item.rounded_key = rounded_key(item.key, item.roundings, composite=self._locator.rule.composite)

    async def finish(self, items: list[Item], *, skip_unchanged: bool) -> None:
        """Hooks see the GUID that a record has, or is likely to get."""
        hooked = [item for item in items if self._hook or item.key in self._edits]
        changed = await self._call_hooks(hooked) if hooked else {}
        await asyncio.to_thread(self._finish, undecided(items), changed, skip_unchanged)

    async def _call_hooks(self, items: list[Item]) -> dict[Item, Record]:
        """A plain hook runs in a thread, since it may block. An async one is awaited here, one record at a time."""
        changed: dict[Item, Record] = {}
        for item, call in await asyncio.to_thread(self._start_hooks, items, changed):
            try:
                await call
            except Exception as error:
                item.conclude("failed", hook_error(error).problem)
        return changed

    def _start_hooks(self, items: list[Item], changed: dict[Item, Record]) -> list[tuple[Item, Awaitable[object]]]:
        calls = []
        for item in items:
            try:
                item.guid = item.entry.guid if item.entry else self._locator.rule.preferred(item.key)
            except BadRecord as bad:
                item.conclude("failed", bad.problem)
                continue
            item.hooked_guid, changed[item] = item.guid, self._marshaler.for_hook(item.guid, item.drafted)
            try:
                if self._hook and inspect.isawaitable(call := self._hook(decode(item.text), changed[item])):
                    calls.append((item, call))
            except Exception as error:
                item.conclude("failed", hook_error(error).problem)
        return calls

    def _finish(self, items: list[Item], changed: dict[Item, Record], skip_unchanged: bool) -> None:
        for item in items:
            try:
                self._fit(item, changed.get(item))
            except BadRecord as bad:
                item.conclude("failed", bad.problem)
                continue
            if skip_unchanged and item.entry and item.hash and item.entry.hash == item.hash:
                item.warnings = [found for found in item.warnings if found.code == "missing_reference"]
                item.conclude("unchanged")
                if item.entry.source != item.source:
                    item.entry, item.entry_changed = item.entry._replace(source=item.source), True

    def assign_guids(
        self, items: Sequence[Item], entity_id: int, owners: Owners, rounded: set[Owner], guard: DeleteGuard
    ) -> None:
        """Give each located item its row or a free GUID, and the entry to store before it is sent."""
        for item in items:
            item.row = item.row or adopt(item, entity_id, owners) or adopt_rounded(item, entity_id, owners, rounded)
            if item.is_delete and (item.row is None or item.row.deleted):
                self._already_deleted(item)
                continue
            if item.is_delete and (objection := guard.objection()):
                item.conclude("waiting", objection)
                continue
            try:
                guid = item.row.guid if item.row else self._locator.new_guid(item, entity_id, owners)
            except BadRecord as bad:
                item.conclude("failed", bad.problem)
                continue
            self._warn_about_row(item, guid)
            entry = as_seen(item.entry or Entry(item.key, guid), item.row)
            is_new = item.row is None or entry.is_new
            item.guid, item.entry_changed = guid, True
            item.entry = entry._replace(guid=guid, hash=None, is_new=is_new)
            if item.sightings:
                owners.setdefault(fold(guid), []).append(Owner(entity_id, item.key, guid))

    def _fit(self, item: Item, changed: Record | None) -> None:
        item.values = item.drafted
        if changed is not None:
            if edit := self._edits.get(item.key):
                edit(decode(item.text), changed)
            item.values, warnings = self._marshaler.refitted(item.guid, item.drafted, changed)
            item.warnings += [found for found in warnings if found not in item.warnings]
        # A row that is addressed by its GUID may have other writers among our keys, so its hash would prove nothing.
        if not item.unlinked and addressed_guid(item.key) is None:
            item.hash = digest(self._server + encode(item.values))
            item.source = self.context + digest(item.text.encode()) if self.context and not item.references else None

    @staticmethod
    def _already_deleted(item: Item) -> None:
        # If the map had the row as live, an interrupted delete of ours has most likely gone through.
        was_ours = item.entry is not None and item.entry.is_live and item.entry.hash is None
        item.conclude("deleted" if was_ours else "unchanged")
        row_id = item.row.id if item.row and item.entry and item.row.guid == item.entry.guid else None
        if item.entry and (row_id or item.entry.id):
            item.entry = item.entry._replace(id=row_id or item.entry.id, deleted=True, hash=None, is_new=False)
            item.entry_changed = True

    @staticmethod
    def _warn_about_row(item: Item, guid: str) -> None:
        sighting = item.sightings.get(guid)
        if item.row and sighting and len(sighting.rows) > 1:
            detail = f"Meadow has {len(sighting.rows)} rows with the GUID {quoted(guid)}; ID {item.row.id} was used."
            item.warnings.append(warning("duplicate_guid", detail))
        if item.row in item.rounded_rows:
            detail = (
                f"The row {quoted(guid)} was stored under a rounded number, and now belongs to this key. "
                "If other numbers were rounded to it too, post all of their records again."
            )
            item.warnings.append(warning("rounded_key", detail))
        if item.entry and item.entry.id and item.entry.guid != guid:
            detail = f"The row {quoted(item.entry.guid)} is gone from Meadow, and this key now has {quoted(guid)}."
            item.warnings.append(warning("guid_changed", detail))
