"""Meadow reads a stored date as a time of its host's zone, and sends that in UTC. This gets the stored date back.

No reply names the zone, but a filter compares with the stored date. So we ask about a row whenever the zones that fit
all answers so far disagree on its date.
"""

import asyncio
import time
from collections.abc import Awaitable, Callable
from datetime import UTC, date, datetime, timedelta, tzinfo
from functools import cache
from zoneinfo import ZoneInfo, available_timezones

# It tells whether the row's stored date is that one or later.
IsAtLeast = Callable[[datetime], Awaitable[bool]]

_TRUSTED_SECONDS = 300  # The host may be moved or reconfigured.
_MOST_MISSES = 3
_DAY, _SECOND = timedelta(days=1), timedelta(seconds=1)
_USABLE_YEARS = range(2, 9999)


class HostZone:
    def __init__(self) -> None:
        self._turn, self._until, self._misses = asyncio.Lock(), 0.0, 0
        self._zones: list[tzinfo] = []
        self._offsets: dict[date, timedelta] = {}  # On these days, all of the zones have this one offset.

    def known(self, sent: datetime) -> datetime | None:
        """Give the stored date, if that needs no further work."""
        offset = self._offsets.get(sent.date()) if time.monotonic() < self._until else None
        return None if offset is None else sent + offset

    async def stored(self, sent: datetime, is_at_least: IsAtLeast) -> datetime:
        async with self._turn:
            if time.monotonic() > self._until:
                self._zones = await asyncio.to_thread(_all_zones)
                self._offsets, self._misses, self._until = {}, 0, time.monotonic() + _TRUSTED_SECONDS
            # Where no answer fits, the column holds this very text, or its database keeps zones itself.
            if self._misses >= _MOST_MISSES or sent.year not in _USABLE_YEARS:
                return sent
            possible = {zone: _stored_in(zone, sent) for zone in self._zones}
            if (found := await _choose(sorted(set().union(*possible.values())), sent, is_at_least)) is None:
                self._misses += 1
                return sent
            self._zones = [zone for zone, dates in possible.items() if found in dates]
            if all(_offset(zone, sent + step) == found - sent for zone in self._zones for step in (-_DAY, _DAY)):
                self._offsets[sent.date()] = found - sent
            return found


async def _choose(dates: list[datetime], likeliest: datetime, is_at_least: IsAtLeast) -> datetime | None:
    async def is_stored(moment: datetime) -> bool:
        return await is_at_least(moment) and not await is_at_least(moment + _SECOND)

    if len(dates) == 1:
        return dates[0]
    if likeliest in dates and await is_stored(likeliest):
        return likeliest
    while len(dates) > 1:
        half = len(dates) // 2
        dates = dates[half:] if await is_at_least(dates[half]) else dates[:half]
    return dates[0] if await is_stored(dates[0]) else None


def _stored_in(zone: tzinfo, sent: datetime) -> set[datetime]:
    """A time that the clocks skip is sent like the one an hour later, so there can be two."""
    dates = {sent + _offset(zone, sent + step) for step in (timedelta(), -_DAY)}
    earlier = {moment for moment in dates if moment - (zone.utcoffset(moment) or timedelta()) == sent}
    return earlier | {sent + _offset(zone, sent)}


def _offset(zone: tzinfo, moment: datetime) -> timedelta:
    return moment.replace(tzinfo=UTC).astimezone(zone).utcoffset() or timedelta()


@cache
def _all_zones() -> list[tzinfo]:
    return [UTC, *map(ZoneInfo, available_timezones())]
