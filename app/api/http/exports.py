"""A whole list as a stream of CSV or NDJSON."""

import re
from collections.abc import AsyncIterator, Awaitable, Callable
from dataclasses import fields
from typing import Annotated, Any, Literal

from fastapi import Query, Response
from fastapi.responses import StreamingResponse

from app.api.http.replies import Page
from app.files.sources import BYTE_ORDER_MARK
from app.mapping.csv_export import csv_line
from app.records.jsonio import decode, encode, to_text

ExportFormat = Literal["ndjson", "csv"]
Export = Annotated[ExportFormat | None, Query(alias="format", description="Stream all of it in this format, unpaged.")]
ForSpreadsheet = Annotated[
    bool, Query(description="With `format=csv`: a spreadsheet keeps accents, and keys such as 007, as they are.")
]

EXPORTED: dict[int | str, dict[str, Any]] = {200: {"content": {"application/x-ndjson": {}, "text/csv": {}}}}

_LONGEST_CELL = 32_000  # Excel spills a cell of more than 32,767 characters into the next rows.
_WHOLE_NUMBER = re.compile(r"0|-?[1-9]\d{0,10}")  # One with more digits is shown as 1.23457E+11.
_MONTH = "(jan|feb|mar|apr|may|jun|jul|aug|sep|oct|nov|dec)[a-z]*"
_NUMBER_OR_DATE = re.compile(rf"\s*({_MONTH})?[-+.,/:%\s\d]*\d[-+.,/:%\s]*(e[-+]?\d+|{_MONTH})?\s*", re.IGNORECASE)
_LONGEST_NUMBER = 400


def export(
    kind: ExportFormat,
    name: str,
    item_type: type,
    page_after: Callable[[str | None], Awaitable[Page[Any]]],
    *,
    for_spreadsheet: bool = False,
) -> Response:
    """Without a byte order mark, Excel reads UTF-8 as the machine's code page."""

    def line(item: object) -> bytes:
        return _csv_line(item, for_spreadsheet) if kind == "csv" else encode(item) + b"\n"

    async def lines() -> AsyncIterator[bytes]:
        if kind == "csv":
            mark = BYTE_ORDER_MARK if for_spreadsheet else ""
            yield (mark + csv_line(field.name for field in fields(item_type))).encode()
        cursor = None
        while True:
            page = await page_after(cursor)
            yield b"".join(map(line, page.items))
            if (cursor := page.next_cursor) is None:
                return

    headers = {"Content-Disposition": f'attachment; filename="{name}.{kind}"'}
    return StreamingResponse(
        lines(), headers=headers, media_type="text/csv" if kind == "csv" else "application/x-ndjson"
    )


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
