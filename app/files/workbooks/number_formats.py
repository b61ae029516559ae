"""Numbers that a workbook shows otherwise than it stores them. The stored one is read, since keys may rest on it."""

import re
from decimal import Decimal
from typing import NamedTuple, Self

from app.records.codes import Code
from app.records.problems import Problem

BUILT_IN = {"9": "0%", "10": "0.00%"}

_LITERALS = re.compile(r'"[^"]*"|\[[^\]]*\]|[\\_*].')
_DATE_OR_EXPONENT = re.compile("[ymdhse]", re.IGNORECASE)
_KEPT_DIGITS = 15


class NumberFormat(NamedTuple):
    is_percent: bool = False
    least_digits: int = 1  # This counts the digits before the point.

    @classmethod
    def of(cls, code: str) -> Self:
        shown = _LITERALS.sub("", code).partition(";")[0]
        if _DATE_OR_EXPONENT.search(shown):
            return cls()
        return cls("%" in shown, 1 if "." in shown else shown.count("0"))  # Only amounts have places, not codes.

    def doubt(self, stored: str) -> Problem | None:
        if self == _PLAIN and len(stored) <= _KEPT_DIGITS and "E" not in stored.upper():
            return None
        number = Decimal(f"{float(stored):.{_KEPT_DIGITS}g}")
        if not number.is_finite() or not number:
            return None
        digits = max(number.adjusted() + 1, 1)
        if self.is_percent:
            detail = f"A cell that shows {number.scaleb(2):f}% is read as {number:f}."
            remedy = "In Formats, set Divide to 0.01 for the percentage, or to 1 for this."
            return Problem(Code.PERCENT_CELL, f"{detail} {remedy}")
        if digits < self.least_digits:
            detail = f"A cell that shows leading zeros is read as {number:f}, without them."
            return Problem(Code.ZEROS_BY_FORMAT, f"{detail} To keep them, store that column as text.")
        if digits > _KEPT_DIGITS and number == Decimal(stored):
            detail = f"The number {stored} has more than the {_KEPT_DIGITS} digits that a spreadsheet keeps."
            remedy = "If it is a code, store that column as text, and enter it again."
            return Problem(Code.LONG_NUMBER, f"{detail} {remedy}")
        return None


_PLAIN = NumberFormat()
