"""Why a record, or a whole request, is not accepted."""

from collections.abc import Iterable
from dataclasses import dataclass
from typing import Literal, Self

from app.errors import BridgeError
from app.records.incoming import IncomingRecord
from app.records.problems import Problem, storable

RefusalCode = Literal[
    "invalid_records",
    "buffer_full",
    "identity_changed",
    "idempotency_conflict",
    "too_many_records",
    "incomplete_snapshot",
    "unknown_snapshot",
    "run_in_progress",
]


@dataclass(frozen=True)
class Rejection:
    index: int
    entity: str
    place: str | None
    code: str
    field: str | None
    detail: str

    @property
    def located_detail(self) -> str:
        has_place = self.place and self.detail.startswith("At ") and f"{self.place}: " in self.detail
        return self.detail if has_place else f"At {self.place or f'index {self.index}'}: {self.detail}"

    @classmethod
    def of(cls, incoming: IncomingRecord, problem: Problem) -> Self:
        place = storable(str(incoming.place)) if incoming.place else None
        field = problem.field and storable(problem.field)
        return cls(incoming.position, storable(incoming.entity), place, problem.code, field, storable(problem.message))


class IngestRefused(BridgeError):
    """Nothing of the request is stored."""

    def __init__(self, code: RefusalCode, detail: str, rejected: Iterable[Rejection] = ()) -> None:
        super().__init__(detail)
        self.code, self.rejected = code, list(rejected)
        self.concerns = self.rejected  # Without these records, the request could be stored.

    @classmethod
    def of(cls, rejected: list[Rejection]) -> Self:
        first = rejected[0]
        summary = f"Nothing was stored: {len(rejected):,} of the records cannot be accepted."
        return cls("invalid_records", f"{summary} {first.located_detail}", rejected)
