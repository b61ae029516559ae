"""One file's rows as incoming records, with or without mappings, each with its origin."""

from collections.abc import Callable, Iterator, Sequence
from contextlib import ExitStack, contextmanager
from functools import cached_property

from msgspec.structs import replace

from app.files.reading import read_rows
from app.files.sources import Row, Source, Table
from app.mapping.cascade import Mapping
from app.mapping.reports import LeftOutRows, MappingWarning
from app.mapping.transform import Transform
from app.records.codes import Code
from app.records.fields import Fields, plain_name
from app.records.incoming import NO_ORIGIN, IncomingRecord, Origin
from app.records.jsonio import Record
from app.records.options import AdapterOptions, ColumnFormat
from app.records.problems import Problem, storable
from app.records.values.doubts import key_damage

_NO_ROWS = Problem(
    Code.NO_ROWS, "The input has no rows, so nothing was stored. Check the export, and the option sheet."
)


class FileRecords:
    """Without `mappings`, the rows are records of `entity` as they stand. `table` tells it from other files."""

    def __init__(
        self,
        source: Source | Table,
        entity: str | None,
        mappings: Sequence[Mapping],
        options_for: Callable[[str], AdapterOptions],
        table: str = "",
        headers: Record | None = None,
    ) -> None:
        self._source, self._entity, self._options = source, entity or "", options_for(entity or "")
        self._name, self._table = storable(source.name or ""), storable(table)
        self._transform = None
        if mappings:
            self._transform = Transform(
                mappings,
                file_name=source.name,
                entity=entity,
                options_for=options_for,
                all_rows=self._all_rows,
                headers=headers,
            )
        self._is_selective = any(mapping.is_selective for mapping in mappings)
        self._has_origins = source.format != "json" or bool(self._name or self._transform)
        self.rows, self._holds_key, self._left_out = 0, dict[str, bool](), LeftOutRows()
        self._first_entity = next((mapping.entity for mapping in mappings), None) or self._entity

    @cached_property
    def _key_format(self) -> ColumnFormat:
        return self._options.format_of(f"GUID{self._entity}")

    @cached_property
    def _fields(self) -> Fields:
        return Fields(self._entity, self._options)

    @property
    def _expected(self) -> Sequence[str]:
        transform = self._transform
        return transform.expected_columns if transform else self._options.key_fields or [f"GUID{self._entity}"]

    @property
    def warnings(self) -> list[MappingWarning]:
        """These are complete once the file has been read. An empty JSON array is normal, and gives no warning."""
        if not self.rows and self._source.format != "json":
            return [MappingWarning.of(self._entity, _NO_ROWS)]
        return self._left_out.warnings(self._first_entity) + (self._transform.warnings if self._transform else [])

    @property
    def ignored(self) -> int | None:
        """Rows that no mapping wanted are counted only if some mapping has a Where."""
        return self._transform.ignored if self._transform and self._is_selective else None

    def __iter__(self) -> Iterator[IncomingRecord]:
        return self._with_origins() if self._has_origins else self._without_origins()

    def _without_origins(self) -> Iterator[IncomingRecord]:
        for row in read_rows(self._source):
            self.rows = row.position + 1
            yield IncomingRecord(row.position, self._entity, row.value, row.problem)

    def _with_origins(self) -> Iterator[IncomingRecord]:
        source, transform = self._source, self._transform
        table = None if source.format in ("json", "ndjson") else self._table
        rows = self._counted(self._left_out.records_among(read_rows(source, self._expected)))
        records = transform.records(rows) if transform else (self._as_record(row, table is not None) for row in rows)
        for record in records:
            place = record.place_in(self._name) if self._name else record.place
            if place:
                record = replace(record, origin=replace(record.origin or NO_ORIGIN, place=place, table=table))
            yield record

    def _counted(self, rows: Iterator[Row]) -> Iterator[Row]:
        for self.rows, row in enumerate(rows, 1):
            yield row

    def _as_record(self, row: Row, is_table: bool) -> IncomingRecord:
        record = row.as_record(self._entity)
        if record.problem or not is_table:
            return record
        warnings = (*row.doubts, *self._key_doubts(row))
        if not warnings and row.has_line_end:
            return record
        return replace(record, origin=Origin(warnings=warnings, may_be_cut=not row.has_line_end))

    def _key_doubts(self, row: Row) -> Iterator[Problem]:
        for name, cell in row.value.items():
            if name not in self._holds_key:
                key_names = (f"GUID{self._entity}", f"_GUID{self._entity}", *self._options.key_fields)
                is_own_key = plain_name(name) in map(plain_name, key_names)
                self._holds_key[name] = is_own_key or self._fields.reference(name) is not None
            if self._holds_key[name] and isinstance(cell, str) and (damage := key_damage(name, cell, self._key_format)):
                yield Problem(Code.DOUBTFUL_KEY, damage, name)

    @contextmanager
    def _all_rows(self) -> Iterator[Iterator[Record]]:
        """This second pass comes in the middle of the first, so it puts the stream back where it was."""
        source = self._source
        with ExitStack() as afterwards:
            if isinstance(source, Source):
                afterwards.callback(source.stream.seek, source.stream.tell())
            yield (row.value for row in read_rows(source, self._expected) if isinstance(row.value, dict))
