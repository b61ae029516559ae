"""One table of the sandbox, in memory, with the habits of Meadow over MySQL."""

import re
from datetime import UTC, datetime
from typing import Any, NotRequired, TypedDict
from uuid import uuid4

from app.records.identity.collation import collation_key
from app.records.jsonio import Record


class EntityModel(TypedDict):
    """`columns` maps names to kinds such as "String 64" or "Decimal 8,2"."""

    guid: int
    columns: dict[str, str]
    audited: NotRequired[bool]
    unique: NotRequired[list[str]]


Model = dict[str, EntityModel]

_STAMPS = {"CreateDate": "DateTime", "UpdateDate": "DateTime", "Deleted": "Boolean"}
_JSON_TYPES = {"Integer": "integer", "Decimal": "number", "Boolean": "boolean", "JSON": "object"}
_BLANKS: dict[str, Any] = {
    "String": "",
    "Text": "",
    "Integer": 0,
    "Decimal": "0.00",
    "Boolean": 0,
    "DateTime": None,
    "JSON": {},
}
_SPELLINGS = {
    "Integer": r"-?\d{1,9}",
    "Boolean": "0|1|True|False",
    "Decimal": r"-?\d+(\.\d*)?|None",
    "DateTime": r"\d{4}-\d\d-\d\d([ T][\d:.]+)?|None",
}


class Refusal(Exception):
    def __init__(self, status: int, error: str | None = None, code: str | None = None) -> None:
        self.status, self.body = status, {name: said for name, said in (("Error", error), ("Code", code)) if said}


class SandboxTable:
    def __init__(self, entity: str, model: EntityModel) -> None:
        self.id_name, self.guid_name = f"ID{entity}", f"GUID{entity}"
        stamps = _STAMPS if model.get("audited", True) else {}
        specs = {self.id_name: "Integer", self.guid_name: f"String {model['guid']}", **stamps, **model["columns"]}
        self.columns = {
            name: (spec.partition(" ")[0], spec.partition(" ")[2] or "Default") for name, spec in specs.items()
        }
        self.rows: dict[int, Record] = {}
        self._unique = model.get("unique", [])
        self._ids_by_collation_key: dict[str, int] = {}
        self._last_id = 0

    def schema(self) -> Record:
        columns = self.columns.items()
        return {
            "properties": {
                name: {"type": _JSON_TYPES.get(kind, "string"), "size": size} for name, (kind, size) in columns
            },
            "MeadowSchema": {
                "Schema": [{"Column": name, "Type": kind, "Size": size} for name, (kind, size) in columns]
            },
        }

    def upsert(self, record: Record) -> Record:
        row = self._with_guid(record)
        if row and not row.get("Deleted") and record.get(self.id_name, row[self.id_name]) == row[self.id_name]:
            return self._store(row, record)
        return self.create(record)

    def create(self, record: Record) -> Record:
        if self._with_guid(record):
            raise Refusal(500)
        self._last_id += 1
        if len(record.get(self.guid_name, "")) < 5:
            record = record | {self.guid_name: str(uuid4())}
        blank = {name: _BLANKS[kind] for name, (kind, _) in self.columns.items()}
        return self._store(blank | self._stamp("CreateDate") | {self.id_name: self._last_id}, record)

    def update(self, record: Record) -> Record:
        return self._store(self.row(record.get(self.id_name, 0), deleted=False), record)

    def set_deleted(self, row_id: int, deleted: bool) -> None:
        row = self.row(row_id, deleted=not deleted)
        if "Deleted" in self.columns:
            row |= {"Deleted": int(deleted), **self._stamp("UpdateDate")}
        else:
            del self.rows[row_id]

    def row(self, row_id: int, *, deleted: bool) -> Record:
        if row_id not in self.rows or bool(self.rows[row_id].get("Deleted")) != deleted:
            raise Refusal(404, "Record not found.")
        return self.rows[row_id]

    def _with_guid(self, record: Record) -> Record | None:
        return self.rows.get(self._ids_by_collation_key.get(collation_key(record.get(self.guid_name, "")), 0))

    def _store(self, row: Record, record: Record) -> Record:
        changes = {name: self._fitted(name, value) for name, value in record.items() if name != self.id_name}
        row = row | changes | self._stamp("UpdateDate")
        for name in self._unique:
            if any(other[name] == row[name] and row_id != row[self.id_name] for row_id, other in self.rows.items()):
                raise Refusal(500, f"Duplicate entry '{row[name]}' for key '{name}'", "ER_DUP_ENTRY")
        self.rows[row[self.id_name]] = row
        self._ids_by_collation_key[collation_key(row[self.guid_name])] = row[self.id_name]
        return row

    def _fitted(self, name: str, value: Any) -> Any:
        if name not in self.columns:
            raise Refusal(500, f"Unknown column '{name}' in 'field list'", "ER_BAD_FIELD_ERROR")
        kind, size = self.columns[name]
        if kind == "String" and value is None:
            raise Refusal(500, f"Column '{name}' cannot be null", "ER_BAD_NULL_ERROR")
        if kind == "String" and len(str(value)) > int(size):
            raise Refusal(500, f"Data too long for column '{name}' at row 1", "ER_DATA_TOO_LONG")
        if kind in _SPELLINGS and not re.fullmatch(_SPELLINGS[kind], str(value)):
            raise Refusal(
                500, f"Incorrect {kind.lower()} value for column '{name}' at row 1", "ER_TRUNCATED_WRONG_VALUE"
            )
        return int(value) if kind in ("Integer", "Boolean") else value

    def _stamp(self, name: str) -> Record:
        return {name: f"{datetime.now(UTC):%Y-%m-%dT%H:%M:%S}.000Z"} if name in self.columns else {}
