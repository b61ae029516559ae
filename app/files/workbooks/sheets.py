"""The table in an xlsx workbook."""

import datetime as dt
import math
from collections.abc import Collection, Iterable, Iterator
from contextlib import contextmanager
from decimal import Decimal
from itertools import islice
from zipfile import ZipFile

from python_calamine import CalamineWorkbook, SheetTypeEnum, SheetVisibleEnum

from app.files.errors import UnreadableInput
from app.files.row_doubts import is_error
from app.files.sources import Row, Source
from app.files.tables import SAMPLE_LINES, Line, filled, find_header, has_content, matches, table_rows, with_content
from app.files.workbooks.survey import WorkbookSurvey
from app.records.codes import Code
from app.records.fields import plain_name
from app.records.problems import Problem, quoted

_DEFAULT_MAX_BYTES = 1024**3
_OLD_SIGNATURE = bytes.fromhex("d0cf11e0")


def workbook_rows(source: Source, expected: Collection[str]) -> Iterator[Row]:
    with _opened(source) as (book, survey):
        sheets = {name: _sheet_lines(book, survey, name) for name in _candidates(book, source.sheet)}
    yield from table_rows(_the_table(sheets, expected), "row", source.header_row, expected)


def sheet_names(source: Source) -> list[str]:
    with _opened(source) as (book, _):
        return _candidates(book, None)


@contextmanager
def _opened(source: Source) -> Iterator[tuple[CalamineWorkbook, WorkbookSurvey]]:
    try:
        source.stream.seek(0)
        if source.stream.read(len(_OLD_SIGNATURE)) == _OLD_SIGNATURE:
            raise UnreadableInput(
                "The file is an .xls workbook, or has a password. Save it as .xlsx without one, or as CSV."
            )
        survey = WorkbookSurvey(ZipFile(source.stream), source.max_bytes or _DEFAULT_MAX_BYTES)
        source.stream.seek(0)
        with CalamineWorkbook.from_filelike(source.stream) as book:
            yield book, survey
    except (UnreadableInput, KeyboardInterrupt, SystemExit):
        raise
    except BaseException as error:  # A panic in calamine is not an Exception, and has no importable class.
        raise UnreadableInput(
            "The file is not an xlsx workbook, or it is damaged. Save it again as .xlsx, or as CSV."
        ) from error


def _candidates(book: CalamineWorkbook, wanted: str | None) -> list[str]:
    sheets = [sheet for sheet in book.sheets_metadata if sheet.typ == SheetTypeEnum.WorkSheet]
    names = [sheet.name for sheet in sheets]
    if not wanted:
        return [sheet.name for sheet in sheets if sheet.visible == SheetVisibleEnum.Visible]
    if found := [name for name in names if plain_name(name) == plain_name(wanted)]:
        return found[:1]
    raise UnreadableInput(f"The workbook has no sheet {quoted(wanted)}. Set the option sheet to {_listed(names)}.")


def _the_table(sheets: dict[str, list[Line]], expected: Collection[str]) -> list[Line]:
    fits = {name: _fit(lines[:SAMPLE_LINES], expected) for name, lines in sheets.items() if lines}
    best = [name for name, fit in fits.items() if fit == max(fits.values())]
    if len(best) > 1:
        raise UnreadableInput(f"The workbook has several tables. Set the option sheet to {_listed(best)}.")
    return sheets[best[0]] if best else []


def _fit(sample: list[Line], expected: Collection[str]) -> tuple[int, bool]:
    header, *body = sample[find_header(sample, expected) :]
    return matches(header, expected), filled(header) > 1 and bool(body)


def _listed(names: list[str]) -> str:
    return " or ".join(map(quoted, islice(names, 20)))


def _sheet_lines(book: CalamineWorkbook, survey: WorkbookSurvey, name: str) -> list[Line]:
    findings = survey.sheet(name)
    rows = book.get_sheet_by_name(name).to_python(skip_empty_area=False)
    with_errors = {number for number, _ in findings.errors}
    lines = {
        number: Line(number, list(map(_value, cells)), doubts=findings.doubts.get(number))
        for number, cells in enumerate(rows, 1)
        if number in with_errors or has_content(cells)
    }
    for number, cell in findings.uncalculated.items():
        detail = f"Cell {cell} has a formula without a result. Open the workbook in a spreadsheet and save it again."
        lines[number] = Line(number, (), Problem(Code.FORMULA_WITHOUT_RESULT, detail))
    for (number, column), error in findings.errors.items():
        # calamine reads an error as empty, which would clear the field. A saved CSV has the error's text too.
        if number in lines and isinstance(cells := lines[number].cells, list) and column <= len(cells):
            cells[column - 1] = error if is_error(error) else "#N/A"
    _note_merged(lines, findings.merged, len(rows))
    return list(with_content(lines[number] for number in sorted(lines)))


def _note_merged(lines: dict[int, Line], merged: Iterable[tuple[int, int, int]], height: int) -> None:
    """A line that has nothing of its own is only the lower part of the one above."""
    below: dict[int, dict[int, tuple[int, object]]] = {}
    for top, column, last in merged:
        if top in lines and column <= len(lines[top].cells):
            for number in filter(lines.__contains__, range(top + 1, min(last, height) + 1)):
                below.setdefault(number, {})[column - 1] = (top, lines[top].cells[column - 1])
    for number, cells in below.items():
        doubts = {at: doubt for at, (top, _) in cells.items() if (doubt := (lines[top].doubts or {}).get(at))}
        lines[number] = lines[number]._replace(merged=cells, doubts={**doubts, **(lines[number].doubts or {})})


def _value(cell: object) -> object:
    if isinstance(cell, float):
        if not math.isfinite(cell):
            return "#NUM!"
        # Spreadsheets show 15 digits; the rest is the noise of binary fractions.
        return int(cell) if cell.is_integer() and abs(cell) <= 2**53 else Decimal(f"{cell:.15g}")
    if isinstance(cell, dt.date | dt.time):
        return cell.isoformat()
    return duration_text(cell) if isinstance(cell, dt.timedelta) else cell


def duration_text(duration: dt.timedelta) -> str:
    minutes, seconds = divmod(round(abs(duration.total_seconds())), 60)
    return f"{'-' if duration.days < 0 else ''}{minutes // 60:02}:{minutes % 60:02}:{seconds:02}"
