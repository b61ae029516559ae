"""A source's versions, and what they say of one key. The same posts give the same state, in whatever order.

A version is text: a number, or a time in UTC. One that ends in "+" lies just above the one without.
Further parts, which break a tie, are numbers that follow it after "~".
"""

from collections.abc import Collection, Iterable, Mapping
from contextlib import suppress
from datetime import UTC, datetime
from decimal import Decimal
from typing import Literal

from msgspec import Struct
from msgspec.structs import replace

from app.records.codes import Code
from app.records.options import ColumnFormat, loose_name
from app.records.problems import BadRecord, Problem, quoted
from app.records.values.dates import date_in_number, read_date
from app.records.values.numbers import read_number

NOT_STATED = ""  # A delete that gives no version has this one.

_MOST_DIGITS = 100


def read_version(value: object, name: str, form: ColumnFormat) -> str:
    if isinstance(value, list) and value and not any(isinstance(part, list) for part in value):
        ties = [read_version(part, name, ColumnFormat()) for part in value[1:]]
        if any(map(is_time, ties)):
            raise BadRecord(Code.INVALID_VERSION, f"The further parts of {name} are numbers, and not dates.", name)
        return "~".join([read_version(value[0], name, form), *ties])
    number = read_number(value, form) if isinstance(value, str) else value
    if isinstance(number, int | Decimal) and not isinstance(number, bool):
        if date := _as_date(value, form, may_lack_zero="%Y" in (form.date_format or "")):
            return date
        if abs(Decimal(number).adjusted()) <= _MOST_DIGITS:
            return f"{Decimal(number):f}"
    elif isinstance(value, str):
        with suppress(BadRecord):
            return read_date(value, name, form, []).isoformat(timespec="microseconds")
    detail = f"{name} is {quoted(value)}, and a version is a number or an ISO 8601 date."
    raise BadRecord(Code.INVALID_VERSION, detail, name)


def as_read_today(stored: str, form: ColumnFormat) -> str:
    """Format 2 stored a version such as 31012024 as a number, whatever `DateFormat` said."""
    plain = stored.removesuffix("+")
    date = None if is_time(plain) else _as_date(plain, form, may_lack_zero=True)
    return date + stored[len(plain) :] if date else stored


def _as_date(number: object, form: ColumnFormat, *, may_lack_zero: bool) -> str | None:
    """A format that starts with the year gives None, since its numbers are in the order of their dates already."""
    spelling = form.date_format or ""
    if "%" not in spelling or any(f"{year}%m%d%H%M%S%f".startswith(spelling) for year in ("%Y", "%y")):
        return None
    moment = date_in_number(number, spelling, may_lack_zero=may_lack_zero)
    return moment.isoformat(timespec="microseconds") if moment else None


def is_older(version: str, other: str | None) -> bool:
    return other is not None and version != other and _rank(version) < _rank(other)


def newest(versions: Iterable[str | None]) -> str | None:
    return max(filter(None, versions), key=_rank, default=None)


def _rank(version: str) -> tuple[bool, str | Decimal, list[Decimal], bool]:
    plain, *ties = version.removesuffix("+").split("~")
    return not is_time(plain), plain if is_time(plain) else Decimal(plain), list(map(Decimal, ties)), version[-1] == "+"


def is_time(version: str) -> bool:
    return "T" in version


def just_after(known: str | None, now: float) -> str:
    """Give a version to a delete that has none: after all that we know of, and among times that of its arrival."""
    arrival = datetime.fromtimestamp(now, UTC).replace(tzinfo=None).isoformat(timespec="microseconds")
    return (arrival if known is None or is_older(known, arrival) else known.removesuffix("+")) + "+"


def mixed_kinds(version: str, known: str | None) -> Problem | None:
    is_arrival = known is not None and is_time(known) and known.endswith("+")  # It says nothing of the source's kind.
    if known is None or is_arrival or is_time(version) == is_time(known):
        return None
    detail = (
        f"The version {version} cannot be compared with {known}, which came before. Send numbers or dates, not both."
    )
    remedy = "If a counter was read as a date, set its DateFormat to null in Formats."
    return Problem(Code.INVALID_VERSION, f"{detail} {remedy} To start afresh, forget the key with DELETE guid-map.")


