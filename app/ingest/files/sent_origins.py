"""`push --server` reads files itself, and sends each record with its origin in one more field."""

from itertools import islice

import msgspec
from msgspec.structs import replace

from app.files.tables import MOST_COLUMNS
from app.records.codes import Code
from app.records.incoming import IncomingRecord, Origin
from app.records.problems import Problem, storable, warning

_FIELD = "$origin"
_LONGEST = 2000


def with_origin_field(incoming: IncomingRecord) -> object:
    """The place travels as text, which a server of any release can read."""
    record, origin = incoming.record, incoming.origin
    if not (origin and isinstance(record, dict)):
        return record
    return {**record, _FIELD: replace(origin, place=str(origin.place) if origin.place else None)}


def from_origin_field(incoming: IncomingRecord) -> IncomingRecord:
    if not (isinstance(incoming.record, dict) and _FIELD in incoming.record):
        return incoming
    try:
        sent = msgspec.convert(incoming.record.pop(_FIELD), Origin)
    except (msgspec.ValidationError, UnicodeEncodeError):
        problem = Problem(Code.INVALID_VALUE, f"The field {_FIELD} is reserved. Rename it.", _FIELD)
        return replace(incoming, problem=problem)
    warnings = (warning(given.code, _fit(given.detail), given.field and _fit(given.field)) for given in sent.warnings)
    place, table = _fit(str(sent.place)) if sent.place else None, sent.table and _fit(sent.table)
    origin = Origin(place, table, inferred=sent.inferred, may_be_cut=sent.may_be_cut)
    return replace(incoming, origin=origin.with_warnings(islice(warnings, MOST_COLUMNS)))


def _fit(text: str) -> str:
    return storable(text)[:_LONGEST]
