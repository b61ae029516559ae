"""The delivered record of each key, and the index of its links by parent."""

from collections.abc import Iterable, Iterator, Mapping, Sequence
from typing import NamedTuple

from sqlalchemy import Connection, bindparam, delete, or_, select

from app.records.batches import PAGE_BYTES, batches
from app.records.jsonio import decoder, to_text
from app.records.kept import Kept
from app.records.problems import Parent
from app.store.engine import bulk
from app.store.tables import kept, links, parent_slot, slot, slots_of

_IN_SLOTS = bulk.Among(kept.c.slot, "slots")
_CONTENTS = select(kept.c.key, kept.c.content).where(_IN_SLOTS)
_SIZES = select(kept.c.key, kept.c.size).where(_IN_SLOTS)
_UNLINK = delete(links).where(*(column == bindparam(f"its_{column.name}") for column in links.primary_key))
_decode, _NOTHING = decoder(Kept), Kept()


class Link(NamedTuple):
    child: str
    entity_id: int
    key: str
    column: str


def by_keys(connection: Connection, entity_id: int, keys: Iterable[str]) -> dict[str, Kept]:
    return {key: _decode(content) for key, content in connection.execute(_CONTENTS, bulk.slots(entity_id, keys)).all()}


def has_record(connection: Connection, entity_id: int, key: str) -> bool:
    return bool(by_keys(connection, entity_id, [key]).get(key, Kept()).record)


def in_pages(connection: Connection, entity_id: int, keys: Sequence[str]) -> list[list[str]]:
    """Split `keys`, in their order, so that the records of each part fit in memory together."""
    sizes = dict(connection.execute(_SIZES, bulk.slots(entity_id, keys)).all())
    return list(batches(keys, len(keys), PAGE_BYTES, lambda key: sizes.get(key, 0)))


def pages(connection: Connection, entity_id: int, keys: Sequence[str]) -> Iterator[dict[str, Kept]]:
    for page in in_pages(connection, entity_id, keys):
        yield by_keys(connection, entity_id, page)


def save(connection: Connection, entity_id: int, new: Mapping[str, Kept], old: Mapping[str, Kept]) -> None:
    """`old` is what is stored for those keys now. An empty record is not stored."""
    unlinked, linked = [], list[Sequence[object]]()
    for key, record in new.items():
        if record.links or (key in old and old[key].links):
            before, after = (_index_rows(entity_id, key, content) for content in (old.get(key, Kept()), record))
            unlinked += [_link_key(*row[:3]) for row in before - after]
            linked += after - before
    if unlinked:
        connection.execute(_UNLINK, unlinked)
    bulk.upsert(connection, links, tuple(links.columns.keys()), linked)
    texts = {key: to_text(record) for key, record in new.items() if record != _NOTHING}
    rows = {key: (slot(entity_id, key), key, len(text), text) for key, text in texts.items()}
    names = tuple(kept.columns.keys())
    bulk.upsert(connection, kept, names, [row for key, row in rows.items() if key not in old])
    bulk.upsert(connection, kept, names, [row for key, row in rows.items() if key in old], replace=names[2:])
    if emptied := new.keys() - texts.keys():
        connection.execute(delete(kept).where(_IN_SLOTS), bulk.slots(entity_id, emptied))


def remove(connection: Connection, entity_id: int, keys: Sequence[str]) -> None:
    for old in pages(connection, entity_id, keys):
        save(connection, entity_id, dict.fromkeys(old, Kept()), old)


def rename(connection: Connection, entity_id: int, old_key: str, new_key: str) -> None:
    """`new_key` must have no record."""
    if old := by_keys(connection, entity_id, [old_key]):
        save(connection, entity_id, {old_key: _NOTHING, new_key: old[old_key]}, old)


def remove_content(connection: Connection, entity_id: int, keys: Sequence[str]) -> int:
    """The keys' links stay, so that the rows still follow their parents. Returns how many had a record."""
    count = 0
    for old in pages(connection, entity_id, keys):
        save(connection, entity_id, {key: content.only_links() for key, content in old.items()}, old)
        count += sum(bool(content.record) for content in old.values())
    return count


def first_keys(connection: Connection, entity_id: int, limit: int) -> list[str]:
    return list(connection.scalars(select(kept.c.key).where(slots_of(kept, entity_id)).limit(limit)))


def remove_all(connection: Connection, entity_id: int) -> None:
    connection.execute(delete(links).where(links.c.entity_id == entity_id))
    connection.execute(delete(kept).where(slots_of(kept, entity_id)))


def link_columns(connection: Connection, entity_id: int, systems: Iterable[str], parent_entity: str) -> list[str]:
    """List the columns through which the entity's rows link to those of `parent_entity`."""
    scopes = (f"{system}:{parent_entity}" for system in ("", *systems))
    to_parent = or_(*((links.c.parent > f"{scope}:") & (links.c.parent < f"{scope};") for scope in scopes))
    return list(
        connection.scalars(select(links.c.column_name).where(to_parent, links.c.entity_id == entity_id).distinct())
    )


def with_children(connection: Connection, parents: Iterable[Parent]) -> set[Parent]:
    by_slot = {parent_slot(parent): parent for parent in parents}
    found = select(links.c.parent).where(bulk.Among(links.c.parent, "slots")).distinct()
    return {by_slot[found_slot] for found_slot in connection.scalars(found, bulk.slot_list(by_slot))}


def _index_rows(entity_id: int, key: str, record: Kept) -> set[tuple[str, str, str, int, int]]:
    child = slot(entity_id, key)
    return {
        (parent_slot(parent), child, column, entity_id, record.values[column])
        for column, parent in record.links.items()
    }


def _link_key(parent: str, child: str, column: str) -> dict[str, str]:
    return {"its_parent": parent, "its_child": child, "its_column_name": column}
