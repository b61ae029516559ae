"""The route that tells where one record stands."""

import re
from collections.abc import Iterator
from dataclasses import dataclass
from datetime import datetime
from typing import Annotated, Any, Literal

from fastapi import APIRouter, Query, Request, Response

from app.api.access.auth import AnyCaller, ReadableSystem
from app.api.access.credentials import Caller
from app.api.http import replies
from app.api.http.replies import Page, Text, pollable
from app.api.routes.records.parent_states import ParentState, ParentStates
from app.api.views import WarningView, moment
from app.records.identity.guids import guid_prefix
from app.records.identity.keys import ADDRESS_MARK
from app.records.incoming import Origin
from app.records.jsonio import decode
from app.records.problems import ShownProblem
from app.repair.drift import described
from app.store import Connection, entities, key_tables
from app.store.buffer import buffer
from app.store.entities import Entity
from app.store.keys import guid_map, history, kept
from app.store.keys.guid_map import Entry
from app.store.keys.key_sets import skipped
from app.store.tables import BufferState
from app.systems import System

router = APIRouter(prefix="/v1/systems/{system}", tags=["Records"])

_ID = re.compile(r"[1-9][0-9]{0,17}")  # A number with a leading zero is someone's key, and no ID.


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
        found: list[RecordStatus] = []
        for known in entities.of_system(connection, system.name):
            if entity in (None, known.name):
                found += _statuses(connection, caller, known, _keys_meant(connection, system, known, q))
        return sorted(found, key=lambda status: status.key != q)

    return pollable(request, Page(await system.database.read(read)))


def _keys_meant(connection: Connection, system: System, entity: Entity, text: str) -> list[str]:
    options = system.options_for(entity.name)
    keys = [text, text.strip(), ADDRESS_MARK + text, text.removeprefix(guid_prefix(entity.name, options))]
    keys += key_tables.with_merged(connection, entity, key_tables.stored_keys(connection, entity, [text]))
    mapped = guid_map.by_guid(connection, entity, text.strip())
    if _ID.fullmatch(text.strip()):
        mapped += guid_map.by_id(connection, entity.id, int(text))
    return list(dict.fromkeys([*keys, *(entry.key for entry in mapped)]))


def _statuses(connection: Connection, caller: Caller, entity: Entity, keys: list[str]) -> Iterator[RecordStatus]:
    entries = guid_map.by_keys(connection, entity.id, keys)
    buffered = {row.key: row for row in buffer.fetch(connection, entity.id, keys)}
    dropped = skipped.among(connection, entity.id, keys)
    parents = ParentStates(connection, caller, (row.problem for row in buffered.values()))
    for key in keys:
        row, entry = buffered.get(key), entries.get(key)
        had_row = entry and (entry.id or entry.drift or entry.deleted)
        if not (row or had_row or key in dropped):
            continue
        delivered = kept.by_keys(connection, entity.id, [key]).get(key)
        last_writes, _ = history.newest(connection, entity.id, [key], 0, 1)
        origin = (row and row.origin) or Origin()
        warnings = origin.warnings if row else [warning for write in last_writes for warning in write.warnings]
        problem = row.problem if row else entry and described(entry)
        yield RecordStatus(
            entity.name,
            key,
            row.state if row else _state_of(entry, key in dropped),
            entry.guid if entry else None,
            entry.id if entry else None,
            decode(row.text) if row else None,
            problem.shown() if problem else None,
            LastDelivery(entry.run_id, moment(entry.delivered_at)) if entry and entry.run_id else None,
            (delivered and delivered.record) or None,
            list(map(WarningView.of, warnings)),
            entry.matched_by if entry else None,
            str(origin.place) if origin.place else None,
            row is not None and row.is_delete,
            row is not None and row.held,
            parents.of(row.problem if row else None),
        )


def _state_of(entry: Entry | None, is_skipped: bool) -> Literal["delivered", "deleted", "missing", "skipped"]:
    if entry and entry.drift == "row_gone":
        return "missing"
    if is_skipped:
        return "skipped"
    return "deleted" if entry and entry.deleted else "delivered"
