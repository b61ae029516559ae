"""Values as Meadow stores them unharmed. It passes them to SQL almost as sent, so nothing is left to it."""

import re
from collections.abc import Callable
from datetime import UTC, datetime
from decimal import ROUND_HALF_UP, Context, Decimal

import msgspec

from app.records.jsonio import decode, to_text
from app.records.options import AdapterOptions, DecimalSeparator
from app.records.problems import BadRecord, Problem, quoted, warning
from app.records.schema import Column

Converter = Callable[[object, list[Problem]], object]

_NUMBER = re.compile(r"[+-]?([0-9]+\.?[0-9]*|\.[0-9]+)([eE][+-]?[0-9]{1,4})?")
_GROUPED_BY_POINTS = re.compile(r"[+-]?[1-9][0-9]{0,2}(\.[0-9]{3})+(,[0-9]*)?")
_BOOLEANS = {"true": True, "yes": True, "1": True, "false": False, "no": False, "0": False, "": False}
EXACT_IN_JAVASCRIPT = 2**53
_MOST_DIGITS = 65  # No SQL decimal holds more.
_WIDE = Context(prec=3 * _MOST_DIGITS, rounding=ROUND_HALF_UP)


def converter(column: Column, options: AdapterOptions) -> Converter:
    match column.kind:
        case "text":
            return _text_converter(column, options)
        case "integer":
            return lambda value, warnings: _to_integer(value, column.name, options, warnings)
        case "decimal":
            return lambda value, warnings: _to_decimal(value, column, options, warnings)
        case "boolean":
            return lambda value, _: to_boolean(value, column.name)
        case "date":
            return lambda value, _: _to_date(value, column.name, options.date_format)
        case "json":
            return lambda value, _: _to_json(value)


def to_boolean(value: object, name: str) -> bool:
    if value is None:
        return False
    if isinstance(value, int | Decimal) and value in (0, 1):
        return bool(value)
    if isinstance(value, str) and (word := value.strip().lower()) in _BOOLEANS:
        return _BOOLEANS[word]
    raise _invalid(name, value, "true or false", "Send true, false, 1, 0, yes or no.")


def fitted_to_scale(number: Decimal, places: int) -> Decimal:
    """Rounded as SQL rounds it."""
    return number.quantize(Decimal(1).scaleb(-places), context=_WIDE)


def with_decimal_point(number: str, separator: DecimalSeparator) -> str:
    if separator == ".":
        return number
    return (number.replace(".", "") if _GROUPED_BY_POINTS.fullmatch(number) else number).replace(",", ".")


def stray_point(name: str, value: object, separator: DecimalSeparator) -> str | None:
    """A warning's text, for a number that was read with a decimal point although commas were announced."""
    if separator == "." or not isinstance(value, str):
        return None
    if "." not in (text := value.strip()) or with_decimal_point(text, separator) != text:
        return None
    return (
        f'{name} is {quoted(value)}, with a decimal point, but DecimalSeparator is ",". If the input uses points, '
        'set it to "." and send the input again, since a value such as "1.250" is read as 1250.'
    )


def _invalid(name: str, value: object, wanted: str, remedy: str) -> BadRecord:
    return BadRecord("invalid_value", f"{name} is {quoted(value)}, which is not {wanted}. {remedy}", name)


def is_blank(value: object) -> bool:
    return value is None or (isinstance(value, str) and not value.strip())


def _text_converter(column: Column, options: AdapterOptions) -> Converter:
    name, size = column.name, column.size

    def convert(value: object, warnings: list[Problem]) -> str:
        text = value if isinstance(value, str) else _as_text(value, name)
        if size is None or len(text) <= size:
            return text
        detail = f"{name} has {len(text):,} characters, and the column holds {size:,}."
        if options.on_overflow == "fail":
            raise BadRecord("too_long", f'{detail} Shorten it, or set OnOverflow to "truncate".', name)
        warnings.append(warning("truncated", f"{detail} The rest was cut off.", name))
        return text[:size]

    return convert


