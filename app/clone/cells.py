"""One column's values, in a form in which Meadow's and the destination's can be compared."""

from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass
from datetime import UTC, datetime
from decimal import Decimal
from typing import Any, Self

import sqlalchemy as sa
from sqlalchemy.engine.interfaces import ReflectedColumn

from app.records.codes import Code
from app.records.jsonio import Record, to_text
from app.records.problems import BadRecord, quoted
from app.records.schema import Column, ColumnKind

_LARGEST = 2**63 - 1


def _text(value: Any) -> str:
    return value if isinstance(value, str) else to_text(value)


def _decimal(value: Any) -> Decimal:
    number = Decimal(str(value))
    if not number.is_finite() or abs(number.adjusted()) > 1000:
        raise ValueError
    return number


def _integer(value: Any) -> int:
    number = value if isinstance(value, int) else _decimal(value)
    if not -_LARGEST - 1 <= number <= _LARGEST or number != int(number):
        raise ValueError
    return int(number)


def _date(value: Any) -> datetime:
    moment = datetime.fromisoformat(str(value))
    return moment.astimezone(UTC).replace(tzinfo=None) if moment.tzinfo else moment


_READERS: dict[ColumnKind, Callable[[Any], Any]] = {
    "text": _text,
    "json": _text,
    "integer": _integer,
    "boolean": _integer,
    "decimal": _decimal,
    "date": _date,
}
_BLANKS: dict[ColumnKind, object] = {"text": "", "json": "", "integer": 0, "boolean": 0, "decimal": Decimal(0)}


@dataclass(frozen=True, slots=True)
class Cell:
    name: str
    field: str
    kind: ColumnKind
    blank: object = None  # It stands for null where the column takes none, as in meadow-integration's tables.
    places: int | None = None  # The column keeps this many decimal places, of a number or of a second.
    in_sqlite: bool = False
    is_float: bool = False
    is_boolean: bool = False

    @classmethod
    def of(cls, column: Column, field: str, existing: ReflectedColumn | None, dialect: str) -> Self:
        if existing is None:
            return cls(column.name, field, column.kind)
        stored, in_sqlite = existing["type"], dialect == "sqlite"
        # A bare schema calls dates text.
        kind = "date" if isinstance(stored, sa.DateTime) else column.kind
        places = None
        if kind == "decimal" and not in_sqlite:
            places = 0 if isinstance(stored, sa.Integer) else getattr(stored, "scale", None)
        elif hasattr(stored, "fsp"):
            places = stored.fsp or 0
        blank = None if existing["nullable"] else _BLANKS.get(kind)
        is_float = in_sqlite and not isinstance(stored, sa.String)
        return cls(column.name, field, kind, blank, places, in_sqlite, is_float, isinstance(stored, sa.Boolean))

    def wanted(self, record: Record) -> Any:
        if self.field in record:
            given = record[self.field]
        else:  # Some servers unpack the column XJSON into the object X.
            given = record.get(self.field.removesuffix("JSON"))
            given = given if isinstance(given, dict | list) else None
        if given is None or (given == "" and self.kind not in ("text", "json")):
            return self.blank
        try:
            value = _READERS[self.kind](given)
        except (ValueError, ArithmeticError):
            detail = f"{self.name} is of type {self.kind}, and Meadow has {quoted(given)}."
            raise BadRecord(Code.INVALID_VALUE, detail, self.name) from None
        if self.kind == "date" and self.places is not None:
            return value.replace(microsecond=value.microsecond - value.microsecond % 10 ** (6 - self.places))
        if self.kind == "decimal" and self._rounds(value):
            detail = f"The destination's {self.name} would round {quoted(given)}. Widen that column."
            raise BadRecord(Code.INVALID_VALUE, detail, self.name)
        return value

    def held(self, stored: Any) -> Any:
        if stored is not None:
            with suppress(ValueError, ArithmeticError):  # It will differ from what is wanted, and be replaced.
                return _READERS[self.kind](stored)
        return stored

    def bound(self, value: Any) -> Any:
        if self.in_sqlite and isinstance(value, datetime):
            return value.isoformat(" ", "microseconds" if value.microsecond % 1000 else "milliseconds")
        if self.in_sqlite and isinstance(value, Decimal):
            return float(value) if self.is_float else format(value, "f")
        return bool(value) if self.is_boolean and value is not None else value

    def _rounds(self, number: Decimal) -> bool:
        if self.is_float:
            return Decimal(str(float(number))) != number
        return self.places is not None and len(format(number, "f").partition(".")[2].rstrip("0")) > self.places
