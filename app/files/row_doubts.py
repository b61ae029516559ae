"""What makes a table's row doubtful, whatever is made of it."""

import re
from collections.abc import Iterator, Sequence
from typing import Any

from app.records.codes import Code
from app.records.problems import Problem, quoted

_LONGEST_LABEL = 200
# Spreadsheets save their errors like this in English, German, French, Spanish, Italian, Dutch and Portuguese.
_ERROR = re.compile(
    r"\s*(#(N/?[ADVB]|#{4,}|[¡¿]?(REF|VALUE|DIV/0|NAME|NUM|NULL|SPILL|CALC|ERROR|BEZUG|WERT|ZAHL|VALEUR|NOM|NOMBRE|NUL"
    r"|VALOR|NULO|RIF|VALORE|NOME|VERW|WAARDE|NAAM|GETAL|DEEL/0|LEEG|NÚM)[!?])|Err:5\d\d)\s*"
)

_TOTAL = re.compile(r"\s*((grand |sub-? ?)?totals?|sum|(gesamt)?summe|gesamt)\s*(:|\(.*\))?\s*", re.IGNORECASE)
_TOTAL_OF = re.compile(r"\s*(total .*|.* total)\s*", re.IGNORECASE)  # A real name can match, but its row is full.
_NOTE = re.compile(r"\s*(#|//|\*|\d+ \w)|.*\S\s+\S+\s+\S|.*:\s")  # It finds a comment, count, sentence or label.
_RULE_OR_LABEL = re.compile(r"\s*([-=_]{3,}|[^\W\d][\w ]*:)\s*")


def is_error(cell: object) -> bool:
    return isinstance(cell, str) and ("#" in cell or "Err:" in cell) and _ERROR.fullmatch(cell) is not None


def total_row(first_cell: object, *, has_empty_cells: bool = False) -> Problem | None:
    if not isinstance(first_cell, str) or len(first_cell) > _LONGEST_LABEL:
        return None
    if _TOTAL.fullmatch(first_cell) or (has_empty_cells and _TOTAL_OF.fullmatch(first_cell)):
        detail = f"The row starts with {quoted(first_cell)}. If it is a sum and no record, remove it."
        return Problem(Code.TOTAL_ROW, detail)
    return None


def row_doubts(cells: Sequence[Any], names: Sequence[str], named_width: int) -> Iterator[Problem]:
    """`names` has one for each cell that the header has. Those after the first `named_width` are made up."""
    first = cells[0] if cells[0] != "" else next(cell for cell in cells if cell != "")
    empty, start = cells.count(""), str(first)[:_LONGEST_LABEL]
    if total := total_row(first, has_empty_cells="" in cells[:named_width]):
        yield total
    elif named_width > 1 and ((empty == len(cells) - 1 and _NOTE.match(start)) or _RULE_OR_LABEL.fullmatch(start)):
        yield Problem(Code.NOTE_ROW, f"The row starts with {quoted(first)}. If it is a note and no record, remove it.")
    elif len(cells) < named_width:
        lacked = quoted(names[len(cells)])
        detail = f"The row has {len(cells)} of the header's {named_width} cells, so it lacks {lacked}."
        remedy = 'Complete it. A mapping takes what is lacking for blank, which clears unless OnBlank is "keep".'
        yield Problem(Code.SHORT_ROW, f"{detail} {remedy}")
    for name, cell in zip(names, cells, strict=False):
        if is_error(cell):
            detail = f"{name} is {cell}, a spreadsheet's error. Mend its formula, or clear it."
            yield Problem(Code.ERROR_CELL, detail, name)
    for name, cell in zip(names[named_width:], cells[named_width:], strict=False):
        if str(cell).strip():
            detail = f"{quoted(cell)} stands after the last column that has a name, as {quoted(name)}."
            remedy = "Name that column, or quote a cell that holds the delimiter."
            yield Problem(Code.UNNAMED_COLUMN, f"{detail} {remedy}", name)


def leading_blanks(cells: Sequence[Any], names: Sequence[str]) -> Iterator[Problem]:
    """Find stray spaces in a table that has one after each delimiter of its header, but not of every row."""
    for name, cell in zip(names[1:], cells[1:], strict=False):
        if isinstance(cell, str) and cell.startswith(" ") and cell.strip():
            detail = f"{name} is {quoted(cell)}, with the space that follows the delimiter."
            yield Problem(Code.STRAY_BLANKS, f"{detail} Put one after every delimiter, or after none.", name)
