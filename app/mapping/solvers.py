"""Solvers: `target = formula`, one after the other, before any template reads the row."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from decimal import Decimal

from app.mapping.addresses import VARIABLES
from app.mapping.errors import BadMapping
from app.mapping.formulas.compiler import Compiler
from app.mapping.formulas.formula import Formula
from app.mapping.formulas.values import Fixed, as_text
from app.mapping.original.javascript import PLAIN_DECIMAL, DamagedText, is_number, right_text
from app.mapping.original.segments import as_solved
from app.mapping.reports import Notes
from app.records.codes import Code
from app.records.jsonio import Record
from app.records.problems import quoted

ITEMS = "NewRecordsGUIDUniqueness"

_ROW = "IncomingRecord"
_PROTOTYPE = "NewRecordPrototype"
_Item = str | DamagedText


@dataclass(frozen=True, slots=True)
class Solver:
    """`root` is empty for a variable. With `?=`, a solver `keeps` a value that is there."""

    root: str
    target: str
    formula: Formula
    keeps: bool

    @property
    def sets_column(self) -> bool:
        return self.root == _ROW


def solve(solvers: Sequence[Solver], row: Record, position: int, notes: Notes) -> tuple[Record, Record, list[_Item]]:
    """Return the row as the solvers leave it, the fields that they set in each record, and the items."""
    prototype: Record = {}
    variables: Record = {"RowIndex": position + 1, _PROTOTYPE: prototype}
    row = row | {VARIABLES: variables}  # Other mappings read the same row.
    holders = {"": variables, _ROW: row, _PROTOTYPE: prototype}
    for solver in solvers:
        holder, notes.field = holders[solver.root], solver.target
        if solver.keeps and holder.get(solver.target) not in (None, ""):
            continue
        value = _value(solver.formula, row, notes)
        if solver.formula.kind == "name":
            holder.update({} if value is None else {solver.target: value})
        elif notes.absent and not notes.fills_absent:
            holder.pop(solver.target, None)  # What reads it then finds it absent too, and clears nothing.
        else:
            holder[solver.target] = value
    notes.field = None
    items = variables.get(ITEMS)
    items = as_solved(items) if is_number(items) else items or []
    items = items if isinstance(items, list) else [items]
    if any(isinstance(item, dict | list) for item in items):
        detail = f"{ITEMS} holds objects, whose fields a template cannot read, so their records may become one."
        notes.warn(Code.OBJECT_ITEMS, f'{detail} Use "Each" with the list\'s address, and Item.id for a field.')
    return row, prototype, list(map(_item, items))


def _value(formula: Formula, row: Record, notes: Notes) -> object:
    """Give the value as Fable's solvers do, since GUIDs are made of it: a comparison gives 1 or 0."""
    value = formula.computed(row, notes)  # A constant is computed too, since that clears `notes.absent`.
    if formula.kind == "name":
        return _as_passed_on(value)
    if isinstance(formula.term.constant, Decimal) and PLAIN_DECIMAL.fullmatch(typed := formula.term.source):
        return _as_passed_on(formula.term.constant) if as_solved(typed) == typed else as_solved(typed)
    if isinstance(value, Fixed) and notes.format.decimal_mark == ".":
        return as_text(value)
    return int(value) if isinstance(value, bool) else Decimal(value) if isinstance(value, Fixed) else value


def _as_passed_on(value: object) -> object:
    """A fraction stays a number, since as text its point would be subject to `DecimalSeparator`."""
    solved = as_solved(value)
    return Decimal(solved) if isinstance(value, Decimal) and isinstance(solved, str) and "." in solved else solved


def _item(value: object) -> _Item:
    if isinstance(value, _Item):
        return value
    return "" if value is None else DamagedText(right_text(value), "")  # meadow-integration saw only text.


def parse_solvers(texts: Sequence[str], compiler: Compiler, *, may_omit: bool) -> tuple[Solver, ...]:
    solvers: list[Solver] = []
    variables = {"RowIndex", ITEMS, _PROTOTYPE}
    for text in map(str.strip, texts):
        if text and not text.startswith("//"):
            name, sign, formula = compiler.solver(text, variables)
            root, _, target = name.rpartition(".")
            if root not in ("", _ROW, _PROTOTYPE) or target in ("", _ROW, _PROTOTYPE) or "[" in target:
                raise BadMapping(f"{quoted(name)} cannot be set. Set a variable, {_ROW}.name or {_PROTOTYPE}.name.")
            solvers.append(Solver(root, target, replace(formula, may_omit=may_omit), keeps=sign == "?="))
            variables.update(() if root else (target,))
    return tuple(solvers)