class KeyVersions(Struct, frozen=True, omit_defaults=True):
    """`latest` is the highest version of any post, and `deleted` is what that post said.

    `fields` and `lists` are by column. `lists` names the lists of children that the key belongs to. `left_out_of` tells
    that a newer list lacks the key, or a snapshot did. It is apart from `deleted`, since a late post can show that the
    key had moved to another parent.
    """

    latest: str | None = None
    deleted: bool = False
    fields: dict[str, str] = {}
    lists: dict[str, str] = {}
    left_out_of: Literal["list", "snapshot"] | None = None
    left_out_at: str | None = None  # This is the version of the last list that lacked the key.

    @property
    def is_live(self) -> bool:
        return not (self.deleted or self.left_out_of)

    @property
    def has_stated_version(self) -> bool:
        """A delete without a version is given one, which is no sign that the source has any."""
        return bool(self.fields or (self.latest and not self.latest.endswith("+")))

    def as_read_today(self, form: ColumnFormat) -> "KeyVersions":
        latest, left_out_at = (version and as_read_today(version, form) for version in (self.latest, self.left_out_at))
        fields = {column: as_read_today(version, form) for column, version in self.fields.items()}
        return replace(self, latest=latest, fields=fields, left_out_at=left_out_at)

    def as_stored(self, columns: dict[str, str]) -> dict[str, str]:
        """`placed_at` and `PlacedAt` fill one column, and so share the version that either has."""
        if not self.fields or self.fields.keys() >= set(columns.values()):
            return columns
        stored = {loose_name(column): column for column in self.fields.keys() - columns.values()}
        return {
            name: column if column in self.fields else stored.get(loose_name(column), column)
            for name, column in columns.items()
        }

    def won_by(self, version: str | None, columns: Collection[str]) -> Collection[str]:
        if version is None:
            return columns
        return {column for column in columns if not is_older(version, self.fields.get(column))}

    def after_record(
        self, version: str | None, won: Collection[str], lists: Mapping[str, str], list_versions: Mapping[str, str]
    ) -> "KeyVersions":
        """`lists` are those that the record names. One without a version always applies, and moves no version."""
        lists = self.lists | {column: name for column, name in lists.items() if column in won}
        if version is None:
            return KeyVersions(self.latest, False, self.fields, lists)
        state = replace(self, fields=self.fields | dict.fromkeys(won, version), lists=lists)
        if not is_older(version, self.latest):
            state = replace(state, latest=version, deleted=False, left_out_of=None)
        elif lists == self.lists or self.left_out_of == "snapshot":
            return state
        # A live key was in the newest list of its parent, or that list would have removed it.
        unsure = set(lists.values()).difference(self.lists.values() if self.is_live and self.latest else ())
        is_left_out = any(is_older(state.latest or version, list_versions.get(name)) for name in unsure)
        return replace(state, left_out_of="list" if is_left_out else None)

    def with_change(self, before: "KeyVersions", after: "KeyVersions") -> "KeyVersions":
        """Apply what some posts made of `before` to this state, which lacks some of the posts before them."""
        if self == before:
            return after
        won = {column: version for column, version in after.fields.items() if before.fields.get(column) != version}
        lists = {column: name for column, name in after.lists.items() if before.lists.get(column) != name}
        has_news = replace(after, fields=before.fields, lists=before.lists) != before
        latest = newest((self.latest, *won.values(), after.latest if after.latest != before.latest else None))
        standing = after if has_news or latest != self.latest else self
        return replace(standing, latest=latest, fields=self.fields | won, lists=after.lists | self.lists | lists)

    def after_delete(self, version: str) -> "KeyVersions | None":
        """Return None if the delete is too old to count."""
        return None if is_older(version, self.latest) else replace(self, latest=version, deleted=True)

    def after_list_without_it(self, column: str, name: str, version: str | None) -> "KeyVersions":
        if self.lists.get(column, name) != name or (version is not None and is_older(version, self.latest)):
            return self
        lists = self.lists | {column: name}
        return replace(self, lists=lists, left_out_of="list", left_out_at=version or self.left_out_at)
