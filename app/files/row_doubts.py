"""What makes a table's row doubtful, whatever is made of it."""

import re
from collections.abc import Iterator, Sequence
from typing import Any

from app.records.problems import Problem, quoted, warning

ERROR_TEXTS = frozenset(
    {"#N/A", "#REF!", "#VALUE!", "#DIV/0!", "#NAME?", "#NUM!", "#NULL!", "#SPILL!", "#CALC!", "#ERROR!"}
)

_TOTAL = re.compile(r"\s*((grand |sub-? ?)?totals?|sum|summe|gesamt)\s*(:|\(.*\))?\s*", re.IGNORECASE)
_NOTE = re.compile(r"\s*(#|//|\*|-{3}|={3})|.*\S\s+\S+\s+\S|.*:\s")  # A comment, a sentence, or a label with a value.


def total_row(first_cell: object) -> Problem | None:
    if isinstance(first_cell, str) and _TOTAL.fullmatch(first_cell):
        return warning(
            "total_row", f"The row starts with {quoted(first_cell)}. If it is a sum and no record, remove it."
        )
    return None


def row_doubts(cells: Sequence[Any], names: Sequence[str], named_width: int) -> Iterator[Problem]:
    """`names` has one for each cell that the header has. Those after the first `named_width` are made up."""
    first = cells[0] if cells[0] != "" else next(cell for cell in cells if cell != "")
    if total := total_row(first):
        yield total
    elif named_width > 2 and cells.count("") == len(cells) - 1 and _NOTE.match(str(first)[:200]):
        yield warning("note_row", f"The row has only {quoted(first)}. If it is a note and no record, remove it.")
    elif len(cells) < named_width:
        detail = (
            f"The row has {len(cells)} of the header's {named_width} cells, so it lacks {quoted(names[len(cells)])}."
        )
        remedy = 'Complete it. A mapping takes what is lacking for blank, which clears unless OnBlank is "keep".'
        yield warning("short_row", f"{detail} {remedy}")
    if not ERROR_TEXTS.isdisjoint(cells):
        for name, cell in zip(names, cells, strict=False):
            if cell in ERROR_TEXTS:
                yield Problem(
                    "error_cell", f"{name} is {cell}, a spreadsheet's error. Mend its formula, or clear it.", name
                )
    for name, cell in zip(names[named_width:], cells[named_width:], strict=False):
        if str(cell).strip():
            detail = f"{quoted(cell)} stands after the last column that has a name, as {quoted(name)}."
            yield warning(
                "unnamed_column", f"{detail} Name that column, or quote a cell that holds the delimiter.", name
            )


def leading_blanks(cells: Sequence[Any], names: Sequence[str]) -> Iterator[Problem]:
    """For a table that has a space after each delimiter of its header, and not after each one below."""
    for name, cell in zip(names[1:], cells[1:], strict=False):
        if isinstance(cell, str) and cell.startswith(" ") and cell.strip():
            detail = f"{name} is {quoted(cell)}, with the space that follows the delimiter."
            yield warning("stray_blanks", f"{detail} Put one after every delimiter, or after none.", name)
