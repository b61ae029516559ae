"""The checks that a record passes to enter a buffer. None of them needs Meadow."""

import re
from collections.abc import Set
from contextlib import suppress
from dataclasses import dataclass
from functools import lru_cache
from itertools import islice

import msgspec
from msgspec.structs import replace

from app.records.codes import Code
from app.records.fields import MERGE_FIELD, Fields, plain_name
from app.records.identity.keys import (
    ADDRESS_MARK,
    addressed_guid,
    canonical_key,
    composite_key,
    given_guid,
    naming,
    reference_key,
    simple_key,
    spellings,
    value_at,
)
from app.records.identity.rounded_keys import MARK, rounded_key, roundings
from app.records.incoming import CHILDREN_FIELD, NO_ORIGIN, VERSION_FIELD, ChildList, Children, Origin, ValidatedRecord
from app.records.jsonio import Record, digest, encode
from app.records.limits import Limits
from app.records.options import AdapterOptions, ColumnFormat
from app.records.problems import BadRecord, Place, half_a_character, not_an_object, quoted, storable
from app.records.values.conversion import to_boolean
from app.records.values.nulls import is_blank, is_null, null_key, null_marks
from app.records.versions import NOT_STATED, read_version

_BRACE, _BRACKET = b"{["
# Debezium sends this, for bytes in Base64, in place of a long value that has not changed.
_UNSENT, _UNSENT_BYTES = "__debezium_unavailable_value", "X19kZWJleml1bV91bmF2YWlsYWJsZV92YWx1ZQ"
_UNAVAILABLE = re.compile(rf'\[?"({_UNSENT}|{_UNSENT_BYTES}=*)"\]?'.encode())
_MOST_PARENTS = 1000  # Any field named GUID<something> counts as one, and a feed may invent such names without end.


@dataclass(frozen=True, slots=True)
class _Shape:
    keys: tuple[str, ...]
    addresses: tuple[str, ...]
    deleted: str | None
    has_roundings: bool


