"""A compiled formula."""

from dataclasses import dataclass
from decimal import Overflow
from typing import Literal

from app.mapping.addresses import Path, Read
from app.mapping.formulas.logic import Term
from app.mapping.formulas.values import DIGITS, spend_on_members
from app.mapping.reports import Notes
from app.records.codes import Code
from app.records.jsonio import Record
from app.records.problems import BadRecord, quoted, storable

# A formula that chooses is meant to deal with empty values, and one that is a name passes a value on untouched.
Kind = Literal["name", "choice", "other"]


@dataclass(frozen=True, slots=True)
class Formula:
    term: Term
    reads: tuple[Read, ...]
    kind: Kind = "other"
    lists: tuple[Path, ...] = ()  # Its functions take what lies there for a list.

    def computed(self, row: Record, notes: Notes) -> object:
        """Afterwards, `notes.absent` is an address that was needed and that the row lacks, or else None."""
        notes.absent = None
        try:
            value = self.term.evaluate(row, notes)
            if isinstance(value, dict | list):
                spend_on_members(notes, value)
            return value
        except BadRecord as bad:
            cause = bad.problem.detail
        except (ArithmeticError, ValueError) as error:
            cause = f"{quoted(self.term.source)} has no result. {cause_of(error)}"
        subject = storable(notes.field or "A formula")
        raise BadRecord(Code.INVALID_VALUE, f"{subject}: {storable(cause)}", subject)


def cause_of(error: Exception) -> str:
    if isinstance(error, Overflow):
        return f"A number would have more than {DIGITS} digits."
    return "A value is out of range." if isinstance(error, ArithmeticError) else f"{str(error).capitalize()}."
