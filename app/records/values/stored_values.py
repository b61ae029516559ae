"""Values as Meadow gives them back: whether one is what we sent, and how to send it again."""

import re
from contextlib import suppress
from datetime import UTC, datetime, timedelta
from decimal import Decimal

import msgspec

from app.records.identity.collation import collation_key
from app.records.identity.keys import canonical_key
from app.records.jsonio import decode, to_text
from app.records.schema import Column
from app.records.values.conversion import EXACT_IN_JAVASCRIPT, fitted_to_scale
from app.records.values.dates import date_text

_JAVASCRIPT_DATE = re.compile(r"\d{4}-\d\d-\d\dT\d\d:\d\d:\d\d\.\d{3}Z")
_BLANKS: tuple[object, ...] = (None, "", 0, {})


def is_stored_as(column: Column, sent: object, stored: object) -> bool:
    """A column may change what it is sent, so `stored` can differ from `sent` and still be that value."""
    if column.kind == "json":
        return _in_javascript(_parsed(sent)) in (_in_javascript(stored), _in_javascript(_as_document(stored)))
    if sent == stored:
        return True
    if sent is None or stored is None:
        return False
    with suppress(ValueError, ArithmeticError):
        if _holds_date(column, stored):
            return _same_moment(_moment(sent), _moment(stored))
        if column.kind == "text":  # A CHAR column drops trailing blanks.
            return str(sent).rstrip(" ") == str(stored)
        return _same_number(column, _number(sent), stored)
    return False


def as_sendable(column: Column, stored: object) -> object:
    """Return the value that makes the column hold `stored` again."""
    if stored is None:
        return None
    if column.kind == "json":  # Meadow stores text in a JSON column as it comes.
        return to_text(_as_document(stored))
    if _holds_date(column, stored):
        with suppress(ValueError):
            return date_text(_moment(stored))
    return f"{stored:f}" if isinstance(stored, Decimal) else stored


def is_unset(column: Column, stored: object, default: object) -> bool:
    """A row can hold a blank or its column's default without anyone having set it."""
    if column.kind == "text" and isinstance(stored, str):
        return stored in ("", default)
    return stored is None or any(is_stored_as(column, blank, stored) for blank in (default, *_BLANKS))


def comparable(column: Column, value: object) -> str | None:
    """The result is equal for values, sent or stored, that a database may take for the same."""
    if value is None:
        return None
    with suppress(ValueError, ArithmeticError):
        if column.kind == "date":
            return _moment(value).isoformat()
        if column.kind != "text":
            return canonical_key(_number(value), column.name)
    return collation_key(str(value))


def may_hold_date(column: Column) -> bool:
    """A schema without Meadow's own types shows a date column as text of no size."""
    return column.kind == "date" or (column.kind == "text" and column.size is None and not column.is_typed)


def javascript_date(stored: object) -> datetime | None:
    with suppress(ValueError):
        return _moment(stored) if isinstance(stored, str) and _JAVASCRIPT_DATE.fullmatch(stored) else None
    return None


def unset_value(column: Column, default: object) -> object:
    """Return the value that makes the column look as if nothing had been written to it."""
    if default is not None or may_hold_date(column):
        return as_sendable(column, default)
    return {"text": "", "json": "{}"}.get(column.kind, 0)


def _holds_date(column: Column, stored: object) -> bool:
    return column.kind == "date" or (may_hold_date(column) and javascript_date(stored) is not None)


def _moment(value: object) -> datetime:
    moment = datetime.fromisoformat(str(value))
    return moment.astimezone(UTC).replace(tzinfo=None) if moment.tzinfo else moment


def _same_moment(sent: datetime, stored: datetime) -> bool:
    """A column without fractions of a second cuts them off in MariaDB, and rounds them in MySQL."""
    if stored.microsecond:
        return sent == stored
    return stored in (sent.replace(microsecond=0), (sent + timedelta(milliseconds=500)).replace(microsecond=0))


def _number(value: object) -> Decimal:
    return Decimal(value if isinstance(value, int) else str(value))


def _same_number(column: Column, sent: Decimal, stored: object) -> bool:
    found = _number(stored)
    if column.kind == "decimal" and column.scale is not None and column.size is not None:
        sent = fitted_to_scale(sent, column.scale)
    elif column.kind == "decimal" and isinstance(stored, str):  # The text shows how many places the column keeps.
        sent = fitted_to_scale(sent, len(stored.partition(".")[2]))
    # Meadow passes a number, unlike text, through JavaScript, which keeps about 15 of its digits.
    return sent == found if isinstance(stored, str) else float(sent) == float(found)


def _parsed(sent: object) -> object:
    with suppress(msgspec.DecodeError):
        return decode(sent) if isinstance(sent, str) else sent
    return sent


def _as_document(stored: object) -> object:
    """Older releases of Meadow give a JSON column back as its text."""
    parsed = _parsed(stored)
    return parsed if isinstance(parsed, dict | list) else stored


def _in_javascript(value: object) -> object:
    if isinstance(value, dict):
        return {name: _in_javascript(member) for name, member in value.items()}
    if isinstance(value, list):
        return list(map(_in_javascript, value))
    if isinstance(value, bool):  # Python takes true for 1.
        return str(value), "boolean"
    if isinstance(value, Decimal) or (isinstance(value, int) and abs(value) >= EXACT_IN_JAVASCRIPT):
        return float(Decimal(value))
    return value
