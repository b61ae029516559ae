"""The tags of a template. Each gives the right text for a field, and meadow-integration's text for a GUID."""

import re
from dataclasses import dataclass
from decimal import Decimal
from typing import NamedTuple

from app.mapping.addresses import Address, parse_path, record_address, within_row
from app.mapping.errors import BadMapping
from app.mapping.original.javascript import (
    PLAIN_DECIMAL,
    is_number,
    js_text,
    pascal_case,
    right_text,
)
from app.mapping.original.rounding import MOST_PLACES, PLAIN, js_rounded, read_decimal, read_places, rounded
from app.mapping.reports import Notes
from app.records.codes import Code
from app.records.jsonio import Record
from app.records.problems import quoted
from app.records.values.numbers import number_remedy, stray_point

_ROUND = "Fable.Math.roundPrecise"
_ARGUMENT = r"""((?:"[^"]*"|'[^']*'|[^,"'])+)"""
_ROUND_CALL = re.compile(rf"{re.escape(_ROUND)}\({_ARGUMENT}(?:,{_ARGUMENT})?\)")
# `Record.Price(USD)` is a column; `Record.name.trim()` and `Record.trim()` are calls.
_CALL = re.compile(r"(?!Record\.\w+\([^)])([A-Za-z_][\w.]*)\(")
_BEFORE_DEFAULT = re.compile(r"""(?:\["[^"]*"\]|\['[^']*'\]|[^:])*+""")
_PROGRAM_STATE = ("Fable.", "Pict.", "AppData.", "Bundle.", "Context[", "Scope.", "TempData.")


class Piece(NamedTuple):
    """A tag's part in a GUID. `is_misread` tells that meadow-integration could not address the column at all."""

    right: str
    js: str
    source: str
    is_misread: bool = False


@dataclass(frozen=True, slots=True)
class Operand:
    """An address in a tag. It `is_rooted` if it starts with `Record.`; meadow-integration reads others as missing."""

    address: Address
    is_rooted: bool = True
    looks_like_call: bool = False

    def js(self, row: Record) -> object:
        return self.address.follow(row) if self.is_rooted else None

    def piece(self, row: Record, right: str, js: str) -> Piece:
        value = self.address.read(row)
        is_misread = self.is_rooted and (self.looks_like_call or (value is not None and self.js(row) is None))
        return Piece(right, js, right_text(value), is_misread)


@dataclass(frozen=True, slots=True)
class Data:
    """`name_with_colon` is the column that `{~D:Record.dc:title~}` may mean in place of a default."""

    operand: Operand
    default: str = ""
    name_with_colon: str | None = None
    js_default: str = ""

    def text(self, row: Record, notes: Notes) -> str:
        value = self.operand.address.read(row)
        if type(value) is str:
            return value or self.default
        if value is None and (value := self._colon_column(row)) is None:
            return self.default
        if isinstance(value, dict | list):
            notes.warn(
                Code.JSON_TEXT, f"{quoted(self.operand.address.name)} is a list or object, written as JSON text."
            )
        return right_text(value) or self.default

    def gives_number(self, row: Record) -> bool:
        return is_number(self.operand.address.read(row))

    def piece(self, row: Record, notes: Notes) -> Piece:
        operand = self.operand
        value, seen = operand.address.read(row), operand.js(row)
        if value is None and (value := self._colon_column(row)) is not None:
            return Piece(right_text(value), self.js_default, right_text(value), is_misread=True)
        right = right_text(value) or self.default
        if self.default != self.js_default:
            return Piece(right, self.js_default, right, is_misread=True)
        is_missing = seen is None or seen in ("", "undefined")
        js = "false" if operand.looks_like_call else self.default if is_missing else js_text(seen)
        return operand.piece(row, right, js)

    def has_other_value(self, row: Record) -> bool:
        return bool(self.default) or (self.name_with_colon is not None and self.name_with_colon in row)

    def _colon_column(self, row: Record) -> object:
        return row.get(self.name_with_colon) if self.name_with_colon else None


