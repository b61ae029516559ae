"""Signs of damage in the change of one value."""

import html
import re
import unicodedata
from collections.abc import Iterator
from contextlib import suppress
from datetime import datetime, timedelta
from decimal import Decimal
from typing import Literal, NamedTuple
from urllib.parse import unquote_plus

from app.delivery.survey.changes import Change
from app.records.codes import Code
from app.records.incoming import NO_ORIGIN
from app.records.values.doubts import DAY_AND_MONTH


class Sign(NamedTuple):
    """What has happened to a value, and in how many `rows` it must, to be more than an ordinary edit.

    "some" are over ten that make up a fifth of the column's changes. That finds damage which reaches only a part of
    the rows, such as the negative amounts. A sign that `is_weak` is normal in a column that keeps changing.
    """

    text: str
    rows: Literal["one", "some", "many", "most"]
    code: Code = Code.DOUBTFUL_CHANGE
    is_weak: bool = False


BLANK = Sign("is blank", "many", Code.MASS_CLEAR)
FILLER = Sign("has what stands for no value", "many", Code.MASS_CLEAR)

OTHER_UNIT = 50  # Cents are 100 times the amount, and a monthly total is only 31 times that of its first day.

_ZEROS = re.compile(r"0+([.,]0+)?")
_UNKNOWN_NUMBER = re.compile("-1|-9{2,5}")
_FILLERS = re.compile(
    r"(1970|1900|0001)-01-01([ T]00:00.*)?|1899-12-3[01].*|none|null|nan|nat|#?n/?a|undefined|-+"
    r"|\[?redacted]?|\*{3,}|=[a-z.]+\(.*",
    re.IGNORECASE,
)
_TYPE_NAME = re.compile(r"\[object object]|system\.(object|string|byte)\[]|system\.(collections|data)\..*")
_NUMBER = re.compile(r"-?[0-9]{1,20}(\.[0-9]{1,20})?")
_LARGEST_PRICE_STEP = Decimal("1.115")  # A rise or a cut of a tenth is within this.
_LARGEST_SALE = 4
_BETWEEN_DATE_SYSTEMS = timedelta(days=1462)
_PARTS_OF_DATE = ("month", "day", "hour", "minute", "second")
_FIRST_MOMENT = (1, 1, 1, 0, 0, 0)
_MASK = re.compile(r"[*•#x]{3}|\.invalid$")
_ACCENTED = re.compile("[À-ÖØ-öø-ž]")
_CODE = re.compile("[0-9]{3,}")
_LONG_CODE = re.compile("[0-9]{12,40}")
_DAY_OR_MONTH = re.compile(r"[0-9]{1,2}[-/.][0-9]{1,2}|[a-z]{3,5}[0-9]{1,2}")  # So it takes 3-8 or SEPT2 for a date.
_BEYOND_ASCII = re.compile(r"[^\x00-\x3e\x40-\x7f]+")  # A question mark counts, since it replaces such letters.


def signs_of(change: Change) -> Iterator[Sign]:
    old, new, posted = change.was, change.becomes, str(change.new).strip()
    if change.is_clear:
        yield BLANK
    elif _TYPE_NAME.fullmatch(new):
        yield Sign("has the name of a program's type, and not its value,", "one")
    elif _FILLERS.fullmatch(posted):
        yield FILLER if old else Sign("has a filler where it was blank", "some")
    elif not old:
        return
    elif text := _damage_to_spelling(change):
        yield Sign(text, "one")
    elif old == new or change.kind == "link":
        return
    elif _ZEROS.fullmatch(posted):
        yield Sign("is zero", "most", Code.MASS_CLEAR, is_weak=True)
    elif _UNKNOWN_NUMBER.fullmatch(posted):
        yield Sign(f"is {posted}, which often stands for no value,", "many", is_weak=True)
    elif _NUMBER.fullmatch(old) and _NUMBER.fullmatch(new):
        yield from _signs_of_number(Decimal(old), Decimal(new))
    elif change.kind == "date":
        with suppress(ValueError, TypeError):  # A date that cannot be written is as it was posted, and fails by itself.
            yield from _signs_of_date(datetime.fromisoformat(old), datetime.fromisoformat(new))
    elif change.old == change.written:
        yield from _signs_of_text(old, new, len(str(change.new)))


def is_no_value(text: str) -> bool:
    return bool(_ZEROS.fullmatch(text) or _FILLERS.fullmatch(text))


def _signs_of_number(old: Decimal, new: Decimal) -> Iterator[Sign]:
    smaller, larger = sorted((abs(old), abs(new)))
    if new == -old:
        yield Sign("has the opposite sign", "some")
    elif smaller:
        ratio = larger / smaller
        for factor in (100, 1000):
            if ratio == factor or abs(larger / factor - smaller) < 1 <= min(smaller, larger / factor):
                yield Sign(f"differs by a factor of {factor:,}", "some")
        if ratio > _LARGEST_PRICE_STEP:
            text = f"is multiplied by {float(new / old):.3g}"
            yield Sign(text, "many" if ratio > _LARGEST_SALE else "most", is_weak=True)
        if ratio > 10:
            yield Sign("differs more than tenfold", "most", is_weak=True)
        if ratio > OTHER_UNIT:
            yield Sign(f"differs by a factor of over {OTHER_UNIT}, as in another unit,", "most")
        if new == larger and ratio == int(ratio) and len(old.normalize().as_tuple().digits) > 2:
            yield Sign("is a whole multiple of its old value, as when a join repeats rows,", "many", is_weak=True)
    places = _decimal_places(new)
    if places < _decimal_places(old) and abs(new - old).scaleb(places) < 1:
        yield Sign("has lost decimal places", "most", is_weak=True)


