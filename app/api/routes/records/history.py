"""Routes that show what was written to Meadow, and that erase it."""

from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass
from datetime import datetime
from typing import Any, Literal, Self

from fastapi import APIRouter, Request, Response

from app.api.access.auth import AdministeredSystem, AnyCaller, EntityName, ReadableSystem
from app.api.http import replies
from app.api.http.errors import ApiProblem, invalid_request
from app.api.http.exports import EXPORTED, Listing
from app.api.http.replies import Cursor, Keys, Limit, Page, Text, json_reply, pollable
from app.api.state import bridge_of
from app.api.views import WarningView, moment, view_of
from app.ingest.erasure import Erased, erase
from app.records.fields import MERGE_FIELD
from app.records.problems import BadRecord
from app.store import Connection, entities, events, key_tables
from app.store.events import EventKey
from app.store.keys import history
from app.store.keys.history import Change, PastWrite, WriteOutcome
from app.store.runs import runs

router = APIRouter(prefix="/v1", tags=["History"])

_AnyOutcome = Literal[WriteOutcome, "unchanged", "skipped", "waiting", "failed"]


@dataclass(frozen=True)
class ChangeView:
    entity: str
    key: str
    guid: str
    id: int | None
    run_id: str
    at: datetime | None
    outcome: WriteOutcome
    matched_by: str | None
    request_id: str | None

    @classmethod
    def of(cls, change: Change) -> Self:
        return view_of(cls, change, id=change.meadow_id, at=moment(change.at))


@dataclass(frozen=True)
class WriteView(ChangeView):
    """`sent` and `before` are by column. A create has no `before`. Where content is not kept, both are null.

    `events` are the IDs of the kept events that went into it.
    """

    sent: dict[str, Any] | None = None
    before: dict[str, Any] | None = None
    warnings: tuple[WarningView, ...] = ()
    events: tuple[int, ...] = ()

    @classmethod
    def of_write(cls, write: PastWrite, posts: Sequence[EventKey] = ()) -> Self:
        change = write.change
        sequences = range(change.position or 0, (change.sequence or -1) + 1)
        ids = tuple(post.event_id for post in posts if (post.sequence or -1) in sequences)
        warnings = tuple(map(WarningView.of, write.warnings))
        sent = {MERGE_FIELD: None if write.merge.is_undone else write.merge.new} if write.merge else write.sent
        return cls(**vars(ChangeView.of(change)), sent=sent, before=write.before, warnings=warnings, events=ids)


def _page(connection: Connection, system: str, writes: list[PastWrite], has_more: bool) -> Page[WriteView]:
    posts = defaultdict[tuple[str, str], list[EventKey]](list)
    for entity in {write.change.entity for write in writes}:
        for post in events.of_keys(connection, system, entity, {write.change.key for write in writes}):
            posts[entity, post.key].append(post)
    cursor = replies.to_cursor(writes[-1].change.id) if has_more and writes else None
    return Page([WriteView.of_write(it, posts[it.change.entity, it.change.key]) for it in writes], cursor)


@router.get("/systems/{system}/entities/{entity}/history", response_model=Page[WriteView])
async def list_history(
    request: Request,
    system: ReadableSystem,
    entity: EntityName,
    keys: Keys = None,
    limit: Limit = 100,
    cursor: Cursor = None,
) -> Response:
    """The writes to those keys, or to all of the entity, newest first."""
    before = replies.number_from_cursor(cursor)

    def read(connection: Connection) -> Page[WriteView]:
        found = entities.find(connection, system.name, entity)
        if found is None:
            return Page([])
        stored = keys and key_tables.with_merged(connection, found, key_tables.stored_keys(connection, found, keys))
        return _page(connection, system.name, *history.newest(connection, found.id, stored, before, limit))

    return pollable(request, await system.database.read(read))


@router.delete("/systems/{system}/entities/{entity}/history", response_model=Erased)
async def erase_keys(request: Request, system: AdministeredSystem, entity: EntityName, keys: Keys = None) -> Response:
    """Erase all content that we hold of those keys, but send their deletes. GUIDs and IDs stay."""
    if not keys:
        raise invalid_request("Say whose content to erase, with ?key=.")
    try:
        return json_reply(await erase(system, bridge_of(request).feeds.get(system.name), entity, keys))
    except BadRecord as bad:
        raise ApiProblem(422, bad.problem.code, f"Nothing was erased. {bad}") from None


@router.get("/runs/{run_id}/records", response_model=Page[WriteView], responses=EXPORTED)
async def list_run_records(
    request: Request,
    caller: AnyCaller,
    run_id: str,
    listing: Listing,
    outcome: _AnyOutcome | None = None,
    entity: Text = None,
) -> Response:
    """The run's writes, oldest first. Records that it did not write are among its problems."""
    database = bridge_of(request).database
    system = await database.read(system_of_run, run_id) if run_id.isalnum() else None
    if system is None or not caller.may_see(system):
        raise ApiProblem(404, "unknown_run", "There is no such run. Its writes are kept for HistoryDays.")

    async def page(cursor: str | None, limit: int) -> Page[WriteView]:
        after = replies.number_from_cursor(cursor)
        found = await database.read(history.of_run, run_id, after, limit, outcome=outcome, entity=entity)
        return await database.read(_page, system, *found)

    return await listing.reply(page, WriteView, f"records-{run_id}")


@router.get("/systems/{system}/changes", response_model=Page[ChangeView])
async def list_changes(request: Request, system: ReadableSystem, limit: Limit = 100, cursor: Cursor = None) -> Response:
    """Every write, oldest first. `next_cursor` is never null: keep it, and ask again later."""
    # The second number is how far the history had been pruned when the cursor was made.
    after, pruned_then = replies.numbers_from_cursor(cursor, 2)

    def read(connection: Connection) -> Page[ChangeView]:
        changes = history.changes(connection, system.name, after, limit)
        pruned = max((entity.history_pruned for entity in entities.of_system(connection, system.name)), default=0)
        if cursor and pruned > max(after, pruned_then):
            detail = "Some changes after this cursor are older than HistoryDays, and gone."
            raise ApiProblem(410, "cursor_expired", f"{detail} Read the GUID map, and start without a cursor.")
        position = f"{changes[-1].id if changes else after} {pruned}"
        return Page(list(map(ChangeView.of, changes)), replies.to_cursor(position))

    return pollable(request, await system.database.read(read))


def system_of_run(connection: Connection, run_id: str) -> str | None:
    """A run's history outlives the run."""
    run = runs.find(connection, run_id)
    return run.system if run else history.system_of_run(connection, run_id)
