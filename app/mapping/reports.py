"""What a transform has to tell: the rows it could not use, and warnings."""

from collections import Counter
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, replace
from functools import cached_property, lru_cache
from itertools import islice
from typing import Self

from app.files.large_dict import LargeDict
from app.files.sources import Row
from app.records.codes import Code
from app.records.holds import doubts_among
from app.records.options import AdapterOptions, ColumnFormat
from app.records.problems import Place, Problem, quoted, storable, warning
from app.records.values.doubts import gist
from app.records.values.nulls import null_marks

_MOST_WARNINGS = 200


@dataclass(frozen=True, slots=True)
class MappingWarning:
    """`detail` describes the first of `count` occurrences, or the worst collapse among `count` values."""

    entity: str
    code: str
    field: str | None
    detail: str
    count: int

    @classmethod
    def of(cls, entity: str, problem: Problem, count: int = 1) -> Self:
        return cls(entity, problem.code, problem.field, problem.message, count)


class LeftOutRows:
    """Takes a table's totals and notes out of its rows, and tells of them."""

    def __init__(self) -> None:
        self._first: dict[Code, Problem] = {}
        self._counts = Counter[Code]()

    def records_among(self, rows: Iterable[Row]) -> Iterator[Row]:
        for row in rows:
            if row.problem and row.is_left_out:
                self._first.setdefault(row.problem.code, row.problem.at(row.place))
                self._counts[row.problem.code] += 1
            else:
                yield row

    def warnings(self, entity: str) -> list[MappingWarning]:
        return [MappingWarning.of(entity, first, self._counts[code]) for code, first in self._first.items()]


class Notes:
    """One mapping's warnings over one input. The caller keeps `place` and `field` at what is being mapped."""

    def __init__(self, entity: str, options: AdapterOptions) -> None:
        self.entity, self.options = entity, options
        self.place: Place | str = ""
        self.field: str | None = None
        self.is_table = False
        self.fills_absent = False  # In a comprehension, as in meadow-integration's, what a JSON row lacks is empty.
        self.absent: str | None = None  # The last formula needed this address, and the row lacks it.
        self.characters = 0  # The formulas of this row have gone through so many.
        self._format_of = lru_cache(maxsize=1024)(options.format_of)
        self._untaken: list[Problem] = []
        self._first: dict[tuple[Code, str | None], MappingWarning] = {}
        self._counts: dict[tuple[Code, str | None], int] = {}
        self._origins = LargeDict[tuple[str, ...]]()
        self._collapsed: dict[str, dict[tuple[str, ...], None]] = {}

    @property
    def format(self) -> ColumnFormat:
        return self._format_of(self.field or "")

    @cached_property
    def null_marks(self) -> frozenset[str]:
        """These are the marks of all fields together, which spares most cells a look at their field's options."""
        return frozenset(mark for name in ("", *self.options.formats) for mark in null_marks(self._format_of(name)))

    def take(self) -> list[Problem]:
        """Return the warnings since the last call, which all belong to one record."""
        taken, self._untaken = self._untaken, []
        return taken

    def take_doubts(self) -> list[Problem]:
        """A row's doubts belong to each of its records, and to no other row's."""
        doubts = doubts_among(self._untaken, ())
        self._untaken = [note for note in self._untaken if not note.code.is_doubt]
        return doubts

    def put_back(self, doubts: Iterable[Problem]) -> None:
        self._untaken += doubts

    def add_to_record(self, code: Code, detail: str, field: str | None) -> None:
        self._untaken.append(warning(code, storable(detail), field and storable(field)))

    def warn(self, code: Code, detail: str) -> None:
        self.add_to_record(code, detail, self.field)
        kind = (code, self.field)
        if kind in self._counts:
            self._counts[kind] += 1
        elif len(self._counts) < _MOST_WARNINGS:
            self._counts[kind] = 1
            self._first[kind] = self._warning(code, self.field, f"{str(self.place).capitalize()}: {detail}", 1)

    def made(self, field: str, guid: str, origin: tuple[str, ...], *, lost_its_values: bool) -> None:
        """`origin` holds the values that went into the GUID."""
        first = self._origins.get(hash(guid), ())
        if not first:
            self._origins[hash(guid)] = first = origin
        if (first != origin and list(map(gist, first)) != list(map(gist, origin))) or guid in self._collapsed:
            origins = self._collapsed.setdefault(guid, {first: None})
            origins[origin] = None
            self.add_to_record(Code.GUID_COLLAPSE, _collapse(guid, list(islice(origins, 2))), field)
        elif lost_its_values:
            values = quoted(" ".join(origin))
            detail = f"The template leaves nothing of {values}, so all such rows would share {quoted(guid)}."
            self.add_to_record(Code.GUID_COLLAPSE, f"{detail} Build GUIDTemplate from the values as they are.", field)

    def warnings(self) -> list[MappingWarning]:
        return [replace(first, count=self._counts[kind]) for kind, first in self._first.items()]

    def collapses(self, field: str) -> list[MappingWarning]:
        if not self._collapsed:
            return []
        guid, origins = max(self._collapsed.items(), key=lambda collapse: len(collapse[1]))
        rest = f" {len(self._collapsed) - 1:,} more GUIDs are shared likewise." if len(self._collapsed) > 1 else ""
        count = sum(map(len, self._collapsed.values()))
        return [self._warning(Code.GUID_COLLAPSE, field, _collapse(guid, list(origins)) + rest, count)]

    def _warning(self, code: Code, field: str | None, detail: str, count: int) -> MappingWarning:
        return MappingWarning(self.entity, code, field and storable(field), storable(detail), count)


def _collapse(guid: str, origins: list[tuple[str, ...]]) -> str:
    first, second = (" + ".join(map(quoted, origin)) for origin in origins[:2])
    return (
        f"{len(origins):,} different values, such as {first} and {second}, share the GUID {quoted(guid)} "
        "and would become one record. If they should not, build GUIDTemplate from values that tell them apart."
    )
