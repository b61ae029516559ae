"""From lines of cells to rows with names: finding the header, and holding each row to it."""

from collections import Counter
from collections.abc import Collection, Iterable, Iterator, Mapping, Sequence
from dataclasses import replace
from itertools import chain, islice, pairwise, zip_longest
from typing import Any, NamedTuple

from app.files.errors import UnreadableInput
from app.files.row_doubts import FirstColumn, joined_rows, leading_blanks, row_doubts
from app.files.sources import Row
from app.records.codes import Code
from app.records.fields import plain_name
from app.records.problems import Place, Problem, quoted

SAMPLE_LINES = 50
MOST_COLUMNS = 16_384
_MOST_TITLE_LINES = 10  # This applies where no expected column confirms the header.


class Line(NamedTuple):
    """`respelled` has, by index, the cells that meadow-integration's CSV reader would have changed, and `doubts` those
    that are doubtful. `merged` has those that are part of a cell further up, with that cell's line and value.
    `misquoted` has the cells of a line whose quotes are wrong, as well as they can be told apart.
    """

    number: int
    cells: Sequence[Any]
    problem: Problem | None = None
    respelled: Mapping[int, str] | None = None
    has_line_end: bool = True
    doubts: Mapping[int, Problem] | None = None
    merged: Mapping[int, tuple[int, Any]] | None = None
    misquoted: Sequence[str] = ()


class TableRow(dict[str, Any]):
    """A row's cells by column. A short row lacks some of `columns`."""

    __slots__ = ("columns", "respelled")
    columns: tuple[str, ...]
    respelled: Mapping[str, str]


def _is_blank_cell(cell: object) -> bool:
    return isinstance(cell, str) and not cell.strip()


def filled(line: Line) -> int:
    return sum(not _is_blank_cell(cell) for cell in line.cells)


def has_content(cells: Sequence[Any]) -> bool:
    """Counting first spares a call for each cell of a wide, empty line."""
    return (not cells or cells[0] != "" or cells.count("") < len(cells)) and not all(map(_is_blank_cell, cells))


def with_content(lines: Iterable[Line]) -> Iterator[Line]:
    return (line for line in lines if line.problem or has_content(line.cells))


def matches(line: Line, expected: Collection[str]) -> int:
    return len({plain_name(str(cell)) for cell in line.cells} & set(map(plain_name, expected)))


def find_header(sample: Sequence[Line], expected: Collection[str]) -> int:
    """Return the header's index in the sample. Only narrower lines are passed over as titles."""
    widths = [filled(line) for line in sample]
    possible = [index for index, width in enumerate(widths) if width > max(widths[:index], default=-1)]
    scores = {index: matches(sample[index], expected) for index in possible}
    if any(scores.values()):
        return max(possible, key=lambda index: (scores[index], widths[index] > 1))
    for index, wider in pairwise(possible):
        stands_apart = sample[index + 1].number > sample[index].number + 1
        below = [width > widths[index] for width in widths[wider:]]
        is_title = (widths[index] <= 1 or stands_apart) and sum(below) >= max(2, len(below) / 2)
        if not is_title or wider > _MOST_TITLE_LINES:
            return index
    return possible[-1]


