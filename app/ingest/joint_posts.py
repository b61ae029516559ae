"""Small posts that arrive together share their SQL, which costs about as much for thirty records as for one."""

import asyncio
from collections import defaultdict
from collections.abc import Sequence
from contextlib import suppress

from app.ingest.batch import IngestBatch
from app.ingest.buffering.entity_buffer import EntityBuffer
from app.ingest.identity import entity_for
from app.records.incoming import Poster, ValidatedRecord
from app.store import Connection, StoreUnavailable, entities
from app.systems import System

_Waiting = list[tuple[IngestBatch, asyncio.Future[None]]]


class _NeedsOwnAnswer(Exception):
    """Some record was not simply accepted, and only storing each post alone shows whose it is."""


class JointPosts:
    def __init__(self) -> None:
        self._waiting: dict[System, _Waiting] = {}
        self._tasks: set[asyncio.Task[None]] = set()

    async def store(self, batch: IngestBatch) -> None:
        """The batch must have `plain_records`. The result is the same as that of `batch.store`."""
        if batch.system not in self._waiting:
            self._waiting[batch.system] = []
            self._tasks.add(task := asyncio.create_task(self._store_waiting(batch.system)))
            task.add_done_callback(self._tasks.discard)
        stored: asyncio.Future[None] = asyncio.Future()
        self._waiting[batch.system].append((batch, stored))
        try:
            await stored
        except StoreUnavailable:
            raise
        except Exception:  # Nothing was stored, and the fault may be another post's.
            await batch.system.database.write(batch.system.name, batch.store)
        else:
            batch.count_as_stored()

    async def _store_waiting(self, system: System) -> None:
        while posts := self._waiting[system]:
            self._waiting[system], failure = [], None
            try:
                await system.database.write(system.name, _store_all, system, [batch for batch, _ in posts])
            except Exception as error:
                failure = error
            for _, stored in posts:
                with suppress(asyncio.InvalidStateError):  # Its request was cancelled.
                    stored.set_exception(failure) if failure else stored.set_result(None)
        del self._waiting[system]


def _store_all(connection: Connection, system: System, posts: Sequence[IngestBatch]) -> None:
    by_entity: dict[str, list[ValidatedRecord]] = {}
    requests = defaultdict[str, dict[str, str | None]](dict)
    for batch in posts:
        for name, records in (batch.plain_records or {}).items():
            by_entity.setdefault(name, []).extend(records)
            requests[name].update((record.key, batch.poster.request_id) for record in records)
    known = {entity.name: entity for entity in entities.of_system(connection, system.name)}
    depth = sum(entity.buffered for entity in known.values())
    for name, records in by_entity.items():
        entity = entity_for(connection, system, name, known.get(name))
        poster = Poster(is_small=all(batch.poster.is_small for batch in posts), by_key=requests[name])
        added = EntityBuffer(connection, system, entity, poster).add(records, in_snapshot=False)
        depth += added.new_keys
        if added.refused or added.held or added.accepted != len(records) or depth > system.limits.buffer_depth:
            raise _NeedsOwnAnswer