def _as_text(value: object, name: str) -> str:
    if value is None:
        return ""
    if isinstance(value, dict | list):
        raise _invalid(name, value, "text", "Only a JSON column takes an object or a list.")
    if isinstance(value, Decimal) and abs(value.adjusted()) <= _MOST_DIGITS:
        return f"{value:f}"
    return to_text(value)


def _to_number(value: object, name: str, options: AdapterOptions, warnings: list[Problem]) -> Decimal:
    remedy = "Send digits, or null to clear it."
    number = Decimal(value) if isinstance(value, int | Decimal) and not isinstance(value, bool) else None
    if isinstance(value, str):
        text = with_decimal_point(value.strip(), options.decimal_separator)
        if _NUMBER.fullmatch(text):
            number = Decimal(text)
        elif "," in text:
            remedy = 'Leave out thousands separators; if the comma is a decimal one, set DecimalSeparator to ",".'
    if number is None:
        raise _invalid(name, value, "a number", remedy)
    if abs(number.adjusted()) > _MOST_DIGITS:
        raise _invalid(name, value, "within a column's range", f"Send at most {_MOST_DIGITS} digits.")
    if detail := stray_point(name, value, options.decimal_separator):
        warnings.append(warning("decimal_point", detail, name))
    return number


def _to_integer(value: object, name: str, options: AdapterOptions, warnings: list[Problem]) -> int | str:
    if type(value) is int:
        whole = value
    elif is_blank(value):
        return 0
    else:
        number = _to_number(value, name, options, warnings)
        whole = int(number)
        if whole != number:
            raise _invalid(name, value, "a whole number", "Round it before sending.")
    if abs(whole) < EXACT_IN_JAVASCRIPT:
        return whole
    return str(whole)


def _to_decimal(value: object, column: Column, options: AdapterOptions, warnings: list[Problem]) -> str | None:
    if is_blank(value):
        return None
    name, number = column.name, _to_number(value, column.name, options, warnings)
    if column.size is not None and column.scale is not None:
        stored = fitted_to_scale(number, column.scale)
        room = column.size - column.scale
        if stored.copy_abs() >= 10**room:
            raise _invalid(name, value, "within the column's range", f"It holds {room} digits before the point.")
        if stored != number:
            detail = f"{name} is {quoted(value)}, and the column keeps {column.scale} decimal places: {stored}."
            warnings.append(warning("rounded", detail, name))
    return f"{number:f}"


def _to_date(value: object, name: str, date_format: str | None) -> str | None:
    if is_blank(value):
        return None
    moment = _parsed_date(value.strip(), date_format) if isinstance(value, str) else None
    if moment is None:
        if date_format:
            raise _invalid(name, value, "a date", f"Send ISO 8601, or follow DateFormat {quoted(date_format)}.")
        remedy = 'Send ISO 8601, such as 2024-03-01T10:20:30Z, or set DateFormat, such as "%d/%m/%Y".'
        raise _invalid(name, value, "an ISO 8601 date", remedy)
    return moment.isoformat(" ", "milliseconds" if moment.microsecond else "seconds")


def _parsed_date(text: str, date_format: str | None) -> datetime | None:
    """A time without an offset is kept as written; the host's zone has no say."""
    for spelling in (date_format, None) if date_format else (None,):
        try:
            moment = datetime.strptime(text, spelling) if spelling else datetime.fromisoformat(text)  # noqa: DTZ007
            return moment.astimezone(UTC).replace(tzinfo=None) if moment.tzinfo else moment
        except (ValueError, OverflowError):
            continue
    return None


def _to_json(value: object) -> object:
    """Meadow stores text in a JSON column verbatim, and passes anything else through JavaScript's numbers."""
    if is_blank(value):
        return {}
    if isinstance(value, str):
        try:
            decode(value)
        except (msgspec.DecodeError, ArithmeticError, RecursionError):
            return to_text(value)
        return value
    return value if isinstance(value, dict | list) and _survives_javascript(value) else to_text(value)


def _survives_javascript(value: object) -> bool:
    if isinstance(value, dict | list):
        return all(map(_survives_javascript, value.values() if isinstance(value, dict) else value))
    if isinstance(value, Decimal):
        return Decimal(repr(float(value))) == value
    return not isinstance(value, int) or abs(value) < EXACT_IN_JAVASCRIPT
