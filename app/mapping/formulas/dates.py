"""The functions of dates. A date is text in ISO 8601 and UTC, as in Fable, so no TimeZone can shift it again."""

import calendar
from collections.abc import Callable
from datetime import UTC, datetime, timedelta
from functools import partial
from zoneinfo import ZoneInfo

from app.mapping.formulas.values import as_date, fault
from app.mapping.reports import Notes
from app.records.problems import quoted
from app.records.values.nulls import is_null

_MONTHS = {"month": 1, "year": 12}
_DAYS = {"day": timedelta(days=1), "week": timedelta(weeks=1)}
_TIMES = {unit: timedelta(**{f"{unit}s": 1}) for unit in ("millisecond", "second", "minute", "hour")}
_UNITS = (*_TIMES, *_DAYS, *_MONTHS)
_SIGNS = {"add": 1, "subtract": -1}


def _text(moment: datetime) -> str:
    precision = "microseconds" if moment.microsecond % 1000 else "milliseconds"
    return f"{moment.astimezone(UTC).replace(tzinfo=None).isoformat('T', precision)}Z"


def _date(notes: Notes, text: str, spelling: str = "") -> str | None:
    return None if is_null(text, notes.format) else _text(as_date(text, "What DATE reads", notes, spelling))


def _from_parts(
    notes: Notes, year: int, month: int, day: int, hour: int = 0, minute: int = 0, second: int = 0, millis: int = 0
) -> str:
    zone = ZoneInfo(notes.format.time_zone) if notes.format.time_zone else UTC
    return _text(datetime(year, month, day, hour, minute, second, millis * 1000, zone))


def _later(moment: datetime, amount: int, unit: str) -> datetime:
    """Days and months keep the time of day when the clocks change. A day that a month lacks becomes its last."""
    if unit in _TIMES:
        return moment.astimezone(UTC) + amount * _TIMES[unit]
    if unit in _DAYS:
        return moment + amount * _DAYS[unit]
    year, month = divmod(moment.year * 12 + moment.month - 1 + amount * _MONTHS[unit], 12)
    return moment.replace(year, month + 1, min(moment.day, calendar.monthrange(year, month + 1)[1]))


def _between(start: datetime, end: datetime, unit: str) -> int:
    """Count the whole units that have passed."""
    if end < start:
        return -_between(end, start, unit)
    if unit in _TIMES:
        return (end.astimezone(UTC) - start.astimezone(UTC)) // _TIMES[unit]
    if unit in _DAYS:
        return (end - start) // _DAYS[unit]
    months = (end.year - start.year) * 12 + end.month - start.month
    return (months - (_later(start, months, "month") > end)) // _MONTHS[unit]


def _added(unit: str, moment: datetime, amount: int) -> str:
    return _text(_later(moment, amount, unit))


def _difference(unit: str, start: datetime, end: datetime, needs_end: bool = True) -> int:
    """Fable's functions take `needs_end`, so a formula may give it. It changes nothing."""
    return _between(start, end, unit)


def _shifted(moment: datetime, amount: int, unit: str, operation: str = "add") -> str:
    if (unit := unit.lower().removesuffix("s")) not in _UNITS or operation not in _SIGNS:
        detail = f"DATEMATHADD takes one of {', '.join(_UNITS)}, and add or subtract"
        raise fault(f"{detail}, not {quoted(unit)} and {quoted(operation)}.")
    return _text(_later(moment, _SIGNS[operation] * amount, unit))


FUNCTIONS: dict[str, Callable[..., object]] = {
    "DATE": _date,
    "DATEFROMPARTS": _from_parts,
    "DATEMATHADD": _shifted,
    **{f"DATEADD{unit.upper()}S": partial(_added, unit) for unit in _UNITS},
    **{f"DATE{unit.upper()}DIFFERENCE": partial(_difference, unit) for unit in _UNITS},
}
