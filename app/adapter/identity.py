"""Which row of Meadow belongs to a key, and which GUID a new one gets."""

import asyncio
from collections.abc import Sequence
from dataclasses import dataclass
from itertools import chain, islice

from app.adapter.items import Identity
from app.meadow.reads import Row, TableReader
from app.records.guids import GuidRule
from app.records.keys import addressed_guid
from app.records.likeness import fold
from app.records.problems import BadRecord, quoted
from app.store import Connection, guid_map, rounded_keys
from app.store.entities import Entity
from app.store.guid_map import Entry, Owner

Owners = dict[str, list[Owner]]


@dataclass(frozen=True)
class Locator:
    reader: TableReader
    rule: GuidRule

    async def locate(self, identities: Sequence[Identity], *, adopting: bool = True) -> None:
        """Set `row` where the map leads to one. An ID counts only if it still has its GUID, since Meadow may have
        been restored. For the other keys, `sightings` says what Meadow has under each GUID that they could have."""
        seen_at = self.reader.line.troubles
        by_id = await self.reader.by_ids(one.entry.id for one in identities if one.entry and one.entry.id)
        await asyncio.to_thread(self._check_ids, identities, by_id, seen_at, adopting)
        found = await self.reader.by_guids(guid for one in identities for guid in one.sightings)
        for one in identities if found else ():
            one.sightings = {guid: found.get(guid) for guid in one.sightings}
            if one.entry and (sighting := one.sightings.get(one.entry.guid)):
                one.row = sighting.best()
        if adopting:
            await self._locate_rounded([one for one in identities if not one.row])

    async def _locate_rounded(self, identities: Sequence[Identity]) -> None:
        guids = {
            one: self.rule.adoptable(one.rounded_key)
            for one in identities
            if one.rounded_key and not (one.entry and one.entry.id)
        }
        found = await self.reader.by_guids(chain(*guids.values()))
        for one in guids:
            one.rounded_rows = [row for guid in guids[one] if guid in found and (row := found[guid].best())]

    def _check_ids(self, identities: Sequence[Identity], by_id: dict[int, Row], seen_at: int, adopting: bool) -> None:
        for one in identities:
            row = by_id.get(one.entry.id or 0) if one.entry else None
            one.row = row if row and one.entry and row.guid == one.entry.guid else None
            one.seen_at = seen_at
            mapped = [one.entry.guid] if one.entry else []
            others = self.rule.adoptable(one.key) if adopting and not one.row else []
            one.sightings = {} if one.row else dict.fromkeys(mapped + others)

    async def is_vacant(self) -> bool:
        """Whether Meadow has no row that a key could adopt or be mistaken for, as before a first load."""
        rule = self.rule
        return (
            not rule.cut_limits
            and rule.prefix.isascii()
            and not await self.reader.has_guids_starting(rule.common_start)
        )

    def locate_in_vacant(self, identities: Sequence[Identity]) -> bool:
        """Spare new keys their lookups, where the only other rows are ours and the map knows all their look-alikes."""
        if any(one.entry or not one.key.isascii() or addressed_guid(one.key) is not None for one in identities):
            return False
        for one in identities:
            one.seen_at, one.sightings = self.reader.line.troubles, dict.fromkeys(islice(self.rule.choices(one.key), 1))
        return True

    def new_guid(self, one: Identity, entity_id: int, owners: Owners) -> str:
        """For a key with no row: the best GUID that could not be mistaken for another."""
        address = addressed_guid(one.key)
        guid = None
        for guid in chain([one.entry.guid] if one.entry else [], self.rule.choices(one.key)):
            rivals = [owner for owner in _rivals(one, guid, entity_id, owners) if owner.guid != address]
            if not rivals and not one.sightings.get(guid):
                return guid
        raise look_alike(guid) if guid else self.rule.no_choice(one.key)


def adopt(one: Identity, entity_id: int | None, owners: Owners) -> Row | None:
    """An existing row with one of the key's GUIDs, spelled exactly, that belongs to no other key."""
    for guid, sighting in one.sightings.items():
        row = sighting.best() if sighting else None
        if row and (
            addressed_guid(one.key) or all(rival.guid != guid for rival in _rivals(one, guid, entity_id, owners))
        ):
            return row
    return None


def adopt_rounded(one: Identity, entity_id: int | None, owners: Owners, rounded: set[Owner]) -> Row | None:
    """A row under the key's rounded form, unless an exact key has it. `rounded` are the owners that are not exact."""
    for row in one.rounded_rows:
        holders = (owner for owner in owners.get(fold(row.guid), ()) if owner.guid == row.guid)
        if all(owner in rounded or (owner.entity_id, owner.key) == (entity_id, one.key) for owner in holders):
            return row
    return None


def rounded_owners(
    connection: Connection, entity: Entity, identities: Sequence[Identity], owners: Owners
) -> set[Owner]:
    """Add to `owners` those of the rows under rounded keys, and return the ones that must give way."""
    if not (guids := [row.guid for one in identities for row in one.rounded_rows]):
        return set()
    found = guid_map.addresses(connection, entity.id, guids) | guid_map.owners(connection, entity.name, guids)
    owners |= found
    ours = [owner for owner in chain(*found.values()) if owner.entity_id == entity.id]
    keys = rounded_keys.among(connection, entity.id, (owner.key for owner in ours))
    return {owner for owner in ours if owner.key in keys}


def as_seen(entry: Entry, row: Row | None) -> Entry:
    """The entry after a look at Meadow. If they differed, the last delivery does not count any more."""
    if row is None:
        seen = entry if entry.deleted else entry._replace(id=None)
    else:
        seen = entry._replace(id=row.id, deleted=row.deleted)
    return entry if seen == entry else seen._replace(hash=None)


def look_alike(guid: str) -> BadRecord:
    detail = f"Meadow would take the GUID {quoted(guid)} for that of another row, and overwrite it."
    return BadRecord("guid_conflict", f"{detail} Retry, which picks a hashed GUID for a key, or correct the GUID.")


def _rivals(one: Identity, guid: str, entity_id: int | None, owners: Owners) -> list[Owner]:
    return [owner for owner in owners.get(fold(guid), ()) if (owner.entity_id, owner.key) != (entity_id, one.key)]
