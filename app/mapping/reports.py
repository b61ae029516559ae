"""What a transform has to tell: the rows it could not use, and warnings."""

from dataclasses import dataclass, replace

from app.records.options import DecimalSeparator
from app.records.problems import Problem, quoted, storable

_MOST_WARNINGS = 200
_MOST_COLLAPSES = 20  # Per entity.


@dataclass(frozen=True, slots=True)
class BadRow:
    position: int
    place: str | None
    entity: str
    problem: Problem


@dataclass(frozen=True, slots=True)
class MappingWarning:
    """`detail` describes the first of `count` occurrences. For a collapse, `count` is the number of values."""

    entity: str
    code: str
    field: str | None
    detail: str
    count: int


class Notes:
    """One mapping's warnings over one input. The caller keeps `place` and `field` at what is being mapped."""

    def __init__(self, entity: str, decimal_separator: DecimalSeparator) -> None:
        self.entity = entity
        self.decimal_separator = decimal_separator
        self.place = ""
        self.field: str | None = None
        self._first: dict[tuple[str, str | None], MappingWarning] = {}
        self._counts: dict[tuple[str, str | None], int] = {}
        self._origins: dict[str, tuple[str, ...]] = {}
        self._collapsed: dict[str, dict[tuple[str, ...], None]] = {}

    def warn(self, code: str, detail: str) -> None:
        kind = (code, self.field)
        if kind in self._counts:
            self._counts[kind] += 1
        elif len(self._counts) < _MOST_WARNINGS:
            self._counts[kind] = 1
            self._first[kind] = self._warning(code, self.field, f"{self.place.capitalize()}: {detail}", 1)

    def made(self, guid: str, origin: tuple[str, ...]) -> None:
        """`origin` holds the values that went into the GUID."""
        first = self._origins.setdefault(guid, origin)
        if first != origin:
            self._collapsed.setdefault(guid, {first: None})[origin] = None

    def warnings(self) -> list[MappingWarning]:
        return [replace(warning, count=self._counts[kind]) for kind, warning in self._first.items()]

    def collapses(self, field: str) -> list[MappingWarning]:
        ranked = sorted(self._collapsed.items(), key=lambda collapse: -len(collapse[1]))
        found = []
        for guid, origins in ranked[:_MOST_COLLAPSES]:
            first, second = (" + ".join(map(quoted, origin)) for origin in list(origins)[:2])
            detail = (
                f"{len(origins):,} different values, such as {first} and {second}, share the GUID {quoted(guid)} "
                "and become one record. If they should not, build GUIDTemplate from values that tell them apart."
            )
            found.append(self._warning("guid_collapse", field, detail, len(origins)))
        if rest := len(ranked) - len(found):
            detail = f"{rest:,} more GUIDs are each shared by different values."
            found.append(self._warning("more_guid_collapses", field, detail, rest))
        return found

    def _warning(self, code: str, field: str | None, detail: str, count: int) -> MappingWarning:
        return MappingWarning(self.entity, code, field and storable(field), storable(detail), count)
