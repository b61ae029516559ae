"""How a formula takes a value as a number, a text, a truth value, a date or a list, and how it compares two."""

import re
from collections.abc import Callable
from contextlib import suppress
from datetime import UTC, datetime
from decimal import ROUND_HALF_UP, Context, Decimal
from typing import Any
from zoneinfo import ZoneInfo

from app.mapping.original.javascript import DamagedText, is_number, right_text
from app.mapping.reports import Notes
from app.records.codes import Code
from app.records.problems import BadRecord, Problem, invalid_value, quoted
from app.records.values.dates import read_date
from app.records.values.habits import possible_habits
from app.records.values.nulls import is_blank
from app.records.values.numbers import number_remedy, read_number, stray_point

DIGITS = 100
# Whole numbers are exact, since a larger one overflows. A fraction with more digits is rounded.
ARITHMETIC = Context(DIGITS, ROUND_HALF_UP, -DIGITS, DIGITS - 1)
MOST_CHARACTERS = 16_000_000  # This bounds what the functions of one row's formulas may read together.
_MORE_FOR_AN_ITEM = 10_000
_CHARACTERS_AN_ITEM = 8
_DEEPEST = 100
_LONGEST_WHOLE = 1000  # This counts bits. Python refuses to write a far longer int as text.
_LONGEST_NUMBER = 2 * DIGITS
_FALSE_WORDS = frozenset(("", "false", "f", "no", "n", "off"))
_ZERO = re.compile(r"-?0+([.,]0+)?")
_PLAIN = re.compile(r"-?[0-9]{1,40}(\.[0-9]{1,40})?")
_LIKE_A_CODE = re.compile(r"\s*(0[0-9]|\+)|.*[0-9][eE][0-9]")
_AMBIGUOUS = re.compile(r"-?[1-9][0-9]{0,2},[0-9]{3}")
_LIKE_A_DATE = re.compile(r"\s*[0-9]{1,4}([/.-])[0-9]{1,2}\1[0-9]{2}")
_IF_EMPTY = "Fill it in, or say what it counts as, as in COALESCE(Record.amount, 0)."

# A conversion takes the value, the formula's words for it, and the notes, which have the field's options.
Conversion = Callable[[object, str, Notes], Any]


class Fixed(Decimal):
    """A number whose text keeps its trailing zeros."""


def fault(detail: str) -> BadRecord:
    return BadRecord(Code.INVALID_VALUE, detail)


def shown(value: object) -> str:
    return quoted(value if is_number(value) and not isinstance(value, Fixed | int) else right_text(value))


def as_text(value: object, source: str = "", notes: Notes | None = None) -> str:
    if type(value) is str:
        return value
    if isinstance(value, dict | list):
        raise fault(f"{source} is {shown(value)}, which is not text. Name one of its members, or JOIN them.")
    return f"{value:f}" if isinstance(value, Fixed) else right_text(value)


def as_number(value: object, source: str, notes: Notes) -> Decimal:
    if type(value) is str and _PLAIN.fullmatch(value) and ("." not in value or notes.format.decimal_mark == "."):
        return Decimal(value)
    if isinstance(value, int | Decimal):
        return ARITHMETIC.create_decimal(value)
    if isinstance(value, float):
        return ARITHMETIC.create_decimal(repr(value))
    if is_blank(value):
        raise fault(f"{source} has no value, and a number is needed. {_IF_EMPTY}")
    text, form = right_text(value), notes.format
    if (number := _read(text, notes)) is None:
        raise fault(f"{source} is {quoted(text)}, which is not a number. {number_remedy(text[:100], form)}")
    # The checks of a table's columns see only the result, so they could not tell 1.250 beside 12,50 from 1.25.
    if "," in text and not form.states_separators and possible_habits(text.strip()) == ["decimal_comma"]:
        raise fault(f'{source} is {quoted(text)}, with a decimal comma. Set DecimalSeparator to ",".')
    if detail := stray_point(source, text, form):
        notes.warn(Code.DECIMAL_POINT, detail)
    return ARITHMETIC.create_decimal(number)


def _read(text: str, notes: Notes) -> Decimal | None:
    return read_number(text, notes.format) if len(text) <= _LONGEST_NUMBER else None


def as_whole(value: object, source: str, notes: Notes) -> int:
    if (number := as_number(value, source, notes)) != number.to_integral_value():
        raise fault(f"{source} is {shown(number)}, which is not a whole number. ROUND it.")
    return int(number)


def is_true(value: object, source: str = "", notes: Notes | None = None) -> bool:
    """A table has its flags as text, so the words that a Boolean column reads as false are false here too."""
    if isinstance(value, str | DamagedText):
        text = right_text(value).strip()
        return not (text.lower() in _FALSE_WORDS or _ZERO.fullmatch(text))
    return bool(value)


def as_date(value: object, source: str, notes: Notes, spelling: str | None = None) -> datetime:
    """The result is in the field's TimeZone, so that days and months are counted by its calendar."""
    form = notes.format.model_copy(update={"date_format": spelling}) if spelling else notes.format
    if isinstance(value, dict | list):
        raise invalid_value(source, right_text(value), "a date", "Name one of its members.")
    doubts: list[Problem] = []
    moment = read_date(right_text(value), source, form, doubts)
    for doubt in doubts:
        notes.warn(doubt.code, doubt.detail)
    return moment.replace(tzinfo=UTC).astimezone(ZoneInfo(form.time_zone) if form.time_zone else UTC)


