"""Writing CSV that is safe to open in a spreadsheet."""

import re
from collections.abc import Iterable, Iterator
from itertools import chain

from app.files.errors import InputTooLarge, UnreadableInput
from app.files.tables import MOST_COLUMNS
from app.mapping.original.comprehensions import require_writable, to_array
from app.mapping.original.javascript import PLAIN_DECIMAL, right_text
from app.records.jsonio import Record
from app.records.problems import quoted, storable

_FORMULA = re.compile(r"[\t\r]|\s*[-=+@＝＋－＠]")
# Where the list separator is a semicolon, a spreadsheet starts a new cell after one, whatever the quotes.
_FORMULA_AFTER_SEMICOLON = re.compile(r';(?=[ "]*[-=+@])')
_NEEDS_QUOTES = re.compile(r'[,"\r\n]')
_FREE_CELLS, _CELLS_A_VALUE = 2_000_000, 20


def csv_line(cells: Iterable[object]) -> str:
    # A line with one empty cell would look blank, and readers skip blank lines.
    return (",".join(map(_cell, cells)) or '""') + "\n"


def to_csv(document: object, entity: str | None = None) -> Iterator[str]:
    """The whole document is checked before the first line, so that a streamed reply cannot fail halfway."""
    require_writable(document)
    records = _records(document, entity)
    rows = [_flattened(record, index) for index, record in enumerate(records)]
    header = sorted({name for row in rows for name in row}, key=lambda name: name.encode("utf-16-be"))
    if not header:
        raise UnreadableInput("There are no records to write. Check the entity's name.")
    if len(header) > MOST_COLUMNS or len(rows) * len(header) > _FREE_CELLS + _CELLS_A_VALUE * sum(map(len, rows)):
        raise InputTooLarge(
            f"The records have {len(header):,} different fields, so nearly all cells would be empty. A table may have "
            f"{MOST_COLUMNS:,} columns, and {_FREE_CELLS:,} cells plus {_CELLS_A_VALUE} for each value. Use to-array."
        )
    return chain([csv_line(header)], (csv_line(map(row.get, header)) for row in rows))


def _cell(value: object) -> str:
    text = storable(right_text(value))
    if _FORMULA.match(text) and not PLAIN_DECIMAL.fullmatch(text):
        text = f"'{text}"
    text = _FORMULA_AFTER_SEMICOLON.sub(";'", text)
    return '"' + text.replace('"', '""') + '"' if _NEEDS_QUOTES.search(text) else text


def _records(document: object, entity: str | None) -> list[object]:
    if isinstance(document, list):
        return document
    records = to_array(document, entity)
    if entity is None and isinstance(document, dict) and len(document) > 1:
        names = ", ".join(map(quoted, list(document)[:20]))
        raise UnreadableInput(f"The comprehension has several entities: {names}. Name one with the option entity.")
    return records


def _flattened(record: object, index: int) -> Record:
    if not isinstance(record, dict):
        raise UnreadableInput(f"The record at index {index} is not an object. Remove it.")
    row: Record = {}
    for name, value in _leaves(record, ""):
        if name in row:
            raise UnreadableInput(f"The record at index {index} gives the column {quoted(name)} twice. Rename one.")
        row[name] = value
    return row


def _leaves(holder: Record, prefix: str) -> Iterator[tuple[str, object]]:
    for name, value in holder.items():
        if isinstance(value, dict) and value:
            yield from _leaves(value, f"{prefix}{name}.")
        else:
            yield prefix + name, value
