"""A sandbox Meadow: the routes that a delivery calls, with the real server's quirks."""

import re
from collections.abc import Callable
from contextlib import suppress
from typing import Any
from urllib.parse import unquote

from starlette.requests import Request
from starlette.responses import Response
from starlette.routing import Router, request_response

from app.demo.sandbox_table import Model, Refusal, SandboxTable
from app.records.identity.collation import collation_key
from app.records.jsonio import Record, decode, encode

_DEFAULT_CAP = 250


class Sandbox:
    def __init__(self, model: Model) -> None:
        self.tables = {entity: SandboxTable(entity, described) for entity, described in model.items()}
        self.app = Router(default=request_response(self._answer))  # No route pattern matches a line break.

    async def _answer(self, request: Request) -> Response:
        name, *rest = map(unquote, request.scope["raw_path"].decode().split("/")[3:])
        body = await request.body()
        try:
            status, reply = 200, self._route(request.method, name, rest, decode(body) if body else None)
        except Refusal as refusal:
            status, reply = refusal.status, refusal.body
        return Response(encode(reply), status, media_type="application/json")

    def _route(self, method: str, name: str, rest: list[str], body: Any) -> object:
        if table := self.tables.get(name):
            match method, rest:
                case "GET", ["Schema"]:
                    return table.schema()
                case "GET", [row_id] if row_id.isdecimal():
                    return table.row(int(row_id), deleted=False)
                case "PUT", ["Upserts"]:
                    return [_lite(row) for row in _upserted(table, body)]
                case "PUT", ["Upsert"]:
                    if rows := _upserted(table, [body]):
                        return rows[0]
                    raise Refusal(500, "Record upsert unknown failure - no record back from Upsert operation.")
                case "POST" | "PUT", []:
                    return table.create(body) if method == "POST" else table.update(body)
                case ("DELETE", [row_id]) | ("GET", ["Undelete", row_id]) if row_id.isdecimal():
                    table.set_deleted(int(row_id), method == "DELETE")
                    return {"Count": 1}
        elif method == "GET" and name.endswith("s") and (table := self.tables.get(name[:-1])):
            match rest:
                case []:
                    return [row for row in table.rows.values() if not row.get("Deleted")][:_DEFAULT_CAP]
                case ["Lite", "FilteredTo", conditions, "0", cap]:
                    return [_lite(row) for row in _filtered(table, conditions.split("~"))[: int(cap)]]
                case ["LiteExtended", extra, "FilteredTo", conditions, "0", cap]:
                    rows = _filtered(table, conditions.split("~"))
                    return [_lite(row, *extra.split(",")) for row in rows[: int(cap)]]
        raise Refusal(404, "The sandbox has no such route.")


def _upserted(table: SandboxTable, records: list[Record]) -> list[Record]:
    rows = []
    for record in records:
        with suppress(Refusal):
            rows.append(table.upsert(record))
    return rows


def _lite(row: Record, *extra: str) -> Record:
    return {
        name: value for name, value in row.items() if name.startswith(("ID", "GUID")) or name in ("UpdateDate", *extra)
    }


def _filtered(table: SandboxTable, terms: list[str]) -> list[Record]:
    rows = [row for row in table.rows.values() if "Deleted" in terms[1::4] or not row.get("Deleted")]
    for kind, column, operator, value in zip(terms[::4], terms[1::4], terms[2::4], terms[3::4], strict=False):
        if kind == "FSF":  # Rows are in order of ID anyway, and no other sort is asked for.
            continue
        if column not in table.columns:
            raise Refusal(500, f"Unknown column '{column}' in 'where clause'", "ER_BAD_FIELD_ERROR")
        matches = _matcher(operator, value)
        rows = [row for row in rows if matches(collation_key(str(row[column])))]
    return rows


def _matcher(operator: str, value: str) -> Callable[[str], object]:
    if operator == "GT":
        return lambda cell: int(cell) > int(value)
    if operator == "LK":
        return re.compile(re.escape(collation_key(value)).replace("_", ".").replace("%", ".*"), re.DOTALL).fullmatch
    return set(map(collation_key, value.split(",") if operator == "INN" else [value])).__contains__
