"""Routes for events as their senders send them, and for the archive of events."""

import asyncio
import re
from collections.abc import Collection, Sequence
from dataclasses import dataclass, replace
from datetime import datetime
from typing import Annotated, Any, Literal, Self

from fastapi import APIRouter, Query, Request, Response

from app.api.access.auth import AdministeredSystem, CheckedSystem, EventSystem, WritableSystem, access_of, is_confined
from app.api.http import replies
from app.api.http.bodies import FileOptions, received
from app.api.http.errors import ApiProblem
from app.api.http.openapi import json_body
from app.api.http.parameter_model import ParameterModel
from app.api.http.parameters import TAKES_ANY_PARAMETER
from app.api.http.replies import Cursor, Limit, Page, json_reply, pollable
from app.api.routes.intake.posting import (
    SMALL_BYTES,
    IdempotencyKey,
    idempotency_of,
    most_record_bytes,
    plain_headers,
    posted_body,
    poster_of,
)
from app.api.state import bridge_of, state_of
from app.api.views import RunView, moment
from app.delivery.preview import dry_run, on_scratch
from app.ingest.events.bodies import form_as_json, read_events
from app.ingest.events.headers import kept_of, with_values
from app.ingest.events.intake import EventCounts, take_events
from app.ingest.events.mapped import Feed, MappedEvents
from app.ingest.events.replay import problems_of, replay
from app.ingest.refusals import Rejection
from app.records.jsonio import decode, to_text
from app.store import Connection, events
from app.store.events import EventFilter, EventKey, KeptEvent
from app.store.runs import runs
from app.store.runs.problems import ProblemGroup
from app.store.runs.runs import Run, RunRequest
from app.store.tables import EventState
from app.systems import System

router = APIRouter(prefix="/v1/systems/{system}/events", tags=["Events"])

_Run = Annotated[bool, Query(description="Also queue a run. The reply does not wait for it.")]
_EXAMPLE = {"type": "customer.updated", "data": {"id": "cus_1", "name": "Ada Example"}}
_MOST_AT_ONCE = 1000
_CHALLENGE = re.compile(r"[\w.=+/-]{1,500}", re.ASCII)


class ListOptions(EventFilter):
    order: Literal["oldest", "newest"] = "oldest"
    limit: Limit = 100
    cursor: Cursor = None


class ReplayOptions(EventFilter):
    run: _Run = False
    dry_run: Annotated[bool, Query(description="Store nothing, and show what the first 1,000 would do.")] = False


@dataclass
class EventsTaken(EventCounts):
    """`accepted`, `stale`, `removed` and `held` count records, and `ignored` counts events."""

    run: RunView | None = None

    @classmethod
    def of(cls, counts: EventCounts, run: Run | None) -> Self:
        return cls(**vars(counts), run=RunView.of(run) if run else None)


@dataclass
class Replayed(EventsTaken):
    """`events` were chosen. Over 1,000 are left to the run `replay`. `problems` are those of a dry run."""

    events: int = 0
    replay: RunView | None = None
    problems: Sequence[ProblemGroup] = ()


@dataclass(frozen=True)
class KeyView:
    entity: str
    key: str


@dataclass(frozen=True)
class EventView:
    """`entity`, `code`, `field` and `detail` are those of the first of its `problems`."""

    id: int
    received_at: datetime | None
    state: EventState
    request_id: str | None
    keys: list[KeyView]
    entity: str | None
    code: str | None
    field: str | None
    detail: str | None
    problems: list[Rejection]
    headers: dict[str, str]
    event: Any

    @classmethod
    def of(cls, kept: KeptEvent, keys: Sequence[EventKey], mapped_headers: Collection[str]) -> Self:
        """A header that only a hook reads is not shown, since the hook may be checking a credential."""
        first = problems[0] if (problems := problems_of(kept)) else None
        entity, code, field, detail = (getattr(first, name, None) for name in ("entity", "code", "field", "detail"))
        headers = with_values(kept_of(decode(kept.headers), mapped_headers))
        gave = [KeyView(key.entity, key.key) for key in keys]
        return cls(
            kept.id,
            moment(kept.received_at),
            kept.state,
            kept.request_id,
            gave,
            entity or None,
            code,
            field,
            detail,
            problems,
            headers,
            decode(kept.event),
        )


@dataclass(frozen=True)
class DiscardedEvents:
    discarded: int


