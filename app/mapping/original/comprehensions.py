"""Comprehensions: entity, then GUID, then record."""

from collections.abc import Iterator
from typing import Any

import msgspec

from app.files.errors import UnreadableInput
from app.files.json_files import started
from app.files.json_scanner import Scanner
from app.files.sources import Source, opened_text
from app.mapping.original.javascript import in_key_order, is_number, right_text
from app.records.codes import Code
from app.records.fields import plain_name
from app.records.incoming import IncomingRecord
from app.records.jsonio import Record, encode
from app.records.problems import Place, Problem, quoted, storable

Entities = dict[str, dict[str, Record]]

_DEEPEST = 100
_SHAPE = 'A comprehension looks like {"Book": {"Book_1": {"GUIDBook": "Book_1"}}}.'


def is_comprehension(document: object) -> bool:
    """A record has a key, which is a plain value; a comprehension holds only collections of records."""
    if not isinstance(document, dict) or not document:
        return False
    if not all(isinstance(records, dict | list) for records in document.values()):
        return False
    members = [member for records in document.values() for member in _members(records)]
    return 2 * sum(isinstance(member, dict) for member in members) >= len(members)


def read_comprehension(source: Source) -> Iterator[IncomingRecord]:
    """One record is in memory at a time. A bad record comes with its problem."""
    with opened_text(source) as text:
        scanner = started(text, source.row_limit)
        if scanner.peek() != "{":
            _entities(scanner.value())
        members = ((entity, *pair) for entity in scanner.names() for pair in _scanned_pairs(scanner, entity))
        for position, (entity, key, record) in enumerate(members):
            yield _incoming(position, entity, key, record)
        scanner.expect_end()


def _scanned_pairs(scanner: Scanner, entity: str) -> Iterator[tuple[str | int, Any]]:
    opening = scanner.peek()
    _entities({entity: [] if opening in ("[", "{") else scanner.value()})
    keys: Iterator[str | int] = scanner.items() if opening == "[" else scanner.names()
    return ((key, problem or value) for key in keys for value, problem in [scanner.row()])


def merge_comprehensions(primary: object, secondary: object, entity: str | None = None) -> Entities:
    """Merge one entity, or all of them. For a shared GUID the secondary's fields win."""
    merged, additions = keyed_entities(primary), keyed_entities(secondary)
    if entity is not None and entity not in merged | additions:
        raise UnreadableInput(f"Neither comprehension has the entity {quoted(entity)}. Check its spelling.")
    for name, records in additions.items():
        if entity in (None, name):
            present = merged.setdefault(name, {})
            present |= {guid: present.get(guid, {}) | record for guid, record in records.items()}
    return ordered(merged)


def to_array(comprehension: object, entity: str | None = None) -> list[Any]:
    entities = in_key_order(_entities(comprehension))
    records = entities.get(next(iter(entities), "") if entity is None else entity, [])
    require_writable(records)
    return _members(in_key_order(records) if isinstance(records, dict) else records)


def write_comprehension(comprehension: object) -> bytes:
    require_writable(comprehension)
    return msgspec.json.format(encode(_ordered(comprehension)), indent=4)


def keyed_entities(document: object) -> Entities:
    """Return a copy in which every entity is an object of records by GUID."""
    require_writable(document)
    entities: Entities = {}
    for entity, records in _entities(document).items():
        keyed = entities[entity] = {}
        for key, record in records.items() if isinstance(records, dict) else enumerate(records):
            if not isinstance(record, dict):
                raise UnreadableInput(f"{_place(entity, key)} is not an object. {_SHAPE}")
            guid = key if isinstance(key, str) else record.get(f"GUID{entity}")
            if not isinstance(guid, str) and not is_number(guid):
                raise UnreadableInput(f"{_place(entity, key)} has no GUID{entity} to merge it by. Add one.")
            keyed.setdefault(right_text(guid), {}).update(record)
    return entities


def ordered(entities: Entities) -> Entities:
    return {entity: _ordered(records) for entity, records in in_key_order(entities).items()}


def _ordered(value: Any) -> Any:
    if isinstance(value, dict):
        return {
            key: member if isinstance(member, str) else _ordered(member) for key, member in in_key_order(value).items()
        }
    return list(map(_ordered, value)) if isinstance(value, list) else value


def require_writable(value: object) -> None:
    if cause := unwritable(value):
        raise UnreadableInput(f"The input cannot be written out again: {cause}. Correct that value.")


def unwritable(value: object) -> str | None:
    level = [value]
    for _ in range(_DEEPEST):
        level = [member for holder in level if isinstance(holder, dict | list) for member in _members(holder)]
        if not level:
            break
    else:
        return f"it nests deeper than {_DEEPEST} levels"
    try:
        encode(value)
    except UnicodeEncodeError as error:
        return f"{quoted(error.object)} holds half of a surrogate pair"
    except (ValueError, TypeError):
        return "it holds a number that is too long, or a value that is not JSON"
    return None


def _entities(document: object) -> dict[str, Record | list[Any]]:
    if not isinstance(document, dict):
        raise UnreadableInput(f"The document is not a JSON object. {_SHAPE}")
    for entity, records in document.items():
        if not isinstance(records, dict | list):
            raise UnreadableInput(f"The entity {quoted(entity)} holds no object or list of records. {_SHAPE}")
        if storable(entity) != entity:
            raise UnreadableInput(f"The entity {quoted(entity)} has a NUL or half a character in its name. Remove it.")
    return document


def _incoming(position: int, entity: str, key: str | int, record: Any) -> IncomingRecord:
    key_name, problem = f"GUID{entity}", None
    if isinstance(record, Problem):
        record, problem = None, record
    elif not isinstance(record, dict):
        problem = Problem(Code.NOT_AN_OBJECT, f"A record is a JSON object, and this is not. {_SHAPE}")
    elif isinstance(key, str) and key_name not in record:
        identities = {plain_name(name) for name in (key_name, f"_{key_name}", "$compositeKey")}
        if identities.isdisjoint(map(plain_name, record)):
            record = {key_name: key} | record
    return IncomingRecord(position, entity, record, problem, _place(entity, key))


def _members(holder: Record | list[Any]) -> list[Any]:
    return list(holder.values() if isinstance(holder, dict) else holder)


def _place(entity: str, key: str | int) -> Place:
    return Place(entity, key=quoted(key))
