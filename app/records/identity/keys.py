"""A record's identity in its system."""

import re
import unicodedata
from collections.abc import Sequence
from decimal import Decimal

import msgspec

from app.records.codes import Code
from app.records.fields import COMPOSITE_FIELD, Reference, plain_name
from app.records.jsonio import Record, decode, to_text
from app.records.problems import BadRecord, quoted

ADDRESS_MARK = "_GUID:"  # Starts the key of a record that gives a Meadow GUID in place of a key.

_PLAIN_INTEGER = re.compile(r"0|-?[1-9][0-9]{0,1023}")
_MOST_DIGITS = 1024


def canonical_key(value: object, field: str) -> str:
    if isinstance(value, str):
        if not value.strip():
            raise BadRecord(Code.INVALID_KEY, f"{field} is empty. Give text or a number.", field)
        if "\0" in value:
            raise BadRecord(Code.INVALID_KEY, f"{field} holds a NUL character. Remove it.", field)
        return value
    if isinstance(value, int) and not isinstance(value, bool):
        return str(value)
    if isinstance(value, Decimal) and abs(value.adjusted()) <= _MOST_DIGITS:
        digits = f"{value:f}" if value else "0"
        return digits.rstrip("0").rstrip(".") if "." in digits else digits
    raise BadRecord(
        Code.INVALID_KEY, f"{field} is {quoted(value)}, which cannot be a key. Give text or a number.", field
    )


def simple_key(value: object, field: str) -> str:
    key = canonical_key(value, field)
    if key.startswith(ADDRESS_MARK):
        raise BadRecord(Code.INVALID_KEY, f"A key cannot start with {ADDRESS_MARK!r}. Choose another.", field)
    return key


def spellings(key: str) -> list[str]:
    """An accent can be part of its letter, or follow it. Both spell the same key, and `key` itself comes first."""
    if key.isascii() or key.startswith(ADDRESS_MARK):
        return [key]
    return list(dict.fromkeys([key, unicodedata.normalize("NFC", key), unicodedata.normalize("NFD", key)]))


def addressed_guid(key: str) -> str | None:
    return key[len(ADDRESS_MARK) :] if key.startswith(ADDRESS_MARK) else None


def given_guid(record: Record, entity: str) -> str | None:
    """Read the record's `_GUID<Entity>`."""
    field = plain_name(f"_GUID{entity}")
    value = next((record[name] for name in reversed(record) if plain_name(name) == field), None)
    text = value if isinstance(value, str) else to_text(value)
    return text if value is not None and text.strip() else None


def reference_key(value: object, key_fields: Sequence[str], field: str) -> str:
    if not key_fields:
        return simple_key(value, field)
    return joined_key(_given_parts(value, key_fields, field))


def parent_key(reference: Reference, value: object, key_fields: Sequence[str]) -> str:
    if reference.by_guid:
        return ADDRESS_MARK + canonical_key(value, reference.field)
    return reference_key(value, key_fields, reference.field)


def composite_key(record: Record, key_fields: Sequence[str]) -> tuple[str, Record]:
    """Returns the key, and the record with any parts filled in that only `$compositeKey` gave."""
    whole = value_at(record, COMPOSITE_FIELD)
    if whole in (None, ""):
        return joined_key({path: _part(record, path, path) for path in key_fields}), record
    parts = _given_parts(whole, key_fields, COMPOSITE_FIELD)
    absent = {path: part for path, part in parts.items() if value_at(record, path) is None}
    for path in parts.keys() - absent.keys():
        if _part(record, path, path) != parts[path]:
            detail = f"{path} is {quoted(value_at(record, path))}, but {COMPOSITE_FIELD} says {quoted(parts[path])}."
            raise BadRecord(Code.INVALID_KEY, f"{detail} Make them agree, or send only one.", path)
    return joined_key(parts), record | {path: part for path, part in absent.items() if "." not in path}


def naming(entity: str, key: str, key_fields: Sequence[str]) -> Record:
    """Make the smallest record that has this key."""
    if (guid := addressed_guid(key)) is not None:
        return {f"_GUID{entity}": guid}
    return {COMPOSITE_FIELD if key_fields else f"GUID{entity}": key}


def joined_key(parts: dict[str, str | int]) -> str:
    return to_text(dict(sorted(parts.items())))


def _given_parts(value: object, key_fields: Sequence[str], field: str) -> dict[str, str | int]:
    try:
        parts = decode(value) if isinstance(value, str) else value
    except (msgspec.DecodeError, ArithmeticError, RecursionError):
        parts = None
    if not isinstance(parts, dict):
        detail = f"{field} must be a JSON object with {', '.join(key_fields)}, but is {quoted(value)}."
        raise BadRecord(Code.INVALID_KEY, detail, field)
    return {path: _part(parts, path, field) for path in key_fields}


def _part(record: Record, path: str, field: str) -> str | int:
    value = value_at(record, path)
    if value is None:
        raise BadRecord(Code.MISSING_KEY, f"The key part {path} is missing. Give a value for each of KeyFields.", field)
    return key_part(canonical_key(value, path))


def key_part(text: str) -> str | int:
    return int(text) if _PLAIN_INTEGER.fullmatch(text) else text


def value_at(holder: object, path: str) -> object:
    """A table has no nesting, so a field that is named like the whole dotted path counts too."""
    if not isinstance(holder, dict):
        return None
    if path in holder:
        return holder[path]
    fields = {plain_name(name): value for name, value in holder.items()}
    head, _, rest = plain_name(path).partition(".")
    if plain_name(path) in fields:
        return fields[plain_name(path)]
    return value_at(fields.get(head), rest) if rest else None
