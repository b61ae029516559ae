"""Values as Meadow stores them unharmed. It passes them to SQL almost as sent, so nothing is left to it."""

from collections.abc import Callable
from decimal import ROUND_HALF_UP, Context, Decimal

import msgspec

from app.records.codes import Code
from app.records.jsonio import decode, to_text
from app.records.options import AdapterOptions, ColumnFormat
from app.records.problems import BadRecord, Problem, invalid_value, quoted
from app.records.schema import Column
from app.records.values.dates import date_text, read_date
from app.records.values.habits import Habit
from app.records.values.nulls import NULL_WORD, ZERO_DATES, is_blank, null_marks
from app.records.values.numbers import number_remedy, read_number, stray_point

Converter = Callable[[object, list[Problem]], object]

_BOOLEANS = dict.fromkeys(("true", "yes", "y", "1"), True) | dict.fromkeys(("false", "no", "n", "0", ""), False)
EXACT_IN_JAVASCRIPT = 2**53
_MOST_DIGITS = 65  # No SQL decimal holds more.
_LONGEST_NUMBER = 1000
_DIVIDING = Context(prec=_MOST_DIGITS)
_WIDE = Context(prec=3 * _MOST_DIGITS, rounding=ROUND_HALF_UP)


def converter(column: Column, options: AdapterOptions, habit: Habit | None = None) -> Converter:
    form = options.format_of(column.name)
    if column.kind == "text":
        return _text_converter(column, form)
    convert, marks = _typed_converter(column, form, habit), null_marks(form)
    return lambda value, warnings: convert(None if type(value) is str and value.strip() in marks else value, warnings)


def _typed_converter(column: Column, form: ColumnFormat, habit: Habit | None) -> Converter:
    match column.kind:
        case "integer":
            return lambda value, warnings: _to_integer(value, column.name, form, habit, warnings)
        case "decimal":
            return lambda value, warnings: _to_decimal(value, column, form, habit, warnings)
        case "boolean":
            return lambda value, _: to_boolean(value, column.name)
        case "date":
            return lambda value, warnings: _to_date(value, column.name, form, habit, warnings)
        case _:
            return lambda value, _: _to_json(value)


def to_boolean(value: object, name: str) -> bool:
    if value is None:
        return False
    if isinstance(value, int | Decimal) and value in (0, 1):
        return bool(value)
    if isinstance(value, str) and (word := value.strip().lower()) in _BOOLEANS:
        return _BOOLEANS[word]
    raise invalid_value(name, value, "true or false", "Send true, false, 1, 0, Y, N, yes or no.")


def fitted_to_scale(number: Decimal, places: int) -> Decimal:
    """Round half up, as SQL does."""
    return number.quantize(Decimal(1).scaleb(-places), context=_WIDE)


def _text_converter(column: Column, form: ColumnFormat) -> Converter:
    name, size = column.name, column.size
    marks, nulls = frozenset(null_marks(form)), null_marks(form, in_text=True)

    def convert(value: object, warnings: list[Problem]) -> str:
        text = value if isinstance(value, str) else _as_text(value, name)
        if text.strip() in marks:
            if text.strip() in nulls:
                return ""
            detail = f"{name} is {NULL_WORD}, and would be written as that word."
            remedy = f'If it means no value, set NullValues to ["{NULL_WORD}"], and if it is a word, to [].'
            warnings.append(Problem(Code.NULL_TEXT, f"{detail} {remedy}", name))
        if size is None or len(text) <= size:
            return text
        detail = f"{name} has {len(text):,} characters, and the column holds {size:,}."
        if column.is_unique:
            raise BadRecord(Code.TOO_LONG, f"{detail} It tells rows apart, so it is never cut. Shorten it.", name)
        if form.on_overflow == "fail":
            raise BadRecord(Code.TOO_LONG, f'{detail} Shorten it, or set OnOverflow to "truncate".', name)
        warnings.append(Problem(Code.TRUNCATED, f"{detail} The rest was cut off.", name))
        return text[:size]

    return convert


def _as_text(value: object, name: str) -> str:
    if value is None:
        return ""
    if isinstance(value, dict | list):
        raise invalid_value(name, value, "text", "Only a JSON column takes an object or a list.")
    if isinstance(value, Decimal) and abs(value.adjusted()) <= _MOST_DIGITS:
        return f"{value:f}"
    return to_text(value)


def to_number(value: object, name: str, form: ColumnFormat, habit: Habit | None, warnings: list[Problem]) -> Decimal:
    if isinstance(value, str):
        number = read_number(value, form, habit) if len(value) <= _LONGEST_NUMBER else None
    else:
        number = Decimal(value) if isinstance(value, int | Decimal) and not isinstance(value, bool) else None
    if number is None:
        text = value[:_LONGEST_NUMBER] if isinstance(value, str) else ""
        raise invalid_value(name, value, "a number", number_remedy(text, form))
    if abs(number.adjusted()) > _MOST_DIGITS:
        raise invalid_value(name, value, "within a column's range", f"Send at most {_MOST_DIGITS} digits.")
    if detail := stray_point(name, value, form):
        warnings.append(Problem(Code.DECIMAL_POINT, detail, name))
    return _DIVIDING.divide(number, form.divide) if form.divide else number


def _to_integer(
    value: object, name: str, form: ColumnFormat, habit: Habit | None, warnings: list[Problem]
) -> int | str:
    if type(value) is int and not form.divide:
        whole = value
    elif is_blank(value):
        return 0
    else:
        number = to_number(value, name, form, habit, warnings)
        whole = int(number)
        if whole != number:
            wanted = "a whole number after Divide" if form.divide else "a whole number"
            raise invalid_value(name, value, wanted, "Round it before sending, or check DecimalSeparator.")
    if abs(whole) < EXACT_IN_JAVASCRIPT:
        return whole
    return str(whole)


def _to_decimal(
    value: object, column: Column, form: ColumnFormat, habit: Habit | None, warnings: list[Problem]
) -> str | None:
    if is_blank(value):
        return None
    name, number = column.name, to_number(value, column.name, form, habit, warnings)
    if column.size is not None and column.scale is not None:
        stored = fitted_to_scale(number, column.scale)
        room = column.size - column.scale
        if stored.copy_abs() >= 10**room:
            raise invalid_value(name, value, "within the column's range", f"It holds {room} digits before the point.")
        if stored != number:
            detail = f"{name} is {quoted(value)}, and the column keeps {column.scale} decimal places: {stored}."
            warnings.append(Problem(Code.ROUNDED, detail, name))
    return f"{number:f}"


def _to_date(value: object, name: str, form: ColumnFormat, habit: Habit | None, warnings: list[Problem]) -> str | None:
    if is_blank(value) or value in ZERO_DATES:
        return None
    return date_text(read_date(value, name, form, warnings, habit))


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
