"""One row for each entity of each system: its counters, and the definitions that its keys and GUIDs rest on."""

from collections import Counter
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from typing import Any

from sqlalchemy import Connection, bindparam, delete, insert, select, update

from app.records.fields import plain_name
from app.records.jsonio import decode, to_text
from app.store.tables import entities

_COUNTERS = ("last_sequence", "pending", "waiting", "failed", "mapped", "discards")
_SET = update(entities).where(entities.c.id == bindparam("entity_id"))
_ADVANCE = _SET.values({name: entities.c[name] + bindparam(f"more_{name}") for name in _COUNTERS})
_LIST_COLUMNS = entities.columns.keys().index("list_columns") - len(entities.columns)
_ALL = select(entities)
_OF_SYSTEM = select(entities).where(entities.c.system == bindparam("system")).order_by(entities.c.entity)
_NAMED = _ALL.where(entities.c.entity == bindparam("entity"))
_ONE = _OF_SYSTEM.where(entities.c.entity == bindparam("entity"))


@dataclass(frozen=True, slots=True, eq=False)
class Entity:
    id: int
    system: str
    name: str
    key_fields: list[str]
    guid_prefix: str | None  # Set while the GUID map holds anything.
    parents: frozenset[str]
    has_addresses: bool
    last_sequence: int
    pending: int
    waiting: int
    failed: int
    mapped: int
    history_pruned: int = 0
    history_blanked: int = 0
    has_matches: bool = False
    has_versions: bool = False
    has_snapshots: bool = False
    list_columns: Sequence[str] = ()
    discards: int = 0
    hashed_until: str | None = None
    snapshot_ends: str = "[]"
    has_aliases: bool = False

    @property
    def buffered(self) -> int:
        return self.pending + self.waiting + self.failed

    @property
    def is_own_parent(self) -> bool:
        return plain_name(self.name) in self.parents


def find(connection: Connection, system: str, name: str) -> Entity | None:
    row = connection.execute(_ONE, {"system": system, "entity": name}).first()
    return _entity(row) if row else None


def of_system(connection: Connection, system: str) -> list[Entity]:
    return [_entity(row) for row in connection.execute(_OF_SYSTEM, {"system": system})]


def named(connection: Connection, name: str) -> list[Entity]:
    return list(map(_entity, connection.execute(_NAMED, {"entity": name})))


def create(connection: Connection, system: str, name: str, key_fields: Sequence[str]) -> Entity:
    values = {"key_fields": to_text(key_fields), "parents": "[]", **dict.fromkeys(_COUNTERS, 0)}
    statement = insert(entities).values(system=system, entity=name, **values).returning(entities)
    return _entity(connection.execute(statement).one())


def advance(connection: Connection, entity_id: int, changes: Counter[str]) -> None:
    if any(changes.values()):
        connection.execute(_ADVANCE, {"entity_id": entity_id, **{f"more_{name}": changes[name] for name in _COUNTERS}})


def set_key_fields(connection: Connection, entity_id: int, key_fields: Sequence[str]) -> None:
    change(connection, entity_id, key_fields=to_text(key_fields))


def set_parents(connection: Connection, entity_id: int, parents: Iterable[str]) -> None:
    change(connection, entity_id, parents=to_text(sorted(parents)))


def set_has_versions(connection: Connection, entity_id: int, list_columns: Sequence[str]) -> None:
    change(connection, entity_id, has_versions=True, list_columns=to_text(list_columns))


def with_stuck_records(connection: Connection) -> list[Entity]:
    return list(map(_entity, connection.execute(select(entities).where(entities.c.waiting + entities.c.failed > 0))))


def all_systems(connection: Connection) -> list[Entity]:
    return list(map(_entity, connection.execute(_ALL)))


def remove(connection: Connection, entity_id: int) -> None:
    connection.execute(delete(entities).where(entities.c.id == entity_id))


def change(connection: Connection, entity_id: int, **values: int | str | None) -> None:
    connection.execute(_SET, {"entity_id": entity_id, **values})


def _entity(row: Sequence[Any]) -> Entity:
    entity_id, system, name, key_fields, guid_prefix, parents, *plain = row
    plain[_LIST_COLUMNS] = decode(plain[_LIST_COLUMNS])
    return Entity(entity_id, system, name, decode(key_fields), guid_prefix, frozenset(decode(parents)), *plain)
