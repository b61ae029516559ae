"""What can be wrong with one record."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Literal, Self

from app.errors import BridgeError
from app.records.jsonio import to_text

Severity = Literal["error", "warning"]


@dataclass(frozen=True, slots=True)
class Parent:
    system: str
    entity: str
    key: str


@dataclass(frozen=True, slots=True)
class Problem:
    code: str
    detail: str
    field: str | None = None
    severity: Severity = "error"
    parent: Parent | None = None  # The one that is missing.


def warning(code: str, detail: str, field: str | None = None) -> Problem:
    return Problem(code, detail, field, "warning")


class BadRecord(BridgeError):
    """Fail this record and go on with the rest."""

    def __init__(self, code: str, detail: str, field: str | None = None) -> None:
        super().__init__(detail)
        self.problem = Problem(code, detail, field)
        self.others: Sequence[Problem] = ()

    @classmethod
    def of(cls, faults: Sequence[Problem]) -> Self:
        bad = cls(faults[0].code, faults[0].detail, faults[0].field)
        bad.others = [replace(one, severity="error") for one in faults[1:]]
        return bad


def invalid_value(name: str, value: object, wanted: str, remedy: str) -> BadRecord:
    return BadRecord("invalid_value", f"{name} is {quoted(value)}, which is not {wanted}. {remedy}", name)


def at_place(place: str | None, problem: Problem) -> Problem:
    return replace(problem, detail=f"At {place}: {problem.detail}") if place else problem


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
    return BadRecord("invalid_text", detail, field)


def not_an_object(value: object) -> BadRecord:
    kind = "null" if value is None else "a list" if isinstance(value, list) else "a single value"
    return BadRecord("not_an_object", f"A record is a JSON object, and this is {kind}.")
