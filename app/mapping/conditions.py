"""The conditions of `Where` and `DeleteWhen`."""

from decimal import Decimal
from typing import NamedTuple

from app.mapping.addresses import ITEM, Address, address_below, within_row
from app.mapping.errors import BadMapping
from app.mapping.original.javascript import right_text
from app.records.jsonio import Record
from app.records.problems import BadRecord, quoted


class Condition(NamedTuple):
    address: Address
    texts: frozenset[str]
    is_negated: bool

    @property
    def reads_item(self) -> bool:
        return ITEM in self.address.columns

    def deletes(self, row: Record) -> bool:
        """A row that lacks the address says nothing of it, unless the condition asks for null."""
        return self.holds(row) and not (self.is_negated and self.address.is_absent(row))

    def holds(self, row: Record) -> bool:
        value = self.address.read(row)
        try:
            return (("" if value in ([], {}) else right_text(value)) in self.texts) != self.is_negated
        except BadRecord:  # It cannot be written as text, so it equals none.
            return self.is_negated


def parse_conditions(key: str, given: object, *, has_item: bool) -> tuple[Condition, ...]:
    if given is None:
        return ()
    if not isinstance(given, dict) or not given:
        raise BadMapping(f'{key} is an object of addresses and values, such as {{"Record.type": "created"}}.')
    return tuple(_condition(key, name, wanted, has_item) for name, wanted in given.items())


def _condition(key: str, name: str, wanted: object, has_item: bool) -> Condition:
    if (address := address_below("Record", within_row(name, has_item))) is None:
        raise BadMapping(f"In {key}, {quoted(name)} must start with Record. or Headers., or with Each, Item.")
    is_negated = False
    while isinstance(wanted, dict) and wanted.keys() == {"Not"}:
        wanted, is_negated = wanted["Not"], not is_negated
    values = wanted if isinstance(wanted, list) else [wanted]
    if not values or not all(isinstance(value, str | int | float | Decimal | None) for value in values):
        raise BadMapping(f'In {key}, {quoted(name)} takes a value, a list of values, or {{"Not": ...}} around either.')
    return Condition(address, frozenset(map(right_text, values)), is_negated)
