"""Reads JSON a value at a time, and refuses a value that is too large before building it.

That is done with the standard library's parser because it lets a lone surrogate through, so that one record can be
refused for it where msgspec would refuse the document.
"""

import json
import re
from collections.abc import Iterator
from contextlib import suppress
from decimal import Decimal
from typing import NoReturn, TextIO, cast

from msgspec import DecodeError

from app.files.errors import InputTooLarge, UnreadableInput
from app.files.sources import BYTE_ORDER_MARK, RowLimit
from app.records.codes import Code
from app.records.jsonio import decode
from app.records.problems import Problem, quoted


class _NotFinite(ValueError):
    pass


class _UnreadableNumber(UnreadableInput):
    pass


def _refuse_constant(name: str) -> NoReturn:
    raise _NotFinite(name)


DECODER = json.JSONDecoder(parse_float=Decimal, parse_constant=_refuse_constant)
_SKIPPING = json.JSONDecoder(parse_float=str, parse_int=str, parse_constant=str)
FAULTS = (ValueError, ArithmeticError, RecursionError)

_BLOCK = 1 << 18
_FEW_VALUES = 20_000  # These take a few megabytes at most, once parsed.
_MARGIN = 32  # This near the end of what has been read, a number, word or escape may be cut in two.
_NOT_BLANK = re.compile(r"[^ \t\r\n]")
_COMMA = re.compile(r"[ \t\r\n]*,")
_STRING = re.compile(r'"(?:[^"\\]++|\\.)*+\\?"?', re.DOTALL)


def structure_size(text: str) -> int:
    """Count the characters other than blanks and the contents of strings. Parsed, each takes up to 30 bytes."""
    rest, strings = _STRING.subn("", text)
    return len(rest) - sum(map(rest.count, " \t\r\n")) + 2 * strings


