"""How a table's column writes its dates and numbers, which settles values such as 01/04/2024 and 1,204."""

import re
from typing import Literal

Habit = Literal["day_first", "month_first", "day_after_year", "decimal_point", "decimal_comma"]

NUMERIC_DATE = re.compile(r"([0-9]{1,2})([/.-]) ?([0-9]{1,2})\2 ?([0-9]{4})(?![0-9])")
DAY_AFTER_YEAR = re.compile(r"[12][0-9]{3}([/.-])(1[3-9]|2[0-9]|3[01])\1(0[1-9]|1[0-2])(?![0-9])")
_GROUPS = r"[1-9][0-9]{{0,2}}(?:{0}[0-9]{{3}})+"
_OTHER_GROUPS = _GROUPS.format(r"['\u2019\s]")
_INDIAN_GROUPS = r"[1-9][0-9]?(?:,[0-9]{2})+,[0-9]{3}"
_FRACTION = r"(?:{0}[0-9]+)?"
_WITH_POINT = re.compile(rf"(?:[0-9]*|{_GROUPS.format(',')}|{_INDIAN_GROUPS}|{_OTHER_GROUPS}){_FRACTION.format('[.]')}")
_WITH_COMMA = re.compile(rf"(?:[0-9]+|{_GROUPS.format('[.]')}|{_OTHER_GROUPS}){_FRACTION.format(',')}")
_AROUND_DIGITS = re.compile(r"[^0-9.,]{0,6}([0-9.,'\u2019\s]*[0-9])[^0-9]{0,6}")
_MONTHS = 12


def possible_habits(text: str) -> list[Habit]:
    """List the habits under which `text` is a date or a number. Two of them mean that the text alone does not tell."""
    fits: dict[Habit, object] = {}
    if date := NUMERIC_DATE.match(text):
        fits = {"day_first": int(date[3]) <= _MONTHS, "month_first": int(date[1]) <= _MONTHS}
    elif digits := _AROUND_DIGITS.fullmatch(text):
        fits = {"decimal_point": _WITH_POINT.fullmatch(digits[1]), "decimal_comma": _WITH_COMMA.fullmatch(digits[1])}
    return [habit for habit, fit in fits.items() if fit]
