"""The values by which a record, or a reference, finds a row that is already in Meadow."""

from collections.abc import Iterable, Sequence
from decimal import Decimal
from typing import NamedTuple, Self

from app.records.codes import Code
from app.records.fields import plain_name
from app.records.jsonio import Record, to_text
from app.records.options import AdapterOptions
from app.records.problems import BadRecord, Parent, quoted
from app.records.schema import Column, Schema
from app.records.values.conversion import fitted_to_scale
from app.records.values.stored_values import comparable

ANY_SYSTEM = ""  # A parent that is named by its values belongs to no one system.


class Sought(NamedTuple):
    """Values of some columns, each spelled for a filter."""

    columns: tuple[Column, ...]
    values: tuple[str, ...]

    @classmethod
    def of(cls, columns: Sequence[Column], marshaled: Record) -> Self | None:
        """Return None if a value is absent or blank, since such a value never matches."""
        values = tuple(_spelled(column, marshaled.get(column.name)) for column in columns)
        sought = cls(tuple(columns), values)
        return sought if values and all(values) and all(sought.comparable) else None

    @property
    def comparable(self) -> tuple[str | None, ...]:
        return tuple(map(comparable, self.columns, self.values))

    def as_parent(self, entity: str) -> Parent:
        names = (column.name for column in self.columns)
        return Parent(ANY_SYSTEM, entity, to_text(dict(sorted(zip(names, self.comparable, strict=True)))))

    def __str__(self) -> str:
        pairs = zip(self.columns, self.values, strict=True)
        return " and ".join(f"{column.name} {quoted(value)}" for column, value in pairs)


class MatchRules(NamedTuple):
    """An entity's options about rows that exist, with the names of its schema."""

    columns: tuple[Column, ...]
    system: str | None
    on_no_match: str
    writable: frozenset[str] | None

    @classmethod
    def of(cls, schema: Schema, options: AdapterOptions, own_system: str) -> Self:
        columns = tuple(match_column(schema, name, "MatchFields") for name in options.match_fields)
        named = [_settable(schema, name, "WritableFields").name for name in options.writable_fields or ()]
        for column in columns:
            _settable(schema, column.name, "MatchFields")
        return cls(
            tuple(dict.fromkeys(columns)),
            None if options.match_system == own_system else options.match_system,
            options.on_no_match,
            None if options.writable_fields is None else frozenset(named),
        )

    @property
    def creates(self) -> bool:
        return self.on_no_match == "create"

    def writable_part(self, values: Record) -> Record:
        """Only the `WritableFields` may be sent to a row that exists."""
        if self.writable is None:
            return values
        return {name: value for name, value in values.items() if name in self.writable}


def match_column(schema: Schema, name: str, option: str) -> Column:
    column = _column(schema, name, option)
    if column.kind == "json":
        raise BadRecord(Code.UNKNOWN_COLUMN, f"{option} names {column.name}, and a JSON column cannot be matched on.")
    return column


def columns_among(schema: Schema, names: Iterable[str]) -> tuple[Column, ...]:
    """Return no columns at all if the schema lacks any of them."""
    found = [schema.columns.get(plain_name(name)) for name in names]
    return tuple(dict.fromkeys(filter(None, found))) if all(found) else ()


def _column(schema: Schema, name: str, option: str) -> Column:
    if column := schema.columns.get(plain_name(name)):
        return column
    detail = f"{option} names {quoted(name)}, which {schema.entity} does not have."
    raise BadRecord(Code.UNKNOWN_COLUMN, f"{detail} Name one of its columns, or set the option under Entities.")


def _settable(schema: Schema, name: str, option: str) -> Column:
    column = _column(schema, name, option)
    if column.name not in schema.writable:
        raise BadRecord(Code.UNKNOWN_COLUMN, f"{option} names {column.name}, which a record cannot set.")
    return column


def _spelled(column: Column, value: object) -> str:
    if value is None or not str(value).strip():
        return ""
    if column.kind == "decimal" and column.scale is not None:
        return f"{fitted_to_scale(Decimal(str(value)), column.scale):f}"
    if column.kind == "date":  # Meadow's date columns keep whole seconds.
        return str(value).partition(".")[0]
    return str(int(value) if isinstance(value, bool) else value)