def as_list(value: object, source: str = "", notes: Notes | None = None) -> list[Any]:
    if isinstance(value, dict):
        return list(value.values())
    return value if isinstance(value, list) else [] if is_blank(value) else [value]


def as_numbers(value: object, source: str, notes: Notes) -> list[Decimal]:
    """Empty items are left out, as in SQL."""
    name = f"An item of {source}" if isinstance(value, dict | list) else source
    return [as_number(item, name, notes) for item in as_list(value) if not is_blank(item)]


def as_object(value: object, source: str, notes: Notes) -> dict[str, Any]:
    if not (isinstance(value, dict) or is_blank(value)):
        raise fault(f"{source} is {shown(value)}, which is not an object.")
    return value if isinstance(value, dict) else {}


def are_equal(left: object, right: object, notes: Notes) -> bool:
    """Two texts are equal as numbers too, unless one looks like a code, such as 007."""
    if type(left) is str and type(right) is str and (left == right or left.isalpha() or right.isalpha()):
        return left == right
    if is_blank(left) or is_blank(right):
        return is_blank(left) and is_blank(right)
    if isinstance(left, bool) or isinstance(right, bool):
        left, right = (side if _is_numeric(side, notes) else int(is_true(side)) for side in (left, right))
    sides = left, right
    texts = [as_text(side, "One side of the comparison") for side in sides]
    if all(map(_LIKE_A_DATE.match, texts)):
        with suppress(BadRecord):
            return _as_instant(left, "", notes) == _as_instant(right, "", notes)
    may_be_numbers = any(map(is_number, sides)) or not any(map(_LIKE_A_CODE.match, texts))
    if may_be_numbers and all(_is_numeric(side, notes) for side in sides):
        return as_number(left, "The left side", notes) == as_number(right, "The right side", notes)
    return texts[0] == texts[1]


def _is_numeric(value: object, notes: Notes) -> bool:
    """Text such as 1,250 counts, so that it is refused as ambiguous, and not just found unequal."""
    if is_number(value):
        return True
    text = right_text(value).strip()
    return _read(text, notes) is not None or _AMBIGUOUS.fullmatch(text) is not None


def order_of(left: object, right: object, sources: tuple[str, str], notes: Notes) -> int:
    """Return -1, 0 or 1. If one side is a number or a date, the other has to be one too."""
    convert: Conversion = as_number
    if not (is_number(left) or is_number(right)):
        if empty := [source for side, source in zip((left, right), sources, strict=True) if is_blank(side)]:
            raise fault(f"{empty[0]} has no value to compare. {_IF_EMPTY}")
        if not (_is_numeric(left, notes) and _is_numeric(right, notes)):
            if _is_date(left, notes) or _is_date(right, notes):
                convert = _as_instant
            elif not (_is_numeric(left, notes) or _is_numeric(right, notes)):
                convert = as_text
    first, second = convert(left, sources[0], notes), convert(right, sources[1], notes)
    return int(first > second) - int(first < second)


def _as_instant(value: object, source: str, notes: Notes) -> datetime:
    return as_date(value, source, notes).astimezone(UTC)


def _is_date(value: object, notes: Notes) -> bool:
    """A date with two meanings counts, so that it is refused, and not compared as text."""
    with suppress(BadRecord):
        return bool(_LIKE_A_DATE.match(text := right_text(value)) or read_date(text, "", notes.format, []))
    return False


def spend(notes: Notes, characters: int) -> None:
    notes.characters += characters
    if notes.characters > MOST_CHARACTERS:
        raise fault(f"The formulas go through more than {MOST_CHARACTERS:,} characters for one row.")


def allow_for_an_item(notes: Notes) -> None:
    """A long list may take more in all, but not so much that each item could go through the whole list."""
    notes.characters = max(0, notes.characters - _MORE_FOR_AN_ITEM)


def spend_on_members(notes: Notes, value: object) -> None:
    """A list can hold another many times over, so each level is paid for before the next is looked at."""
    level = [value]
    for _ in range(_DEEPEST):
        spend(notes, sum(len(right_text(item)) for item in level if isinstance(item, str | DamagedText)))
        if not (holders := [item for item in level if isinstance(item, dict | list)]):
            return
        spend(notes, _CHARACTERS_AN_ITEM * sum(map(len, holders)))
        level = [item for it in holders for item in ((*it, *it.values()) if isinstance(it, dict) else it)]
    raise fault(f"A list or object nests more than {_DEEPEST} deep.")


def as_result(value: object) -> object:
    """Give a value the form that it has in a record: a number has no trailing zeros, unless TOFIXED gave them."""
    if type(value) is int and value.bit_length() > _LONGEST_WHOLE:
        return Decimal(value)
    if isinstance(value, Decimal):
        if type(value) is Fixed or not -DIGITS < value.adjusted() < DIGITS:
            return Decimal(value)
        return int(value) if value == value.to_integral_value() else value.normalize(ARITHMETIC)
    if isinstance(value, list):
        return list(map(as_result, value))
    if isinstance(value, dict):
        return {name: as_result(member) for name, member in value.items()}
    return value.right if isinstance(value, DamagedText) else value
