"""What can be wrong with one record."""

from dataclasses import dataclass, replace
from typing import Any, Literal, Self

from msgspec import Struct

from app.errors import BridgeError
from app.records.codes import Code
from app.records.jsonio import to_text

Severity = Literal["error", "warning"]
HELD = "It is held."  # In a message, this stands between a doubt and the way to allow it.
_BY_CLASS: Any = object()


@dataclass(frozen=True, slots=True)
class Parent:
    system: str
    entity: str
    key: str


class Place(Struct, frozen=True, omit_defaults=True, gc=False):
    """Where a person finds a record: at a `row` that is counted in a `unit` such as "line", or under a `key`."""

    unit: str
    row: int | None = None
    key: str | None = None
    file: str | None = None

    def __str__(self) -> str:
        within = f"{self.unit} {self.row}" if self.key is None else f"{self.unit}[{self.key}]"
        return f"{self.file}, {within}" if self.file else within


@dataclass(frozen=True, slots=True)
class ShownProblem:
    """A problem as the API shows it, with its place in the `detail`."""

    code: str
    detail: str
    field: str | None
    severity: Severity
    parent: Parent | None


@dataclass(frozen=True, slots=True)
class Problem:
    """`field` is the column concerned. `place` is text where rows were merged, or were read by a remote `push`."""

    code: Code
    detail: str
    field: str | None = None
    severity: Severity = _BY_CLASS
    parent: Parent | None = None  # The parent that the record waits for.
    place: Place | str | None = None
    how_to_allow: str | None = None  # It is set on the doubt that holds a record.

    def __post_init__(self) -> None:
        if self.severity is _BY_CLASS:
            object.__setattr__(self, "severity", "error" if self.code.code_class == "error" else "warning")

    def at(self, place: Place | str | None) -> Self:
        return replace(self, place=place) if place and not self.place else self

    @property
    def holds(self) -> bool:
        return self.how_to_allow is not None

    @property
    def message(self) -> str:
        detail = f"{self.detail} {HELD} {self.how_to_allow}" if self.holds else self.detail
        return f"At {self.place}: {detail}" if self.place else detail

    def shown(self) -> ShownProblem:
        return ShownProblem(self.code, self.message, self.field, self.severity, self.parent)


class BadRecord(BridgeError):
    """Fail this record and go on with the rest."""

    def __init__(self, code: Code, detail: str, field: str | None = None) -> None:
        super().__init__(detail)
        self.problem = Problem(code, detail, field, "error")
        self.others: list[Problem] = []

    @classmethod
    def of(cls, first: Problem, *others: Problem) -> Self:
        bad = cls(first.code, first.message, first.field)
        bad.problem, *bad.others = (replace(problem, severity="error") for problem in (first, *others))
        return bad


def warning(code: Code, detail: str, field: str | None = None) -> Problem:
    """Use this for an error's code on a record that is delivered all the same."""
    return Problem(code, detail, field, "warning")


def invalid_value(name: str, value: object, wanted: str, remedy: str) -> BadRecord:
    return BadRecord(Code.INVALID_VALUE, f"{name} is {quoted(value)}, which is not {wanted}. {remedy}", name)


def strictly(problem: Problem) -> Problem:
    return replace(problem, detail=f"{problem.detail} Strict makes this an error.", severity="error")


def storable(text: str) -> str:
    """Spell out the two things that a database or a UTF-8 reply cannot hold: NUL and lone surrogates."""
    return text.encode(errors="backslashreplace").decode().replace("\0", "\\x00")


def quoted(value: object) -> str:
    """A value as a message shows it: as JSON, and short."""
    text = to_text(storable(value) if isinstance(value, str) else value)
    return text if len(text) <= 80 else f"{text[:77]}..."


def half_a_character(field: str | None = None) -> BadRecord:
    detail = f"{field or 'A value'} holds half of a surrogate pair, which is not a character. Send whole characters."
    return BadRecord(Code.INVALID_TEXT, detail, field)


def not_an_object(value: object) -> BadRecord:
    kind = "null" if value is None else "a list" if isinstance(value, list) else "a single value"
    return BadRecord(Code.NOT_AN_OBJECT, f"A record is a JSON object, and this is {kind}.")
