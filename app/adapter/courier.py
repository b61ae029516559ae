"""One entity in one run: pages of its buffer go to Meadow, the next being prepared while the last is in flight."""

import asyncio
import time
from collections import Counter, deque
from collections.abc import Callable, Mapping
from dataclasses import dataclass
from itertools import chain

from app.adapter.deferred import Stage
from app.adapter.departures import Departures
from app.adapter.guard import DeleteGuard
from app.adapter.identity import Locator, as_seen, rounded_owners
from app.adapter.items import Item, undecided
from app.adapter.preparation import Preparation
from app.adapter.sender import Sender
from app.adapter.shift import Shift
from app.adapter.stand_in import StandIn
from app.records.batches import batches
from app.records.fields import plain_name
from app.records.jsonio import Record
from app.records.keys import ADDRESS_MARK, addressed_guid
from app.records.options import AdapterOptions, MarshalHook
from app.store import Connection, buffer, entities, guid_map, rounded_keys
from app.store.buffer import Buffered
from app.store.entities import Entity
from app.store.guid_map import Entry

_PAGES_AHEAD = 2  # With one, Meadow would idle while the next page is looked up.
_BATCH_BYTES = 900_000  # Proxies often stop at a body of 1 MB.


@dataclass(frozen=True)
class Orders:
    """How one entity is to be delivered. A dry run hands each payload to `on_rehearsed`."""

    options: AdapterOptions
    hook: MarshalHook | None
    edits: Mapping[str, MarshalHook]
    bulk: bool
    horizon: int
    delete_budget: int | None
    on_rehearsed: Callable[[Item, Record], None]


