"""Changes that a person has made to some of a file's rows, without saving the file again."""

from collections.abc import Iterable, Iterator, Mapping

from msgspec.structs import replace

from app.files.row_doubts import row_doubts
from app.files.sources import Row
from app.files.tables import TableRow
from app.records.jsonio import Record


def edited(rows: Iterable[Row], edits: Mapping[int, Record | None]) -> Iterator[Row]:
    for row in rows:
        if row.position not in edits:
            yield row
        elif (cells := edits[row.position]) is not None:
            yield _with_cells(row, cells)


def _with_cells(row: Row, cells: Record) -> Row:
    """The person has seen the whole row, so only the doubts about cells that they left alone remain."""
    if not isinstance(old := row.cells or row.value, TableRow):
        return replace(row, value=old | cells) if isinstance(old, dict) else row
    new = TableRow((name, cell) for name, cell in (old | cells).items() if name in old.columns or cell != "")
    new.columns, new.respelled = old.columns, {name: it for name, it in old.respelled.items() if name not in cells}
    if row.problem and len(new) > len(old.columns):
        return replace(row, cells=new)
    doubts = row_doubts(list(new.values()), list(new), len(new)) if row.problem else row.doubts
    left = tuple(doubt for doubt in doubts if doubt.field and (row.problem or doubt.field not in cells))
    return Row(row.position, new, None, row.place, left)
