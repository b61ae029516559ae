"""Events are stored, each as it came and as its records."""

import asyncio
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field, replace
from functools import partial
from itertools import chain
from typing import TypeVar

from app.ingest.batch import IngestBatch
from app.ingest.events.headers import kept_of
from app.ingest.events.mapped import MappedEvents
from app.ingest.refusals import IngestRefused, Rejection
from app.ingest.submission import Idempotency, only_once
from app.ingest.warnings import combined
from app.mapping.reports import MappingWarning
from app.records.jsonio import to_text
from app.store import Connection, events, totals
from app.store.events import EventKey
from app.store.keys.stated_fields import present_turn, turn_of
from app.store.runs import runs
from app.store.runs.runs import Run, RunRequest
from app.telemetry.meter import EVENTS

T = TypeVar("T")


@dataclass
class EventCounts:
    """`accepted`, `stale`, `removed` and `held` count records, and `ignored` counts events."""

    accepted: int = 0
    ignored: int = 0
    stale: int = 0
    removed: int = 0
    held: int = 0
    rejected: list[Rejection] = field(default_factory=list)
    warnings: list[MappingWarning] = field(default_factory=list)

    def add(self, mapped: MappedEvents, batch: IngestBatch) -> None:
        self.accepted += batch.accepted
        self.ignored += mapped.ignored
        self.held += batch.held
        self.stale += batch.stale or 0
        self.removed += batch.removal.count if batch.removal else 0
        self.warnings = combined([*self.warnings, *mapped.warnings(batch)], ())


async def take_events(
    mapped: MappedEvents,
    run: RunRequest | None,
    idempotency: Idempotency | None,
    reply: Callable[[EventCounts, Run | None], str],
    *,
    is_small: bool = False,
) -> str:
    """A small request is mapped on the spot, which costs less than handing it to a thread."""
    system, batch = mapped.system, mapped.batch() if is_small else await asyncio.to_thread(mapped.batch)

    def store(batch: IngestBatch, connection: Connection) -> str:
        store_as(connection, batch, _archived(connection, mapped))
        counts = EventCounts()
        for position in sorted(mapped.rejected):
            counts.rejected += mapped.rejected[position]
        counts.add(mapped, batch)
        _count_events(connection, mapped)
        return reply(counts, runs.enqueue(connection, system.name, run, mapped.poster.actor) if run else None)

    return await stored(
        mapped, batch, lambda connection, batch: only_once(connection, system.name, idempotency, partial(store, batch))
    )


def store_as(connection: Connection, batch: IngestBatch, ids: Sequence[int | None], *, notes_keys: bool = True) -> None:
    """`ids` are those of the batch's events, by position. One that is not kept has none."""
    turns, following = list[int | None](), None
    if None in ids:
        first = next(filter(None, ids), None)
        following = turn_of(first) - 1 if first else present_turn(connection, batch.system.name)
    for event_id in ids:
        turns.append(turn_of(event_id) if event_id else following)
        following = turn_of(event_id) + 1 if event_id else following
    batch.poster = replace(batch.poster, turns=turns)
    batch.store(connection)
    keys = (EventKey(event_id, *post[1:]) for post in batch.posts if (event_id := ids[post[0]]))
    events.add_keys(connection, batch.system.name, keys if notes_keys else ())


async def stored(mapped: MappedEvents, batch: IngestBatch, store: Callable[[Connection, IngestBatch], T]) -> T:
    """Some faults show only under the write lock. Then nothing is stored, and it tries again without those events."""
    while True:
        try:
            return await mapped.system.database.write(mapped.system.name, store, batch)
        except IngestRefused as refusal:
            mapped.reject(refusal)
        batch = await asyncio.to_thread(mapped.batch)


def _count_events(connection: Connection, mapped: MappedEvents) -> None:
    outcomes = {"ignored": mapped.ignored, "rejected": len(mapped.rejected)}
    outcomes["mapped"] = len(mapped.events) - sum(outcomes.values())
    counted = (EVENTS.counted(mapped.system.name, outcome, amount=count) for outcome, count in outcomes.items())
    totals.add(connection, list(chain.from_iterable(counted)))


def _archived(connection: Connection, mapped: MappedEvents) -> list[int | None]:
    system, most = mapped.system, mapped.system.limits.rejected_events
    if mapped.rejected and events.count(connection, system.name) + len(mapped.rejected) > most:
        detail = f"{system.name} would have more than {most:,} events that could not be mapped. Replay or discard them."
        raise IngestRefused("buffer_full", detail)
    positions = range(len(mapped.events))
    if not (kept := positions if system.event_days else sorted(mapped.rejected)):
        return [None] * len(positions)
    given = [
        (mapped.events[at].text.decode(), mapped.state_of(at), to_text(mapped.rejected.get(at, []))) for at in kept
    ]
    headers, request_id = to_text(kept_of(mapped.headers, mapped.headers_read)), mapped.poster.request_id
    ids = events.add(connection, system.name, headers, given, confined=mapped.confined, request_id=request_id)
    return list(map(dict(zip(kept, ids, strict=True)).get, positions))
