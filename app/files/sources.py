"""A file to read, and the rows that come out of it."""

import codecs
import io
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from typing import Any, BinaryIO, Literal, NamedTuple

import msgspec

from app.files.errors import UnreadableInput
from app.files.unpacking import without_gzip_extension
from app.records.incoming import IncomingRecord
from app.records.jsonio import Record
from app.records.limits import MIB
from app.records.problems import Place, Problem, not_an_object, quoted

Format = Literal["json", "ndjson", "csv", "tsv", "xlsx", "xml", "fixed"]

BYTE_ORDER_MARK = "\ufeff"

EXTENSIONS: dict[str, Format] = {
    ".json": "json",
    ".jsonl": "ndjson",
    ".ndjson": "ndjson",
    ".csv": "csv",
    ".tsv": "tsv",
    ".tab": "tsv",
    ".xlsx": "xlsx",
    ".xlsm": "xlsx",
    ".xml": "xml",
}
_MEDIA_TYPES: dict[str, Format] = {
    "application/json": "json",
    "application/x-ndjson": "ndjson",
    "application/ndjson": "ndjson",
    "application/jsonl": "ndjson",
    "application/x-jsonlines": "ndjson",
    "text/csv": "csv",
    "application/csv": "csv",
    "text/tab-separated-values": "tsv",
    "text/tsv": "tsv",
    "application/xml": "xml",
    "text/xml": "xml",
    "application/vnd.openxmlformats-officedocument.spreadsheetml.sheet": "xlsx",
}
# Python lists these among its text encodings, but they are escaping schemes.
_NOT_CHARSETS = {"idna", "punycode", "unicode-escape", "raw-unicode-escape", "undefined"}


@dataclass(frozen=True, slots=True)
class RowLimit:
    """What one row may cost to read. It is looser than a record's limit, since a mapping may use little of a row.

    `structure` bounds the characters of a JSON row that are neither text nor blanks.
    """

    structure: int = 4 * MIB

    @classmethod
    def around(cls, record_bytes: int) -> "RowLimit":
        return cls(max(record_bytes, cls().structure))

    @property
    def characters(self) -> int:
        return 4 * self.structure + MIB

    @property
    def remedy(self) -> str:
        return (
            f"A row may have {self.characters:,} characters, {self.structure:,} of them outside text. "
            "Split it, or raise Limits.RecordBytes."
        )


@dataclass(frozen=True, slots=True)
class Source:
    """`stream` is seekable, and is read from its start. `max_bytes` bounds a workbook's unpacked size,
    and the values of a JSON document that is read whole."""

    stream: BinaryIO
    format: Format
    name: str | None = None
    charset: str = "utf-8"
    delimiter: str | None = None
    sheet: str | None = None
    header_row: int | None = None
    max_bytes: int | None = None
    row_limit: RowLimit = RowLimit()
    row_path: str | None = None
    widths: str | None = None
    edits: Mapping[int, Record | None] | None = None  # A row's position gives its new cells. None leaves it out.


class Row(msgspec.Struct, frozen=True):
    """`position` counts records or data rows from 0. With a `problem`, there is no value.

    `doubts` are a table's warnings about the row, and its errors that count only where their cell is used. Each has
    its column as `field`, unless it is about the whole row.
    """

    position: int
    value: Any
    problem: Problem | None = None
    place: Place | None = None
    doubts: tuple[Problem, ...] = ()
    has_line_end: bool = True
    cells: Record | None = None  # A table's bad row has its cells here, so that a person can mend it.

    @property
    def is_left_out(self) -> bool:
        """A total or a note is no record, and no bad row either."""
        return self.problem is not None and self.problem.severity == "warning"

    def as_record(self, entity: str) -> IncomingRecord:
        """Take the row for a record as it is, with no mapping."""
        if self.doubts and (error := next((doubt for doubt in self.doubts if doubt.severity == "error"), None)):
            return IncomingRecord(self.position, entity, None, error, self.place)
        return IncomingRecord(self.position, entity, self.value, self.problem, self.place)


class Declared(NamedTuple):
    """A table's primary key, and for each foreign key of one column, the table and column that it refers to."""

    key: Sequence[str] = ()
    links: Mapping[str, tuple[str, str]] = {}


@dataclass(frozen=True, slots=True)
class Table:
    """A database's table, which stands wherever a file's `Source` does."""

    name: str
    rows: Callable[[], Iterator[Row]]
    declared: Callable[[], Declared] = Declared
    format: Literal["table"] = "table"


def row_problem(row: Row) -> Problem | None:
    if row.problem or isinstance(row.value, dict):
        return row.problem
    return not_an_object(row.value).problem


def format_of(media_type: str | None, file_name: str | None) -> Format | None:
    # The extension comes first: browsers send .csv as application/vnd.ms-excel, and curl as octet-stream.
    name = without_gzip_extension((file_name or "").strip().lower())
    for extension, found in EXTENSIONS.items():
        if name.endswith(extension):
            return found
    essence = (media_type or "").partition(";")[0].strip().lower()
    return _MEDIA_TYPES.get(f"application/{essence.rpartition('+')[2]}" if "+" in essence else essence)


@contextmanager
def opened_text(source: Source, newline: str | None = "") -> Iterator[io.TextIOWrapper]:
    try:
        with _decoding(source, newline, "strict") as text:
            yield text
    except UnicodeError:
        raise UnreadableInput(
            f"The file is not {source.charset} text, from line {_undecodable_line(source)}. Save it as UTF-8, "
            "or name its encoding with the option charset, such as windows-1252 or utf-16."
        ) from None


@contextmanager
def _decoding(source: Source, newline: str | None, errors: str) -> Iterator[io.TextIOWrapper]:
    source.stream.seek(0)
    try:
        if codecs.lookup(source.charset).name in _NOT_CHARSETS:
            raise LookupError
        "".encode(source.charset)
    except (LookupError, ValueError):
        detail = f"The charset {quoted(source.charset)} is unknown. Use a name such as utf-8, utf-16 or windows-1252."
        raise UnreadableInput(detail) from None
    text = io.TextIOWrapper(source.stream, source.charset, errors, newline)
    try:
        yield text
    finally:
        # The stream is the caller's: a wrapper that is still attached would close it.
        if not source.stream.closed:
            text.detach()


def _undecodable_line(source: Source) -> int:
    # Text is decoded a block at a time, so the error itself does not tell the line.
    try:
        with _decoding(source, "", "replace") as text:
            return next((number for number, line in enumerate(text, 1) if "\ufffd" in line), 1)
    except UnicodeError:
        return 1
