"""Events are stored, each as its records or as a rejected event, and rejected ones are tried again."""

import asyncio
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field, replace
from functools import partial
from itertools import chain
from typing import TypeVar

import msgspec

from app.ingest.batch import IngestBatch
from app.ingest.events.headers import kept_of
from app.ingest.events.mapped import Event, Feed, MappedEvents
from app.ingest.refusals import IngestRefused, Rejection
from app.ingest.submission import Idempotency, only_once
from app.ingest.warnings import combined
from app.mapping.reports import MappingWarning
from app.records.codes import Code
from app.records.jsonio import decode, to_text
from app.records.problems import Problem
from app.store import Connection, rejected_events, totals
from app.store.rejected_events import RejectedEvent
from app.store.runs import runs
from app.store.runs.runs import Run, RunRequest
from app.systems import System
from app.telemetry.meter import EVENTS

T = TypeVar("T")

_REPLAYED_AT_ONCE = 100
_MOST_LISTED = 1000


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
) -> str:
    system = mapped.system

    def store(batch: IngestBatch, connection: Connection) -> str:
        batch.store(connection)
        counts = EventCounts()
        for position in sorted(mapped.rejected):
            counts.rejected += mapped.rejected[position]
        counts.add(mapped, batch)
        if mapped.rejected:
            _keep_rejected(connection, mapped)
        _count_events(connection, mapped)
        return reply(counts, runs.enqueue(connection, system.name, run) if run else None)

    return await _stored(
        mapped, lambda connection, batch: only_once(connection, system.name, idempotency, partial(store, batch))
    )


async def replay(system: System, feed: Feed, ids: Sequence[int] | None) -> EventCounts:
    """Events are replayed oldest first, each in its own transaction. In `rejected`, an `index` is an event's ID."""
    counts, after, has_more = EventCounts(), 0, True
    while has_more:
        page, has_more = await system.database.read(rejected_events.page, system.name, ids, after, _REPLAYED_AT_ONCE)
        for kept in page:
            after, events = kept.id, [as_event(kept)]
            mapped = await asyncio.to_thread(MappedEvents, system, feed, events, decode(kept.headers), kept.confined)
            if batch := await _stored(mapped, partial(_store_replayed, kept, mapped)):
                counts.add(mapped, batch)
                counts.rejected += [replace(rejection, index=kept.id) for rejection in mapped.rejected.get(0, ())]
                del counts.rejected[_MOST_LISTED:]
    return counts


def problems_of(kept: RejectedEvent) -> list[Rejection]:
    return msgspec.json.decode(kept.problems, type=list[Rejection])


async def _stored(mapped: MappedEvents, store: Callable[[Connection, IngestBatch], T]) -> T:
    """Some faults show only under the write lock. Then nothing is stored, and it tries again without those events."""
    while True:
        batch = await asyncio.to_thread(mapped.batch)
        try:
            return await mapped.system.database.write(mapped.system.name, store, batch)
        except IngestRefused as refusal:
            mapped.reject(refusal)


def _count_events(connection: Connection, mapped: MappedEvents) -> None:
    outcomes = {"ignored": mapped.ignored, "rejected": len(mapped.rejected)}
    outcomes["mapped"] = len(mapped.events) - sum(outcomes.values())
    counted = (EVENTS.counted(mapped.system.name, outcome, amount=count) for outcome, count in outcomes.items())
    totals.add(connection, list(chain.from_iterable(counted)))


def _keep_rejected(connection: Connection, mapped: MappedEvents) -> None:
    system, most = mapped.system.name, mapped.system.limits.rejected_events
    if rejected_events.count(connection, system) + len(mapped.rejected) > most:
        detail = f"{system} would have more than {most:,} events that could not be mapped. Replay or discard them."
        raise IngestRefused("buffer_full", detail)
    rejected = [(mapped.events[at].text.decode(), to_text(mapped.rejected[at])) for at in sorted(mapped.rejected)]
    rejected_events.add(
        connection, system, mapped.confined, to_text(kept_of(mapped.headers, mapped.headers_read)), rejected
    )


def as_event(kept: RejectedEvent) -> Event:
    """What could not be read has no second chance, and keeps its reason."""
    first = problems_of(kept)[0]
    is_read = kept.event.startswith("{")
    return Event(kept.event.encode(), None if is_read else Problem(Code(first.code), first.detail))


def _store_replayed(
    kept: RejectedEvent, mapped: MappedEvents, connection: Connection, batch: IngestBatch
) -> IngestBatch | None:
    """Return None if the event has been discarded or replayed meanwhile."""
    if not rejected_events.count(connection, mapped.system.name, [kept.id]):
        return None
    if mapped.rejected:
        rejected_events.set_problems(connection, kept.id, to_text(mapped.rejected[0]))
    else:
        batch.store(connection)
        rejected_events.remove(connection, mapped.system.name, [kept.id])
    return batch