class RecordValidator:
    """A validator checks one entity's records, and notes in `parents` which entities they refer to."""

    def __init__(self, entity: str, options: AdapterOptions, limits: Limits) -> None:
        self.fields = Fields(entity, options)
        self.key_fields = sorted(options.key_fields)
        self.parents: frozenset[str] = frozenset()
        self._entity, self._key_name = entity, f"GUID{entity}"
        self._options, self._nesting = options, limits.nesting
        # These are read for every record, and a model's attributes are slow to read.
        self._key_length, self._record_bytes = limits.key_length, limits.record_bytes
        self._version_field = options.version_field
        self.may_keep_blanks = any(column.on_blank == "keep" for column in (options, *options.formats.values()))
        self.format_of = lru_cache(maxsize=1024)(self._format_of)
        self._null_keys = {
            start + mark for mark in null_marks(self.format_of(self._key_name)) for start in ("", ADDRESS_MARK)
        }
        self._null_key_parts = [(path, null_marks(self.format_of(path))) for path in self.key_fields]
        self._shape = lru_cache(maxsize=256)(self._read_shape)

    def validate(
        self, record: object, position: int = 0, place: Place | None = None, origin: Origin | None = None
    ) -> ValidatedRecord:
        if not isinstance(record, dict):
            raise not_an_object(record)
        if CHILDREN_FIELD in record:
            return self._child_list(record, position, place)
        if MERGE_FIELD in record:
            return self._merge(record, position, place, origin)
        stated = None
        if self.may_keep_blanks or VERSION_FIELD in record:
            stated = record.get(VERSION_FIELD)
            record = {name: value for name, value in record.items() if not self._is_left_out(name, value)}
        encoded = self._encoded(record)
        if _UNSENT in (text := encoded.decode()) or _UNSENT_BYTES in text:  # The pattern would take much longer.
            record = {name: value for name, value in record.items() if not _UNAVAILABLE.fullmatch(encode(value))}
            text = (encoded := encode(record)).decode()
        shape = self._shape(tuple(record))
        key, completed = self._identified(record, shape)
        if completed is not record:
            self._shape(tuple(completed))
            text = (encoded := encode(completed)).decode()
        is_delete = shape.deleted is not None and self._says_deleted(record[shape.deleted])
        rounded = rounded_key(key, roundings(record), composite=bool(self.key_fields)) if shape.has_roundings else None
        row_guid = addressed_guid(key) or given_guid(record, self._entity) if shape.addresses else None
        is_versioned = stated is not None or self._version_field
        return ValidatedRecord(
            key,
            text,
            len(encoded),
            digest(encoded),
            is_delete,
            rounded,
            position,
            place,
            row_guid,
            origin,
            self._version(record, stated, is_delete) if is_versioned else None,
        )

    def _merge(self, record: Record, position: int, place: Place | None, origin: Origin | None) -> ValidatedRecord:
        """An export gives its other rows a blank there, or their own key, and those are ordinary records."""
        given, rest = record[MERGE_FIELD], {name: value for name, value in record.items() if name != MERGE_FIELD}
        if is_null(given, self.format_of(self._key_name)):
            return self.validate(rest, position, place, origin)
        key, new = self.identity_of(rest).key, reference_key(given, self.key_fields, MERGE_FIELD)
        if new in spellings(key) and not all(self.fields.is_identity(self.fields.target(name)) for name in rest):
            return self.validate(rest, position, place, origin)
        if new in spellings(key) or addressed_guid(key) is not None:
            detail = f"{MERGE_FIELD} must name another key than the record's own, and a GUID cannot be merged."
            raise BadRecord(Code.INVALID_MERGE, detail, MERGE_FIELD)
        self._identified(named := naming(self._entity, new, self.key_fields), self._shape(tuple(named)))
        # It comes last, so that the fields of later posts can be told from those before it.
        fields = ((name, value) for name, value in rest.items() if plain_name(name) != "deleted")
        encoded = self._encoded(
            {name: value for name, value in fields if not self._is_left_out(name, value)} | {MERGE_FIELD: new}
        )
        merge = ValidatedRecord.of(key, encoded, False, replace(origin or NO_ORIGIN, merged_into=new))
        return replace(merge, position=position, place=place)

    def identity_of(self, record: object) -> ValidatedRecord:
        """Only the key and `is_delete` are read, so the record may have any other fault."""
        if not isinstance(record, dict):
            raise not_an_object(record)
        shape = self._shape(tuple(record))
        is_delete = shape.deleted is not None and record[shape.deleted] not in (None, False, "", "false", "0")
        return ValidatedRecord.of(self._identified(record, shape)[0], b"", is_delete)

    def _identified(self, record: Record, shape: _Shape) -> tuple[str, Record]:
        """Return the key, and the record with the parts filled in that only `$compositeKey` gave."""
        if shape.addresses and not self._has_key(record, shape):
            key = ADDRESS_MARK + canonical_key(record[shape.addresses[-1]], f"_{self._key_name}")
        elif self.key_fields:
            key, record = composite_key(record, self.key_fields)
            for path, marks in self._null_key_parts:
                if (part := value_at(record, path)) in marks:
                    raise null_key(path, str(part))
        elif len(shape.keys) == 1:
            key = simple_key(record[shape.keys[0]], self._key_name)
        else:
            key = self._agreed_key(record, shape)
        if key in self._null_keys:
            raise null_key(self._key_name, key.removeprefix(ADDRESS_MARK))
        if len(key) > self._key_length:
            detail = f"The key has {len(key):,} characters; the limit is {self._key_length:,}."
            raise BadRecord(Code.KEY_TOO_LONG, detail, self._key_name)
        return key, record

    def _says_deleted(self, value: object) -> bool:
        return not is_null(value, self.format_of("Deleted")) and to_boolean(value, "Deleted")

    def _version(self, record: Record, stated: object, is_delete: bool) -> str:
        """`stated` is what a mapping's Version gave."""
        field = self._version_field
        name, value = (field, value_at(record, field)) if field and is_blank(stated) else ("Version", stated)
        if not is_blank(value):
            return read_version(value, name, self.format_of(field or name))
        if is_delete:
            return NOT_STATED
        detail = (
            f"{name} has no value, and it is the record's version. A mapping must give that field, or have Version."
        )
        raise BadRecord(Code.INVALID_VERSION, detail, name)

    def _child_list(self, record: Record, position: int, place: Place | None) -> ValidatedRecord:
        try:
            listed = msgspec.convert(record[CHILDREN_FIELD], ChildList)
            size = len(encode(listed))
        except (msgspec.ValidationError, UnicodeEncodeError, RecursionError):
            detail = f"The field {CHILDREN_FIELD} is reserved. Rename it."
            raise BadRecord(Code.INVALID_VALUE, detail, CHILDREN_FIELD) from None
        if self.fields.reference(listed.field) is None:
            detail = f"Within names {quoted(listed.field)}, which is no reference of {self._entity}."
            raise BadRecord(Code.INVALID_VALUE, f"{detail} Use a field such as GUIDOrder, or add it to References.")
        keys = [self._identified(item, self._shape(tuple(item)))[0] for item in listed.items]
        stated = record.get(VERSION_FIELD)
        version = None if stated is None else self._version({}, stated, is_delete=True)
        children = Children(storable(listed.field), canonical_key(listed.parent, listed.field), keys)
        return ValidatedRecord("", "", size, "", False, None, position, place, version=version, children=children)

    def keeps_blank(self, name: str) -> bool:
        return self.may_keep_blanks and self.format_of(name).on_blank == "keep"

    def _is_left_out(self, name: str, value: object) -> bool:
        """A blank that is to leave its column alone is dropped here, so that it replaces no buffered value either."""
        if name == VERSION_FIELD:
            return True
        is_key = plain_name(name) == plain_name(self._key_name)
        return isinstance(value, str) and not value.strip() and not is_key and self.keeps_blank(name)

    def _format_of(self, name: str) -> ColumnFormat:
        return self._options.format_of(self.fields.target(name))

    def _has_key(self, record: Record, shape: _Shape) -> bool:
        if self.key_fields:
            with suppress(BadRecord):
                return bool(composite_key(record, self.key_fields))
        return any(record[name] not in (None, "") for name in shape.keys)

    def _agreed_key(self, record: Record, shape: _Shape) -> str:
        name = self._key_name
        if not shape.keys:
            remedy = "Add it, with the value that identifies the record in your system, or use KeyFields or a mapping."
            raise BadRecord(Code.MISSING_KEY, f"The record has no {name}. {remedy}", name)
        key = simple_key(record[shape.keys[0]], name)
        for other in shape.keys[1:]:
            if simple_key(record[other], name) != key:
                detail = f"{quoted(shape.keys[0])} and {quoted(other)} give different keys. Send only one."
                raise BadRecord(Code.INVALID_KEY, detail, name)
        return key

    def _encoded(self, record: Record) -> bytes:
        try:
            encoded = encode(record)
        except RecursionError:
            raise self._too_deep() from None
        except UnicodeEncodeError:
            field = storable(next(name for name in record if not _is_unicode({name: record[name]})))
            raise half_a_character(field) from None
        except TypeError as error:
            raise BadRecord(Code.INVALID_VALUE, f"The record cannot be written as JSON: {error}.") from None
        if len(encoded) > self._record_bytes:
            detail = f"The record has {len(encoded):,} bytes; the limit is {self._record_bytes:,}."
            raise BadRecord(Code.RECORD_TOO_LARGE, detail)
        if _BRACKET not in encoded and encoded.rfind(_BRACE) == 0:  # Most records are flat, and counting takes longer.
            return encoded
        if encoded.count(_BRACE) + encoded.count(_BRACKET) > self._nesting and _depth(record) > self._nesting:
            raise self._too_deep()
        return encoded

    def _too_deep(self) -> BadRecord:
        return BadRecord(Code.TOO_DEEP, f"The record nests deeper than the limit of {self._nesting} levels.")

    def _read_shape(self, names: tuple[str, ...]) -> _Shape:
        def named(wanted: str) -> tuple[str, ...]:
            return tuple(name for name in names if plain_name(name) == plain_name(wanted))

        references = filter(None, map(self.fields.reference, names))
        parents = {plain_name(reference.entity) for reference in references}
        self.parents = with_parents(self._entity, self.parents, parents)
        keys, addresses, deleted = named(self._key_name), named(f"_{self._key_name}"), named("Deleted")
        has_roundings = any(name.startswith(MARK) for name in names)
        return _Shape(keys, addresses, deleted[-1] if deleted else None, has_roundings)


def with_parents(entity: str, known: frozenset[str], more: Set[str]) -> frozenset[str]:
    """Past the limit, a parent may just be delivered after its child, which then goes in a later pass."""
    new = more - known
    return known.union(islice(new, max(0, _MOST_PARENTS - len(known))), new & {plain_name(entity)}) if new else known


def _is_unicode(value: object) -> bool:
    try:
        encode(value)
    except UnicodeEncodeError:
        return False
    return True


def _depth(record: Record) -> int:
    depth = 0
    level: list[Record | list[object]] = [record]
    while level:
        depth += 1
        members = (member for holder in level for member in (holder.values() if isinstance(holder, dict) else holder))
        level = [member for member in members if isinstance(member, dict | list)]
    return depth
