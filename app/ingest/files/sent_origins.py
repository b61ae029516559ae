"""`push --server` reads files itself, and sends each record with its origin in one more field."""

from collections.abc import Iterable, Iterator

import msgspec
from msgspec.structs import replace

from app.records.codes import Code
from app.records.incoming import MOST_WARNINGS, IncomingRecord, Origin
from app.records.problems import Problem, storable, warning

_FIELD = "$origin"
_LONGEST = 2000


def with_origin_field(one: IncomingRecord) -> object:
    return {**one.record, _FIELD: one.origin} if one.origin and isinstance(one.record, dict) else one.record


def from_origin_fields(incoming: Iterable[IncomingRecord]) -> Iterator[IncomingRecord]:
    for one in incoming:
        if not (isinstance(one.record, dict) and _FIELD in one.record):
            yield one
            continue
        try:
            sent = msgspec.convert(one.record.pop(_FIELD), Origin)
        except (msgspec.ValidationError, UnicodeEncodeError):
            yield replace(
                one, problem=Problem(Code.INVALID_VALUE, f"The field {_FIELD} is reserved. Rename it.", _FIELD)
            )
            continue
        warnings = tuple(
            warning(given.code, _fit(given.detail), given.field and _fit(given.field))
            for given in sent.warnings[:MOST_WARNINGS]
        )
        place = sent.place if _fit(str(sent.place)) == str(sent.place) else _fit(str(sent.place))
        yield replace(one, origin=Origin(place, sent.table and _fit(sent.table), warnings))


def _fit(text: str) -> str:
    return storable(text)[:_LONGEST]
