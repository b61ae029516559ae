"""How replies go out: JSON with exact numbers and an ETag, and pages with a cursor."""

import base64
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from typing import Annotated, Any, Generic, TypeVar

from fastapi import Query, Request, Response
from pydantic import StringConstraints

from app.api.http.errors import ApiProblem, invalid_request
from app.records.jsonio import digest, encode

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
    if not cursor:
        return None
    try:
        position = base64.b64decode(cursor + "=" * (-len(cursor) % 4), b"-_", validate=True).decode()
    except ValueError:
        raise _bad_cursor() from None
    if "\0" in position:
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


def _bad_cursor() -> ApiProblem:
    return invalid_request("cursor: pass the next_cursor of this list's previous page, unchanged.")
