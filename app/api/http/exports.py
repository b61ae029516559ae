"""A list that can be read in pages, or exported whole as a stream of CSV or NDJSON."""

import re
from collections.abc import AsyncIterator, Awaitable, Callable
from dataclasses import dataclass, fields
from typing import Annotated, Any, Literal

from fastapi import Depends, Query, Request, Response
from fastapi.responses import StreamingResponse

from app.api.http.replies import MOST_ITEMS, Cursor, Limit, Page, pollable
from app.files.sources import BYTE_ORDER_MARK
from app.mapping.csv_export import csv_line
from app.records.jsonio import decode, encode, to_text

ExportFormat = Literal["ndjson", "csv"]
PageReader = Callable[[str | None, int], Awaitable[Page[Any]]]  # It takes a cursor and a limit.

EXPORTED: dict[int | str, dict[str, Any]] = {200: {"content": {"application/x-ndjson": {}, "text/csv": {}}}}

_LONGEST_CELL = 32_000  # Excel spills a cell of more than 32,767 characters into the next rows.
_WHOLE_NUMBER = re.compile(r"0|-?[1-9]\d{0,10}")  # One with more digits is shown as 1.23457E+11.
_MONTH = "(jan|feb|mar|apr|may|jun|jul|aug|sep|oct|nov|dec)[a-z]*"
_NUMBER_OR_DATE = re.compile(rf"\s*({_MONTH})?[-+.,/:%\s\d]*\d[-+.,/:%\s]*(e[-+]?\d+|{_MONTH})?\s*", re.IGNORECASE)
_LONGEST_NUMBER = 400


@dataclass(frozen=True)
class _Listing:
    request: Request
    limit: Limit = 100
    cursor: Cursor = None
    format: Annotated[ExportFormat | None, Query(description="Stream all of it in this format, unpaged.")] = None
    spreadsheet: Annotated[
        bool, Query(description="With `format=csv`: a spreadsheet keeps accents, and keys such as 007, as they are.")
    ] = False

    async def reply(self, read_page: PageReader, item_type: type, file_name: str) -> Response:
        if self.format is None:
            return pollable(self.request, await read_page(self.cursor, self.limit))
        headers = {"Content-Disposition": f'attachment; filename="{file_name}.{self.format}"'}
        media_type = "text/csv" if self.format == "csv" else "application/x-ndjson"
        return StreamingResponse(self._lines(read_page, item_type), headers=headers, media_type=media_type)

    async def _lines(self, read_page: PageReader, item_type: type) -> AsyncIterator[bytes]:
        if self.format == "csv":
            # Without a byte order mark, Excel reads UTF-8 as the machine's code page.
            mark = BYTE_ORDER_MARK if self.spreadsheet else ""
            yield (mark + csv_line(field.name for field in fields(item_type))).encode()
        cursor = None
        while True:
            page = await read_page(cursor, MOST_ITEMS)
            yield b"".join(map(self._line, page.items))
            if (cursor := page.next_cursor) is None:
                return

    def _line(self, item: object) -> bytes:
        return _csv_line(item, self.spreadsheet) if self.format == "csv" else encode(item) + b"\n"


Listing = Annotated[_Listing, Depends()]


def _csv_line(item: object, for_spreadsheet: bool) -> bytes:
    """Times and nested values are as in JSON."""
    cells = [to_text(value) if isinstance(value, dict | list) else value for value in decode(encode(item)).values()]
    return csv_line(map(_kept_as_text, cells) if for_spreadsheet else cells).encode()


def _kept_as_text(cell: object) -> object:
    if not isinstance(cell, str) or _WHOLE_NUMBER.fullmatch(cell):
        return cell
    if len(cell) > _LONGEST_CELL:
        return f"{cell[:_LONGEST_CELL]}… (cut to fit a cell; format=ndjson has all of it)"
    return f"'{cell}" if len(cell) <= _LONGEST_NUMBER and _NUMBER_OR_DATE.fullmatch(cell) else cell
