"""Which keys, of any system, hold a row or link to it."""

from collections.abc import Collection, Iterable, Iterator, Sequence
from typing import NamedTuple

from sqlalchemy import Connection, select, tuple_

from app.records.identity.collation import collation_key
from app.records.identity.keys import addressed_guid
from app.records.problems import Parent
from app.store import entities
from app.store.engine import bulk
from app.store.entities import Entity
from app.store.keys.kept import Link
from app.store.tables import MATCHED_TIES, Tie, guid_map, kept, links, parent_slot, slot

_PAGE = 500
_HOLDERS = select(guid_map.c.entity_id, guid_map.c.key, guid_map.c.guid, guid_map.c.tie).where(
    bulk.Among(guid_map.c.collation_key, "slots")
)


class Holder(NamedTuple):
    entity_id: int
    key: str
    guid: str
    tie: Tie = "created"

    @property
    def is_address(self) -> bool:
        return addressed_guid(self.key) is not None

    @property
    def is_owner(self) -> bool:
        """A GUID has at most one owner: the key from which it was made."""
        return self.tie not in MATCHED_TIES and not self.is_address

    def excludes(self, entity_id: int | None) -> bool:
        """An owner keeps every other key from adopting its row, and a match keeps only those of its own system."""
        return self.is_owner or (self.tie in MATCHED_TIES and self.entity_id == entity_id)


def holders(connection: Connection, entity_name: str, guids: Iterable[str]) -> list[Holder]:
    """Find the keys that hold one of `guids`, or a GUID that collides with one. Owners come first."""
    if not (collation_keys := set(map(collation_key, guids))):
        return []
    namesakes = entities.named(connection, entity_name)
    scopes = [entity_name]
    scopes += (_address_scope(entity.id) for entity in namesakes if entity.has_addresses)
    scopes += (_match_scope(entity.id) for entity in namesakes if entity.has_matches)
    slots = [slot(scope, wanted) for scope in scopes for wanted in collation_keys]
    found = map(Holder._make, connection.execute(_HOLDERS, bulk.slot_list(slots)).all())
    return sorted(found, key=lambda holder: not holder.is_owner)


def own_holders(connection: Connection, entity: Entity, guids: Collection[str]) -> list[Holder]:
    """Find the entity's own keys that hold one of `guids`, spelled exactly."""
    found = holders(connection, entity.name, guids)
    return [holder for holder in found if holder.entity_id == entity.id and holder.guid in guids]


def may_be_shared(connection: Connection, name: str) -> bool:
    return any(entity.has_addresses or entity.has_matches for entity in entities.named(connection, name))


def collation_slot(entity: Entity, key: str, guid: str, tie: Tie) -> str:
    """A unique index on this allows a GUID one owner in all, and in each system one match and one address."""
    if addressed_guid(key) is not None:
        return slot(_address_scope(entity.id), collation_key(guid))
    return slot(_match_scope(entity.id) if tie in MATCHED_TIES else entity.name, collation_key(guid))


def links_to(connection: Connection, names: Sequence[Parent]) -> Iterator[Link]:
    order = (links.c.child, links.c.column_name)
    key = select(kept.c.key).where(kept.c.slot == links.c.child).scalar_subquery()
    in_order = select(links.c.child, links.c.entity_id, key, links.c.column_name).order_by(*order).limit(_PAGE)
    for parent in names:
        wanted, after = in_order.where(links.c.parent == parent_slot(parent)), ("", "")
        while page := list(map(Link._make, connection.execute(wanted.where(tuple_(*order) > after)))):
            yield from page
            after = (page[-1].child, page[-1].column)


def _address_scope(entity_id: int) -> str:
    return str(entity_id)


def _match_scope(entity_id: int) -> str:
    return f"{entity_id}="
