"""The route that tells where one record stands."""

from dataclasses import dataclass
from datetime import datetime
from typing import Annotated, Any, Literal, Self

from fastapi import APIRouter, Query, Request, Response

from app.api.access.auth import AnyCaller, ReadableSystem
from app.api.http import replies
from app.api.http.replies import Page, Text, pollable
from app.api.routes.parent_states import ParentState, ParentStates
from app.api.routes.search import Finding, search
from app.api.views import WarningView, moment
from app.records.incoming import Origin
from app.records.jsonio import decode
from app.records.problems import ShownProblem
from app.repair.drift import described
from app.store import Connection
from app.store.buffer.buffer import BufferState

router = APIRouter(prefix="/v1/systems/{system}", tags=["Records"])


@dataclass(frozen=True)
class LastDelivery:
    run_id: str
    at: datetime | None


@dataclass(frozen=True)
class RecordStatus:
    """`record` is what is buffered, and `kept` what has been delivered. `warnings` are those of the buffered record,
    which came from `place`, or else of the last write.

    `problem` is why a buffered record has not arrived, or else how its row was found to differ. `matched_by` is
    what gave the key a row that was already in Meadow.
    """

    entity: str
    key: str
    state: Literal[BufferState, "delivered", "deleted", "missing", "skipped"]
    guid: str | None
    id: int | None
    record: dict[str, Any] | None
    problem: ShownProblem | None
    last_delivery: LastDelivery | None
    kept: dict[str, Any] | None
    warnings: list[WarningView]
    matched_by: str | None
    place: str | None
    is_delete: bool
    held: bool
    parent_state: ParentState | None

    @classmethod
    def of(cls, finding: Finding, parents: ParentStates) -> Self:
        row, entry = finding.buffered, finding.entry
        origin = (row and row.origin) or Origin()
        problem = row.problem if row else entry and described(entry)
        return cls(
            finding.entity,
            finding.key,
            row.state if row else _state_of(finding),
            entry.guid if entry else None,
            entry.id if entry else None,
            decode(row.text) if row else None,
            problem.shown() if problem else None,
            LastDelivery(entry.run_id, moment(entry.delivered_at)) if entry and entry.run_id else None,
            (finding.kept and finding.kept.record) or None,
            list(map(WarningView.of, origin.warnings if row else finding.warnings)),
            entry.matched_by if entry else None,
            str(origin.place) if origin.place else None,
            row is not None and row.is_delete,
            row is not None and row.held,
            parents.of(row.problem if row else None),
        )


def _state_of(finding: Finding) -> Literal["delivered", "deleted", "missing", "skipped"]:
    if finding.entry and finding.entry.drift == "row_gone":
        return "missing"
    if finding.is_skipped:
        return "skipped"
    return "deleted" if finding.entry and finding.entry.deleted else "delivered"


@router.get("/search", response_model=Page[RecordStatus])
async def search_records(
    request: Request,
    system: ReadableSystem,
    caller: AnyCaller,
    q: Annotated[str, Query(min_length=1, pattern=replies.NO_NUL, description="A key, a GUID or an ID.")],
    entity: Text = None,
) -> Response:
    """Whether a record has arrived, and if not, why."""

    def read(connection: Connection) -> list[RecordStatus]:
        findings = search(connection, system, q, entity)
        parents = ParentStates(connection, caller, (one.buffered.problem for one in findings if one.buffered))
        return [RecordStatus.of(one, parents) for one in findings]

    return pollable(request, Page(await system.database.read(read)))
