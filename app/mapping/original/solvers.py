"""Solvers: `target = expression`, where the expression is a value or one call of STRINGGETSEGMENTS."""

import re
from collections.abc import Sequence
from dataclasses import dataclass
from decimal import Decimal
from typing import NamedTuple

from app.mapping.addresses import Address, address_below
from app.mapping.errors import BadMapping
from app.mapping.original.javascript import PLAIN_DECIMAL, DamagedText, is_number, right_text
from app.mapping.original.segments import as_solved, segments
from app.mapping.reports import Notes
from app.records.codes import Code
from app.records.jsonio import Record
from app.records.problems import quoted

ITEMS = "NewRecordsGUIDUniqueness"

_ROW = "IncomingRecord"
_PROTOTYPE = "NewRecordPrototype"
_TEXT = r""""[^"]*"|'[^']*'"""
_NAME = r"\{[^{}]*\}|[\w.\[\]]++"
_VALUE = rf"{_TEXT}|{_NAME}|-[0-9.]+"
_SOLVER = re.compile(
    rf"({_NAME})\s*=\s*(?:({_VALUE})|(?i:STRINGGETSEGMENTS)\s*\(\s*({_VALUE})\s*(?:,\s*({_TEXT})\s*)?\))"
)
_FUNCTION = re.compile(r"\b(\w++)\s*\(")
_LONGEST = 10_000


class Constant(NamedTuple):
    value: object


@dataclass(frozen=True, slots=True)
class Solver:
    """`root` is empty for a variable. A `source` that is text names a variable."""

    root: str
    target: str
    source: Address | Constant | str
    separator: str | None

    @property
    def sets_column(self) -> bool:
        return self.root == _ROW


def solve(
    solvers: Sequence[Solver], row: Record, position: int, notes: Notes
) -> tuple[Record, Record, list[str | DamagedText]]:
    """Return the row as the solvers leave it, the fields that they set in each record, and the items."""
    row = dict(row)  # Other mappings read the same row.
    variables: Record = {"RowIndex": position + 1}
    prototype: Record = {}
    holders = {"": variables, _ROW: row, _PROTOTYPE: prototype}
    for solver in solvers:
        match source := solver.source:
            case Constant():
                value = source.value
            case Address():
                value = _solved(source.read(row))
            case str():
                value = _solved(variables.get(source))
        if solver.separator is not None:
            value = segments(as_solved(value) if is_number(value) else value, solver.separator, notes)
        if value is not None:
            holders[solver.root][solver.target] = value
    items = variables.get(ITEMS)
    items = as_solved(items) if is_number(items) else items or []
    items = items if isinstance(items, list) else [items]
    if any(isinstance(item, dict | list) for item in items):
        detail = f"{ITEMS} holds objects, whose fields a template cannot read, so their records may become one."
        notes.warn(Code.OBJECT_ITEMS, f'{detail} Use "Each" with the list\'s address, and Item.id for a field.')
    return row, prototype, list(map(_item, items))


def _solved(value: object) -> object:
    """A fraction stays a number, since as text its point would be subject to `DecimalSeparator`."""
    solved = as_solved(value)
    return Decimal(solved) if isinstance(value, Decimal) and isinstance(solved, str) and "." in solved else solved


def _item(value: object) -> str | DamagedText:
    if isinstance(value, str | DamagedText):
        return value
    return "" if value is None else DamagedText(right_text(value), "")  # meadow-integration saw only text.


def parse_solvers(texts: object) -> tuple[Solver, ...]:
    if not isinstance(texts, list) or not all(isinstance(text, str) and len(text) <= _LONGEST for text in texts):
        raise BadMapping(f"Solvers must be a list of texts, each of up to {_LONGEST:,} characters.")
    solvers: list[Solver] = []
    variables = {"RowIndex", ITEMS}
    for text in map(str.strip, texts):
        if text and not text.startswith("//"):
            solvers.append(solver := _parse(text, variables))
            if not solver.root:
                variables.add(solver.target)
    return tuple(solvers)


def _parse(text: str, variables: set[str]) -> Solver:
    if not (parts := _SOLVER.fullmatch(text)):
        for function in _FUNCTION.findall(re.sub(rf"{_TEXT}|\{{[^{{}}]*\}}", "", text)):
            if function.upper() != "STRINGGETSEGMENTS":
                detail = f"The function {quoted(function)} in Solvers is not supported."
                raise BadMapping(f"{detail} The one function is STRINGGETSEGMENTS.")
        raise BadMapping(
            f"The solver {quoted(text)} is not supported. Write target = value, or "
            'target = STRINGGETSEGMENTS(value, ","), without operators.'
        )
    root, _, target = parts[1].strip("{}").strip().rpartition(".")
    if root not in ("", _ROW, _PROTOTYPE) or target in ("", _ROW, _PROTOTYPE) or "[" in target:
        raise BadMapping(f"Solvers cannot set {quoted(parts[1])}. Set a variable, {_ROW}.name or {_PROTOTYPE}.name.")
    separator = (parts[4] or "")[1:-1] if parts[3] else None
    return Solver(root, target, _source(parts[2] or parts[3], variables), separator)


def _source(text: str, variables: set[str]) -> Address | Constant | str:
    if text[0] in "'\"":
        return Constant(text[1:-1])
    if PLAIN_DECIMAL.fullmatch(text):
        return Constant(_solved(Decimal(text)) if as_solved(text) == text else as_solved(text))
    name = text.strip("{}").strip()
    if name in variables:
        return name
    if address := address_below(_ROW, name):
        return address
    raise BadMapping(f"Solvers cannot read {quoted(name)}. Name a column as {_ROW}.name, or a variable set before.")
