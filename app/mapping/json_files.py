"""JSON and NDJSON, a record at a time.

The standard library's parser is used because it lets a lone surrogate through, so that one record can be
refused for it where msgspec would refuse the document.
"""

import json
import re
from collections.abc import Iterator
from decimal import Decimal
from typing import NoReturn

from app.mapping.errors import UnreadableInput
from app.mapping.sources import BYTE_ORDER_MARK, Row, Source, opened_text
from app.records.problems import Problem, quoted


class _NotFinite(ValueError):
    pass


def _refuse_constant(name: str) -> NoReturn:
    raise _NotFinite(name)


_DECODER = json.JSONDecoder(parse_float=Decimal, parse_constant=_refuse_constant)
_FAULTS = (ValueError, ArithmeticError, RecursionError)
_NOT_BLANK = re.compile(r"[^ \t\r\n]")
_COMMA = re.compile(r"[ \t\r\n]*,[ \t\r\n]*")


def read_document(source: Source) -> object:
    return _document(_whole_text(source))


def json_rows(source: Source) -> Iterator[Row]:
    text = _whole_text(source)
    at = _after_blanks(text, 0)
    if text.startswith("[", at):
        yield from _array_rows(text, _after_blanks(text, at + 1))
    elif isinstance(document := _document(text), dict):
        yield Row(0, document)
    else:
        raise UnreadableInput("The JSON at line 1 is a single value. Send an object, or an array of objects.")


def ndjson_rows(source: Source) -> Iterator[Row]:
    position = 0
    with opened_text(source) as lines:
        for number, line in enumerate(lines, 1):
            # Files that were joined end to end have a mark on later lines too.
            if not (text := line.removeprefix(BYTE_ORDER_MARK).strip()):
                continue
            try:
                value, end = _DECODER.raw_decode(text)
                if end < len(text):
                    raise json.JSONDecodeError("More follows the record", text, end)
            except _FAULTS as fault:
                detail = f"Line {number} is not valid JSON: {_cause(fault)}. Write one whole record on each line."
                yield Row(position, None, Problem("invalid_json", detail), f"line {number}")
            else:
                yield Row(position, value)
            position += 1


def _array_rows(text: str, at: int) -> Iterator[Row]:
    decode, comma, position = _DECODER.raw_decode, _COMMA.match, 0
    more = not text.startswith("]", at)
    while more:
        try:
            value, at = decode(text, at)
        except _FAULTS as fault:
            raise _unreadable(fault, text, at) from None
        yield Row(position, value)
        position += 1
        if separator := comma(text, at):
            at = separator.end()
        else:
            more = False
    at = _after_blanks(text, at)
    if not text.startswith("]", at):
        raise _unreadable(json.JSONDecodeError("Expecting ',' or ']'", text, at), text, at)
    _expect_end(text, at + 1)


def _whole_text(source: Source) -> str:
    with opened_text(source) as text:
        return text.read().removeprefix(BYTE_ORDER_MARK)


def _document(text: str) -> object:
    at = _after_blanks(text, 0)
    if at == len(text):
        raise UnreadableInput("The input is empty. Send a JSON object or array.")
    try:
        document, end = _DECODER.raw_decode(text, at)
    except _FAULTS as fault:
        raise _unreadable(fault, text, at) from None
    _expect_end(text, end)
    return document


def _after_blanks(text: str, at: int) -> int:
    found = _NOT_BLANK.search(text, at)
    return found.start() if found else len(text)


def _expect_end(text: str, at: int) -> None:
    if (at := _after_blanks(text, at)) < len(text):
        raise UnreadableInput(
            f"More follows the end of the JSON document, at line {_line(text, at)}. Put the records in one array, "
            "or send them as NDJSON (application/x-ndjson, or a .ndjson file)."
        )


def _line(text: str, at: int) -> int:
    return text.count("\n", 0, at) + 1


def _unreadable(fault: Exception, text: str, start: int) -> UnreadableInput:
    if isinstance(fault, json.JSONDecodeError):
        place = f"at line {fault.lineno}, column {fault.colno}"
    else:
        place = f"in the value that starts at line {_line(text, start)}"
    remedy = "Name its encoding with the option charset" if "\0" in text[:4] else "Correct it there"
    return UnreadableInput(f"The JSON is not valid {place}: {_cause(fault)}. {remedy}.")


def _cause(fault: Exception) -> str:
    if isinstance(fault, json.JSONDecodeError):
        cause = fault.msg[0].lower() + fault.msg[1:].removesuffix(" at").removesuffix(" starting")
        if fault.doc[fault.pos : fault.pos + 1] in ("]", "}") and fault.doc[: fault.pos].rstrip().endswith(","):
            return "a comma stands before a closing bracket"
        found = fault.doc[fault.pos : fault.pos + 20].partition("\n")[0]
        return f"{cause} at {quoted(found)}" if found else f"{cause} at its end"
    if isinstance(fault, _NotFinite):
        return f"{fault} is not a JSON number (null stands for no value)"
    if isinstance(fault, RecursionError):
        return "it nests too deeply"
    return "a number is too long to read (it can be sent as text)"
