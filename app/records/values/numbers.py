"""Numbers as people write them: with separators and a currency, but only those that the options name."""

import re
import unicodedata
from decimal import Decimal
from functools import lru_cache

from app.records.options import ColumnFormat
from app.records.problems import quoted

_PLAIN = re.compile(r"[+-]?([0-9]+\.?[0-9]*|\.[0-9]+)([eE][+-]?[0-9]{1,4})?")
_GROUP_MARKS = {",": ",", ".": r"\.", "'": "['\u2019]", " ": r"\s"}
_BESIDE_DIGITS = re.compile(r"[+-]?([^0-9.,+-]*)[+-]?[0-9.,'\u2019\s]*[0-9]([^0-9]*)")
_CURRENCY_WORD = re.compile("[A-Z]{3}|kr|zł|Kč|Ft|Fr")
_MINUS_SIGN = "\u2212"


def plain_number(text: str, form: ColumnFormat) -> str:
    """Give `text` a decimal point, and drop the currency and the thousands separators that `form` allows."""
    text = text.strip().replace(_MINUS_SIGN, "-")
    if form.currency and (amount := _amount(form.currency).fullmatch(text)):
        text = "".join(filter(None, amount.groups()))
    mark = form.decimal_mark
    separator = form.thousands_separator or ("." if mark == "," else None)
    if separator and _grouped(separator, mark).fullmatch(text):
        text = re.sub(_GROUP_MARKS[separator], "", text)
    elif mark == "," and "." in text and form.thousands_separator:
        return ""  # The point is neither of the separators that were named, or groups irregularly.
    return text.replace(",", ".") if mark == "," else text


def read_number(text: str, form: ColumnFormat) -> Decimal | None:
    return Decimal(plain) if _PLAIN.fullmatch(plain := plain_number(text, form)) else None


def number_remedy(text: str, form: ColumnFormat) -> str:
    """Suggest the options that may let `text` be read."""
    text, remedies = text.strip(), []
    parts = _BESIDE_DIGITS.fullmatch(text)
    beside = (parts[1].strip() or parts[2].strip()) if parts else ""
    if text.startswith("(") or beside in ("-", "CR", "DR"):
        return "If it is a negative amount, write it with a minus sign in front."
    if beside == "%":
        return "Send it without the sign, and if it is meant as a fraction, set Divide to 100 in Formats."
    if _may_be_currency(beside) and beside.casefold() != (form.currency or "").casefold():
        other = f"Currency is {quoted(form.currency)}, and amounts are not converted."
        remedies.append(other if form.currency else f"Set Currency to {quoted(beside)}.")
    digits = text.replace(beside, "").strip() if beside else text
    if read_number(digits, form) is None and re.search(r"[0-9][,.'\u2019\s][0-9]", digits):
        named = f"ThousandsSeparator is {quoted(form.thousands_separator)}, " if form.thousands_separator else ""
        remedies.append(
            f"{named}DecimalSeparator is {quoted(form.decimal_mark)}. Set DecimalSeparator and ThousandsSeparator "
            "to those that the input uses; thousands stand in groups of three."
        )
    return " ".join(remedies) or "Send digits, with any minus sign in front, or null to clear it."


def stray_point(name: str, value: object, form: ColumnFormat) -> str | None:
    """Return a warning's text if a number was read with a decimal point although commas were announced."""
    if form.decimal_mark == "." or not isinstance(value, str) or "," in value:
        return None
    if "." not in value or "." not in plain_number(value, form):
        return None
    return (
        f'{name} is {quoted(value)}, with a decimal point, but DecimalSeparator is ",". If the input uses points, '
        'set it to "." and send the input again, since a value such as "1.250" is read as 1250.'
    )


def _may_be_currency(text: str) -> bool:
    return any(unicodedata.category(sign) == "Sc" for sign in text) or _CURRENCY_WORD.fullmatch(text) is not None


@lru_cache(maxsize=64)
def _amount(currency: str) -> re.Pattern[str]:
    named = re.escape(currency)
    return re.compile(rf"([+-]?)\s*{named}\s*(\S.*)|(.*\S)\s*{named}", re.IGNORECASE)


@lru_cache(maxsize=8)
def _grouped(separator: str, mark: str) -> re.Pattern[str]:
    return re.compile(rf"[+-]?[1-9][0-9]{{0,2}}({_GROUP_MARKS[separator]}[0-9]{{3}})+({re.escape(mark)}[0-9]*)?")