@dataclass(frozen=True, slots=True)
class PascalCase:
    operand: Operand

    def text(self, row: Record, notes: Notes) -> str:
        return pascal_case(right_text(self.operand.address.read(row)))

    def gives_number(self, row: Record) -> bool:
        return False

    def piece(self, row: Record, notes: Notes) -> Piece:
        seen = self.operand.js(row)
        js = "" if seen == "undefined" else pascal_case(js_text(seen))
        return self.operand.piece(row, self.text(row, notes), js)


@dataclass(frozen=True, slots=True)
class Rounded:
    """`are_places_bare` is true of an unquoted number, which meadow-integration reads as 0."""

    operand: Operand
    places: Operand | int
    are_places_bare: bool

    def gives_number(self, row: Record) -> bool:
        return True

    def piece(self, row: Record, notes: Notes) -> Piece:
        operand, right = self.operand, self.text(row, notes)
        seen = operand.js(row)
        if right and notes.format.decimal_mark == ",":
            seen = self._number(seen, notes)  # A file with decimal points must give the same GUID.
        places = 0 if self.are_places_bare else self._places(row) or 0
        is_missing = seen is None and not (operand.is_rooted and operand.address.name in row)
        return operand.piece(row, right, js_rounded(seen, places, is_missing=is_missing))

    def text(self, row: Record, notes: Notes) -> str:
        value = self.operand.address.read(row)
        number, places = self._number(value, notes), self._places(row)
        if number is not None and places is not None:
            if detail := stray_point(self.operand.address.name, value, notes.format):
                notes.warn(Code.DECIMAL_POINT, detail)
            return rounded(number, places)
        if text := right_text(value).strip():
            name = quoted(self.operand.address.name)
            if places is None:
                detail = f"The number of places for {name} is not a whole number up to {MOST_PLACES}."
            else:
                detail = f"{name} is {quoted(text)}, which is not a number. {number_remedy(text[:100], notes.format)}"
            notes.warn(Code.NOT_A_NUMBER, f"{detail} The value is left empty.")
        return ""

    def _number(self, value: object, notes: Notes) -> Decimal | None:
        return read_decimal(right_text(value), PLAIN if is_number(value) else notes.format)

    def _places(self, row: Record) -> int | None:
        places = self.places
        return places if isinstance(places, int) else read_places(right_text(places.address.read(row)))


Tag = Data | PascalCase | Rounded


def parse_data(body: str, has_item: bool) -> Tag:
    if body.startswith(f"{_ROUND}("):
        return _parse_rounded(body, has_item)
    body = within_row(body, has_item)
    head = _BEFORE_DEFAULT.match(body)
    address = head[0] if head else body
    default = body[len(address) + 1 :].partition(":")[0]
    whole = record_address(body) if address != body else None
    # meadow-integration cuts at the first colon even inside brackets.
    return Data(parse_operand(address, has_item), default, whole.name if whole else None, [*body.split(":"), ""][1])


def parse_operand(text: str, has_item: bool) -> Operand:
    text = within_row(text.strip(), has_item)
    if call := _CALL.match(text):
        raise BadMapping(f"The function {quoted(call[1])} is not supported here. A D tag can call {_ROUND} only.")
    if text.startswith(_PROGRAM_STATE) or text == "Record":
        raise BadMapping(f"The address {quoted(text)} is not supported. Name a column, as in Record.name.")
    if address := record_address(text):
        return Operand(address, looks_like_call="(" in address.name[1:])
    return Operand(Address(parse_path(text), text), is_rooted=False)


def _parse_rounded(body: str, has_item: bool) -> Rounded:
    if not (call := _ROUND_CALL.fullmatch(body)) or call[1].lstrip().startswith(("'", '"')):
        raise BadMapping(f"{_ROUND} takes an address and a number of places, unlike in {quoted(body)}.")
    given = (call[2] or "0").strip()
    is_bare = bool(PLAIN_DECIMAL.fullmatch(given))
    if not is_bare and not given.startswith(("'", '"')):
        return Rounded(parse_operand(call[1], has_item), parse_operand(given, has_item), are_places_bare=False)
    if (places := read_places(given.strip("'\""))) is None:
        raise BadMapping(f"The places of {_ROUND} must be a whole number up to {MOST_PLACES}, not {quoted(given)}.")
    return Rounded(parse_operand(call[1], has_item), places, is_bare)
