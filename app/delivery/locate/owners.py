"""Which keys, of any system, hold the GUIDs that a page of records could get."""

from collections.abc import Mapping, Sequence, Set
from dataclasses import dataclass, field
from itertools import chain

from app.delivery.locate.finder import Location
from app.records.identity.collation import collation_key
from app.records.identity.keys import addressed_guid
from app.store import Connection
from app.store.keys import guid_map
from app.store.keys.guid_map import Owner
from app.store.keys.key_sets import rounded_keys

ByCollationKey = Mapping[str, Sequence[Owner]]


@dataclass
class Owners:
    """`entity_id` is that of the keys that are asking, and `rounded` are its keys that must give way to exact ones."""

    entity_id: int | None
    stored: ByCollationKey
    rounded: Set[Owner] = frozenset()
    unstored: dict[str, list[Owner]] = field(default_factory=dict)

    def of(self, guid: str) -> list[Owner]:
        """Those of `guid`, and of any GUID that Meadow's database would take for the same."""
        likes = collation_key(guid)
        return [*self.stored.get(likes, ()), *self.unstored.get(likes, ())]

    def other_than(self, key: str, guid: str) -> list[Owner]:
        return [owner for owner in self.of(guid) if (owner.entity_id, owner.key) != (self.entity_id, key)]

    def add(self, owner: Owner) -> None:
        self.unstored.setdefault(collation_key(owner.guid), []).append(owner)


def read_owners(connection: Connection, entity: str, entity_id: int | None, locations: Sequence[Location]) -> Owners:
    addresses = [guid for location in locations if (guid := addressed_guid(location.key)) is not None]
    matched = [one.match.row.guid for one in locations if one.match and one.match.row]
    matched += (guid for one in locations if one.match for guid in one.match.by_guid)
    stored = guid_map.owners(connection, entity, chain(addresses, matched, *(one.by_guid for one in locations)))
    in_meadow = [guid for location in locations for guid, lookup in location.by_guid.items() if lookup]
    if entity_id is not None and (matched or in_meadow):
        for likes, holders in guid_map.matches(connection, entity_id, matched + in_meadow).items():
            stored.setdefault(likes, []).extend(holders)
    under_rounded = [row.guid for location in locations for row in location.rounded_rows]
    if entity_id is None or not under_rounded:
        return Owners(entity_id, stored)
    more = guid_map.addresses(connection, entity_id, under_rounded) | guid_map.owners(connection, entity, under_rounded)
    ours = [owner for owner in chain(*more.values()) if owner.entity_id == entity_id]
    rounded = rounded_keys.among(connection, entity_id, (owner.key for owner in ours))
    return Owners(entity_id, stored | more, {owner for owner in ours if owner.key in rounded})