@router.post(
    "", status_code=202, response_model=EventsTaken, openapi_extra=json_body(_EXAMPLE, {}) | {TAKES_ANY_PARAMETER: True}
)
async def post_events(
    request: Request, system: EventSystem, run: _Run = False, idempotency_key: IdempotencyKey = None
) -> Response:
    """Keep a JSON event, an array of them, NDJSON or a form, and apply the system's `Events`."""
    is_lines = any(word in request.headers.get("content-type", "") for word in ("ndjson", "jsonl", "json-lines"))
    async with posted_body(request, system, FileOptions(format="ndjson" if is_lines else "json"), form_as_json) as body:
        feed, most_bytes = _feed(request, system), most_record_bytes(system.limits, body.size)
        sender = access_of(request).senders.get(system.name)

        def read() -> MappedEvents:
            given = read_events(body.source, system.limits.records_per_request, sender.tokens if sender else ())
            headers = plain_headers(request)
            return MappedEvents(system, feed, given, headers, is_confined(request), most_bytes, poster_of(request))

        is_small = body.size <= SMALL_BYTES and not feed.hook
        mapped = read() if is_small else await asyncio.to_thread(read)
        idempotency = await idempotency_of(request, body, idempotency_key)
    asked = RunRequest() if run else None
    text = await take_events(
        mapped, asked, idempotency, lambda counts, queued: to_text(EventsTaken.of(counts, queued)), is_small=is_small
    )
    bridge_of(request).worker.note_post(system.name, queued_run=run)
    return Response(text, 202, media_type="application/json")


_LIST_OPTIONS = ParameterModel(ListOptions)  # A sender's check has parameters of its own, and is answered first.


@router.get("", response_model=Page[EventView], openapi_extra={"parameters": _LIST_OPTIONS.described})
async def list_events(request: Request, system: CheckedSystem) -> Response:
    """The kept events, by default the rejected ones."""
    challenge = request.query_params.get("hub.challenge") or request.query_params.get("challenge") or ""
    if system is None or challenge:
        return Response(challenge if _CHALLENGE.fullmatch(challenge) else "", media_type="text/plain")
    options, mappings = _LIST_OPTIONS.read(request), bridge_of(request).feeds.get(system.name, Feed(())).mappings
    mapped_headers = {name for mapping in mappings for name in mapping.header_names}
    after, is_newest_first = replies.number_from_cursor(options.cursor), options.order == "newest"

    def read(connection: Connection) -> Page[EventView]:
        found, has_more = events.page(
            connection, system.name, options, after, options.limit, newest_first=is_newest_first
        )
        keys = events.keys_of(connection, [event.id for event in found])
        following = replies.to_cursor(found[-1].id) if has_more and found else None
        return Page([EventView.of(event, keys[event.id], mapped_headers) for event in found], following)

    return pollable(request, await system.database.read(read))


@router.api_route("", methods=["HEAD", "OPTIONS"], include_in_schema=False)
async def answer_check(request: Request) -> Response:
    """CloudEvents asks whether its origin may send here. What it sends is then admitted like any other post."""
    headers = {"Allow": "GET, HEAD, POST, DELETE, OPTIONS"}
    if "webhook-request-origin" in request.headers:
        headers |= {"WebHook-Allowed-Origin": request.headers["webhook-request-origin"], "WebHook-Allowed-Rate": "*"}
    return Response(headers=headers)


@router.post("/replay", status_code=202, response_model=Replayed)
async def replay_events(
    request: Request, system: WritableSystem, options: Annotated[ReplayOptions, Query()]
) -> Response:
    """Map kept events again, with today's configuration. In `rejected`, an `index` is the event's `id`."""
    async with received(request, system.limits.body_bytes) as body:
        body.refuse_content("A replay takes no body. Choose its events in the query.")
    feed, database, actor = _feed(request, system), system.database, poster_of(request).actor
    chosen = EventFilter(**options.model_dump(include=set(EventFilter.model_fields)))
    count, counts, long_run = await database.read(events.count, system.name, chosen), EventCounts(), None
    if options.dry_run:
        return json_reply(await _dry_replay(request, system, feed, chosen, count), 202)
    if count <= _MOST_AT_ONCE:
        counts, _ = await replay(system, feed, chosen)
    else:
        asked = RunRequest(kind="replay", events=chosen)
        long_run = RunView.of(await database.write(system.name, runs.enqueue, system.name, asked, actor))
    queued = await database.write(system.name, runs.enqueue, system.name, RunRequest(), actor) if options.run else None
    bridge_of(request).worker.note_post(system.name, queued_run=options.run or long_run is not None)
    return json_reply(replace(Replayed.of(counts, queued), events=count, replay=long_run), 202)


@router.delete("", response_model=DiscardedEvents)
async def discard_events(system: AdministeredSystem, chosen: Annotated[EventFilter, Query()]) -> Response:
    """Drop kept events for good, by default all the rejected ones."""
    return json_reply(DiscardedEvents(await system.database.write(system.name, events.discard, system.name, chosen)))


async def _dry_replay(request: Request, system: System, feed: Feed, chosen: EventFilter, count: int) -> Replayed:
    async with state_of(request).preview_turn, on_scratch(system, for_replay=True) as copy:
        counts, entities = await replay(copy, feed, chosen, dry_limit=_MOST_AT_ONCE)
        run, problems = await dry_run(copy, RunRequest(), entities)
    return replace(Replayed.of(counts, run), events=count, problems=problems)


def _feed(request: Request, system: System) -> Feed:
    if (feed := bridge_of(request).feeds.get(system.name)) is None:
        raise ApiProblem(422, "not_configured", f"The system {system.name} has no Events. List its mappings there.")
    return feed
