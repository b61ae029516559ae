"""Signs of damage in the change of one value."""

import re
import unicodedata
from decimal import Decimal

from app.delivery.survey.changes import Change
from app.records.incoming import NO_ORIGIN

BLANK, STAND_IN = "is blank", "has what stands for no value"

_STAND_INS = re.compile(
    r"0+([.,]0+)?|(1970|1900|0001)-01-01([ T]00:00.*)?|1899-12-3[01].*|none|null|nan|nat|#?n/?a|undefined|-+"
    r"|\[object object]|system\.[\w.]+(\[])?",
    re.IGNORECASE,
)
_NUMBER = re.compile(r"-?[0-9]{1,20}(\.[0-9]{1,20})?")
_CODE = re.compile("[0-9]{3,}")
_BEYOND_ASCII = re.compile(r"[^\x00-\x3e\x40-\x7f]+")  # A question mark counts, since it replaces such letters.


def sign_among_many(change: Change) -> str | None:
    """Any of these is an ordinary edit in a few rows."""
    old, new = str(change.old).strip(), str(change.new).strip()
    if change.is_clear or _STAND_INS.fullmatch(new):
        return BLANK if change.is_clear else STAND_IN
    if not change.is_link and _NUMBER.fullmatch(old) and _NUMBER.fullmatch(new):
        smaller, larger = sorted((Decimal(old), Decimal(new)), key=abs)
        if larger == -smaller:
            return "has the opposite sign"
        return next((f"differs by a factor of {by:,}" for by in (100, 1000) if larger == by * smaller), None)
    return f"is cut to {len(new)} characters" if change.is_of_words and old != new and old.startswith(new) else None


def sign_by_itself(change: Change, *, is_text: bool) -> str | None:
    old, new = str(change.old), str(change.new)
    if change.is_clear:
        return None
    if is_text and _CODE.fullmatch(old) and new in (number := old.lstrip("0"), f"{number}.0", f"'{old}") and new != old:
        return "A spreadsheet does this to a code. Keep that column as text."
    if is_text and not old.isascii() and _is_garbled(old, new):
        return "Its letters seem to have been read in the wrong charset."
    is_last = (change.record.origin or NO_ORIGIN).may_be_cut
    if is_last and old.startswith(new) and old[len(new) :].strip(".,0" if "." in old else ""):
        return "The file ends in this row with no line end, so it seems cut off."
    return None


def _is_garbled(old: str, new: str) -> bool:
    """In a word that is otherwise the same, accented letters have become symbols."""
    if not any(letter.isascii() and letter.isalpha() for letter in old):
        return False
    were_letters = all(part.isalpha() for part in _BEYOND_ASCII.findall(old))
    are_letters = "".join(_BEYOND_ASCII.findall(unicodedata.normalize("NFC", new))).isalpha()
    return were_letters and not are_letters and _BEYOND_ASCII.split(old) == _BEYOND_ASCII.split(new)