class Courier:
    def __init__(self, shift: Shift, entity: Entity, locator: Locator, orders: Orders) -> None:
        self.entity, self.patchable = entity, set[str]()
        self._shift, self._locator, self._orders = shift, locator, orders
        self._journal, self._request = shift.journal, shift.journal.claim.request
        self._preparation = Preparation(locator, orders.options, orders.hook, orders.edits)
        self._guard = DeleteGuard(entity.name, orders.options, orders.delete_budget)
        self._is_own_parent = plain_name(entity.name) in entity.parents
        self._sender = Sender(locator, Departures(shift.journal, entity.id, orders.horizon))
        self._turns = asyncio.Semaphore(locator.reader.line.client.settings.concurrency)
        self._pages_out: deque[asyncio.Future[list[None]]] = deque()
        self._stand_in = StandIn(shift, locator.reader.schema, orders.on_rehearsed)
        self._vacant: bool | None = None

    async def settle(self) -> None:
        """An earlier attempt may have left Meadow working on a request, which must end before those keys are sent."""
        guids = await self._journal.database.read(guid_map.in_flight, self.entity.id)
        if guids and not self._request.dry_run:
            await self._locator.reader.settle(guids)
            await self._journal.write(guid_map.settle, self.entity.id)

    async def skip_repeats(self, horizon: int) -> None:
        """Count as unchanged, without reading them, the records that are exactly what was last delivered."""
        context, journal, name = self._preparation.context, self._journal, self.entity.name
        applies = (
            self.entity.mapped
            and self._orders.options.perform_upserts
            and not (self._request.force or self._request.dry_run)
        )

        def skip(connection: Connection, context: str, after: int) -> int:
            dropped, end = buffer.drop_repeats(
                connection, self.entity.id, after, horizon, journal.claim.run_id, context
            )
            journal.tally(connection, name, Counter(unchanged=dropped), ())
            return end

        position = 0
        while applies and context and position < horizon:
            await journal.lifeline.check()
            position = await journal.write(skip, context, position)

    async def deliver(self, rows: list[Buffered], stage: Stage) -> None:
        items = [
            Item(
                row.key,
                version=row.version,
                is_delete=row.is_delete,
                held=row.held,
                may_have_landed=row.sent,
                inherited=row.inherited,
                size=row.size,
                text=row.text,
            )
            for row in rows
        ]
        first, *later = self._in_turns(items)
        await self._deliver(first, stage)
        for turn in later:
            await self.drain()
            await self._deliver(turn, stage)
        if later:
            await self.drain()

    def _in_turns(self, items: list[Item]) -> list[list[Item]]:
        """A page's records that must not be in flight together, in the order in which they take effect."""
        keyed = [item for item in items if addressed_guid(item.key) is None]
        turns = [keyed]
        if self._is_own_parent and any(item.is_delete for item in keyed):  # No child links to a row that is going.
            turns = [[item for item in keyed if item.is_delete is wanted] for wanted in (True, False)]
        if len(keyed) == len(items):
            return turns
        # A record that gives a GUID may mean the row of a key, and then the newer of the two goes last.
        versions = {
            ADDRESS_MARK + guid: item.version for item in keyed for guid in self._locator.rule.choices(item.key)
        }
        addressed = [item for item in items if addressed_guid(item.key) is not None]
        older = [item for item in addressed if item.version < versions.get(item.key, 0)]
        newer = [item for item in addressed if item.version > versions.get(item.key, 0)]
        return [[], *filter(None, [older, *turns, newer])]

    async def drain(self) -> None:
        await self._wait_for_pages(0)
        await self._journal.flush()

    def abandon(self) -> None:
        for page in self._pages_out:
            page.cancel()

    async def _deliver(self, items: list[Item], stage: Stage) -> None:
        await self._journal.lifeline.check()
        if self._is_own_parent:  # A parent may be in flight.
            await self.drain()
        await self._journal.database.read(self._draft, items)
        writes = [item for item in undecided(items) if not item.is_delete]
        gaps = await self._shift.links.resolve(writes)
        policy = self._orders.options.on_missing_reference
        put_off = {
            item
            for item, open_ones in gaps.items()
            if self._shift.put_off(self.entity, self._locator.rule, policy, item, open_ones, stage)
        }
        items = [item for item in items if item not in put_off]
        writes = [item for item in undecided(writes) if item not in put_off]
        await self._preparation.finish(writes, skip_unchanged=not self._request.force)
        if changed := undecided(items):
            await self._locate(changed)
            await self._journal.write(self._claim, changed)
        self._journal.note(self.entity, [item for item in items if item.outcome])
        if misled := [item for item in undecided(items) if item.hooked_guid not in (None, item.guid)]:
            await self._preparation.finish(misled, skip_unchanged=False)
            self._record([item for item in misled if item.outcome])
        await self._dispatch(undecided(items))

    async def _locate(self, items: list[Item]) -> None:
        if self._vacant is None:
            self._vacant = self._orders.bulk and not self.entity.mapped and await self._locator.is_vacant()
        if self._vacant:
            is_calm = not self._locator.reader.line.troubles
            self._vacant = is_calm and await asyncio.to_thread(self._locator.locate_in_vacant, items)
        if not self._vacant:
            await self._locator.locate(items)

    def _draft(self, connection: Connection, items: list[Item]) -> None:
        options = self._orders.options
        entries = guid_map.by_keys(connection, self.entity.id, [item.key for item in items])
        for item in items:
            item.entry = entries.get(item.key)
            if item.held and not self._request.allow_deletes:
                item.conclude("waiting", self._guard.held)
            elif not (options.perform_deletes if item.is_delete else options.perform_upserts):
                item.conclude("skipped")
        self._preparation.note_roundings(items)
        self._preparation.draft(item for item in undecided(items) if not item.is_delete)

    def _claim(self, connection: Connection, items: list[Item]) -> None:
        """Store the GUIDs and clear the hashes before anything is sent: a write of unknown outcome is never skipped."""
        entity = self.entity
        guid_map.lock_guids(connection, entity.name)
        addresses = {guid for item in items if (guid := addressed_guid(item.key)) is not None}
        owners = guid_map.owners(connection, entity.name, chain(addresses, *(item.sightings for item in items)))
        rounded = rounded_owners(connection, entity, items, owners)
        if self._request.dry_run:
            self._preparation.assign_guids(items, entity.id, self._stand_in.owners_with(owners), rounded, self._guard)
            return
        self._preparation.assign_guids(items, entity.id, owners, rounded, self._guard)
        if held := [item.key for item in items if item.problem is self._guard.held]:
            buffer.hold(connection, entity.id, held)
        adopted = {item.guid for item in undecided(items)} if rounded else ()
        if given_way := [owner.key for owner in rounded if owner.guid in adopted]:
            guid_map.forget_keys(connection, entity.id, given_way)
            rounded_keys.remove(connection, entity.id, given_way)
        guid_map.clear_hashes(connection, (owner for owner in chain(*owners.values()) if owner.guid in addresses))
        if entries := [item.entry for item in undecided(items) if item.entry]:
            guid_map.save(connection, entity, entries, flying=True)
            entities.set_guid_prefix(connection, entity.id, self._locator.rule.prefix)

    async def _dispatch(self, items: list[Item]) -> None:
        if self._request.dry_run:
            for item in items:
                self._stand_in.deliver(item)
            self._record(items)
            return
        size = self._orders.options.bulk_upsert_batch_size if self._orders.bulk else 1
        writes = batches((item for item in items if not item.is_delete), size, _BATCH_BYTES, lambda item: item.size)
        requests = [*writes, *([item] for item in items if item.is_delete)]
        if requests:
            self._pages_out.append(asyncio.gather(*map(self._send, requests)))
            await self._wait_for_pages(_PAGES_AHEAD)

    async def _wait_for_pages(self, most: int) -> None:
        while len(self._pages_out) > most:
            await self._pages_out[0]
            self._pages_out.popleft()

    async def _send(self, items: list[Item]) -> None:
        async with self._turns:
            try:
                await self._journal.lifeline.check()
                if items[0].is_delete:
                    await self._sender.delete(items)
                else:
                    await self._sender.upsert(items, bulk=self._orders.bulk)
            except Exception as error:  # The requests beside this one finish, and are recorded.
                self._journal.lifeline.cut(error)
            finally:
                self._record([item for item in items if item.outcome])

    def _record(self, items: list[Item]) -> None:
        now, run_id = time.time(), self._journal.claim.run_id
        for item in items:
            if item.entry is None:
                continue
            row_id, stamp = (item.row.id, item.row.stamp) if item.row else (item.entry.id, None)
            if item.outcome in ("failed", "discarded"):
                item.entry = as_seen(item.entry, item.row)._replace(restoring=item.restored)
            else:
                is_new = item.unlinked and item.entry.is_new
                item.entry = Entry(
                    item.key, item.guid, row_id, item.is_delete, item.hash, is_new, run_id, now, item.source, stamp
                )
        self.patchable.update(item.key for item in items if item.awaits_patch)
        if plain_name(self.entity.name) in self._shift.parents and not self._request.dry_run:
            self._shift.links.learn(self.entity.name, items)
        self._journal.note(self.entity, items)