def table_rows(
    lines: Iterable[Line], unit: str, header_row: int | None, expected: Collection[str], delimiter: str = ""
) -> Iterator[Row]:
    """`unit` is what the file's lines are called in messages. Only a text file has a `delimiter`."""
    header, body = _split(with_content(lines), unit, header_row, expected)
    if header is None:
        return
    names = _names(header, unit)
    columns = tuple(name for name in names if name)
    unnamed = [index for index, name in enumerate(names) if not name]
    keys = [name or f"Column {index + 1}" for index, name in enumerate(names)]
    _refuse_repeats(keys, header, unit)
    named_width = max(index for index, name in enumerate(names, 1) if name)
    least_width = 0  # This is the width of the narrowest row so far.
    first_column = FirstColumn()
    is_header_spaced = len(names) > 1 and all(str(cell).startswith(" ") for cell in header.cells[1:])
    for position, line in enumerate(body):
        place, cells = Place(unit, line.number), _with_merged(line, header) if line.merged else line.cells
        problem = line.problem or _misfit(line, names, header, unit)
        odd = None if problem else first_column.odd_row(cells, named_width)
        if odd and not odd.code.is_doubt:
            problem = odd
        elif not problem:
            usual_width = min(least_width or named_width, len(names))
            if not line.has_line_end and len(cells) < usual_width >= named_width:
                problem = _cut_short(line, usual_width)
            least_width = min(least_width or len(cells), len(cells))
        if problem:
            cells = cells or line.misquoted
            more = (f"Column {number}" for number in range(len(keys) + 1, len(cells) + 1))
            unread = TableRow(zip_longest((*keys, *more), cells, fillvalue=""))
            unread.columns, unread.respelled = columns, {}
            yield Row(position, None, problem, place, cells=unread)
            continue
        doubts = [*([odd] if odd else ()), *row_doubts(cells, keys, named_width)]
        doubts += (replace(doubt, field=keys[at]) for at, doubt in (line.doubts or {}).items() if at < len(keys))
        doubts += leading_blanks(cells, keys) if is_header_spaced else ()
        doubts += joined_rows(cells, delimiter) if delimiter and "\n" in "".join(cells) else ()
        row = TableRow(zip(keys, cells, strict=False))
        for index in unnamed:
            if _is_blank_cell(row.get(keys[index])):
                del row[keys[index]]
        row.columns = columns
        row.respelled = {keys[at]: text for at, text in (line.respelled or {}).items() if at < len(keys)}
        yield Row(position, row, None, place, tuple(doubts), line.has_line_end)


def _with_merged(line: Line, header: Line) -> list[Any]:
    """A cell of the header that reaches down is no value."""
    below = {at: value for at, (top, value) in (line.merged or {}).items() if top > header.number}
    return [below.get(at, cell) for at, cell in enumerate(line.cells)]


def _cut_short(line: Line, width: int) -> Problem:
    detail = f"The file ends in line {line.number}, after {len(line.cells)} of {width} cells and with no line end"
    return Problem(Code.CUT_SHORT, f"{detail}, so it seems cut off. Send all of it. If it is whole, end that line.")


def _split(
    lines: Iterator[Line], unit: str, header_row: int | None, expected: Collection[str]
) -> tuple[Line | None, Iterator[Line]]:
    if header_row is not None:
        header = next((line for line in lines if line.number >= header_row), None)
        if header is None or header.number != header_row:
            raise UnreadableInput(f"The option header_row names an empty {unit}, or none. The first {unit} is 1.")
        return header, lines
    if not (sample := list(islice(lines, SAMPLE_LINES))):
        return None, lines
    index = find_header(sample, expected)
    # A line that could not be read may be the header or a record, so it is not passed over.
    index = next((at for at in range(index) if sample[at].problem), index)
    return sample[index], chain(sample[index + 1 :], lines)


def _names(header: Line, unit: str) -> list[str]:
    if header.problem:
        raise UnreadableInput(f"{header.problem.detail} If the header is further down, give the option header_row.")
    names = [str(cell).strip() for cell in header.cells]
    if any("\0" in name for name in names):
        raise UnreadableInput(
            f"The header in {unit} {header.number} holds NUL characters, so this is not a text table in the "
            "expected encoding. Name the encoding with the option charset, such as utf-16-le."
        )
    return names


def _refuse_repeats(names: list[str], header: Line, unit: str) -> None:
    name, count = Counter(names).most_common(1)[0]
    if count > 1:
        raise UnreadableInput(
            f"The header in {unit} {header.number} has the column {quoted(name)} {count} times. Give each column "
            "its own name, or give the option header_row if this is not the header."
        )


def _misfit(line: Line, names: list[str], header: Line, unit: str) -> Problem | None:
    cells = line.cells
    if len(cells) > len(names) and has_content(cells[len(names) :]):
        return Problem(
            Code.SURPLUS_CELLS,
            f"{unit.capitalize()} {line.number} has values beyond the {len(names)} columns of the header in {unit} "
            f"{header.number}. Quote any cell that holds the delimiter, name every column, or give the option "
            "delimiter or header_row.",
        )
    starts_alike = len(names) > 1 and str(cells[0]).lower() == str(header.cells[0]).lower()
    if starts_alike and str(cells).lower() == str(header.cells).lower():
        return Problem(Code.REPEATED_HEADER, f"{unit.capitalize()} {line.number} repeats the header. Remove it.")
    return None
