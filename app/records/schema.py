"""An entity's columns, read from Meadow's reply to `GET <Entity>/Schema`."""

from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any, Literal, Self

from app.records.fields import plain_name
from app.records.jsonio import Record

ColumnKind = Literal["text", "integer", "decimal", "boolean", "date", "json"]

_STAMP_COLUMNS = {
    "CreateDate",
    "UpdateDate",
    "DeleteDate",
    "Deleted",
    "CreatingIDUser",
    "UpdatingIDUser",
    "DeletingIDUser",
}
_STAMP_TYPES = {"CreateDate", "UpdateDate", "DeleteDate", "Deleted", "CreateIDUser", "UpdateIDUser", "DeleteIDUser"}
_DATE_TYPES = {"DateTime", "CreateDate", "UpdateDate", "DeleteDate"}
_JSON_KINDS: dict[str, ColumnKind] = {
    "integer": "integer",
    "number": "decimal",
    "boolean": "boolean",
    "object": "json",
    "array": "json",
}


@dataclass(frozen=True, slots=True)
class Column:
    """`size` is the most characters of a text column or digits of a decimal one, where the schema states it."""

    name: str
    kind: ColumnKind
    size: int | None = None
    scale: int | None = None
    is_typed: bool = False  # The schema gives Meadow's own type for it, which tells a date from text.
    is_unique: bool = False  # Its values tell rows apart: the schema says so, or something is matched on it.

    @classmethod
    def sized(cls, name: str, kind: ColumnKind, stated: object) -> Self:
        """Schemas state a size as 64, "64" or "12,2". Anything else, such as "int", sets no limit."""
        size, _, scale = (part.strip() for part in str(stated).partition(","))
        if not size.isdecimal() or not int(size):
            return cls(name, kind)
        return cls(name, kind, int(size), int(scale) if scale.isdecimal() else 0)


@dataclass(frozen=True)
class Schema:
    entity: str
    columns: dict[str, Column]  # The keys are plain names.
    reserved: frozenset[str]  # The fields with these plain names are never sent.
    document: Record

    @property
    def id_name(self) -> str:
        return f"ID{self.entity}"

    @property
    def guid_name(self) -> str:
        return f"GUID{self.entity}"

    @property
    def guid_column(self) -> Column | None:
        return self.columns.get(plain_name(self.guid_name))

    @property
    def soft_deletes(self) -> bool:
        return "deleted" in self.columns

    @property
    def is_stamped(self) -> bool:
        return "updatedate" in self.columns

    @cached_property
    def writable(self) -> dict[str, Column]:
        """A record can set these columns. The keys are their names as Meadow spells them."""
        return {column.name: column for plain, column in self.columns.items() if plain not in self.reserved}

    def default(self, column: str) -> object:
        return ((self.document.get("MeadowSchema") or {}).get("DefaultObject") or {}).get(column)


def read_schema(entity: str, document: Record, date_fields: tuple[str, ...] = ()) -> Schema:
    stated = {entry.get("Column"): entry for entry in (document.get("MeadowSchema") or {}).get("Schema") or ()}
    dates = {plain_name(name) for name in (*date_fields, *_DATE_TYPES - {"DateTime"})}
    columns = {
        plain_name(name): _column(name, described, stated.get(name, {}), plain_name(name) in dates)
        for name, described in document["properties"].items()
    }
    stamps = {name for name, entry in stated.items() if entry.get("Type") in _STAMP_TYPES}
    reserved = {*_STAMP_COLUMNS, *stamps, f"ID{entity}", f"GUID{entity}", f"_GUID{entity}"}
    return Schema(entity, columns, frozenset(map(plain_name, reserved)), document)


def _column(name: str, described: dict[str, Any], stated: dict[str, Any], is_date: bool) -> Column:
    meadow_type = stated.get("Type")
    if is_date or meadow_type in _DATE_TYPES:
        return Column(name, "date")
    if meadow_type in ("JSON", "JSONProxy"):
        return Column(name, "json")
    kind = "decimal" if meadow_type == "Decimal" else _JSON_KINDS.get(str(described.get("type")), "text")
    if kind not in ("text", "decimal"):
        return Column(name, kind)
    column = Column.sized(name, kind, described.get("size") or stated.get("Size"))
    return replace(column, is_typed=bool(meadow_type), is_unique=bool(stated.get("Unique")))
