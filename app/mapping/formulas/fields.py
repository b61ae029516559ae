"""A formula in the place of a template."""

from dataclasses import dataclass
from decimal import Decimal

from app.mapping.addresses import Read
from app.mapping.formulas.formula import Formula
from app.mapping.formulas.values import as_result, as_text
from app.mapping.original.javascript import is_number, right_text
from app.mapping.reports import Notes
from app.mapping.templates import Guid, note_empty_key
from app.records.codes import Code
from app.records.jsonio import Record
from app.records.problems import BadRecord, quoted
from app.records.values.doubts import key_damage
from app.records.values.nulls import is_blank, is_null, null_marks


@dataclass(frozen=True, slots=True)
class FormulaField:
    """It has the methods of a `Template`. With `may_omit`, a row that lacks what it needs is no bad row."""

    formula: Formula
    may_omit: bool

    @property
    def reads(self) -> tuple[Read, ...]:
        return self.formula.reads

    def value(self, row: Record, notes: Notes, *, is_key: bool = False) -> object:
        """No value is empty text, as in a template, so that `OnBlank` decides."""
        if is_key:
            return self.text(row, notes)
        value = self._computed(row, notes)
        return value if type(value) is str else "" if value is None else as_result(value)

    def text(self, row: Record, notes: Notes) -> str:
        return as_text(self._computed(row, notes), notes.field or "")

    def version(self, row: Record, notes: Notes) -> str | Decimal | None:
        value = self._computed(row, notes)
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
        # With an origin, the mapper looks for empty parts, and for different values that come to one key.
        is_joined = self.formula.kind != "choice" and len(self.reads) > 1
        return Guid(
            text, tuple(right_text(read.address.read(row)).strip() for read in self.reads) if is_joined else None
        )

    def null_mark(self, row: Record, notes: Notes) -> str | None:
        values = (read.address.read(row) for read in self.reads if self.formula.kind != "choice")
        return next(
            (value for value in values if type(value) is str and value.strip() in null_marks(notes.format)), None
        )

    def _key(self, row: Record, notes: Notes) -> str:
        key = self.text(row, notes)
        for address, _ in self.reads if notes.is_table else ():
            # A formula that mends a cell, as TRIM does, leaves no doubt.
            if (cell := right_text(address.read(row))) in key and (
                damage := key_damage(address.name, cell, notes.format)
            ):
                notes.warn(Code.DOUBTFUL_KEY, damage)
        return key

    def _has_no_values(self, row: Record, notes: Notes) -> bool:
        is_plain = self.formula.kind != "choice" and bool(self.reads)
        return is_plain and all(is_null(read.address.read(row), notes.format) for read in self.reads)

    def _computed(self, row: Record, notes: Notes) -> object:
        try:
            return self.formula.computed(row, notes)
        except BadRecord:
            if self.may_omit and notes.absent:
                return None
            raise
