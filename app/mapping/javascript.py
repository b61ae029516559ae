"""JavaScript's ways with numbers, text and key order, on which the original's output depends."""

import math
import re
from collections.abc import Mapping
from decimal import Decimal
from typing import NamedTuple, TypeVar

Value = TypeVar("Value")

PLAIN_DECIMAL = re.compile(r"-?(?:[0-9]+(?:\.[0-9]*)?|\.[0-9]+)(?:[eE][-+]?[0-9]{1,15})?")

_INDEX = re.compile(r"0|[1-9][0-9]{0,9}")
_LAST_INDEX = 2**32 - 2
_LETTERS = re.compile(r"[A-Za-z]+")


class Twin(NamedTuple):
    """A text that the original had damaged before any template saw it. Fields get `right`, and GUIDs `original`."""

    right: str
    original: str


def is_number(value: object) -> bool:
    return isinstance(value, int | float | Decimal) and not isinstance(value, bool)


def number_text(value: int | float | Decimal) -> str:
    """Every digit, laid out as JavaScript would: no trailing zeros, and an exponent from 1e+21 and 1e-7."""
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


def original_text(value: object) -> str:
    """What `String(value)` gives, with null as empty."""
    texts, pending = [], [value]
    while pending:
        match item := pending.pop():
            case str():
                texts.append(item)
            case Twin():
                texts.append(item.original)
            case bool():
                texts.append("true" if item else "false")
            case int() | float() | Decimal():
                double = item if isinstance(item, float) else float(Decimal(item))
                texts.append(number_text(double if math.isfinite(double) else Decimal(double)))
            case dict():
                texts.append("[object Object]")
            case list() if item:
                pending.extend(reversed(item))
            case _:
                texts.append("")
    return ",".join(texts)


def pascal_case(text: str) -> str:
    return "".join(word[0].upper() + word[1:] for word in _LETTERS.findall(text))


def in_key_order(members: Mapping[str, Value]) -> dict[str, Value]:
    """Keys that are array indexes first, ascending; then the rest as inserted."""
    indexes = sorted((key for key in members if _INDEX.fullmatch(key) and int(key) <= _LAST_INDEX), key=int)
    return {key: members[key] for key in indexes} | dict(members)
