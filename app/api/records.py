"""Routes that show and tend one system's records: the buffer, the GUID map, and search."""

from dataclasses import dataclass
from datetime import datetime
from typing import Annotated, Any, Literal, Self

from fastapi import APIRouter, Depends, Query, Request, Response

from app.api import replies
from app.api.auth import AdministeredSystem, EntityName, ReadableSystem
from app.api.errors import ApiProblem
from app.api.replies import Cursor, Export, Keys, Limit, Page, Text, json_reply, pollable
from app.api.search import Finding, search
from app.api.views import WarningView, moment
from app.records.jsonio import decode
from app.records.problems import Problem
from app.repair.drift import described
from app.store import Connection, buffer, entities, forgetting, guid_map, runs, unused_entities
from app.store.buffer import Buffered, BufferState, Discarded, Selection
from app.store.guid_map import Entry

router = APIRouter(prefix="/v1/systems/{system}", tags=["Records"])


@dataclass(frozen=True)
class BufferedRecord:
    key: str
    state: BufferState
    record: dict[str, Any]
    problem: Problem | None
    received_at: datetime | None

    @classmethod
    def of(cls, row: Buffered) -> Self:
        return cls(row.key, row.state, decode(row.text), row.problem, moment(row.received_at))


@dataclass(frozen=True)
class Mapped:
    key: str
    guid: str
    id: int | None
    deleted: bool

    @classmethod
    def of(cls, entry: Entry) -> Self:
        return cls(entry.key, entry.guid, entry.id, entry.deleted)


@dataclass(frozen=True)
class LastDelivery:
    run_id: str
    at: datetime | None


@dataclass(frozen=True)
class RecordStatus:
    """`record` is what is buffered, and `kept` what has been delivered. `warnings` are those of the last write.

    `problem` is why a buffered record has not arrived, or else how its row was found to differ.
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

    @classmethod
    def of(cls, finding: Finding) -> Self:
        row, entry = finding.buffered, finding.entry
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
            list(map(WarningView.of, finding.warnings)),
        )


def _state_of(finding: Finding) -> Literal["delivered", "deleted", "missing", "skipped"]:
    if finding.entry and finding.entry.drift == "row_gone":
        return "missing"
    if finding.is_skipped:
        return "skipped"
    return "deleted" if finding.entry and finding.entry.deleted else "delivered"


@dataclass(frozen=True)
class Forgotten:
    forgotten: int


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


@router.get("/entities/{entity}/guid-map", response_model=Page[Mapped], responses=replies.EXPORTED)
async def list_guid_map(
    request: Request,
    system: ReadableSystem,
    entity: EntityName,
    keys: Keys = None,
    guid: Text = None,
    row_id: Annotated[int | None, Query(alias="id", ge=0, lt=2**63)] = None,
    limit: Limit = 100,
    cursor: Cursor = None,
    export: Export = None,
) -> Response:
    """The keys that have a row in Meadow, or the ones with given keys, a GUID or ID."""

    def read(connection: Connection, cursor: str | None, limit: int) -> Page[Mapped]:
        found = entities.find(connection, system.name, entity)
        if found is None:
            return Page([])
        if keys is not None:
            entries = sorted(guid_map.by_keys(connection, found.id, keys).values(), key=lambda entry: entry.key)
        elif guid is not None:
            entries = guid_map.by_guid(connection, found, guid)
        elif row_id is not None:
            entries = guid_map.by_id(connection, found.id, row_id)
        else:
            entries = guid_map.page(connection, found.id, replies.from_cursor(cursor), limit + 1)
            return replies.paged(entries, limit, lambda entry: entry.key, Mapped.of)
        return Page(
            [Mapped.of(one) for one in entries if one.id and guid in (None, one.guid) and row_id in (None, one.id)]
        )

    if export:
        return replies.export(
            export, f"{entity}-guid-map", Mapped, lambda after: system.database.read(read, after, replies.MOST_ITEMS)
        )
    return pollable(request, await system.database.read(read, cursor, limit))


@router.delete("/entities/{entity}/guid-map", response_model=Forgotten)
async def forget_guid_map(system: AdministeredSystem, entity: EntityName, keys: Keys = None) -> Response:
    """Forget some keys, with their kept records, or all, which frees the prefix and key fields to change."""

    def write(connection: Connection) -> int:
        if runs.running(connection, system.name):
            raise ApiProblem(409, "run_in_progress", "A run is using the map. Wait for it to end, or cancel it.")
        found = entities.find(connection, system.name, entity)
        if found is None:
            return 0
        if any(keys is None or entry.key in keys for entry in guid_map.restoring(connection, found.id)):
            detail = "A run ended after it had undeleted a row, and the map must remember that. Start a run first."
            raise ApiProblem(409, "restore_pending", detail)
        forgotten = (
            forgetting.all_keys(connection, found.id) if keys is None else forgetting.keys(connection, found.id, keys)
        )
        unused_entities.remove(connection, system.name)
        return forgotten

    return json_reply(Forgotten(await system.database.write(system.name, write)))


@router.get("/search", response_model=Page[RecordStatus])
async def search_records(
    request: Request,
    system: ReadableSystem,
    q: Annotated[str, Query(min_length=1, pattern=replies.NO_NUL, description="A key, a GUID or an ID.")],
    entity: Text = None,
) -> Response:
    """Whether a record has arrived, and if not, why."""
    return pollable(request, Page(list(map(RecordStatus.of, await system.database.read(search, system, q, entity)))))
