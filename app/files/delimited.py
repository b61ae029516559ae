"""CSV and TSV, streamed."""

import csv
import re
from collections.abc import Collection, Iterable, Iterator
from contextlib import suppress
from functools import partial
from itertools import chain

from app.files.errors import InputTooLarge, UnreadableInput
from app.files.sources import BYTE_ORDER_MARK, Row, RowLimit, Source, opened_text
from app.files.tables import MOST_COLUMNS, SAMPLE_LINES, Line, filled, find_header, matches, table_rows, with_content
from app.records.codes import Code
from app.records.problems import Problem, quoted

_CELL_LIMIT = 16 * 1024 * 1024
_MOST_SAMPLED = 10_000
_SAMPLED_CELLS = 1000
_MOST_DELIMITERS = 1 << 21  # This bounds one row, whether they are quoted or not.
_DELIMITERS = ",;\t|"
_NAMED_DELIMITERS = {"tab": "\t", "\\t": "\t", "comma": ",", "semicolon": ";", "pipe": "|"}
_EXCEL_HINT = re.compile(r'"?sep=([^"\r\n])"?\s*', re.IGNORECASE)
_WRAPPED = re.compile(r'="((?:[^"]|"")*+)"')
_QUOTING = 'Enclose such a cell in quotes and double the quotes inside it, as in "5"" nail".'


def delimited_rows(source: Source, expected: Collection[str]) -> Iterator[Row]:
    # The csv module has only this one limit for the whole process, so it is never lowered.
    csv.field_size_limit(max(csv.field_size_limit(), _CELL_LIMIT))
    with opened_text(source) as stream:
        limit = source.row_limit
        text = iter(partial(stream.readline, limit.characters + 1), "")
        above = min(abs(source.header_row or 0), _MOST_SAMPLED)
        start = _sample(text, 1 + above + 2 * SAMPLE_LINES, limit)
        if hint := _EXCEL_HINT.fullmatch(start[0]):
            start[0] = "\n"
        if source.delimiter:
            delimiter = _given_delimiter(source.delimiter)
        elif hint:
            delimiter = hint[1]
        else:
            candidates = "\t" if source.format == "tsv" else _DELIMITERS
            delimiter = max(candidates, key=lambda mark: _fit(_table_start(start, mark, source, expected), expected))
        is_spaced = _is_spaced(_table_start(start, delimiter, source, expected))
        lines = _lines(chain(start, text), delimiter, limit, is_spaced)
        yield from table_rows(lines, "line", source.header_row, expected, delimiter)


def _sample(text: Iterator[str], most: int, limit: RowLimit) -> list[str]:
    lines, size = [next(text, "").removeprefix(BYTE_ORDER_MARK)], 0
    while len(lines) < most and (size := size + len(lines[-1])) <= limit.characters and (line := next(text, "")):
        lines.append(line)
    return lines


def _given_delimiter(given: str) -> str:
    delimiter = _NAMED_DELIMITERS.get(given.lower(), given)
    if len(delimiter) != 1 or delimiter in '"\r\n\0':
        raise UnreadableInput(f"The option delimiter is {quoted(given)}. Give one character, such as ; or tab.")
    return delimiter


def _table_start(start: list[str], delimiter: str, source: Source, expected: Collection[str]) -> list[Line]:
    """Return the header and the lines after it, as far as they were sampled."""
    sample, header_row = list[Line](), source.header_row
    with suppress(UnreadableInput):  # The sample may end inside a quoted cell, or have the wrong delimiter.
        for line in with_content(_lines(_narrowed(start, delimiter), delimiter, source.row_limit)):
            if line.number >= (header_row or 0):
                sample.append(line)
    return sample if header_row or not sample else sample[find_header(sample[:SAMPLE_LINES], expected) :]


def _narrowed(lines: list[str], delimiter: str) -> Iterator[str]:
    """A table that is too wide must still show its delimiter, or it would be refused for something else."""
    for line in lines:
        is_wide = line.count(delimiter) >= MOST_COLUMNS
        yield (delimiter.join(line.replace('"', "").split(delimiter, _SAMPLED_CELLS)[:-1]) + "\n" if is_wide else line)


