"""Routes that show and tend one system's records: the buffer, and search."""

from dataclasses import dataclass
from datetime import datetime
from typing import Annotated, Any, Literal, Self

from fastapi import APIRouter, Depends, Query, Request, Response

from app.api import replies
from app.api.auth import AdministeredSystem, EntityName, ReadableSystem
from app.api.errors import ApiProblem
from app.api.replies import Cursor, Keys, Limit, Page, Text, json_reply, pollable
from app.api.search import Finding, search
from app.api.views import WarningView, moment
from app.records.incoming import Origin
from app.records.jsonio import decode
from app.records.problems import Problem
from app.repair.drift import described
from app.store import Connection, buffer, entities, unused_entities
from app.store.buffer import Buffered, BufferState, Discarded, Selection

router = APIRouter(prefix="/v1/systems/{system}", tags=["Records"])


@dataclass(frozen=True)
class BufferedRecord:
    key: str
    state: BufferState
    record: dict[str, Any]
    problem: Problem | None
    received_at: datetime | None
    place: str | None
    warnings: list[WarningView]

    @classmethod
    def of(cls, row: Buffered) -> Self:
        origin = row.origin or Origin()
        warnings = list(map(WarningView.of, origin.warnings))
        return cls(row.key, row.state, decode(row.text), row.problem, moment(row.received_at), origin.place, warnings)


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
    problem: Problem | None
    last_delivery: LastDelivery | None
    kept: dict[str, Any] | None
    warnings: list[WarningView]
    matched_by: str | None
    place: str | None

    @classmethod
    def of(cls, finding: Finding) -> Self:
        row, entry = finding.buffered, finding.entry
        origin = (row and row.origin) or Origin()
        return cls(
            finding.entity,
            finding.key,
            row.state if row else _state_of(finding),
            entry.guid if entry else None,
            entry.id if entry else None,
            decode(row.text) if row else None,
            row.problem if row else entry and described(entry),
            LastDelivery(entry.run_id, moment(entry.delivered_at)) if entry and entry.run_id else None,
            finding.kept.record if finding.kept else None,
            list(map(WarningView.of, origin.warnings if row else finding.warnings)),
            entry.matched_by if entry else None,
            origin.place,
        )


def _state_of(finding: Finding) -> Literal["delivered", "deleted", "missing", "skipped"]:
    if finding.entry and finding.entry.drift == "row_gone":
        return "missing"
    if finding.is_skipped:
        return "skipped"
    return "deleted" if finding.entry and finding.entry.deleted else "delivered"


async def _selection(
    state: BufferState | None = None, code: Text = None, field: Text = None, keys: Keys = None
) -> Selection:
    return Selection(state, code, field, keys)


_Selected = Annotated[Selection, Depends(_selection)]


@router.get("/entities/{entity}/records", response_model=Page[BufferedRecord])
async def list_buffer(
    request: Request,
    system: ReadableSystem,
    entity: EntityName,
    selection: _Selected,
    limit: Limit = 100,
    cursor: Cursor = None,
) -> Response:
    """Records that are not delivered yet, oldest first. A page of large records holds fewer than `limit`."""
    after = replies.number_from_cursor(cursor)

    def read(connection: Connection) -> Page[BufferedRecord]:
        found = entities.find(connection, system.name, entity)
        if found is None:
            return Page([])
        rows, has_more = buffer.listing(connection, found.id, selection, after, limit)
        return Page(
            list(map(BufferedRecord.of, rows)), replies.to_cursor(rows[-1].position) if has_more and rows else None
        )

    return pollable(request, await system.database.read(read))


@router.delete("/entities/{entity}/records", response_model=Discarded)
async def discard_records(system: AdministeredSystem, entity: EntityName, selection: _Selected) -> Response:
    """Drop for good the buffered records that pass every filter. Only those counted as `in_flight` may still land."""
    if selection == Selection():
        raise ApiProblem(422, "invalid_request", "Say what to discard, with ?key=, ?state=, ?code= or ?field=.")

    def write(connection: Connection) -> Discarded:
        found = entities.find(connection, system.name, entity)
        discarded = buffer.discard(connection, found.id, selection) if found else Discarded(0, 0)
        unused_entities.remove(connection, system.name)
        return discarded

    return json_reply(await system.database.write(system.name, write))


@router.get("/search", response_model=Page[RecordStatus])
async def search_records(
    request: Request,
    system: ReadableSystem,
    q: Annotated[str, Query(min_length=1, pattern=replies.NO_NUL, description="A key, a GUID or an ID.")],
    entity: Text = None,
) -> Response:
    """Whether a record has arrived, and if not, why."""
    return pollable(request, Page(list(map(RecordStatus.of, await system.database.read(search, system, q, entity)))))