def _decimal_places(number: Decimal) -> int:
    return len(f"{number:f}".partition(".")[2].rstrip("0"))


def _signs_of_date(old: datetime, new: datetime) -> Iterator[Sign]:
    distance = abs(new - old)
    if old.day != new.day and (old.year, old.month, old.day) == (new.year, new.day, new.month):
        yield Sign("has its day and month swapped", "some")
    elif (old.month, old.day) == (new.month, new.day) and 1 < (years := abs(new.year - old.year)) <= 100:
        yield (
            Sign("is in another century", "some") if years == 100 else Sign("is in another year", "most", is_weak=True)
        )
    elif distance == _BETWEEN_DATE_SYSTEMS:
        yield Sign("has moved by four years and a day, as between a spreadsheet's two date systems,", "some")
    elif distance == timedelta(hours=12):
        yield Sign("has moved by twelve hours", "some")
    elif new == old.replace(minute=old.month):
        yield Sign("has its month in the place of its minute", "some")
    elif distance <= timedelta(days=1) and not distance % timedelta(minutes=15):
        hours = distance / timedelta(hours=1)
        yield Sign(f"has moved by {hours:g} h, as by a time zone,", "many" if hours < 24 else "most", is_weak=True)
    for at, part in enumerate(_PARTS_OF_DATE, 1):
        if new.timetuple()[:6] == old.timetuple()[:at] + _FIRST_MOMENT[at:]:
            yield Sign(f"has lost its {part} and any smaller parts", "some")


def _signs_of_text(old: str, new: str, length: int) -> Iterator[Sign]:
    if old.startswith(rest := new.rstrip(".…")):
        yield Sign(f"is cut to {length} characters", "some", is_weak=True)
    if rest in old:
        yield Sign("has lost a part of its text", "most", is_weak=True)
    if _MASK.search(new) and not _MASK.search(old):
        yield Sign("is masked", "some")
    if new == unicodedata.normalize("NFKD", old).encode("ascii", "ignore").decode():
        yield Sign("has lost its accents", "some")
    if old in (unquote_plus(new), new.strip("[](),'\"")) or new == old.encode("unicode_escape").decode():
        yield Sign("has gained quotes or escapes", "some")
    if old.replace(" ", "").isalpha() and new.isdecimal():
        yield Sign("has a number in the place of a word", "some")


def _damage_to_spelling(change: Change) -> str | None:
    old, new = str(change.old), str(change.new)
    is_last = (change.record.origin or NO_ORIGIN).may_be_cut
    if is_last and old.startswith(new) and old[len(new) :].strip(".,0" if "." in old else ""):
        return "seems cut off, at the end of a file that has no line end,"
    if change.kind in ("integer", "text") and _is_rounded_code(old, new):
        return "has lost its last digits, as a long code does in a spreadsheet,"
    if change.kind != "text" or old == new:
        return None
    if _CODE.fullmatch(old) and new in (number := old.lstrip("0"), f"{number}.0", f"'{old}"):
        return "is a code that a spreadsheet has taken for a number"
    if _DAY_OR_MONTH.fullmatch(change.was) and DAY_AND_MONTH.fullmatch(new):
        return "is a code that a spreadsheet has taken for a date"
    if not old.isascii() and (_is_garbled(old, new) or new == _ACCENTED.sub("", old)):
        return "seems to have been read in the wrong charset"
    with suppress(ValueError):  # A character's number may have more digits than Python reads.
        if new == f"b'{old}'" or html.unescape(new) == old:
            return "is the same text as a program spells it out"
    return None


def _is_rounded_code(old: str, new: str) -> bool:
    """A spreadsheet saves 6 digits of a long code, and computes with 15. Other programs make a float of it."""
    if not (_LONG_CODE.fullmatch(old) and _LONG_CODE.fullmatch(new)) or old == new:
        return False
    code = int(old)
    units = (10 ** (len(str(code)) - kept) for kept in (6, 15) if len(str(code)) > kept)
    is_rounded = any(int(new) % unit == 0 and abs(int(new) - code) < unit for unit in units)
    return is_rounded or int(new) in (int(float(old)), Decimal(repr(float(old))))


def _is_garbled(old: str, new: str) -> bool:
    """In a word that is otherwise the same, accented letters have become symbols."""
    if not any(letter.isascii() and letter.isalpha() for letter in old):
        return False
    were_letters = all(part.isalpha() for part in _BEYOND_ASCII.findall(old))
    are_letters = "".join(_BEYOND_ASCII.findall(unicodedata.normalize("NFC", new))).isalpha()
    return were_letters and not are_letters and _BEYOND_ASCII.split(old) == _BEYOND_ASCII.split(new)
