"""The sources named on a command line, as incoming records."""

from collections.abc import Callable, Generator, Iterator, Sequence
from contextlib import ExitStack
from dataclasses import dataclass, field
from functools import partial
from pathlib import Path
from typing import NamedTuple, TypeGuard

from msgspec.structs import replace

from app.cli.display import CommandError
from app.cli.flags import FileFlags, MappingFlags
from app.files.json_files import started
from app.files.reading import read_rows
from app.files.sources import Format, RowLimit, Source, Table, format_of, opened_text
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
from app.settings.loading import read_mapping_file
from app.sources.containers import Part, Reading, is_container, is_url
from app.sources.databases import Database
from app.sources.pairing import Overlaps, Pairing, check_entities_whole

_MOST_BODIES_UNPACKED = 16


class Given(NamedTuple):
    """An argument of `push`, with the mappings that are named for it. They are none if `From` is to choose."""

    location: Path | Database
    mappings: Sequence[Mapping]


def split_argument(text: str) -> tuple[Path | Database, list[Path]]:
    """An argument is FILE, FILE=MAPPING or FILE=FIRST=SECOND. A URL, or an existing file's name, is never split."""
    if Path(text).exists():
        return Path(text), []
    if is_url(text):
        return Database(text), []
    ends = [at for at, character in enumerate(text) if character == "="]
    # A folder's name may hold the sign too, as in day=2024-03-01/orders.csv.
    end = next((at for at in reversed(ends) if Path(text[:at]).is_file()), ends[0] if ends else len(text))
    return Path(text[:end]), [Path(name) for name in text[end:].split("=")[1:]]


def compile_mappings(
    settings: Settings, files: Sequence[Path], entity: str | None, overrides: MappingFlags
) -> list[Mapping]:
    """The list is empty if the flags ask for nothing but an entity."""
    if any("=" not in column for column in overrides.column or ()):
        raise CommandError("--column takes FIELD=TEMPLATE, such as Name={~D:Record.name~}.")
    fields = {name.strip(): template for name, template in (column.split("=", 1) for column in overrides.column or ())}
    rules = {"GUIDName": overrides.guid_name, "GUIDTemplate": overrides.guid_template, "Mappings": fields or None}
    user = {"Entity": entity, **rules}
    if not files:
        return [settings.compile_mapping({}, user)] if any(rules.values()) else []
    compiled = []
    for file in files:
        is_configured = str(file) in settings.mappings and not file.exists()
        explicit = settings.mappings[str(file)] if is_configured else read_mapping_file(file)
        try:
            compiled.append(settings.compile_mapping(explicit, user))
        except BadMapping as bad:
            raise CommandError(f"{file}: {bad}") from None
    return compiled


def reading_with(settings: Settings, options: FileFlags, file_format: Format | None = None) -> Reading:
    row_limit = RowLimit.around(settings.limits.record_bytes)
    most_bytes = _MOST_BODIES_UNPACKED * settings.limits.body_bytes
    return Reading(partial(Source, row_limit=row_limit, **vars(options)), most_bytes, file_format, bool(options.widths))


class PartRead(NamedTuple):
    """`entities` are those of its mappings, and `is_chosen` tells that `From` chose those."""

    label: str
    rows: int
    entities: frozenset[str | None]
    is_chosen: bool


