"""Files and mapping files to records. Nothing here uses the network or a database."""

from app.files.errors import InputTooLarge, UnreadableInput
from app.files.json_files import read_document
from app.files.reading import read_rows
from app.files.sources import Format, Row, RowLimit, Source, format_of
from app.mapping.cascade import Hook, Mapping, compile_mapping
from app.mapping.comprehensions import (
    comprehension_offers,
    comprehension_records,
    is_comprehension,
    merge_comprehensions,
    read_comprehension,
    to_array,
    write_comprehension,
)
from app.mapping.csv_export import csv_line, to_csv
from app.mapping.errors import BadMapping
from app.mapping.reports import BadRow, MappingWarning
from app.mapping.statistics import check_rows
from app.mapping.transform import Transform

__all__ = [
    "BadMapping",
    "BadRow",
    "Format",
    "Hook",
    "InputTooLarge",
    "Mapping",
    "MappingWarning",
    "Row",
    "RowLimit",
    "Source",
    "Transform",
    "UnreadableInput",
    "check_rows",
    "compile_mapping",
    "comprehension_offers",
    "comprehension_records",
    "csv_line",
    "format_of",
    "is_comprehension",
    "merge_comprehensions",
    "read_comprehension",
    "read_document",
    "read_rows",
    "to_array",
    "to_csv",
    "write_comprehension",
]
