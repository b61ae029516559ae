"""Signs of damage in the change of one value."""

import html
import re
import unicodedata
from contextlib import suppress
from datetime import date
from decimal import Decimal

from app.delivery.survey.changes import Change
from app.records.incoming import NO_ORIGIN

BLANK, STAND_IN = "is blank", "has what stands for no value"

_STAND_INS = re.compile(
    r"0+([.,]0+)?|(1970|1900|0001)-01-01([ T]00:00.*)?|1899-12-3[01].*|none|null|nan|nat|#?n/?a|undefined|-+"
    r"|\[object object]|system\.[\w.]+(\[])?|\[?redacted]?|\*{3,}|=[a-z.]+\(.*",
    re.IGNORECASE,
)
_NUMBER = re.compile(r"-?[0-9]{1,20}(\.[0-9]{1,20})?")
_DAYS_BETWEEN_DATE_SYSTEMS = 1462
_CODE = re.compile("[0-9]{3,}")
_BEYOND_ASCII = re.compile(r"[^\x00-\x3e\x40-\x7f]+")  # A question mark counts, since it replaces such letters.


def sign_among_many(change: Change) -> str | None:
    """Any of these is an ordinary edit in a few rows."""
    old, new = change.was, change.becomes
    if change.is_clear or _STAND_INS.fullmatch(str(change.new).strip()):
        return BLANK if change.is_clear else STAND_IN
    if old == new or change.kind == "link":
        return None
    if _NUMBER.fullmatch(old) and _NUMBER.fullmatch(new):
        return _sign_of_number(*sorted((Decimal(old), Decimal(new)), key=abs))
    if change.kind == "date":
        return _sign_of_date(old, new)
    is_cut = change.is_of_words and old.startswith(new.rstrip(".…"))
    return f"is cut to {len(str(change.new))} characters" if is_cut else None


def _sign_of_number(smaller: Decimal, larger: Decimal) -> str | None:
    if larger == -smaller:
        return "has the opposite sign"
    factors = (
        by for by in (100, 1000) if smaller and (larger == by * smaller or abs(larger / by - smaller) < 1 <= smaller)
    )
    return next((f"differs by a factor of {by:,}" for by in factors), None)


def _sign_of_date(old: str, new: str) -> str | None:
    with suppress(ValueError):
        first, second = date.fromisoformat(old[:10]), date.fromisoformat(new[:10])
        if first != second and (first.year, first.month, first.day) == (second.year, second.day, second.month):
            return "has its day and month swapped"
        if abs(first.year - second.year) == 100 and old[4:] == new[4:]:
            return "is in another century"
        if abs((first - second).days) == _DAYS_BETWEEN_DATE_SYSTEMS:
            return "has moved by four years and a day, as between a spreadsheet's two date systems,"
    return None


def sign_by_itself(change: Change) -> str | None:
    old, new, is_text = str(change.old), str(change.new), change.kind == "text"
    if change.is_clear:
        return None
    if is_text and _CODE.fullmatch(old) and new in (number := old.lstrip("0"), f"{number}.0", f"'{old}") and new != old:
        return "A spreadsheet does this to a code. Keep that column as text."
    if is_text and not old.isascii() and _is_garbled(old, new):
        return "Its letters seem to have been read in the wrong charset."
    if is_text and old != new and (new == f"b'{old}'" or ("&" in new and html.unescape(new) == old)):
        return "That is the same text as a program spells it out."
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
