"""Routes that show and tend an entity's buffer."""

from dataclasses import dataclass, replace
from datetime import datetime
from typing import Annotated, Any, Self

from fastapi import APIRouter, Depends, Query, Request, Response

from app.api.access.auth import AdministeredSystem, AnyCaller, EntityName, ReadableSystem
from app.api.http import replies
from app.api.http.errors import invalid_request
from app.api.http.exports import EXPORTED, Listing
from app.api.http.replies import Cursor, Keys, Limit, Page, Text, json_reply, pollable
from app.api.routes.records.parent_states import ParentState, ParentStates
from app.api.views import WarningView, moment, view_of
from app.records.incoming import Origin
from app.records.jsonio import decode
from app.records.kept import Kept
from app.records.problems import ShownProblem
from app.store import Connection, entities, key_tables, unused_entities
from app.store.buffer import buffer, causes
from app.store.buffer.buffer import Buffered, Discarded, Selection
from app.store.buffer.causes import BufferGroup
from app.store.entities import Entity
from app.store.keys import kept
from app.store.tables import BufferState

router = APIRouter(prefix="/v1/systems/{system}/entities/{entity}", tags=["Records"])


@dataclass(frozen=True)
class BufferedRecord:
    """A record that is `held` needs consent. `parent_state` is that of the parent which `problem` names.

    For a delete, `kept` is the record that was delivered, which tells whose row it is.
    """

    key: str
    state: BufferState
    record: dict[str, Any]
    problem: ShownProblem | None
    received_at: datetime | None
    place: str | None
    warnings: list[WarningView]
    is_delete: bool
    held: bool
    parent_state: ParentState | None
    kept: dict[str, Any] | None

    @classmethod
    def of(cls, row: Buffered, parents: ParentStates, delivered: Kept | None) -> Self:
        origin, problem = row.origin or Origin(), row.problem
        return cls(
            row.key,
            row.state,
            decode(row.text),
            problem.shown() if problem else None,
            moment(row.received_at),
            str(origin.place) if origin.place else None,
            list(map(WarningView.of, origin.warnings)),
            row.is_delete,
            row.held,
            parents.of(problem),
            (delivered and delivered.record) or None,
        )


@dataclass(frozen=True)
class _CsvRow:
    """The cause has columns of its own, so that a spreadsheet can sort by it."""

    key: str
    state: BufferState
    code: str | None
    field: str | None
    detail: str | None
    is_delete: bool
    place: str | None
    received_at: datetime | None
    warnings: list[WarningView]
    record: dict[str, Any]
    kept: dict[str, Any] | None

    @classmethod
    def of(cls, row: BufferedRecord) -> Self:
        code, field, detail = (row.problem.code, row.problem.field, row.problem.detail) if row.problem else [None] * 3
        return view_of(cls, row, code=code, field=field, detail=detail)


async def _selection(
    state: BufferState | None = None,
    code: Text = None,
    field: Annotated[
        str | None,
        Query(pattern=replies.NO_NUL, description="Beside `code`, an empty one means no field."),
    ] = None,
    keys: Keys = None,
    is_delete: bool | None = None,
    up_to: Annotated[
        int | None, Query(ge=0, lt=2**63, description="That of a group: nothing posted since passes.")
    ] = None,
) -> Selection:
    return Selection(state, code, field, keys, is_delete, up_to)


_Selected = Annotated[Selection, Depends(_selection)]


@router.get("/records", response_model=Page[BufferedRecord], responses=EXPORTED)
async def list_buffer(
    system: ReadableSystem, caller: AnyCaller, entity: EntityName, listing: Listing, selection: _Selected
) -> Response:
    """Records that are not delivered yet, oldest first. A page of large records holds fewer than `limit`."""

    def read(connection: Connection, cursor: str | None, limit: int) -> Page[object]:
        after = replies.number_from_cursor(cursor)
        found = entities.find(connection, system.name, entity)
        if found is None:
            return Page([])
        rows, has_more = buffer.listing(connection, found.id, _as_stored(connection, found, selection), after, limit)
        parents = ParentStates(connection, caller, (row.problem for row in rows))
        delivered = kept.by_keys(connection, found.id, [row.key for row in rows if row.is_delete])
        records = (BufferedRecord.of(row, parents, delivered.get(row.key)) for row in rows)
        items: list[object] = [_CsvRow.of(record) if listing.format == "csv" else record for record in records]
        return Page(items, replies.to_cursor(rows[-1].position) if has_more and rows else None)

    name = f"{entity}-{selection.state or 'buffered'}"
    return await listing.reply(lambda cursor, limit: system.database.read(read, cursor, limit), _CsvRow, name)


@router.get("/problem-groups", response_model=Page[BufferGroup])
async def list_buffer_groups(
    request: Request,
    system: ReadableSystem,
    entity: EntityName,
    selection: _Selected,
    limit: Limit = 100,
    cursor: Cursor = None,
) -> Response:
    """The buffer by state and cause: failed, waiting and then pending, each with its largest group first."""
    start = replies.number_from_cursor(cursor)

    def read(connection: Connection) -> list[BufferGroup]:
        found = entities.find(connection, system.name, entity)
        return causes.groups(connection, found, _as_stored(connection, found, selection)) if found else []

    groups = (await system.database.read(read))[start:]
    return pollable(request, replies.paged(groups, limit, lambda _: start + limit, lambda group: group))


@router.delete("/records", response_model=Discarded)
async def discard_records(system: AdministeredSystem, entity: EntityName, selection: _Selected) -> Response:
    """Drop for good the buffered records that pass every filter. Only those counted as `in_flight` may still land."""
    if replace(selection, up_to=None) == Selection():
        raise invalid_request("Say what to discard, with ?key=, ?state=, ?code= or ?field=.")

    def write(connection: Connection) -> Discarded:
        found = entities.find(connection, system.name, entity)
        discarded = Discarded(0, 0)
        if found:
            discarded = key_tables.discard(connection, found.id, _as_stored(connection, found, selection))
        unused_entities.remove(connection, system.name)
        return discarded

    return json_reply(await system.database.write(system.name, write))


def _as_stored(connection: Connection, entity: Entity, selection: Selection) -> Selection:
    return replace(selection, keys=selection.keys and key_tables.stored_keys(connection, entity, selection.keys))