@dataclass
class Inputs:
    settings: Settings
    entity: str | None
    options_for: Callable[[str], AdapterOptions]
    reading: Reading
    is_snapshot: bool
    warnings: list[MappingWarning] = field(default_factory=list)
    read: list[PartRead] = field(default_factory=list)
    ignored: int | None = None
    _has_rows_of_entity: bool = False
    _overlaps: Overlaps = field(default_factory=Overlaps)

    def incoming(self, given: Sequence[Given]) -> Iterator[IncomingRecord]:
        with ExitStack() as opened:
            for part, mappings, is_chosen in self._pairs(given, opened):
                options = {name: it for mapping in mappings if is_chosen for name, it in mapping.file_options.items()}
                with part.opened(**options) as source:
                    rows = yield from self._incoming(source, part.label, mappings)
                self.read.append(PartRead(part.label, rows, frozenset(it.entity for it in mappings), is_chosen))
        if self.entity and not self._has_rows_of_entity:
            raise CommandError(
                "A comprehension names its own entities, so -e (--entity) does not apply, and nothing was pushed. "
                f"For what -e means in meadow-integration, write --entity-prefix {self.entity}."
            )

    def _pairs(self, given: Sequence[Given], opened: ExitStack) -> list[tuple[Part, Sequence[Mapping], bool]]:
        """Each part comes with its mappings, and with whether `From` has chosen them."""
        compiled = map(self.settings.compile_mapping, self.settings.mappings.values())
        configured = [mapping for mapping in compiled if mapping.source_pattern and not self.entity]
        pairs, pairings = list[tuple[Part, Sequence[Mapping], bool]](), dict[tuple[Mapping, ...], Pairing]()
        for location, named in given:
            if isinstance(location, Path) and not is_container(location):
                file = self.reading.file(location)
                has_sheets = file.is_workbook and len(named) > 1 and all(it.source_pattern for it in named)
                if (named and not has_sheets) or not (named or configured) or _is_for_no_mapping(file):
                    pairs.append((file, named, False))
                    continue
            mappings = tuple(named or configured)
            if not mappings or not all(mapping.source_pattern for mapping in mappings):
                raise CommandError(
                    'A folder, archive or database needs mappings that say what they read, as in "From": "orders". '
                    "Configure them in Mappings, or name them with --mapping, and leave out --entity."
                )
            pairing = pairings.setdefault(mappings, Pairing(mappings, self.reading))
            pairs += ((part, chosen, True) for part, chosen in pairing.pairs(location, opened))
        for pairing in pairings.values():
            pairing.check_all_found()
            self.warnings += pairing.warnings()
        if self.is_snapshot:  # With several systems, --mapping is what tells their mappings apart.
            expected = configured if len(self.settings.systems) <= 1 else [it for its in pairings for it in its]
            check_entities_whole([it for _, its, is_chosen in pairs if is_chosen for it in its], expected)
        return pairs

    def _incoming(
        self, source: Source | Table, label: str, mappings: Sequence[Mapping]
    ) -> Generator[IncomingRecord, None, int]:
        """It returns the number of rows."""
        name, rows = storable(source.name or "standard input"), 0
        if not any(mapping.is_selective for mapping in mappings) and _is_comprehension(source):
            for rows, record in enumerate(read_comprehension(source), 1):  # noqa: B007
                yield replace(record, place=record.place_in(name))
            return rows
        self._has_rows_of_entity = True
        are_records = self.entity and not mappings and self._has_keys(source)
        if not (are_records or mappings or source.name or self.entity):
            raise CommandError("Standard input has no name to tell its entity. Give --entity or --mapping.")
        mappings = [] if are_records else mappings or [self.settings.compile_mapping({})]
        records = FileRecords(source, self.entity, mappings, self.options_for, label)
        for record in self._overlaps.checked(label, mappings, records) if self.is_snapshot else records:
            yield replace(record, place=record.place_in(name))
        self.warnings += records.warnings
        if records.ignored is not None:
            self.ignored = (self.ignored or 0) + records.ignored
        return records.rows

    def _has_keys(self, source: Source | Table) -> bool:
        """Rows that name their keys are records already, as they are for the API."""
        key_name = f"GUID{self.entity}"
        first = next((row.value for row in read_rows(source, [key_name]) if isinstance(row.value, dict)), {})
        key_fields = self.options_for(self.entity or "").key_fields
        return bool(key_fields) or any(plain_name(name).removeprefix("_") == plain_name(key_name) for name in first)


def _is_for_no_mapping(file: Part) -> bool:
    """Standard input has no name for From, and a comprehension needs no mapping."""
    if not file.name or format_of(None, file.label) != "json":
        return not file.name
    with file.opened() as source:
        return _is_comprehension(source)


def _is_comprehension(source: Source | Table) -> TypeGuard[Source]:
    if source.format != "json":
        return False
    with opened_text(source) as text:
        scanner = started(text, None)
        return scanner.peek() == "{" and is_comprehension(scanner.outline())
