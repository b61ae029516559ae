"""What a table holds, and which of its columns a scan steers by."""

import re
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

from app.errors import RunFailure
from app.records.schema import Column, Schema


@dataclass(frozen=True)
class Layout:
    """`fields` names the field of a record for each column that is stored under another name."""

    name: str
    columns: tuple[Column, ...]
    fields: dict[str, str]
    id: str
    guid: str | None
    updated: str | None
    deleted: str | None


def layout_of(name: str, columns: Sequence[Column], stated: Sequence[Any], identifier: object) -> Layout:
    """`stated` is the list `MeadowSchema.Schema`, without which the columns' roles follow from their names."""
    storage = {
        entry["Column"]: entry["StorageColumn"] for entry in stated if entry.get("StorageColumn") and "Column" in entry
    }
    stored = {
        (place := storage.get(column.name, column.name)): Column(place, column.kind, column.size, column.scale)
        for column in columns
    }
    if odd := [place for place in stored if not re.fullmatch(r"\w+", place)]:
        raise RunFailure(f"The schema of {name} has a column named {odd[0]!r}. Only letters, digits and _ will do.")

    def with_role(role: str, usual: str) -> str | None:
        named = next((entry.get("Column") for entry in stated if entry.get("Type") == role), usual)
        return named if named in stored else None

    id_name = identifier if isinstance(identifier, str) else with_role("AutoIdentity", f"ID{name}")
    if id_name is None or id_name not in stored:
        raise RunFailure(f"The schema of {name} has no ID column, which a clone pages by.")
    return Layout(
        name,
        tuple(stored.values()),
        {place: field for field, place in storage.items()},
        id_name,
        with_role("AutoGUID", f"GUID{name}"),
        with_role("UpdateDate", "UpdateDate"),
        with_role("Deleted", "Deleted"),
    )


def served_layout(schema: Schema) -> Layout:
    embedded = schema.document.get("MeadowSchema") or {}
    columns = list(schema.columns.values())
    return layout_of(schema.entity, columns, embedded.get("Schema") or (), embedded.get("DefaultIdentifier"))
