"""The one way from a file to its rows."""

from collections.abc import Collection, Iterator

from app.files.delimited import delimited_rows
from app.files.json_files import json_rows, ndjson_rows
from app.files.sources import Row, Source
from app.files.workbooks import workbook_rows


def read_rows(source: Source, expected_columns: Collection[str] = ()) -> Iterator[Row]:
    """Rows are read lazily, so `UnreadableInput` can follow some. `expected_columns` help to find a table's header."""
    match source.format:
        case "json":
            return json_rows(source)
        case "ndjson":
            return ndjson_rows(source)
        case "csv" | "tsv":
            return delimited_rows(source, expected_columns)
        case "xlsx":
            return workbook_rows(source, expected_columns)
