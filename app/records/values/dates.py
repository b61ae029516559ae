"""Dates: in ISO 8601, as `DateFormat` says, or in another spelling that has one meaning.

The parsers of Python and of dateutil take any character for the "T", and so read epoch milliseconds as a day in 1712.
A pattern is therefore the judge of what is ISO 8601, and they only get what has passed it.
"""

import re
from contextlib import suppress
from datetime import UTC, datetime, timedelta, timezone
from decimal import Decimal
from itertools import permutations
from zoneinfo import ZoneInfo

from app.records.codes import Code
from app.records.options import ColumnFormat
from app.records.problems import Problem, invalid_value, quoted
from app.records.values.habits import NUMERIC_DATE, Habit, possible_habits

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
_MICROSECONDS = {"unix": 10**6, "unix_ms": 1000, "unix_us": 1}
_LIKE_SECONDS = range(10**8, 10**10)  # These span 1973 to 2286 as seconds, but only early 1970 as milliseconds.
_RUN_TOGETHER = re.compile(r"(?:%[YymdHIMSj]){2,}")
_SAYS_UTC = re.compile(r"([0-9]Z|UTC|GMT)$", re.IGNORECASE)
_LIKELY_YEARS = range(1900, 2100)
_HAS_YEAR = re.compile("%[YyGcx]")
_LIKE_OTHER_DATES = (range(20_000, 60_000), range(19_000_101, 21_001_232))  # These are serial days and YYYYMMDD.
_MOST_YEARS_AHEAD = 10  # A year of two digits that lies further ahead is rather of the last century.
_MONTH_NAMES = "january february march april may june july august september october november december".split()  # noqa: SIM905
_YEAR_FIRST = re.compile(r"(?P<year>[0-9]{4})[/.-](?P<month>[0-9]{1,2})[/.-](?P<day>[0-9]{1,2})(?![0-9])")
_WEEKDAY, _DAY = r"(?:(?:mon|tue|wed|thu|fri|sat|sun)[a-z]*,? )?", r"(?P<day>[0-9]{1,2})(?:st|nd|rd|th|\.)?"
_NAMED_MONTH = [
    re.compile(rf"{_WEEKDAY}{first}[ /-]?{second}(?:, ?|[ /-]|(?<=[a-z]))(?P<year>[0-9]{{4}})(?![0-9])", re.IGNORECASE)
    for first, second in permutations((_DAY, r"(?P<month>[a-z]{3,9})\.?"))
]
_ZONE_NAME = re.compile(r"(?<![A-Za-z])(?!AM|PM)[A-Z]{2,4}T\b|\bUTC\b|\bMSK\b")
# Names such as CST, IST and BST are left out, since each stands for several zones.
_ZONE_HOURS = {
    "UTC": 0,
    "GMT": 0,
    "WET": 0,
    "WEST": 1,
    "CET": 1,
    "CEST": 2,
    "EET": 2,
    "EEST": 3,
    "MSK": 3,
    "SAST": 2,
    "EST": -5,
    "EDT": -4,
    "CDT": -5,
    "MST": -7,
    "MDT": -6,
    "PST": -8,
    "PDT": -7,
    "AKST": -9,
    "AKDT": -8,
    "HST": -10,
    "HKT": 8,
    "SGT": 8,
    "AWST": 8,
    "JST": 9,
    "KST": 9,
    "AEST": 10,
    "AEDT": 11,
    "NZST": 12,
    "NZDT": 13,
}


def date_text(moment: datetime) -> str:
    return moment.isoformat(" ", "milliseconds" if moment.microsecond else "seconds")


def read_date(
    value: object, name: str, form: ColumnFormat, warnings: list[Problem], habit: Habit | None = None
) -> datetime:
    """The result is in UTC, unless neither the value nor `TimeZone` names a zone. The host's zone has no say."""
    text, moment = _text(value), None
    with suppress(ValueError, OverflowError):
        if form.date_format in _MICROSECONDS and _EPOCH_NUMBER.fullmatch(text):
            moment = _from_epoch(Decimal(text.replace(",", ".")), name, form.date_format or "", warnings)
        elif form.date_format:
            moment = _by_format_and_zone(text, name, form)
            if moment and "%y" in form.date_format and moment.year > datetime.now(UTC).year + _MOST_YEARS_AHEAD:
                detail = f"{name} is {quoted(value)}, which is read as {moment:%Y-%m-%d}."
                warnings.append(Problem(Code.DOUBTFUL_DATE, f"{detail} Send years with four digits.", name))
        if not moment and isinstance(value, str):
            moment = _from_iso(text) or (None if form.date_format else _from_iso(_respelled(text, habit)))
            if moment and (cause := _misspelling(moment, habit)):
                warnings.append(Problem(Code.DOUBTFUL_DATE, f"{name} is {quoted(value)}, {cause}", name))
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


def _misspelling(moment: datetime, habit: Habit | None) -> str | None:
    if habit == "day_after_year" and moment.day != moment.month:
        return 'in a column that often has the day before the month. Set DateFormat, such as "%Y-%d-%m".'
    is_usual_minimum = (moment.year, moment.month, moment.day) == (1, 1, 1)
    return "whose year has lost its century." if moment.year < 100 and not is_usual_minimum else None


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


def _by_format_and_zone(text: str, name: str, form: ColumnFormat) -> datetime | None:
    """strptime knows only the zone names of its host, and drops those."""
    spelling, found = form.date_format or "", _ZONE_NAME.search(text)
    if "%Z" not in spelling:
        return _by_format(text, spelling)
    if not (found and (moment := _by_format(text, spelling.replace("%Z", found[0])))) or moment.tzinfo:
        return moment if found else None
    for own in (moment.replace(tzinfo=ZoneInfo(form.time_zone or "UTC"), fold=fold) for fold in (0, 1)):
        if own.tzname() == found[0]:
            return own
    if found[0] not in _ZONE_HOURS:
        raise invalid_value(name, text, "in one known zone", f"Set TimeZone to the zone that {found[0]} stands for.")
    return moment.replace(tzinfo=timezone(timedelta(hours=_ZONE_HOURS[found[0]])))


def _respelled(text: str, habit: Habit | None) -> str:
    """Put the day that `text` starts with into ISO 8601. The result is empty unless it has one meaning."""
    if found := NUMERIC_DATE.match(text):
        possible, year = possible_habits(text), found[4]
        order = possible[0] if len(possible) == 1 or (possible and int(found[1]) == int(found[3])) else habit
        if order not in possible:
            return ""
        day, month = (found[1], found[3]) if order == "day_first" else (found[3], found[1])
    elif found := next(filter(None, (pattern.match(text) for pattern in (_YEAR_FIRST, *_NAMED_MONTH))), None):
        year, day, named = found["year"], found["day"], found["month"].lower()
        month = next((str(at) for at, full in enumerate(_MONTH_NAMES, 1) if full.startswith(named)), named)
    else:
        return ""
    return f"{year}-{month:0>2}-{day:0>2}{text[found.end() :].removeprefix(',')}"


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
