"""Dates, in ISO 8601 or as `DateFormat` says.

The parsers of Python and of dateutil take any character for the "T", and so read epoch milliseconds as a day in 1712.
A pattern is therefore the judge of what is ISO 8601, and they only get what has passed it.
"""

import re
from contextlib import suppress
from datetime import UTC, datetime, timedelta
from decimal import Decimal
from zoneinfo import ZoneInfo

from app.records.codes import Code
from app.records.options import ColumnFormat
from app.records.problems import Problem, invalid_value, quoted

_ISO = re.compile(
    r"""(?P<day>\d{4}-\d\d-\d\d | [12]\d{7} | \d{4}-?W\d\d(?:-?\d)?)
    (?: (?:[T_\s]\s* | [^\d+-]\s*(?=\d\d?:) | -(?=\d\d:\d\d:\d\d))
        (?P<time>\d\d?:\d\d(?::\d\d(?:[.,]\d*|:\d{3})?)? | \d\d(?:\d\d(?:\d\d(?:[.,]\d+)?)?)?)
        \s*(?P<half>AM|PM)?
        \s*(?P<offset>Z|UTC|GMT|[+-]\d\d(?::?[0-5]\d(?::?[0-5]\d)?)?)?
    )?""",
    re.VERBOSE | re.ASCII | re.IGNORECASE,
)
_EPOCH = datetime(1970, 1, 1, tzinfo=UTC)
_EPOCH_NUMBER = re.compile(r"-?[0-9]{1,20}([.,][0-9]+)?")
_MICROSECONDS = {"unix": 10**6, "unix_ms": 1000}
_LIKE_SECONDS = range(10**8, 10**10)  # These span 1973 to 2286 as seconds, but only early 1970 as milliseconds.
_RUN_TOGETHER = re.compile(r"(?:%[YymdHIMSj]){2,}")
_SAYS_UTC = re.compile(r"([0-9]Z|UTC|GMT)$", re.IGNORECASE)
_LIKELY_YEARS = range(1900, 2100)
_HAS_YEAR = re.compile("%[YyGcx]")
_LIKE_OTHER_DATES = (range(20_000, 60_000), range(19_000_101, 21_001_232))  # These are serial days and YYYYMMDD.


def read_date(value: object, name: str, form: ColumnFormat, warnings: list[Problem]) -> datetime:
    """The result is in UTC, unless neither the value nor `TimeZone` names a zone. The host's zone has no say."""
    text, moment = _text(value), None
    with suppress(ValueError, OverflowError):
        if form.date_format in _MICROSECONDS and _EPOCH_NUMBER.fullmatch(text):
            moment = _from_epoch(Decimal(text.replace(",", ".")), name, form.date_format or "", warnings)
        elif form.date_format:
            moment = _by_format(text, form.date_format)
        if not moment and isinstance(value, str):
            moment = _from_iso(text)
        if moment and not moment.tzinfo and form.time_zone:
            moment = _in_zone(moment, ZoneInfo(form.time_zone), name, value, warnings)
        if moment:
            return moment.astimezone(UTC).replace(tzinfo=None) if moment.tzinfo else moment
    if form.date_format:
        remedy = f"Send ISO 8601, or follow DateFormat {quoted(form.date_format)}, or change that."
        raise invalid_value(name, value, "a date", remedy)
    example = '"unix", "unix_ms" or "%Y%m%d"' if _EPOCH_NUMBER.fullmatch(text) else '"%d/%m/%Y"'
    remedy = f"Send ISO 8601, such as 2024-03-01T10:20:30Z, or set DateFormat, such as {example}."
    raise invalid_value(name, value, "an ISO 8601 date", remedy)


def date_in_number(value: object, spelling: str, *, may_lack_zero: bool) -> datetime | None:
    """Read a number such as 31012024 as a date. A shorter number is more likely a counter."""
    text, width = _text(value), len(_EPOCH.strftime(spelling))
    moment = _by_format(text.zfill(width), spelling) if len(text) + may_lack_zero >= width else None
    return moment if moment and moment.year in _LIKELY_YEARS else None


def _text(value: object) -> str:
    if isinstance(value, Decimal) and abs(value.adjusted()) < 30:
        return f"{value.to_integral_value() if value == value.to_integral_value() else value:f}"
    return str(value).strip() if isinstance(value, str | int) and not isinstance(value, bool) else ""


def _from_epoch(number: Decimal, name: str, unit: str, warnings: list[Problem]) -> datetime:
    moment = _EPOCH + timedelta(microseconds=int(number * _MICROSECONDS[unit]))
    if unit == "unix_ms" and int(number) in _LIKE_SECONDS:
        detail = f"{name} is {number}, which as milliseconds is {moment:%Y-%m-%d}."
        warnings.append(Problem(Code.DOUBTFUL_DATE, f'{detail} If it is seconds, set DateFormat to "unix".', name))
    elif any(int(number) in numbers for numbers in _LIKE_OTHER_DATES):
        detail = f"{name} is {number}, which is read as {moment:%Y-%m-%d}, but looks like a date in another form."
        warnings.append(Problem(Code.DOUBTFUL_DATE, f"{detail} Check DateFormat.", name))
    return moment


def _by_format(text: str, spelling: str) -> datetime | None:
    try:
        moment = datetime.strptime(text, spelling)  # noqa: DTZ007
    except (ValueError, re.error):
        return None
    # Where parts run together, strptime would read 2024111 as 1 November, though it may as well be 11 January.
    if any(moment.strftime(parts).lstrip("0") not in text for parts in _RUN_TOGETHER.findall(spelling)):
        return None
    if not _HAS_YEAR.search(spelling):  # strptime would make it 1900.
        return None
    if "%p" in spelling and "%H" in spelling and 1 <= moment.hour <= 12:  # strptime heeds %p only with %I.
        moment = datetime.strptime(text, spelling.replace("%H", "%I"))  # noqa: DTZ007
    return moment.replace(tzinfo=UTC) if not moment.tzinfo and _SAYS_UTC.search(text) else moment


def _from_iso(text: str) -> datetime | None:
    if not (parts := _ISO.fullmatch(text)):
        return None
    time, half, offset = parts["time"] or "00", (parts["half"] or "").upper(), parts["offset"] or ""
    padded = (f"0{time}" if time[1] == ":" else time).rstrip(".,")
    moment = datetime.fromisoformat(f"{parts['day'].upper()}T{padded}{'Z' if offset.isalpha() else offset}")
    if not half:
        return moment
    return moment.replace(hour=moment.hour % 12 + 12 * (half == "PM")) if 1 <= moment.hour <= 12 else None


def _in_zone(moment: datetime, zone: ZoneInfo, name: str, value: object, warnings: list[Problem]) -> datetime:
    first, second = (moment.replace(tzinfo=zone, fold=fold) for fold in (0, 1))
    if first.astimezone(UTC).astimezone(zone).replace(tzinfo=None) != moment:
        raise invalid_value(name, value, f"a time in {zone.key}", "The clocks skip it. Check it, and TimeZone.")
    if first.utcoffset() != second.utcoffset():
        detail = f"{name} is {quoted(value)}, which comes twice in the TimeZone {zone.key}. The first was taken."
        warnings.append(Problem(Code.DOUBTFUL_DATE, f"{detail} Send it with its offset.", name))
    return first
