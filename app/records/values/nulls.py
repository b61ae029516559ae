"""Cells by which an export writes null, such as `NULL` and `\\N`."""

from collections.abc import Collection

from app.records.codes import Code
from app.records.options import ColumnFormat
from app.records.problems import BadRecord

NULL_WORD = "NULL"  # In a text column it may also be meant as a word.
_ESCAPE = "\\N"
ZERO_DATES = ("0000-00-00", "0000-00-00 00:00:00")  # MySQL exports a missing date so.


def null_marks(form: ColumnFormat, *, in_text: bool = False) -> Collection[str]:
    if form.null_values is not None:
        return form.null_values
    return (_ESCAPE,) if in_text else (_ESCAPE, NULL_WORD)


def is_blank(value: object) -> bool:
    return value is None or (isinstance(value, str) and not value.strip())


def is_null(value: object, form: ColumnFormat) -> bool:
    """A blank counts too."""
    if not isinstance(value, str):
        return value is None
    return not (text := value.strip()) or text in null_marks(form) or text in ZERO_DATES


def null_key(name: str, mark: str) -> BadRecord:
    detail = f"{name} is {mark}, which stands for no value, and so is no key. If it is one, set NullValues to []."
    return BadRecord(Code.INVALID_KEY, detail, name)
