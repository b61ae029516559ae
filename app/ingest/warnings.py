"""The warnings of one request: they are gathered, attached to their records, and summed up for the reply."""

from collections import Counter, defaultdict
from collections.abc import Iterable, Mapping

from msgspec.structs import replace

from app.ingest.files.table_checks import TableChecks
from app.mapping.reports import MappingWarning
from app.records.codes import Code
from app.records.incoming import NO_ORIGIN, Origin, ValidatedRecord
from app.records.jsonio import Record
from app.records.problems import Problem
from app.records.values.doubts import is_settled
from app.records.values.habits import Habit
from app.systems import System

_MOST_KINDS = 200
_Kind = tuple[str, str, str | None]  # A kind is an entity, a code and a field.


class RequestWarnings:
    def __init__(self, system: System) -> None:
        self._system = system
        self._held: set[int] = set()
        self._when_stored: set[_Kind] = set()
        self._tables: dict[tuple[str, str | None], TableChecks] = {}
        self._late: defaultdict[tuple[str, str | None, int], list[Problem]] = defaultdict(list)
        self._habits: dict[tuple[str, str | None], dict[str, Habit]] = {}
        self._first: dict[_Kind, str] = {}
        self._counts: Counter[_Kind] = Counter()

    def checked(self, entity: str, record: ValidatedRecord, values: Record, *, in_snapshot: bool) -> ValidatedRecord:
        """Return the record with the warnings that the rows so far give reason for."""
        origin = record.origin or NO_ORIGIN
        found = self._unsettled(entity, origin.warnings) if origin.warnings else []
        if (origin.table is not None or in_snapshot) and not record.children:
            if (entity, origin.table) not in self._tables:
                self._tables[entity, origin.table] = TableChecks(self._system.validator(entity))
            checks = self._tables[entity, origin.table]
            if origin.table is not None:
                doubted = {doubt.field for doubt in found if doubt.code == Code.DOUBTFUL_KEY}
                found += (
                    doubt for doubt in checks.look_at_values(record.position, values) if doubt.field not in doubted
                )
            repeat = checks.repeated_key(record, origin.place or "an earlier record")
            if repeat and all(doubt.code != Code.GUID_COLLAPSE for doubt in found):
                found.append(repeat)
        return replace(record, origin=replace(origin, warnings=tuple(found))) if found or origin.warnings else record

    def _unsettled(self, entity: str, warnings: Iterable[Problem]) -> list[Problem]:
        format_of = self._system.validator(entity).format_of
        return [warning for warning in warnings if not is_settled(warning, format_of(warning.field or ""))]

    def finish(self) -> None:
        """Some doubts need the whole table, so call this once all records have been checked."""
        for (entity, table), checks in self._tables.items():
            self._habits[entity, table] = checks.habits()
            for position, problem in checks.doubtful_points():
                self._late[entity, table, position].append(problem)
        self._tables.clear()

    def completed(self, entity: str, record: ValidatedRecord, origin: Origin) -> Origin:
        """Add what the whole table has shown. Ask once for each record, since this counts its warnings."""
        if habits := self._habits.get((entity, origin.table)):
            origin = replace(origin, habits=habits)
        if found := (*origin.warnings, *self._late.get((entity, origin.table, record.position), ())):
            placed = [warning.at(origin.place) for warning in found]
            self._count(entity, placed)
            return replace(origin, warnings=()).with_warnings(placed)
        return origin

    def _count(self, entity: str, warnings: Iterable[Problem]) -> None:
        for warning in warnings:
            if (kind := (entity, warning.code, warning.field)) in self._first or len(self._first) < _MOST_KINDS:
                self._first.setdefault(kind, warning.message)
                self._counts[kind] += 1

    @property
    def held(self) -> int:
        return len(self._held)

    def note_held(self, entity: str, held: Mapping[str, list[Problem]], stored_keys: Iterable[str]) -> None:
        """Storing can raise further doubts, and a record can stay held for those of an earlier post."""
        if self._held:
            self._held.difference_update(hash((entity, key)) for key in stored_keys)
        self._held.update(hash((entity, key)) for key in held)
        doubts = [doubt for of_key in held.values() for doubt in of_key]
        self._when_stored.update({(entity, doubt.code, doubt.field) for doubt in doubts} - self._first.keys())
        self._count(entity, (doubt for doubt in doubts if (entity, doubt.code, doubt.field) in self._when_stored))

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
