"""Finds buffered records by the hash in their GUID, which does not tell its key.

Few entities are ever asked, so the hashes are not stored with the records. They are added on demand, each once.
"""

from collections.abc import Iterable

from sqlalchemy import Connection, bindparam, select, update

from app.records.identity.guids import GuidRule
from app.records.jsonio import to_text
from app.store import entities
from app.store.buffer.buffer import STATES
from app.store.engine import bulk
from app.store.entities import Entity
from app.store.tables import buffer

_PAGE = 5000
_NEXT = (
    select(buffer.c.position, buffer.c.slot, buffer.c.key)
    .where(buffer.c.entity_id == bindparam("entity"), buffer.c.state == bindparam("in_state"))
    .where(buffer.c.position > bindparam("after"))
    .order_by(buffer.c.position)
    .limit(_PAGE)
)
_SET = update(buffer).where(buffer.c.slot == bindparam("at"))
# Adding 0 keeps the planner on the index of hashes.
_WITH_HASHES = select(buffer.c.key).where(
    bulk.Among(buffer.c.guid_hash, "hashes"),
    buffer.c.guid_hash.is_not(None),
    buffer.c.entity_id + 0 == bindparam("entity"),
)


def keys_with(connection: Connection, entity: Entity, rule: GuidRule, hashes: Iterable[str]) -> list[str]:
    """This writes the missing hashes, so it belongs in a transaction of the entity's system."""
    position, _, prefix = (entity.hashed_until or "0").partition(" ")
    for state in STATES:
        wanted = {"entity": entity.id, "in_state": state, "after": int(position) if prefix == rule.prefix else 0}
        while page := connection.execute(_NEXT, wanted).all():
            connection.execute(_SET, [{"at": row.slot, "guid_hash": rule.hash_of(row.key)} for row in page])
            wanted["after"] = page[-1].position
    entities.change(connection, entity.id, hashed_until=f"{entity.last_sequence} {rule.prefix}")
    return list(connection.scalars(_WITH_HASHES, {"hashes": to_text(list(hashes)), "entity": entity.id}))
