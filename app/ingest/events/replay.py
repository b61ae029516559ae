"""Kept events are mapped again, in their first order. Doing that twice changes nothing more, so a run can resume."""

import asyncio
from collections import Counter
from collections.abc import AsyncIterator, Sequence
from dataclasses import replace
from functools import partial

import msgspec

from app.errors import RunFailure
from app.ingest.batch import IngestBatch
from app.ingest.events.headers import kept_of
from app.ingest.events.intake import EventCounts, store_as, stored
from app.ingest.events.mapped import Event, Feed, MappedEvents
from app.ingest.refusals import IngestRefused, Rejection
from app.records.codes import Code
from app.records.incoming import Poster
from app.records.jsonio import decode, to_text
from app.records.problems import Problem
from app.runs.recorder import RunRecorder
from app.store import Connection, events
from app.store.events import EventFilter, KeptEvent
from app.store.runs import progress
from app.store.runs.progress import Counts, EntityProgress
from app.systems import System

STEP = "(events)"  # A replay's run counts events, in the place of an entity's records.

_AT_ONCE = 50  # They share a transaction, for which other posts wait.
_MOST_LISTED = 1000

_Replayed = tuple[KeptEvent, MappedEvents, IngestBatch]


def problems_of(kept: KeptEvent) -> list[Rejection]:
    return msgspec.json.decode(kept.problems, type=list[Rejection])


def mapped_again(system: System, feed: Feed, kept: KeptEvent) -> MappedEvents:
    """What could not be read is kept as text. It has no second chance, and keeps its reason."""
    first = next(iter(problems_of(kept)), None) if not kept.event.startswith("{") else None
    event = Event(kept.event.encode(), Problem(Code(first.code), first.detail) if first else None)
    poster = Poster(kept.request_id, is_replay=True)
    return MappedEvents(system, feed, [event], decode(kept.headers), kept.confined, poster=poster)


async def replay(
    system: System, feed: Feed, chosen: EventFilter, *, dry_limit: int = 0
) -> tuple[EventCounts, set[str]]:
    """Also return the entities that got records. A dry run, on a scratch database, stops after `dry_limit` events."""
    counts, entities, done = EventCounts(), set[str](), 0
    last = await system.database.read(events.last_id, system.name)
    async for page in _pages(system, feed, chosen, range(1, (last or 0) + 1), is_dry=dry_limit > 0):
        for kept, mapped, batch in page:
            counts.add(mapped, batch)
            counts.rejected += [replace(rejection, index=kept.id) for rejection in mapped.rejected.get(0, ())]
            entities |= batch.entities
        del counts.rejected[_MOST_LISTED:]
        if 0 < dry_limit <= (done := done + len(page)):
            break
    return counts, entities


async def replay_as_run(feed: Feed | None, system: System, recorder: RunRecorder) -> None:
    if feed is None:
        raise RunFailure(f"The system {system.name} has no Events. List its mappings there.")
    chosen = recorder.request.events or events.REJECTED
    step = await recorder.write(_step, recorder, chosen)
    ids = range(int(step.cursor or 0) + 1, step.high_water_mark + 1)
    try:
        async for page in _pages(system, feed, chosen, ids, is_dry=False):
            await recorder.write(_count, recorder, page)
            await recorder.cancellation.check()
            await recorder.let_pass()
    except IngestRefused as refusal:
        raise RunFailure(str(refusal)) from None


def _step(connection: Connection, recorder: RunRecorder, chosen: EventFilter) -> EntityProgress:
    system, run_id = recorder.claim.system, recorder.run_id
    if not (steps := progress.of_runs(connection, [run_id]).get(run_id)):
        counts = Counts(total=events.count(connection, system, chosen))
        steps = [EntityProgress(STEP, counts, events.last_id(connection, system) or 0)]
        progress.plan(connection, run_id, steps)
        progress.start(connection, run_id, STEP)
    return steps[0]


def _count(connection: Connection, recorder: RunRecorder, page: Sequence[_Replayed]) -> None:
    outcomes, found = Counter[str](), list[tuple[str | None, Problem]]()
    for kept, mapped, batch in page:
        by_state = {"rejected": "failed", "ignored": "skipped", "mapped": "updated" if batch.accepted else "unchanged"}
        outcomes[by_state[mapped.state_of(0)]] += 1
        # The detail may quote a value, and erasure would not find it here.
        found += [
            (str(kept.id), Problem(Code(first.code), "The event shows why it cannot be mapped.", first.field, "error"))
            for first in mapped.rejected.get(0, [])[:1]
            if first.code in Code.__members__.values()
        ]
    recorder.count(connection, STEP, outcomes, found)
    recorder.set_cursor(connection, STEP, str(page[-1][0].id))


async def _pages(
    system: System, feed: Feed, chosen: EventFilter, ids: range, is_dry: bool
) -> AsyncIterator[list[_Replayed]]:
    def prepared(page: Sequence[KeptEvent]) -> list[_Replayed]:
        return [(kept, mapped := mapped_again(system, feed, kept), mapped.batch()) for kept in page]

    after = ids.start - 1
    while True:
        found, _ = await system.database.read(events.page, system.name, chosen, after, _AT_ONCE)
        if not (page := await asyncio.to_thread(prepared, [kept for kept in found if kept.id in ids])):
            return
        after = page[-1][0].id
        writes = (stored(mapped, batch, partial(_store, kept, mapped, is_dry)) for kept, mapped, batch in page)
        results = zip(page, await asyncio.gather(*writes), strict=True)
        if done := [(kept, mapped, batch) for (kept, mapped, _), batch in results if batch]:
            yield done


def _store(
    kept: KeptEvent, mapped: MappedEvents, is_dry: bool, connection: Connection, batch: IngestBatch
) -> IngestBatch | None:
    """Return None if the event has been discarded or erased meanwhile."""
    if not events.exists(connection, kept.id):
        return None
    store_as(connection, batch, [kept.id], notes_keys=not is_dry)
    state, problems = mapped.state_of(0), to_text(mapped.rejected.get(0, []))
    # A faulty configuration must neither cost an event, nor fill the room for rejected ones.
    if kept.state == "mapped" or (kept.state, state) == ("ignored", "rejected"):
        state = kept.state
    elif state == "ignored" and not mapped.system.event_days:
        state, problems = kept.state, kept.problems
    if not is_dry and (state, problems) != (kept.state, kept.problems):
        events.set_state(connection, kept.id, state, problems)
        if (kept.state, state) == ("rejected", "mapped"):  # One from format 2 may have credentials among its headers.
            events.set_headers(connection, kept.id, to_text(kept_of(mapped.headers, mapped.headers_read)))
    return batch
