"""How replies go out: JSON with exact numbers and an ETag, pages with a cursor, and exports as streams."""

import base64
from collections.abc import AsyncIterator, Awaitable, Callable, Mapping, Sequence
from dataclasses import dataclass, fields
from typing import Annotated, Any, Generic, Literal, TypeVar

from fastapi import Query, Request, Response
from fastapi.responses import StreamingResponse
from pydantic import StringConstraints

from app.api.errors import ApiProblem
from app.mapping import csv_line
from app.records.jsonio import decode, digest, encode, to_text

T = TypeVar("T")

NO_NUL = r"^[^\x00]*$"
MOST_ITEMS = 1000

Limit = Annotated[int, Query(ge=1, le=MOST_ITEMS)]
Cursor = Annotated[str | None, Query(description="The `next_cursor` of the page before.")]
Text = Annotated[str | None, Query(pattern=NO_NUL)]
Keys = Annotated[
    list[Annotated[str, StringConstraints(pattern=NO_NUL)]] | None,
    Query(alias="key", description="Only these keys. Repeatable."),
]
ExportFormat = Literal["ndjson", "csv"]
Export = Annotated[ExportFormat | None, Query(alias="format", description="Stream all of it in this format, unpaged.")]

EXPORTED: dict[int | str, dict[str, Any]] = {200: {"content": {"application/x-ndjson": {}, "text/csv": {}}}}


@dataclass(frozen=True)
class Page(Generic[T]):
    items: list[T]
    next_cursor: str | None = None


def json_reply(value: object, status: int = 200, headers: Mapping[str, str] | None = None) -> Response:
    return Response(encode(value), status, headers, "application/json")


def pollable(request: Request, value: object) -> Response:
    """A client that sends the last reply's ETag gets 304 until something changes."""
    body = encode(value)
    headers = {"Cache-Control": "private, no-cache", "ETag": f'"{digest(body)}"'}
    if headers["ETag"] in request.headers.get("if-none-match", ""):
        return Response(status_code=304, headers=headers)
    return Response(body, 200, headers, "application/json")


def to_cursor(position: object) -> str:
    return base64.urlsafe_b64encode(str(position).encode()).decode().rstrip("=")


def from_cursor(cursor: str | None) -> str | None:
    try:
        position = (
            base64.b64decode(cursor + "=" * (-len(cursor) % 4), b"-_", validate=True).decode() if cursor else None
        )
    except ValueError:
        raise _bad_cursor() from None
    if position and "\0" in position:
        raise _bad_cursor()
    return position


def number_from_cursor(cursor: str | None) -> int:
    return numbers_from_cursor(cursor, 1)[0]


def numbers_from_cursor(cursor: str | None, count: int) -> list[int]:
    numbers = position.split(" ") if (position := from_cursor(cursor)) else ["0"] * count
    if len(numbers) != count or not all(number.isdecimal() and len(number) <= 18 for number in numbers):
        raise _bad_cursor()
    return list(map(int, numbers))


def paged(found: Sequence[Any], limit: int, position: Callable[[Any], object], show: Callable[[Any], T]) -> Page[T]:
    """`found` holds one item more than `limit` if there is a next page."""
    return Page(list(map(show, found[:limit])), to_cursor(position(found[limit - 1])) if len(found) > limit else None)


def export(
    kind: ExportFormat, name: str, item_type: type, page_after: Callable[[str | None], Awaitable[Page[Any]]]
) -> Response:
    async def lines() -> AsyncIterator[bytes]:
        if kind == "csv":
            yield csv_line(field.name for field in fields(item_type)).encode()
        cursor = None
        while True:
            page = await page_after(cursor)
            yield b"".join(_csv_line(item) if kind == "csv" else encode(item) + b"\n" for item in page.items)
            if (cursor := page.next_cursor) is None:
                return

    headers = {"Content-Disposition": f'attachment; filename="{name}.{kind}"'}
    return StreamingResponse(
        lines(), headers=headers, media_type="text/csv" if kind == "csv" else "application/x-ndjson"
    )


def _csv_line(item: object) -> bytes:
    """Times and nested values are as in JSON."""
    values = decode(encode(item)).values()
    return csv_line(to_text(value) if isinstance(value, dict | list) else value for value in values).encode()


def _bad_cursor() -> ApiProblem:
    return ApiProblem(422, "invalid_request", "cursor: pass the next_cursor of this list's previous page, unchanged.")
