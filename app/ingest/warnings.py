"""The warnings of one request: they are gathered, attached to their records, and summed up for the reply."""

from collections import Counter, defaultdict
from collections.abc import Iterable

from msgspec.structs import replace

from app.ingest.files.table_checks import TableChecks
from app.mapping.reports import MappingWarning
from app.records.codes import Code
from app.records.incoming import MOST_WARNINGS, Origin, ValidatedRecord
from app.records.jsonio import Record
from app.records.problems import Problem
from app.records.values.doubts import is_settled
from app.systems import System

_MOST_KINDS = 200
_Kind = tuple[str, str, str | None]  # A kind is an entity, a code and a field.


class RequestWarnings:
    def __init__(self, system: System) -> None:
        self._system = system
        self._tables: dict[tuple[str, str], TableChecks] = {}
        self._late: defaultdict[tuple[str, str | None, int], list[Problem]] = defaultdict(list)
        self._first: dict[_Kind, str] = {}
        self._counts: Counter[_Kind] = Counter()

    def checked(self, entity: str, record: ValidatedRecord, origin: Origin, values: Record) -> ValidatedRecord:
        """Return the record with the warnings that the rows so far give reason for."""
        validator = self._system.validator(entity)
        found = [doubt for doubt in origin.warnings if not is_settled(doubt, validator.format_of(doubt.field or ""))]
        if origin.table is not None:
            if (entity, origin.table) not in self._tables:
                self._tables[entity, origin.table] = TableChecks(validator)
            checks = self._tables[entity, origin.table]
            checks.note_numbers(record.position, values)
            repeat = checks.repeated_key(record.key, values, origin.place)
            if repeat and all(doubt.code != Code.GUID_COLLAPSE for doubt in found):
                found.append(repeat)
        return replace(record, origin=replace(origin, warnings=tuple(found))) if found or origin.warnings else record

    def finish(self) -> None:
        """Some doubts need the whole table, so call this once all records have been checked."""
        for (entity, table), checks in self._tables.items():
            for position, problem in checks.doubtful_points():
                self._late[entity, table, position].append(problem)
        self._tables.clear()

    def of(self, entity: str, record: ValidatedRecord, origin: Origin) -> tuple[Problem, ...]:
        """Return the record's warnings with their place. Ask once for each record, since this counts them."""
        late = self._late.get((entity, origin.table, record.position), ())
        found = tuple(warning.at(origin.place) for warning in (*origin.warnings, *late))
        for warning in found:
            if (kind := (entity, warning.code, warning.field)) in self._first or len(self._first) < _MOST_KINDS:
                self._first.setdefault(kind, warning.message)
                self._counts[kind] += 1
        return found[:MOST_WARNINGS]

    def summary(self) -> list[MappingWarning]:
        return [MappingWarning(*kind, detail, self._counts[kind]) for kind, detail in self._first.items()]


def combined(of_files: Iterable[MappingWarning], of_records: Iterable[MappingWarning]) -> list[MappingWarning]:
    """Keep one warning of each kind. A file's own also covers the rows that gave no record, so it is preferred."""
    found: dict[_Kind, MappingWarning] = {}
    for warning in of_files:
        first = found.get(kind := (warning.entity, warning.code, warning.field))
        found[kind] = MappingWarning(*kind, first.detail, first.count + warning.count) if first else warning
    for warning in of_records:
        found.setdefault((warning.entity, warning.code, warning.field), warning)
    return list(found.values())