class Scanner:
    """Without a `limit`, a value may have any size."""

    def __init__(self, stream: TextIO, limit: RowLimit | None) -> None:
        self._stream, self._limit = stream, limit
        first = stream.read(_BLOCK if limit else -1)
        self._text, self._is_whole = first.removeprefix(BYTE_ORDER_MARK), limit is None or len(first) < _BLOCK
        self._has_nul = "\0" in self._text[:4]
        self._at = self._lines_before = self._columns_before = 0

    def peek(self) -> str:
        """Skip blanks, and return the next character, or "" at the end."""
        while not (found := _NOT_BLANK.search(self._text, self._at)):
            self._at = len(self._text)
            if self._is_whole:
                return ""
            self._read_more(_BLOCK)
        self._at = found.start()
        return found[0]

    def row(self) -> tuple[object, Problem | None]:
        """An unreadable number is a problem of its own row only, and the values after it stay readable."""
        try:
            return self.value(), None
        except _UnreadableNumber as refusal:
            self.outline()
            return None, Problem(Code.INVALID_JSON, str(refusal))

    def outline(self) -> object:
        """Read the next value with its numbers left as text."""
        return self.value(_SKIPPING)

    def value(self, decoder: json.JSONDecoder = DECODER) -> object:
        self.peek()
        while True:
            safe_end = len(self._text) + 1 if self._is_whole else len(self._text) - _MARGIN
            try:
                value, end = decoder.raw_decode(self._text, self._at)
            except json.JSONDecodeError as fault:
                if self._is_whole or (fault.pos < safe_end and not fault.msg.startswith("Unterminated")):
                    raise self._unreadable(fault) from None
            except FAULTS as fault:
                raise self._unreadable(fault) from None
            else:
                if end < safe_end:
                    self._at = end
                    return value
                del value  # It is built again from more text, and may be large.
            self._read_rest_of_value()

    def short_array(self) -> list[object] | None:
        """Decode the coming array whole, which is much quicker than `items`, unless it is long or has a fault."""
        if not self._is_whole:
            self._read_more(_BLOCK)
        if self._is_whole and self._text.count(",") < _FEW_VALUES:
            with suppress(*FAULTS, DecodeError):
                array, self._at = decode(self._text[self._at :]), len(self._text)
                return cast(list[object], array)
        return None

    def items(self) -> Iterator[int]:
        """Step through the array that comes next. The caller reads each item."""
        return self._members("]")

    def names(self) -> Iterator[str]:
        """Step through the object that comes next. The caller reads each name's value."""
        for _ in self._members("}"):
            if self.peek() != '"':
                raise self._expected("property name enclosed in double quotes")
            name = str(self.value())
            if self.peek() != ":":
                raise self._expected("':' delimiter")
            self._at += 1
            yield name

    def expect_end(self) -> None:
        if self.peek():
            raise UnreadableInput(
                f"More follows the end of the JSON document, at line {self._line(self._at)}. Put the records in one "
                "array, or send them as NDJSON (application/x-ndjson, or a .ndjson file)."
            )

    def _members(self, closing: str) -> Iterator[int]:
        self._at += 1
        position, more = 0, self.peek() != closing
        while more:
            yield position
            position += 1
            if comma := _COMMA.match(self._text, self._at) or (self.peek() and _COMMA.match(self._text, self._at)):
                self._at = comma.end()
            else:
                more = False
        if self.peek() != closing:
            raise self._expected(f"',' or '{closing}'")
        self._at += 1

    def _read_rest_of_value(self) -> None:
        """All that is left of the text belongs to the value. No step reads so far as to pass the limit by much."""
        size, limit = len(self._text) - self._at, self._limit or RowLimit()
        structure = structure_size(self._text[self._at :]) if size > _BLOCK else size
        if size > limit.characters + _MARGIN or structure > limit.structure + _MARGIN:
            raise InputTooLarge(f"The JSON value at line {self._line(self._at)} is too large. {limit.remedy}")
        self._read_more(min(limit.structure - structure, limit.characters - size, 3 * size) + 4 * _BLOCK)

    def _read_more(self, size: int) -> None:
        start = max(0, self._at - _MARGIN)  # A message may look back for a comma.
        lines = self._text.count("\n", 0, start)
        self._columns_before = start - self._text.rfind("\n", 0, start) - 1 + (0 if lines else self._columns_before)
        self._lines_before += lines
        more = self._stream.read(size)
        self._text, self._at, self._is_whole = self._text[start:] + more, self._at - start, len(more) < size

    def _line(self, at: int) -> int:
        return self._lines_before + self._text.count("\n", 0, at) + 1

    def _expected(self, what: str) -> UnreadableInput:
        return self._unreadable(json.JSONDecodeError(f"Expecting {what}", self._text, self._at))

    def _unreadable(self, fault: Exception) -> UnreadableInput:
        if isinstance(fault, json.JSONDecodeError):
            column = fault.colno + (self._columns_before if fault.lineno == 1 else 0)
            place = f"at line {self._line(fault.pos)}, column {column}"
        else:
            place = f"in the value that starts at line {self._line(self._at)}"
        remedy = "Name its encoding with the option charset" if self._has_nul else "Correct it there"
        kind = UnreadableInput if isinstance(fault, json.JSONDecodeError | RecursionError) else _UnreadableNumber
        return kind(f"The JSON is not valid {place}: {cause(fault)}. {remedy}.")


def cause(fault: Exception) -> str:
    if isinstance(fault, json.JSONDecodeError):
        said = fault.msg[0].lower() + fault.msg[1:].removesuffix(" at").removesuffix(" starting")
        if fault.doc[fault.pos : fault.pos + 1] in ("]", "}") and fault.doc[: fault.pos].rstrip().endswith(","):
            return "a comma stands before a closing bracket"
        found = fault.doc[fault.pos : fault.pos + 20].partition("\n")[0]
        return f"{said} at {quoted(found)}" if found else f"{said} at its end"
    if isinstance(fault, _NotFinite):
        return f"{fault} is not a JSON number (null stands for no value)"
    if isinstance(fault, RecursionError):
        return "it nests too deeply"
    return "a number is too long to read (it can be sent as text)"
