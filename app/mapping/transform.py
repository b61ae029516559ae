"""Rows to records, by one or several mappings."""

from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import AbstractContextManager, nullcontext
from pathlib import PureWindowsPath

from msgspec import to_builtins
from msgspec.structs import replace

from app.files.errors import InputTooLarge
from app.files.sources import Row, row_problem
from app.files.tables import TableRow
from app.files.xml_files import XmlRow
from app.mapping.cascade import Mapping, compile_mapping
from app.mapping.mapper import Mapper, WholeList
from app.mapping.original.comprehensions import keyed_entities, ordered
from app.mapping.original.javascript import DamagedText, pascal_case
from app.mapping.reports import LeftOutRows, MappingWarning
from app.records.codes import Code
from app.records.fields import plain_name
from app.records.incoming import CHILDREN_FIELD, VERSION_FIELD, ChildList, IncomingRecord, Origin
from app.records.jsonio import Record
from app.records.options import AdapterOptions, DecimalSeparator
from app.records.problems import BadRecord, Place, Problem, storable

_NOT_APPLIED = (
    "A comprehension holds one record for each key, in the order of the rows, so Version and Within have no say in it. "
    "Post or push the rows with the mapping itself."
)


class Transform:
    """A transform serves one input, once. `entity` is used by the mappings that name none.

    A few rows can fan out into very many records, so `most_bytes` bounds a comprehension, which is held in memory.
    `options_for` gives an entity's options, in place of `decimal_separator`. `all_rows` reads the input a second
    time, so that a record can be told of a column that none has. `headers` have their names in lower case.
    """

    def __init__(
        self,
        mappings: Sequence[Mapping],
        *,
        file_name: str | None = None,
        entity: str | None = None,
        decimal_separator: DecimalSeparator = ".",
        most_bytes: int | None = None,
        options_for: Callable[[str], AdapterOptions] | None = None,
        all_rows: Callable[[], AbstractContextManager[Iterable[Record]]] | None = None,
        headers: Record | None = None,
    ) -> None:
        self._most_bytes = most_bytes
        self._mappings = tuple(mappings) or (compile_mapping({}),)
        self._name = pascal_case(_data_set(file_name) if file_name else entity or "") or "Records"
        self._entity = storable(entity or self._name)
        self._options_for = options_for or (lambda _: AdapterOptions(decimal_separator=decimal_separator))
        self._all_rows, self._headers = all_rows, headers or {}
        self._others: list[MappingWarning] = []
        self._is_comprehension = False
        self._absent: dict[Mapper, list[Problem]] = {}
        self._mappers: list[Mapper] = []
        self.expected_columns = tuple(dict.fromkeys(name for mapping in self._mappings for name in mapping.columns))
        self.bad_rows: list[IncomingRecord] = []
        self.ignored = 0  # This counts the rows that no mapping wants.

    @property
    def warnings(self) -> list[MappingWarning]:
        """Collapses come first, since they lose records."""
        collapses = [found for mapper in self._mappers for found in mapper.notes.collapses(mapper.rules.guid_name)]
        others = [found for mapper in self._mappers for found in mapper.warnings()]
        return sorted(collapses, key=lambda collapse: -collapse.count) + others + self._others

    @property
    def header_names(self) -> set[str]:
        """A hook can make a mapping read more headers, which shows only once the first row is mapped."""
        names = {name for mapping in self._mappings for name in mapping.header_names}
        return names.union(*(mapper.rules.header_names for mapper in self._mappers))

    def records(self, rows: Iterable[Row]) -> Iterator[IncomingRecord]:
        for row in rows:
            made = self._keyed(row)
            has_lists = any(mapper.rules.within for mapper in self._mappers or self._started(row))
            yield from self._with_lists(list(made)) if has_lists else made

    def take_warnings(self) -> list[Problem]:
        """Take the warnings of rows that gave no record, which would otherwise go with a mapping's next record."""
        return [warning for mapper in self._mappers for warning in mapper.notes.take()]

    def _keyed(self, row: Row) -> Iterator[IncomingRecord]:
        for incoming, guid_name in self._mapped(row):
            key_name = f"GUID{incoming.entity}"
            if isinstance(incoming.record, dict) and guid_name not in (key_name, f"_{key_name}"):
                # Under a name that starts with GUID, it would be taken for a reference.
                guid = incoming.record.pop(guid_name) if guid_name.startswith("GUID") else incoming.record[guid_name]
                incoming.record.setdefault(key_name, guid)
            yield incoming

    def _with_lists(self, made: Sequence[IncomingRecord]) -> list[IncomingRecord]:
        """A row's lists follow its records, and hold the keys from all mappings of their entity."""
        records = [incoming for incoming in made if not isinstance(incoming.record, WholeList)]
        lists = []
        for marker in (incoming for incoming in made if isinstance(incoming.record, WholeList)):
            children = [child for child in records if child.entity == marker.entity]
            if not any(child.problem for child in children):  # Otherwise the list would delete the faulty child.
                names = next(mapper.key_names for mapper in self._mappers if mapper.rules.entity == marker.entity)
                items = [{n: v for n, v in child.record.items() if plain_name(n) in names} for child in children]
                listed = to_builtins(ChildList(marker.record.field, marker.record.parent, items))
                lists.append(replace(marker, record={CHILDREN_FIELD: listed, VERSION_FIELD: marker.record.version}))
        return records + lists

    def comprehension(self, rows: Iterable[Row], start: object = None) -> dict[str, dict[str, Record]]:
        entities = keyed_entities({} if start is None else start)
        made: dict[str, dict[str, Record]] = {}
        size, self._is_comprehension, left_out = 0, True, LeftOutRows()
        for incoming, guid_name in (pair for row in left_out.records_among(rows) for pair in self._mapped(row)):
            if isinstance(incoming.record, dict):
                if self._most_bytes and (size := size + len(repr(incoming.record))) > self._most_bytes:
                    raise InputTooLarge(f"The result would exceed {self._most_bytes:,} bytes. Send fewer rows at once.")
                record = made.setdefault(incoming.entity, {}).setdefault(incoming.record[guid_name], {})
                if record.get("Deleted") is True:  # DeleteWhen gave it, and a later record takes its place.
                    record.clear()
                record.update(incoming.record)
        self._others = left_out.warnings(self._entity) + [
            MappingWarning(mapper.rules.entity, Code.NOT_APPLIED, None, _NOT_APPLIED, 1)
            for mapper in self._mappers
            if mapper.rules.within or mapper.rules.version
        ]
        for mapper in self._mappers or self._resolved(()):
            records = entities.setdefault(mapper.rules.entity, {})
            for guid, record in made.pop(mapper.rules.entity, {}).items():
                records[guid] = records.get(guid, {}) | record
        return ordered(entities)

    def _mapped(self, row: Row) -> Iterator[tuple[IncomingRecord, str]]:
        if problem := row_problem(row):
            if row.value is None and not row.problem and all(mapping.is_selective for mapping in self._mappings):
                self.ignored += 1
                return
            entity = self._mappers[0].rules.entity if self._mappers else self._mappings[0].entity or self._entity
            yield self._refused(row, entity, problem), ""
            return
        values, place = _values(row.value), row.place or Place("row", row.position + 1)
        is_wanted = False
        for mapper in self._mappers or self._started(row):
            try:
                if not mapper.wants(values):
                    if row.doubts:
                        mapper.refuse_if_damaged(row)
                    continue
            except BadRecord as bad:
                is_wanted = True
                yield self._refused(row, mapper.rules.entity, bad.problem), ""
                continue
            is_wanted = True
            entity, error = mapper.rules.entity, mapper.note_doubts(row, place) if row.doubts else None
            doubts = mapper.notes.take_doubts() if row.doubts else ()
            for record in [error] if error else mapper.records(values, row.position, place):
                if isinstance(record, WholeList):
                    yield IncomingRecord(row.position, entity, record, None, row.place), ""
                    continue
                is_delete = isinstance(record, dict) and record.get("Deleted") is True
                # The notes of a row that gave no record go with the mapping's next one.
                absent = () if is_delete else self._absent_columns(mapper, row.value)
                warnings = (*doubts, *absent, *mapper.notes.take())
                if isinstance(record, Problem):
                    yield self._refused(row, entity, record), ""
                    continue
                origin = None
                if warnings or is_delete or not row.has_line_end:
                    origin = Origin(warnings=warnings, inferred=is_delete, may_be_cut=not row.has_line_end)
                yield IncomingRecord(row.position, entity, record, None, row.place, origin), mapper.rules.guid_name
        self.ignored += not is_wanted

    def _absent_columns(self, mapper: Mapper, row: Record) -> list[Problem]:
        if isinstance(row, TableRow):  # Its header has been checked.
            return []
        if mapper not in self._absent:
            with self._all_rows() if self._all_rows else nullcontext(()) as rows:
                self._absent[mapper] = mapper.absent_columns(rows)
        return self._absent[mapper]

    def _started(self, row: Row) -> list[Mapper]:
        """The first good row tells the input's columns."""
        if not row_problem(row):
            is_table = isinstance(row.value, TableRow)
            self._mappers = self._resolved(row.value.columns if is_table else row.value)
            for mapper in self._mappers:
                if is_table:
                    mapper.begin_table()
                elif isinstance(row.value, XmlRow):
                    mapper.begin_xml()
        return self._mappers

    def _resolved(self, columns: Iterable[str]) -> list[Mapper]:
        names = list(columns)
        return [
            Mapper(mapping, self._name, self._entity, names, self._options_for, self._headers, self._is_comprehension)
            for mapping in self._mappings
        ]

    def _refused(self, row: Row, entity: str, problem: Problem) -> IncomingRecord:
        self.bad_rows.append(IncomingRecord(row.position, entity, None, problem, row.place))
        return self.bad_rows[-1]


def _data_set(file_name: str) -> str:
    path = PureWindowsPath(file_name)  # It splits at both kinds of slash.
    return path.stem if path.suffix.lower() == ".tsv" else path.name  # meadow-integration's commands do the same.


def _values(row: Record) -> Record:
    if not isinstance(row, TableRow) or not row.respelled:
        return row
    damaged = {name: DamagedText(row[name], js) for name, js in row.respelled.items() if name in row}
    return row | damaged
