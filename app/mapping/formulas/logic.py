"""Comparisons, and the functions that choose. These compute only the arguments that they need."""

from collections.abc import Callable, Collection, Mapping
from typing import NamedTuple

from app.mapping.addresses import Address
from app.mapping.formulas.values import are_equal, as_text, fault, is_true, order_of
from app.mapping.original.javascript import right_text
from app.mapping.reports import Notes
from app.records.jsonio import Record
from app.records.problems import BadRecord, quoted
from app.records.values.nulls import is_blank

Evaluate = Callable[[Record, Notes], object]

_ORDERS = {"<": (-1,), "<=": (-1, 0), ">": (1,), ">=": (0, 1)}
COMPARISONS = {"LT": "<", "LTE": "<=", "GT": ">", "GTE": ">=", "===": "=="} | {
    sign: sign for sign in (*_ORDERS, "==", "!=")
}


class Term(NamedTuple):
    """A part of a formula. `source` is its text, and `constant` its value, if that is the same for every row."""

    evaluate: Evaluate
    source: str
    constant: object = None


NOTHING = Term(lambda row, notes: "", '""')


def comparison(left: Term, sign: str, right: Term) -> Evaluate:
    first, second, sources = left.evaluate, right.evaluate, (left.source, right.source)
    if orders := _ORDERS.get(sign):
        return lambda row, notes: order_of(first(row, notes), second(row, notes), sources, notes) in orders
    return lambda row, notes: are_equal(first(row, notes), second(row, notes), notes) == (sign == "==")


def is_among(address: Address, texts: Collection[str], is_negated: bool) -> Evaluate:
    """Compare as text. An absent value counts as empty, so a row is said to lack it only where that is negated."""

    def evaluate(row: Record, notes: Notes) -> bool:
        value = address.read(row)
        if is_negated and value is None and address.is_absent(row):
            notes.absent = address.name
        try:
            return (("" if value in ([], {}) else right_text(value)) in texts) != is_negated
        except BadRecord:  # It cannot be written as text, so it equals none.
            return is_negated

    return evaluate


def choice(condition: Term, chosen: Term, other: Term = NOTHING) -> Evaluate:
    test, first, second = condition.evaluate, chosen.evaluate, other.evaluate
    return lambda row, notes: first(row, notes) if is_true(test(row, notes)) else second(row, notes)


def when(value: Term, chosen: Term, other: Term = NOTHING) -> Evaluate:
    """Unlike a choice, it asks whether there is a value, and 0 is one."""

    def has_value(row: Record, notes: Notes) -> bool:
        found = value.evaluate(row, notes)
        return not (found is False or is_blank(found) or found in ([], {}))

    return choice(Term(has_value, value.source), chosen, other)


def coalesce(*terms: Term) -> Evaluate:
    *optional, last = (term.evaluate for term in terms)

    def evaluate(row: Record, notes: Notes) -> object:
        absent = notes.absent
        for term in optional:
            if not is_blank(value := term(row, notes)):
                return value
            notes.absent = absent
        return last(row, notes)

    return evaluate


def deciding_on(decisive: bool, *terms: Term) -> Evaluate:
    """AND stops at false, and OR at true. What the terms before that one lack then makes no difference."""

    def evaluate(row: Record, notes: Notes) -> bool:
        before = lacked = notes.absent
        for term in terms:
            notes.absent = None
            if is_true(term.evaluate(row, notes)) == decisive:
                notes.absent = before or notes.absent
                return decisive
            lacked = lacked or notes.absent
        notes.absent = lacked
        return not decisive

    return evaluate


def lookup(name: str, table: Mapping[str, object], key: Term, default: Term | None = None) -> Evaluate:
    def evaluate(row: Record, notes: Notes) -> object:
        text = as_text(key.evaluate(row, notes), key.source)
        if text in table or (text := text.strip()) in table:
            return table[text]
        if default:
            return default.evaluate(row, notes)
        detail = f"{key.source} is {quoted(text)}, which the table {quoted(name)} of Lookups lacks."
        raise fault(f"{detail} Add it, or give LOOKUP a third argument for such values.")

    return evaluate
