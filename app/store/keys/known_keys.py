"""Which keys an entity has, in its buffer or in its map."""

from collections.abc import Collection, Iterable
from itertools import chain

from sqlalchemy import Connection, select

from app.records.identity.keys import spellings
from app.store.engine import bulk
from app.store.tables import buffer, guid_map, slots_of

_TABLES = (buffer, guid_map)


def among(connection: Connection, entity_id: int, keys: Collection[str]) -> set[str]:
    """Return those of `keys` that are buffered or in the map."""
    tables = (select(table.c.key).where(bulk.Among(table.c.slot, "slots")) for table in _TABLES)
    return {key for wanted in tables for key in connection.scalars(wanted, bulk.slots(entity_id, keys))}


def respelled_keys(connection: Connection, entity_id: int, keys: Iterable[str]) -> dict[str, str]:
    """Find the keys that are stored, or that came earlier in `keys`, with their accents spelled another way."""
    spelled = {key: found for key in keys if not key.isascii() and len(found := spellings(key)) > 1}
    if not spelled:
        return {}
    stored, respelled = among(connection, entity_id, list(chain(*spelled.values()))), {}
    for key, its_spellings in spelled.items():
        stored.add(own := next(filter(stored.__contains__, its_spellings), key))
        if own != key:
            respelled[key] = own
    return respelled


def next_after(connection: Connection, entity_id: int, after: str) -> str | None:
    """Return the least key above `after` that is buffered or in the map."""
    tables = (select(table.c.key).where(slots_of(table, entity_id, after)).order_by(table.c.slot) for table in _TABLES)
    return min((key for wanted in tables for key in connection.scalars(wanted.limit(1))), default=None)
