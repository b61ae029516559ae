"""The conditions of `Where` and `DeleteWhen`: a formula, or an object of addresses and values."""

from decimal import Decimal
from typing import NamedTuple

from app.mapping.addresses import ITEM, Read, record_address, within_row
from app.mapping.errors import BadMapping
from app.mapping.formulas.compiler import Compiler
from app.mapping.formulas.formula import Formula
from app.mapping.formulas.logic import Term, is_among
from app.mapping.formulas.values import is_true
from app.mapping.original.javascript import right_text
from app.mapping.reports import Notes
from app.records.jsonio import Record
from app.records.problems import BadRecord, quoted
from app.records.values.conversion import to_boolean


class Condition(NamedTuple):
    key: str
    formula: Formula
    reads_item: bool

    def holds(self, row: Record, notes: Notes) -> bool:
        """A row that is left out or deleted has no record that could be held, so here a doubt makes a bad row."""
        notes.field = self.key
        try:
            value = self.formula.computed(row, notes)
        finally:
            doubts = [note for note in notes.take() if note.code.is_doubt]
        if doubts:
            raise BadRecord.of(*doubts)
        if self.key == "DeleteWhen" and isinstance(value, str) and value.strip().isalpha() and is_true(value):
            return to_boolean(value.strip().lower() in ("t", "on") or value, self.key)  # "nein" must not delete.
        return is_true(value)

    def deletes(self, row: Record, notes: Notes) -> bool:
        """A row that lacks what the condition needs says nothing of it."""
        try:
            return self.holds(row, notes) and not notes.absent
        except BadRecord:
            if notes.absent:
                return False
            raise


def parse_conditions(key: str, given: object, compiler: Compiler) -> tuple[Condition, ...]:
    if given is None:
        return ()
    if isinstance(given, dict) and given.keys() == {"Formula"}:
        given = given["Formula"]
    if isinstance(given, str):
        formula = compiler.formula(given)
        # A name alone would be passed on as it is, and a mark for null would then count as true.
        formulas = [compiler.formula(f"({given})") if formula.kind == "name" else formula]
    elif isinstance(given, dict) and given:
        formulas = [_formula(name, wanted, compiler.has_item) for name, wanted in given.items()]
    else:
        raise BadMapping('Give a formula, or an object of addresses and values, such as {"Record.type": "created"}.')
    return tuple(
        Condition(key, formula, any(ITEM in read.address.columns for read in formula.reads)) for formula in formulas
    )


def _formula(name: str, wanted: object, has_item: bool) -> Formula:
    if (address := record_address(within_row(name, has_item))) is None:
        raise BadMapping(f"{quoted(name)} must start with Record. or Headers., or with Each, Item.")
    is_negated = False
    while isinstance(wanted, dict) and wanted.keys() == {"Not"}:
        wanted, is_negated = wanted["Not"], not is_negated
    values = wanted if isinstance(wanted, list) else [wanted]
    if not values or not all(isinstance(value, str | int | float | Decimal | None) for value in values):
        raise BadMapping(f'{quoted(name)} takes a value, a list of values, or {{"Not": ...}} around either.')
    return Formula(Term(is_among(address, frozenset(map(right_text, values)), is_negated), name), (Read(address),))
