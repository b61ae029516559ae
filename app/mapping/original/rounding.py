"""`Fable.Math.roundPrecise`, as it should work and as it did."""

import re
from decimal import MAX_EMAX, MIN_EMIN, ROUND_HALF_UP, Context, Decimal

from app.mapping.original.javascript import PLAIN_DECIMAL, js_text, number_text
from app.records.options import ColumnFormat
from app.records.values.numbers import plain_number

MOST_PLACES = 1000
PLAIN = ColumnFormat()

_JAVASCRIPT_NUMBER = re.compile(r"|[-+]?Infinity|0[xX][0-9a-fA-F]+|0[bB][01]+|0[oO][0-7]+")


def read_decimal(text: str, form: ColumnFormat = PLAIN) -> Decimal | None:
    text = plain_number(text, form)
    if not text.startswith("+-"):
        text = text.removeprefix("+")
    return Decimal(text) if PLAIN_DECIMAL.fullmatch(text) else None


def read_places(text: str) -> int | None:
    number = read_decimal(text or "0")
    if number is None or not -MOST_PLACES <= number <= MOST_PLACES:
        return None
    return int(number) if number == number.to_integral_value() else None


def rounded(number: Decimal, places: int) -> str:
    _, digits, exponent = number.as_tuple()
    if int(exponent) < -places:
        context = Context(len(digits) + 1, ROUND_HALF_UP, MIN_EMIN, MAX_EMAX)
        number = number.quantize(Decimal((0, (1,), -places)), context=context)
    return number_text(number)


def js_rounded(value: object, places: int, *, is_missing: bool) -> str:
    text = js_text(value)
    if PLAIN_DECIMAL.fullmatch(text):
        return rounded(Decimal(text), places)
    is_javascript_number = value is True or _JAVASCRIPT_NUMBER.fullmatch(text.strip()) or read_decimal(text) is not None
    return "NaN" if is_javascript_number and not is_missing else "0"
