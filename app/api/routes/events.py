"""Routes for events as their senders send them, and for those that could not be mapped."""

import asyncio
from collections.abc import Collection
from dataclasses import dataclass
from datetime import datetime
from typing import Annotated, Any, Self

from fastapi import APIRouter, Query, Request, Response
from pydantic import Field

from app.api.access.auth import AdministeredSystem, EventSystem, ReadableSystem, WritableSystem, is_confined
from app.api.http import replies
from app.api.http.bodies import FileOptions, received
from app.api.http.errors import ApiProblem
from app.api.http.openapi import json_body
from app.api.http.replies import Cursor, Limit, Page, json_reply, pollable
from app.api.routes.posting import IdempotencyKey, idempotency_of, most_record_bytes, plain_headers, posted_body
from app.api.state import bridge_of
from app.api.views import RunView, moment
from app.ingest.events.bodies import read_events
from app.ingest.events.headers import kept_of, with_values
from app.ingest.events.intake import EventCounts, problems_of, replay, take_events
from app.ingest.events.mapped import Feed, MappedEvents
from app.ingest.refusals import Rejection
from app.records.jsonio import decode, to_text
from app.store import rejected_events
from app.store.rejected_events import RejectedEvent
from app.store.runs import runs
from app.store.runs.runs import Run, RunRequest
from app.systems import System

router = APIRouter(prefix="/v1/systems/{system}/events", tags=["Events"])

_Run = Annotated[bool, Query(description="Also queue a run. The reply does not wait for it.")]
_Ids = Annotated[
    list[Annotated[int, Field(ge=0, lt=2**63)]] | None,
    Query(alias="id", max_length=replies.MOST_ITEMS, description="Only these events. Repeatable."),
]
_EXAMPLE = {"type": "customer.updated", "data": {"id": "cus_1", "name": "Ada Example"}}


@dataclass
class EventsTaken(EventCounts):
    """`accepted`, `stale`, `removed` and `held` count records, and `ignored` counts events."""

    run: RunView | None = None

    @classmethod
    def of(cls, counts: EventCounts, run: Run | None) -> Self:
        return cls(**vars(counts), run=RunView.of(run) if run else None)


@dataclass(frozen=True)
class EventView:
    """`entity`, `code`, `field` and `detail` are those of the first of its `problems`."""

    id: int
    received_at: datetime | None
    entity: str | None
    code: str
    field: str | None
    detail: str
    problems: list[Rejection]
    headers: dict[str, str]
    event: Any

    @classmethod
    def of(cls, kept: RejectedEvent, mapped_headers: Collection[str]) -> Self:
        """A header that only a hook reads is not shown, since the hook may be checking a credential."""
        first, *_ = problems = problems_of(kept)
        cause = (first.entity or None, first.code, first.field, first.detail)
        headers = with_values(kept_of(decode(kept.headers), mapped_headers))
        return cls(kept.id, moment(kept.received_at), *cause, problems, headers, decode(kept.event))


@dataclass(frozen=True)
class DiscardedEvents:
    discarded: int


@router.post("", status_code=202, response_model=EventsTaken, openapi_extra=json_body(_EXAMPLE, {}))
async def post_events(
    request: Request, system: EventSystem, run: _Run = False, idempotency_key: IdempotencyKey = None
) -> Response:
    """Apply the system's `Events` to a JSON event, an array of them, or NDJSON. One that cannot be mapped is kept."""
    is_lines = any(word in request.headers.get("content-type", "") for word in ("ndjson", "jsonl", "json-lines"))
    async with posted_body(request, system, FileOptions(format="ndjson" if is_lines else "json")) as body:
        feed, most_bytes = _feed(request, system), most_record_bytes(system.limits, body)

        def read() -> MappedEvents:
            events = read_events(body.source, system.limits.records_per_request)
            return MappedEvents(system, feed, events, plain_headers(request), is_confined(request), most_bytes)

        mapped, idempotency = await asyncio.to_thread(read), await idempotency_of(request, body, idempotency_key)
    asked = RunRequest() if run else None
    text = await take_events(mapped, asked, idempotency, lambda counts, queued: to_text(EventsTaken.of(counts, queued)))
    bridge_of(request).worker.note_post(system.name, queued_run=run)
    return Response(text, 202, media_type="application/json")


@router.get("", response_model=Page[EventView])
async def list_events(
    request: Request, system: ReadableSystem, ids: _Ids = None, limit: Limit = 100, cursor: Cursor = None
) -> Response:
    """The events that could not be mapped, oldest first."""
    after = replies.number_from_cursor(cursor)
    found, has_more = await system.database.read(rejected_events.page, system.name, ids, after, limit)
    following = replies.to_cursor(found[-1].id) if has_more and found else None
    mappings = bridge_of(request).feeds.get(system.name, Feed(())).mappings
    mapped_headers = {name for mapping in mappings for name in mapping.header_names}
    return pollable(request, Page([EventView.of(event, mapped_headers) for event in found], following))


@router.post("/replay", status_code=202, response_model=EventsTaken)
async def replay_events(request: Request, system: WritableSystem, ids: _Ids = None, run: _Run = False) -> Response:
    """Map the kept events again, with today's configuration. In `rejected`, an `index` is the event's `id`."""
    async with received(request, system.limits.body_bytes) as body:
        body.refuse_content("A replay takes no body. Choose with ?id=.")
    counts = await replay(system, _feed(request, system), ids)
    queued = await system.database.write(system.name, runs.enqueue, system.name, RunRequest()) if run else None
    bridge_of(request).worker.note_post(system.name, queued_run=run)
    return json_reply(EventsTaken.of(counts, queued), 202)


@router.delete("", response_model=DiscardedEvents)
async def discard_events(system: AdministeredSystem, ids: _Ids = None) -> Response:
    """Drop for good some kept events, or without `id` all of them."""
    discarded = await system.database.write(system.name, rejected_events.remove, system.name, ids)
    return json_reply(DiscardedEvents(discarded))


def _feed(request: Request, system: System) -> Feed:
    if (feed := bridge_of(request).feeds.get(system.name)) is None:
        raise ApiProblem(422, "not_configured", f"The system {system.name} has no Events. List its mappings there.")
    return feed
