"""Signs of damage in the change of one value."""

import html
import re
import unicodedata
from collections.abc import Iterator
from contextlib import suppress
from datetime import datetime, timedelta
from decimal import Decimal
from typing import NamedTuple
from urllib.parse import unquote_plus

from app.delivery.survey.changes import Change
from app.records.codes import Code
from app.records.incoming import NO_ORIGIN


class Sign(NamedTuple):
    """What has happened to a value. People also make a `usual` change to many rows on purpose, as in a sale."""

    text: str
    is_usual: bool = False
    code: Code = Code.DOUBTFUL_CHANGE


BLANK = Sign("is blank", code=Code.MASS_CLEAR)
ZERO = Sign("is zero", code=Code.MASS_CLEAR)
_FILLER = Sign("has what stands for no value", code=Code.MASS_CLEAR)

_ZEROS = re.compile(r"0+([.,]0+)?")
_FILLERS = re.compile(
    r"(1970|1900|0001)-01-01([ T]00:00.*)?|1899-12-3[01].*|none|null|nan|nat|#?n/?a|undefined|-+"
    r"|\[object object]|system\.[\w.]+(\[])?|\[?redacted]?|\*{3,}|=[a-z.]+\(.*",
    re.IGNORECASE,
)
_NUMBER = re.compile(r"-?[0-9]{1,20}(\.[0-9]{1,20})?")
_LARGEST_PRICE_STEP = Decimal("1.115")  # A rise or a cut of a tenth is within this.
_BETWEEN_DATE_SYSTEMS = timedelta(days=1462)
_MASK = re.compile(r"[*•#x]{3}")
_CODE = re.compile("[0-9]{3,}")
_BEYOND_ASCII = re.compile(r"[^\x00-\x3e\x40-\x7f]+")  # A question mark counts, since it replaces such letters.


def signs_among_many(change: Change) -> Iterator[Sign]:
    """Any of these is an ordinary edit in a few rows."""
    old, new, posted = change.was, change.becomes, str(change.new).strip()
    if change.is_clear:
        yield BLANK
    elif _ZEROS.fullmatch(posted):
        yield ZERO
    elif _FILLERS.fullmatch(posted):
        yield _FILLER
    elif old == new or change.kind == "link":
        return
    elif _NUMBER.fullmatch(old) and _NUMBER.fullmatch(new):
        yield from _signs_of_number(Decimal(old), Decimal(new))
    elif change.kind == "date":
        with suppress(ValueError):
            yield from _signs_of_date(datetime.fromisoformat(old), datetime.fromisoformat(new))
    elif change.old == change.written:
        yield from _signs_of_text(old, new, len(str(change.new)))


def _signs_of_number(old: Decimal, new: Decimal) -> Iterator[Sign]:
    smaller, larger = sorted((abs(old), abs(new)))
    if new == -old:
        yield Sign("has the opposite sign")
    elif smaller:
        for factor in (100, 1000):
            if larger == factor * smaller or abs(larger / factor - smaller) < 1 <= smaller:
                yield Sign(f"differs by a factor of {factor:,}")
        if larger / smaller > _LARGEST_PRICE_STEP:
            yield Sign(f"is multiplied by {float(new / old):.3g}", is_usual=True)
    places = _decimal_places(new)
    if places < _decimal_places(old) and abs(new - old).scaleb(places) < 1:
        yield Sign("has lost decimal places", is_usual=True)


def _decimal_places(number: Decimal) -> int:
    return len(f"{number:f}".partition(".")[2].rstrip("0"))


def _signs_of_date(old: datetime, new: datetime) -> Iterator[Sign]:
    distance = abs(new - old)
    if old.day != new.day and (old.year, old.month, old.day) == (new.year, new.day, new.month):
        yield Sign("has its day and month swapped")
    elif (old.month, old.day) == (new.month, new.day) and 1 < abs(new.year - old.year) <= 100:
        yield Sign("is in another century" if abs(new.year - old.year) == 100 else "is in another year")
    elif distance == _BETWEEN_DATE_SYSTEMS:
        yield Sign("has moved by four years and a day, as between a spreadsheet's two date systems,")
    elif distance == timedelta(hours=12):
        yield Sign("has moved by twelve hours")
    elif old.date() == new.date() and new.time() == datetime.min.time():
        yield Sign("has lost its time of day")
    if distance <= timedelta(days=1) and not distance % timedelta(minutes=15):
        yield Sign("has moved by up to a day, as between time zones,", is_usual=True)


def _signs_of_text(old: str, new: str, length: int) -> Iterator[Sign]:
    if old.startswith(rest := new.rstrip(".…")):
        yield Sign(f"is cut to {length} characters")
    if rest in old:
        yield Sign("has lost a part of its text", is_usual=True)
    if _MASK.search(new) and not _MASK.search(old):
        yield Sign("is masked")
    if new in (unicodedata.normalize(form, old).encode("ascii", "ignore").decode() for form in ("NFKD", "NFC")):
        yield Sign("has lost its accented letters")
    if old in (unquote_plus(new), new.strip("[](),'\"")) or new == old.encode("unicode_escape").decode():
        yield Sign("has gained quotes or escapes")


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
