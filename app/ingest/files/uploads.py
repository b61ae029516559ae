"""The files of one import as incoming records, and the rows among them that a person has to look at."""

from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from contextlib import ExitStack
from dataclasses import dataclass, field
from typing import Literal

from msgspec.structs import replace

from app.files.errors import UnreadableInput
from app.files.reading import read_rows
from app.files.sources import Source, Table
from app.ingest.files.file_records import FileRecords
from app.ingest.refusals import Rejection
from app.mapping import cascade
from app.mapping.reports import MappingWarning
from app.records.incoming import IncomingRecord
from app.records.jsonio import Record
from app.records.options import AdapterOptions
from app.records.problems import quoted
from app.sources.containers import Part, Reading, Uploads
from app.sources.pairing import Overlaps, Pairing

Edits = Mapping[str, Mapping[int, Record | None]]  # They are by a table's name, and then by a row's position.
RowOutcome = Literal["refused", "failed", "held", "waiting"]
OUTCOMES: tuple[RowOutcome, ...] = ("refused", "failed", "held", "waiting")


@dataclass(frozen=True)
class RowToMend:
    """`index` is its position in `table`, by which an edit names it. A row that is no table's may lack `cells`."""

    table: str
    index: int
    place: str | None
    outcome: RowOutcome
    cells: Record | None
    problems: list[Rejection]


@dataclass
class UploadedRecords:
    """Each file goes through the mappings whose `From` fits it."""

    uploads: Uploads
    reading: Reading
    mappings: Sequence[cascade.Mapping]
    edits: Edits
    options_for: Callable[[str], AdapterOptions]
    is_snapshot: bool
    warnings: list[MappingWarning] = field(default_factory=list)
    rows: int = 0
    ignored: int | None = None

    def __iter__(self) -> Iterator[IncomingRecord]:
        overlaps = Overlaps()
        for name, source, mappings in self._tables():
            records = FileRecords(source, None, mappings, self.options_for, name)
            for record in overlaps.checked(source.name or name, mappings, records) if self.is_snapshot else records:
                yield replace(record, place=record.place_in(source.name or ""))
            self.warnings += records.warnings
            self.rows += records.rows
            if records.ignored is not None:
                self.ignored = (self.ignored or 0) + records.ignored

    def rows_to_mend(self, found: Iterable[tuple[RowOutcome, Rejection]]) -> list[RowToMend]:
        """The files are read again, so that no good row's cells are ever held in memory."""
        found, rows = list(found), list[RowToMend]()
        for name, source, mappings in self._tables() if found else ():
            by_row = defaultdict[int, list[tuple[RowOutcome, Rejection]]](list)
            for outcome, problem in found:
                if (problem.place or "").rpartition(", ")[0] == source.name:
                    by_row[problem.index].append((outcome, problem))
            expected = [column for mapping in mappings for column in mapping.columns]
            for row in read_rows(source, expected) if by_row else ():
                if row.position in by_row:
                    outcomes, problems = zip(*by_row[row.position], strict=True)
                    worst, unique = min(outcomes, key=OUTCOMES.index), list(dict.fromkeys(problems))
                    cells = row.value if isinstance(row.value, dict) else row.cells
                    rows.append(RowToMend(name, row.position, unique[0].place, worst, cells and dict(cells), unique))
        return sorted(rows, key=lambda row: OUTCOMES.index(row.outcome))

    def _tables(self) -> Iterator[tuple[str, Source | Table, list[cascade.Mapping]]]:
        with ExitStack() as opened:
            pairing = Pairing(self.mappings, self.reading)
            pairs = list(pairing.pairs(self.uploads, opened))
            pairing.check_all_found()
            self.warnings = self.warnings or pairing.warnings()
            names = [_name_of(part, mappings) for part, mappings in pairs]
            if unknown := [name for name, rows in self.edits.items() if rows and name not in names]:
                raise UnreadableInput(f"There are edits of {quoted(unknown[0])}, which is the From of no mapping.")
            for name, (part, mappings) in zip(names, pairs, strict=True):
                options = {option: it for mapping in mappings for option, it in mapping.file_options.items()}
                with part.opened(edits=self.edits.get(name), **options) as source:
                    yield name, source, mappings


def _name_of(part: Part, mappings: Sequence[cascade.Mapping]) -> str:
    """A table goes by its `From`, which may spell it in another case, unless that is a pattern."""
    return next((it.source_pattern for it in mappings if "*" not in (it.source_pattern or "*")), part.name) or ""
