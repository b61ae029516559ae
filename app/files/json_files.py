"""JSON and NDJSON, a record at a time."""

import json
from collections.abc import Iterator
from functools import partial
from itertools import count
from typing import TextIO

from app.files.errors import InputTooLarge, UnreadableInput
from app.files.json_scanner import DECODER, FAULTS, Scanner, cause, structure_size
from app.files.sources import BYTE_ORDER_MARK, Row, RowLimit, Source, opened_text
from app.records.codes import Code
from app.records.problems import Place, Problem

_BLOCK = 1 << 20
_BYTES_A_VALUE = 64  # A value counts this much against `max_bytes`, which is four times a request's limit.


def read_document(source: Source) -> object:
    """The whole document is built in memory, so `max_bytes` bounds the number of its values."""
    if source.max_bytes:
        _count_values(source, max(source.max_bytes // _BYTES_A_VALUE, _BLOCK))
    with opened_text(source) as text:
        scanner = started(text, None)
        document = scanner.value()
        scanner.expect_end()
    return document


def started(text: TextIO, limit: RowLimit | None) -> Scanner:
    scanner = Scanner(text, limit)
    if not scanner.peek():
        raise UnreadableInput("The input is empty. Send a JSON object or array.")
    return scanner


def json_rows(source: Source) -> Iterator[Row]:
    with opened_text(source) as text:
        scanner = started(text, source.row_limit)
        if scanner.peek() == "[":
            if (array := scanner.short_array()) is not None:
                yield from map(Row, count(), array)
            else:
                yield from (Row(position, *scanner.row()) for position in scanner.items())
            scanner.expect_end()
            return
        document = scanner.value()
        scanner.expect_end()
    if not isinstance(document, dict):
        raise UnreadableInput("The JSON at line 1 is a single value. Send an object, or an array of objects.")
    yield Row(0, document)


def ndjson_rows(source: Source) -> Iterator[Row]:
    position, limit = 0, source.row_limit
    with opened_text(source, newline=None) as lines:
        for number, line in enumerate(iter(partial(lines.readline, limit.characters + 1), ""), 1):
            if len(line) > limit.structure and (len(line) > limit.characters or structure_size(line) > limit.structure):
                while line and not line.endswith("\n"):
                    line = lines.readline(_BLOCK)
                problem = Problem(Code.RECORD_TOO_LARGE, f"Line {number} is too large. {limit.remedy}")
                yield Row(position, None, problem, Place("line", number))
            # Files that were joined end to end have a mark on later lines too.
            elif text := line.removeprefix(BYTE_ORDER_MARK).strip():
                yield _line_row(text, number, position)
            else:
                continue
            position += 1


def _line_row(text: str, number: int, position: int) -> Row:
    try:
        value, end = DECODER.raw_decode(text)
        if end < len(text):
            raise json.JSONDecodeError("More follows the record", text, end)
    except FAULTS as fault:
        detail = f"Line {number} is not valid JSON: {cause(fault)}. Write one whole record on each line."
        return Row(position, None, Problem(Code.INVALID_JSON, detail), Place("line", number))
    return Row(position, value, None, Place("line", number))


def _count_values(source: Source, most: int) -> None:
    source.stream.seek(0)
    blocks = iter(partial(source.stream.read, _BLOCK), b"")
    if sum(block.count(mark) for block in blocks for mark in (b",", b"[", b"{")) > most:
        raise InputTooLarge(f"The document has more than {most:,} values. Send it in parts.")
