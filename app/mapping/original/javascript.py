"""JavaScript's ways with numbers, text and key order, on which meadow-integration's output depends.

Throughout this package, `js` in a name means "as meadow-integration has it", and `right` what the input really says.
"""

import math
import re
from collections.abc import Mapping
from decimal import Decimal
from typing import NamedTuple, TypeVar

from app.records.codes import Code
from app.records.jsonio import to_text
from app.records.problems import BadRecord

Value = TypeVar("Value")

PLAIN_DECIMAL = re.compile(r"-?(?:[0-9]+(?:\.[0-9]*)?|\.[0-9]+)(?:[eE][-+]?[0-9]{1,15})?")

_INDEX = re.compile(r"0|[1-9][0-9]{0,9}")
_LAST_INDEX = 2**32 - 2
_LETTERS = re.compile(r"[A-Za-z]+")


class DamagedText(NamedTuple):
    """A text that meadow-integration had damaged before any template saw it. Fields get `right`, and GUIDs `js`."""

    right: str
    js: str


def is_number(value: object) -> bool:
    return isinstance(value, int | float | Decimal) and not isinstance(value, bool)


def number_text(value: int | float | Decimal) -> str:
    """Keep every digit, in JavaScript's layout: no trailing zeros, and an exponent from 1e+21 and 1e-7."""
    number = Decimal(repr(value) if isinstance(value, float) else value)
    if not number.is_finite():
        return str(number)
    if not number:
        return "0"
    if -7 < number.adjusted() < 21:
        text = f"{number:f}"
        return text.rstrip("0").rstrip(".") if "." in text else text
    mantissa, _, exponent = f"{number:e}".partition("e")
    return f"{mantissa.rstrip('0').rstrip('.') if '.' in mantissa else mantissa}e{exponent}"


def js_text(value: object) -> str:
    """Imitate `String(value)`, except that null is empty and a number keeps every digit."""
    texts, pending = [], [value]
    while pending:
        match item := pending.pop():
            case str():
                texts.append(item)
            case DamagedText():
                texts.append(item.js)
            case bool():
                texts.append("true" if item else "false")
            case int() | float() | Decimal():
                texts.append(_exact_text(item))
            case dict():
                texts.append("[object Object]")
            case list() if item:
                pending.extend(reversed(item))
            case _:
                texts.append("")
    return ",".join(texts)


def with_rounded_numbers(value: object) -> object:
    """JavaScript keeps about 16 digits of each number that it reads from JSON."""
    if isinstance(value, dict):
        return {name: with_rounded_numbers(member) for name, member in value.items()}
    if isinstance(value, list):
        return list(map(with_rounded_numbers, value))
    if isinstance(value, int | Decimal) and not isinstance(value, bool) and math.isfinite(double := _double(value)):
        return Decimal(repr(double))
    return value


def _exact_text(number: int | float | Decimal) -> str:
    """Only a number beyond the range of a double is given as JavaScript has it, which is Infinity or 0."""
    double = _double(number)
    return number_text(number if double and math.isfinite(double) else Decimal(double))


def _double(number: int | float | Decimal) -> float:
    return number if isinstance(number, float) else float(Decimal(number))


def pascal_case(text: str) -> str:
    return "".join(word[0].upper() + word[1:] for word in _LETTERS.findall(text))


def in_key_order(members: Mapping[str, Value]) -> dict[str, Value]:
    """JavaScript puts keys that are array indexes first, ascending, and then the rest as inserted."""
    indexes = sorted((key for key in members if _INDEX.fullmatch(key) and int(key) <= _LAST_INDEX), key=int)
    return {key: members[key] for key in indexes} | dict(members)


def right_text(value: object) -> str:
    match value:
        case str():
            return value
        case None:
            return ""
        case DamagedText():
            return value.right
        case bool():
            return "true" if value else "false"
        case int():
            return f"{Decimal(value):f}"
        case float() | Decimal():
            return number_text(value)
        case list() if value and all(isinstance(item, DamagedText) for item in value):
            value = [item.right for item in value]
    try:
        return to_text(value)
    except (ValueError, TypeError, RecursionError):
        detail = "A list or object in the row nests too deeply, or holds what JSON cannot. Correct it."
        raise BadRecord(Code.INVALID_VALUE, detail) from None
