"""Numbers as people write them: with the currency that the options name, and separators that have one meaning."""

import re
import unicodedata
from decimal import Decimal
from functools import lru_cache

from app.records.options import ColumnFormat
from app.records.problems import quoted
from app.records.values.habits import Habit, possible_habits

_PLAIN = re.compile(r"[+-]?([0-9]+\.?[0-9]*|\.[0-9]+)([eE][+-]?[0-9]{1,4})?")
_GROUP_MARKS = {",": ",", ".": r"\.", "'": "['\u2019]", " ": r"\s"}
_BESIDE_DIGITS = re.compile(r"[+-]?([^0-9.,+-]*)[+-]?[0-9.,'\u2019\s]*[0-9]([^0-9]*)")
_CURRENCY_WORD = re.compile("[A-Z]{3}|kr|zł|Kč|Ft|Fr")
_MINUS_SIGNS = str.maketrans("\u2212\u2013", "--")
_NEGATIVE = re.compile(r"([^0-9(+-]*)\(([^()+-]+)\)([^0-9]*)|([^+-]*[0-9])\s?-([^0-9]*)")  # As (5.00) or 5.00-.


def without_currency(text: str, form: ColumnFormat) -> str:
    """Any minus sign comes to the front."""
    text = text.strip().translate(_MINUS_SIGNS)
    if negative := _NEGATIVE.fullmatch(text):
        text = "-" + "".join(part.strip() for part in negative.groups() if part)
    if form.currency and (amount := _amount(form.currency).fullmatch(text)):
        text = "".join(filter(None, amount.groups()))
    return text


def plain_number(text: str, form: ColumnFormat, habit: Habit | None = None) -> str:
    """Give `text` a decimal point and a leading sign, and drop its currency and its thousands separators."""
    text = without_currency(text, form)
    if not (_PLAIN.fullmatch(text) or form.thousands_separator) and (plain := _without_options(text, form, habit)):
        return plain
    mark = form.decimal_mark
    separator = form.thousands_separator or ("." if mark == "," else None)
    if separator and _grouped(separator, mark).fullmatch(text):
        text = re.sub(_GROUP_MARKS[separator], "", text)
    elif mark == "," and "." in text and form.thousands_separator:
        return ""  # The point is neither of the separators that were named, or groups irregularly.
    return text.replace(",", ".") if mark == "," else text


def _without_options(text: str, form: ColumnFormat, habit: Habit | None) -> str | None:
    possible = possible_habits(text)
    readings = {
        re.sub(r"['\u2019\s]", "", text.replace(grouping, "").replace(mark, "."))
        for its_habit, mark, grouping in (("decimal_point", ".", ","), ("decimal_comma", ",", "."))
        if its_habit in possible
        if (mark == form.decimal_mark and len(possible) == 1 if form.states_separators else True)
        if habit in (None, its_habit) or len(possible) == 1
    }
    return readings.pop() if len(readings) == 1 else None


def read_number(text: str, form: ColumnFormat, habit: Habit | None = None) -> Decimal | None:
    return Decimal(plain) if _PLAIN.fullmatch(plain := plain_number(text, form, habit)) else None


def _unsigned_and_beside(text: str) -> tuple[str, str]:
    """Take the brackets or the last minus off an amount, and find what stands beside its digits."""
    parts = _BESIDE_DIGITS.fullmatch(text := re.sub(r"[()]|-$", "", text.strip()))
    return text, (parts[1].strip() or parts[2].strip()) if parts else ""


def currency_of(text: str) -> str | None:
    return beside if _may_be_currency(beside := _unsigned_and_beside(text)[1]) else None


def number_remedy(text: str, form: ColumnFormat) -> str:
    """Suggest the options that may let `text` be read."""
    (text, beside), remedies = _unsigned_and_beside(text), []
    if beside in ("CR", "DR"):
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
