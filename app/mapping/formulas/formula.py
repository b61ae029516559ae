"""A compiled formula, which can stand wherever a template does."""

from dataclasses import dataclass
from decimal import Decimal, Overflow
from typing import Literal

from app.mapping.addresses import Path, Read
from app.mapping.formulas.logic import Term
from app.mapping.formulas.values import DIGITS, as_result, as_text, spend_on_members
from app.mapping.original.javascript import is_number, right_text
from app.mapping.reports import Notes
from app.mapping.templates import Guid, note_empty_key
from app.records.codes import Code
from app.records.jsonio import Record
from app.records.problems import BadRecord, quoted, storable
from app.records.values.doubts import key_damage
from app.records.values.nulls import is_blank, is_null, null_marks

# A formula that chooses is meant to deal with empty values, and one that is a name passes a value on untouched.
Kind = Literal["name", "choice", "other"]


@dataclass(frozen=True, slots=True)
class Formula:
    term: Term
    reads: tuple[Read, ...]
    kind: Kind = "other"
    lists: tuple[Path, ...] = ()  # Its functions take what lies there for a list.
    may_omit: bool = False  # A row that lacks what the formula needs then gives no value, and is no bad row.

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
        if self.may_omit and notes.absent:
            return None
        subject = storable(notes.field or "A formula")
        raise BadRecord(Code.INVALID_VALUE, f"{subject}: {storable(cause)}", subject)

    def value(self, row: Record, notes: Notes, *, is_key: bool = False) -> object:
        """No value is empty text, as in a template, so that `OnBlank` decides."""
        if is_key:
            return self.text(row, notes)
        value = self.computed(row, notes)
        return value if type(value) is str else "" if value is None else as_result(value)

    def text(self, row: Record, notes: Notes) -> str:
        return as_text(self.computed(row, notes), notes.field or "")

    def version(self, row: Record, notes: Notes) -> str | Decimal | None:
        value = self.computed(row, notes)
        if notes.absent or is_blank(value):
            return None
        return Decimal(right_text(value)) if is_number(value) else as_text(value, "Version")

    def reference(self, row: Record, notes: Notes) -> str:
        """A reference with no values links to nothing, whatever text the formula puts around them."""
        if self._has_no_values(row, notes):
            notes.absent = next((read.address.name for read in self.reads if read.address.is_absent(row)), None)
            return ""
        return self._key(row, notes)

    def guid(self, row: Record, notes: Notes) -> Guid:
        text = self._key(row, notes)
        if notes.absent:
            detail = f"{notes.field} needs {quoted(notes.absent)}, which the row lacks."
            raise BadRecord(Code.MISSING_KEY, detail, notes.field)
        if text and self._has_no_values(row, notes):
            note_empty_key(text, notes)
        if self.kind == "choice" or len(self.reads) < 2:
            return Guid(text, None)
        # With an origin, the mapper looks for empty parts, and for different values that come to one key.
        return Guid(text, tuple(right_text(read.address.read(row)).strip() for read in self.reads))

    def null_mark(self, row: Record, notes: Notes) -> str | None:
        values = (read.address.read(row) for read in self.reads if self.kind != "choice")
        return next(
            (value for value in values if type(value) is str and value.strip() in null_marks(notes.format)), None
        )

    def _key(self, row: Record, notes: Notes) -> str:
        key = self.text(row, notes)
        for address, _ in self.reads if notes.is_table else ():
            cell = right_text(address.read(row))
            # A formula that mends a cell, as TRIM does, leaves no doubt.
            if cell in key and (damage := key_damage(address.name, cell, notes.format)):
                notes.warn(Code.DOUBTFUL_KEY, damage)
        return key

    def _has_no_values(self, row: Record, notes: Notes) -> bool:
        is_plain = self.kind != "choice" and bool(self.reads)
        return is_plain and all(is_null(read.address.read(row), notes.format) for read in self.reads)


def cause_of(error: Exception) -> str:
    if isinstance(error, Overflow):
        return f"A number would have more than {DIGITS} digits."
    return "A value is out of range." if isinstance(error, ArithmeticError) else f"{str(error).capitalize()}."
