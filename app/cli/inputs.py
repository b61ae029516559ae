"""The files named on a command line, as incoming records."""

from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, field
from pathlib import Path

from msgspec.structs import replace

from app import mapping
from app.cli.display import CommandError
from app.files.json_files import started
from app.files.sources import opened_text
from app.ingest.file_records import FileRecords
from app.records.fields import plain_name
from app.records.incoming import IncomingRecord
from app.records.options import AdapterOptions
from app.settings import Settings, read_json_file


def compile_mappings(
    settings: Settings,
    files: Sequence[Path],
    entity: str | None,
    guid_name: str | None,
    guid_template: str | None,
    columns: Sequence[str],
) -> list[mapping.Mapping]:
    """Empty where nothing at all is asked for but an entity."""
    if any("=" not in column for column in columns):
        raise CommandError("--column takes FIELD=TEMPLATE, such as Name={~D:Record.name~}.")
    fields = {name.strip(): template for name, _, template in (column.partition("=") for column in columns)}
    user = {"Entity": entity, "GUIDName": guid_name, "GUIDTemplate": guid_template, "Mappings": fields or None}
    if not files:
        return [settings.compile_mapping({}, user)] if guid_name or guid_template or fields else []
    compiled = []
    for file in files:
        explicit = (
            settings.mappings[str(file)]
            if str(file) in settings.mappings and not file.exists()
            else read_json_file(file)
        )
        try:
            compiled.append(settings.compile_mapping(explicit, user))
        except mapping.BadMapping as bad:
            raise CommandError(f"{file}: {bad}") from None
    return compiled


@dataclass
class Inputs:
    settings: Settings
    mappings: Sequence[mapping.Mapping]
    entity: str | None
    options_for: Callable[[str], AdapterOptions]
    charset: str
    delimiter: str | None
    sheet: str | None
    header_row: int | None
    warnings: list[mapping.MappingWarning] = field(default_factory=list)

    @contextmanager
    def opened(self, path: Path) -> Iterator[mapping.Source]:
        kind = mapping.format_of(None, path.name)
        if kind is None:
            raise CommandError(f"{path}: the name must end in .csv, .tsv, .xlsx, .json, .jsonl or .ndjson.")
        try:
            with path.open("rb") as stream:
                yield mapping.Source(
                    stream,
                    kind,
                    path.name,
                    self.charset,
                    self.delimiter,
                    self.sheet,
                    self.header_row,
                    row_limit=mapping.RowLimit.around(self.settings.limits.record_bytes),
                )
        except OSError as error:
            raise CommandError(f"{path}: {error.strerror}.") from None
        except mapping.UnreadableInput as error:
            raise CommandError(f"{path}: {error}") from None

    def transform(self, path: Path) -> mapping.Transform:
        mappings = self.mappings or [self.settings.compile_mapping({})]
        return mapping.Transform(mappings, file_name=path.name, entity=self.entity, options_for=self.options_for)

    def incoming(self, paths: Sequence[Path], key_fields: Sequence[str]) -> Iterator[IncomingRecord]:
        """`key_fields` are those of `entity`."""
        for path in paths:
            with self.opened(path) as source:
                for one in self._incoming(path, source, key_fields):
                    yield replace(one, place=f"{path.name}, {one.place or f'record {one.position + 1}'}")

    def _incoming(self, path: Path, source: mapping.Source, key_fields: Sequence[str]) -> Iterator[IncomingRecord]:
        if source.format == "json" and self._is_comprehension(source):
            yield from mapping.read_comprehension(source)
            return
        are_records = self.entity and not self.mappings and self._has_keys(source, key_fields)
        mappings = [] if are_records else self.mappings or [self.settings.compile_mapping({})]
        yield from (records := FileRecords(source, self.entity, mappings, self.options_for, str(path)))
        self.warnings += records.warnings

    def _is_comprehension(self, source: mapping.Source) -> bool:
        with opened_text(source) as text:
            scanner = started(text, None)
            return scanner.peek() == "{" and mapping.is_comprehension(scanner.outline())

    def _has_keys(self, source: mapping.Source, key_fields: Sequence[str]) -> bool:
        """Rows that name their keys are records already, as they are for the API."""
        key_name = f"GUID{self.entity}"
        first = next((row.value for row in mapping.read_rows(source, [key_name]) if isinstance(row.value, dict)), {})
        return bool(key_fields) or any(plain_name(name).removeprefix("_") == plain_name(key_name) for name in first)
