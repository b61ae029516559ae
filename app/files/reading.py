"""The one way from a file to its rows."""

from collections.abc import Collection, Iterator

from app.files.delimited import delimited_rows
from app.files.edits import edited
from app.files.fixed_width import fixed_width_rows
from app.files.json_files import json_rows, ndjson_rows
from app.files.sources import Row, Source, Table
from app.files.workbooks.sheets import workbook_rows
from app.files.xml_files import xml_rows


def read_rows(source: Source | Table, expected_columns: Collection[str] = ()) -> Iterator[Row]:
    """Rows are read lazily, so `UnreadableInput` can follow some. `expected_columns` help to find a table's header."""
    if isinstance(source, Table):
        return source.rows()
    rows = _file_rows(source, expected_columns)
    return edited(rows, source.edits) if source.edits else rows


def _file_rows(source: Source, expected_columns: Collection[str]) -> Iterator[Row]:
    match source.format:
        case "json":
            return json_rows(source)
        case "ndjson":
            return ndjson_rows(source)
        case "csv" | "tsv":
            return delimited_rows(source, expected_columns)
        case "xlsx":
            return workbook_rows(source, expected_columns)
        case "xml":
            return xml_rows(source, expected_columns)
        case "fixed":
            return fixed_width_rows(source, expected_columns)