def _is_spaced(table: list[Line]) -> bool:
    """In a file that was typed as `a, b, c`, the spaces belong to the delimiter."""
    header = table[0].cells[1:] if table else ()
    seconds = [line.cells[1] for line in table[1:] if len(line.cells) > 1 and line.cells[1]]
    return bool(header and seconds) and all(cell.startswith(" ") for cell in chain(header, seconds))


def _fit(table: list[Line], expected: Collection[str]) -> tuple[float, ...]:
    """Score how well a delimiter makes a table of the lines. Greater is better."""
    if not table:
        return (0, False)
    header, *body = table
    share = sum(1 < len(line.cells) <= len(header.cells) for line in body) / len(body) if body else 1
    if filled(header) < 2:
        return (matches(header, expected), False, 0)
    return (matches(header, expected), True, share >= 0.5, -header.number, share, filled(header))


def _lines(text: Iterable[str], delimiter: str, limit: RowLimit, is_spaced: bool = False) -> Iterator[Line]:
    raw: list[str] = []

    def noted() -> Iterator[str]:
        """The reader builds a whole row before it gives any of it, so the row is measured on its way in."""
        size = delimiters = 0
        for line in text:
            if not raw:
                size = delimiters = 0
            size += len(line)
            delimiters += line.count(delimiter)
            if size > limit.characters or delimiters > _MOST_DELIMITERS:
                raise InputTooLarge(
                    f"The row in line {number} has more than {limit.characters:,} characters or "
                    f"{_MOST_DELIMITERS:,} delimiters. Shorten it, or close its quote."
                )
            raw.append(line)
            yield line

    reader = csv.reader(noted(), delimiter=delimiter, skipinitialspace=is_spaced, strict=True)
    while True:
        number = reader.line_num + 1
        raw.clear()
        try:
            cells = next(reader)
        except StopIteration:
            return
        except csv.Error as error:
            problem = _quoting_problem(str(error), number, reader.line_num)
            yield Line(number, (), problem, misquoted=next(csv.reader(raw, delimiter=delimiter))[:MOST_COLUMNS])
        else:
            if len(cells) > MOST_COLUMNS:
                raise InputTooLarge(f"Line {number} has {len(cells):,} columns; the limit is {MOST_COLUMNS:,}.")
            written = "".join(raw)
            respelled = _respelled(cells, written, is_spaced) if is_spaced or '"' in written else None
            if '="' in written:
                cells, respelled = _unwrapped(cells, respelled or {})
            yield Line(number, cells, None, respelled, written.endswith(("\n", "\r")))


def _unwrapped(cells: list[str], respelled: dict[int, str]) -> tuple[list[str], dict[int, str]]:
    """Exports write ="00417", so that a spreadsheet keeps the cell as text."""
    texts = {at: found[1].replace('""', '"') for at, cell in enumerate(cells) if (found := _WRAPPED.fullmatch(cell))}
    others = {at: text for at, text in respelled.items() if at not in texts}
    return [texts.get(at, cell) for at, cell in enumerate(cells)], others


def _quoting_problem(error: str, first: int, last: int) -> Problem:
    if "field limit" in error:
        raise UnreadableInput(
            f"A cell in line {first} has more than {_CELL_LIMIT:,} characters. Shorten it, or close its quote."
        )
    # Across lines, there is no telling where the next row starts.
    if last > first or "end of data" in error:
        raise UnreadableInput(f"A quote in line {first} opens a cell and does not close it. {_QUOTING}")
    return Problem(Code.BAD_QUOTING, f"Line {first} has text after the closing quote of a cell. {_QUOTING}")


def _respelled(cells: list[str], written: str, is_spaced: bool) -> dict[int, str]:
    """Return meadow-integration's text of each cell that it reads differently, since GUIDs were made from that."""
    changed = {}
    at = 0
    for index, cell in enumerate(cells):
        start = at
        while is_spaced and written.startswith(" ", at):
            at += 1
        js, quotes = written[start:at], cell.count('"')
        if written.startswith('"', at):
            js += cell.replace('"', "&quot;").replace("\r", "").replace("\n", "")
            at += quotes + 2
        else:
            # After an odd quote meadow-integration ran on into other rows, which gave no usable GUID.
            js += cell if quotes % 2 else cell.replace('"', "")
        at += len(cell) + 1
        if cell and js != cell:
            changed[index] = js
    return changed
