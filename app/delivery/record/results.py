"""Results go into our database, those of a fraction of a second in one transaction."""

import asyncio
from collections import Counter
from collections.abc import Sequence

from app.delivery.model.values import Result
from app.delivery.model.writer import Writer
from app.records.batches import PAGE_BYTES
from app.runs.recorder import RunRecorder
from app.store import Connection
from app.store.entities import Entity

_GATHER_SECONDS = 0.3


class ResultLog:
    def __init__(self, recorder: RunRecorder, writer: Writer) -> None:
        self._recorder, self._writer = recorder, writer
        self._unsaved: dict[Entity, list[Result]] = {}
        self._held_bytes = 0  # The size of the records whose results are unsaved, or being saved.
        self._flushing = asyncio.Lock()
        self._timer: asyncio.Task[None] | None = None

    def add(self, entity: Entity, results: Sequence[Result]) -> None:
        if results:
            self._unsaved.setdefault(entity, []).extend(results)
            self._held_bytes += sum(result.taken.size for result in results)
            self._timer = self._timer or asyncio.create_task(self._flush_soon())

    async def make_room(self) -> None:
        """Results hold their records, so large ones must be saved before more are read."""
        if self._held_bytes > PAGE_BYTES:
            await self.flush()

    async def flush(self) -> None:
        """A failure cancels the run, since no caller may be waiting to hear of it."""
        async with self._flushing:
            unsaved, self._unsaved, held_bytes = self._unsaved, {}, self._held_bytes
            try:
                for entity, results in unsaved.items():
                    await self._writer.before_save(entity, results)
                    await self._recorder.write(self._save, entity, results)
                    await self._writer.after_save(results)
            except Exception as error:
                self._recorder.cancellation.cancel(error)
            self._held_bytes -= held_bytes

    async def save_page(self, entity: Entity, results: Sequence[Result], cursor: str) -> None:
        """The results share a transaction with the cursor, so that a run which resumes counts none of them twice."""

        def save(connection: Connection) -> None:
            self._save(connection, entity, results)
            self._recorder.set_cursor(connection, entity.name, cursor)

        await self._writer.before_save(entity, results)
        await self._recorder.write(save)

    async def _flush_soon(self) -> None:
        await asyncio.sleep(_GATHER_SECONDS)
        self._timer = None
        await self.flush()

    def _save(self, connection: Connection, entity: Entity, results: Sequence[Result]) -> None:
        self._writer.save(connection, entity, results)
        final = [result for result in results if result.is_final]
        found = [(result.key, result.problem) for result in final if result.problem]
        found += [(result.key, other) for result in final for other in (*result.other_faults, *result.warnings)]
        outcomes = Counter[str](result.counted_as for result in final if result.taken.is_counted or result.problem)
        by_key: dict[str | None, str] = {result.key: result.counted_as for result in final}
        self._recorder.count(connection, entity.name, outcomes, found, by_key)
