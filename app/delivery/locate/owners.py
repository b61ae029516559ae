"""Which keys, of any system, stand between a page of records and the GUIDs that they could get."""

from collections.abc import Iterable, Sequence, Set
from dataclasses import dataclass, field

from app.delivery.locate.finder import Location
from app.records.identity.collation import collation_key
from app.records.identity.keys import addressed_guid
from app.store import Connection
from app.store.keys.holders import Holder, holders
from app.store.keys.key_sets import rounded_keys

ByCollationKey = dict[str, list[Holder]]


@dataclass
class Owners:
    """`entity_id` is that of the keys that are asking, and `rounded` are its keys that must give way to exact ones."""

    entity_id: int | None
    stored: ByCollationKey
    rounded: Set[Holder] = frozenset()
    unstored: ByCollationKey = field(default_factory=dict)

    def of(self, guid: str) -> list[Holder]:
        """The holders of a GUID that collides with `guid` are among them."""
        comparable = collation_key(guid)
        return [*self.stored.get(comparable, ()), *self.unstored.get(comparable, ())]

    def other_than(self, key: str, guid: str) -> list[Holder]:
        return [holder for holder in self.of(guid) if (holder.entity_id, holder.key) != (self.entity_id, key)]

    def add(self, holder: Holder) -> None:
        self.unstored.setdefault(collation_key(holder.guid), []).append(holder)


def read_owners(connection: Connection, entity: str, entity_id: int | None, locations: Sequence[Location]) -> Owners:
    under_aliases = {collation_key(row.guid) for location in locations for row in location.alias_rows}
    stored: ByCollationKey = {}
    for holder in holders(connection, entity, (guid for location in locations for guid in _guids_in_play(location))):
        comparable = collation_key(holder.guid)
        # A row under a rounded GUID that no key owns may have been addressed by that GUID.
        addresses_alias = holder.entity_id == entity_id and comparable in under_aliases and comparable not in stored
        if holder.excludes(entity_id) or addresses_alias:
            stored.setdefault(comparable, []).append(holder)
    ours = [holder for alias in under_aliases for holder in stored.get(alias, ()) if holder.entity_id == entity_id]
    if entity_id is None or not ours:
        return Owners(entity_id, stored)
    rounded = rounded_keys.among(connection, entity_id, (holder.key for holder in ours))
    return Owners(entity_id, stored, {holder for holder in ours if holder.key in rounded})


def _guids_in_play(location: Location) -> Iterable[str]:
    yield from location.by_guid
    yield from (row.guid for row in location.alias_rows)
    if (address := addressed_guid(location.key)) is not None:
        yield address
    if match := location.match:
        yield from match.by_guid
        if match.row:
            yield match.row.guid
