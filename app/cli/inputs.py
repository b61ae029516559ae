"""The files named on a command line, as incoming records."""

import shutil
import sys
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, field
from pathlib import Path
from tempfile import TemporaryFile
from typing import BinaryIO, NamedTuple

from msgspec.structs import replace

from app.cli.display import CommandError
from app.files.errors import UnreadableInput
from app.files.json_files import started
from app.files.reading import read_rows
from app.files.sources import Format, RowLimit, Source, format_of, opened_text
from app.ingest.files.file_records import FileRecords
from app.mapping.cascade import Mapping
from app.mapping.errors import BadMapping
from app.mapping.original.comprehensions import is_comprehension, read_comprehension
from app.mapping.reports import MappingWarning
from app.records.fields import plain_name
from app.records.incoming import IncomingRecord
from app.records.options import AdapterOptions
from app.records.problems import storable
from app.settings import Settings
from app.settings.loading import read_json_file

STANDARD_INPUT = Path("-")


class InputFile(NamedTuple):
    path: Path
    mappings: Sequence[Mapping]


def split_argument(argument: Path) -> tuple[Path, list[Path]]:
    """An argument is FILE, FILE=MAPPING or FILE=FIRST=SECOND. An existing file's name is never split."""
    if argument.exists():
        return argument, []
    text = str(argument)
    ends = [at for at, character in enumerate(text) if character == "="]
    # A folder's name may hold the sign too, as in day=2024-03-01/orders.csv.
    end = next((at for at in reversed(ends) if Path(text[:at]).is_file()), ends[0] if ends else len(text))
    return Path(text[:end]), [Path(name) for name in text[end:].split("=")[1:]]


def compile_mappings(
    settings: Settings,
    files: Sequence[Path],
    entity: str | None,
    guid_name: str | None,
    guid_template: str | None,
    columns: Sequence[str],
) -> list[Mapping]:
    """The list is empty if the flags ask for nothing but an entity."""
    if any("=" not in column for column in columns):
        raise CommandError("--column takes FIELD=TEMPLATE, such as Name={~D:Record.name~}.")
    fields = {name.strip(): template for name, _, template in (column.partition("=") for column in columns)}
    user = {"Entity": entity, "GUIDName": guid_name, "GUIDTemplate": guid_template, "Mappings": fields or None}
    if not files:
        return [settings.compile_mapping({}, user)] if guid_name or guid_template or fields else []
    compiled = []
    for file in files:
        is_configured = str(file) in settings.mappings and not file.exists()
        explicit = settings.mappings[str(file)] if is_configured else read_json_file(file)
        try:
            compiled.append(settings.compile_mapping(explicit, user))
        except BadMapping as bad:
            raise CommandError(f"{file}: {bad}") from None
    return compiled


@dataclass
class Inputs:
    settings: Settings
    entity: str | None
    options_for: Callable[[str], AdapterOptions]
    charset: str
    delimiter: str | None
    sheet: str | None
    header_row: int | None
    format: Format | None = None
    warnings: list[MappingWarning] = field(default_factory=list)
    rows: dict[Path, int] = field(default_factory=dict)
    ignored: int | None = None
    _has_rows_of_entity: bool = False

    @contextmanager
    def opened(self, path: Path) -> Iterator[Source]:
        kind = self.format or ("ndjson" if path == STANDARD_INPUT else format_of(None, path.name))
        if kind is None:
            raise CommandError(f"{path}: the name must end in .csv, .tsv, .xlsx, .json, .jsonl or .ndjson.")
        try:
            with _copy_of_standard_input() if path == STANDARD_INPUT else path.open("rb") as stream:
                yield Source(
                    stream,
                    kind,
                    None if path == STANDARD_INPUT else path.name,
                    self.charset,
                    self.delimiter,
                    self.sheet,
                    self.header_row,
                    row_limit=RowLimit.around(self.settings.limits.record_bytes),
                )
        except OSError as error:
            raise CommandError(f"{path}: {error.strerror}.") from None
        except UnreadableInput as error:
            raise CommandError(f"{path}: {error}") from None

    def incoming(self, files: Sequence[InputFile], key_fields: Sequence[str]) -> Iterator[IncomingRecord]:
        """`key_fields` are the KeyFields of the entity that --entity names."""
        for file in files:
            self.rows.setdefault(file.path, 0)
            with self.opened(file.path) as source:
                for record in self._incoming(file, source, key_fields):
                    yield replace(record, place=record.place_in(storable(source.name or "standard input")))
        if self.entity and not self._has_rows_of_entity:
            raise CommandError(
                "A comprehension names its own entities, so -e (--entity) does not apply, and nothing was pushed. "
                f"For what -e means in meadow-integration, write --entity-prefix {self.entity}."
            )

    def _incoming(self, file: InputFile, source: Source, key_fields: Sequence[str]) -> Iterator[IncomingRecord]:
        is_selective = any(mapping.is_selective for mapping in file.mappings)
        if source.format == "json" and not is_selective and _is_comprehension(source):
            for record in read_comprehension(source):
                self.rows[file.path] += 1
                yield record
            return
        self._has_rows_of_entity = True
        are_records = self.entity and not file.mappings and self._has_keys(source, key_fields)
        if not (are_records or file.mappings or source.name or self.entity):
            raise CommandError("Standard input has no name to tell its entity. Give --entity or --mapping.")
        mappings = [] if are_records else file.mappings or [self.settings.compile_mapping({})]
        yield from (records := FileRecords(source, self.entity, mappings, self.options_for, str(file.path)))
        self.warnings += records.warnings
        self.rows[file.path] += records.rows
        if records.ignored is not None:
            self.ignored = (self.ignored or 0) + records.ignored

    def _has_keys(self, source: Source, key_fields: Sequence[str]) -> bool:
        """Rows that name their keys are records already, as they are for the API."""
        key_name = f"GUID{self.entity}"
        first = next((row.value for row in read_rows(source, [key_name]) if isinstance(row.value, dict)), {})
        return bool(key_fields) or any(plain_name(name).removeprefix("_") == plain_name(key_name) for name in first)


def _is_comprehension(source: Source) -> bool:
    with opened_text(source) as text:
        scanner = started(text, None)
        return scanner.peek() == "{" and is_comprehension(scanner.outline())


@contextmanager
def _copy_of_standard_input() -> Iterator[BinaryIO]:
    """Readers look at a file more than once, which a pipe does not allow."""
    with TemporaryFile() as copy:
        shutil.copyfileobj(sys.stdin.buffer, copy)
        yield copy
