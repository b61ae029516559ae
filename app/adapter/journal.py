"""Everything that a run writes to our database."""

import asyncio
from collections import Counter
from collections.abc import Callable, Iterable, Sequence
from typing import Concatenate, ParamSpec, TypeVar

from app.adapter.items import Item
from app.meadow.lifeline import Lifeline
from app.records.problems import Problem
from app.store import Connection, Database, buffer, claims, guid_map, problems, progress
from app.store.buffer import Verdict
from app.store.claims import Claim
from app.store.entities import Entity

P = ParamSpec("P")
T = TypeVar("T")

_GATHER_SECONDS = 0.3


class Journal:
    def __init__(self, database: Database, claim: Claim, lifeline: Lifeline) -> None:
        self.database, self.claim, self.lifeline = database, claim, lifeline
        self._noted: list[tuple[Entity, list[Item]]] = []
        self._flushing = asyncio.Lock()
        self._timer: asyncio.Task[None] | None = None

    async def write(self, work: Callable[Concatenate[Connection, P], T], *args: P.args, **kwargs: P.kwargs) -> T:
        return await self.write_in(self.claim.system, work, *args, **kwargs)

    async def write_in(
        self, system: str, work: Callable[Concatenate[Connection, P], T], *args: P.args, **kwargs: P.kwargs
    ) -> T:
        def fenced(connection: Connection) -> T:
            claims.check(connection, self.claim)
            return work(connection, *args, **kwargs)

        return await self.database.write(system, fenced)

    def tally(
        self,
        connection: Connection,
        entity: str,
        outcomes: Counter[str],
        found: Iterable[tuple[str | None, Problem]],
        cursor: str | None = None,
    ) -> None:
        progress.count(connection, self.claim.run_id, entity, outcomes, cursor)
        problems.add(connection, self.claim.run_id, entity, found)

    def note(self, entity: Entity, items: list[Item]) -> None:
        """Record these outcomes shortly, in one transaction with any others that come meanwhile."""
        if items:
            self._noted.append((entity, items))
            self._timer = self._timer or asyncio.create_task(self._flush_soon())

    async def flush(self) -> None:
        async with self._flushing:
            noted, self._noted = self._noted, []
            by_entity: dict[Entity, list[Item]] = {}
            for entity, items in noted:
                by_entity.setdefault(entity, []).extend(items)
            try:
                for entity, items in by_entity.items():
                    await self.write(self._record, entity, items)
            except Exception as error:
                self.lifeline.cut(error)

    async def _flush_soon(self) -> None:
        await asyncio.sleep(_GATHER_SECONDS)
        self._timer = None
        await self.flush()

    def _record(self, connection: Connection, entity: Entity, items: Sequence[Item]) -> None:
        final = [item for item in items if not item.awaits_patch and item.outcome != "discarded"]
        if not self.claim.request.dry_run:
            guid_map.save(connection, entity, [item.entry for item in items if item.entry and item.entry_changed])
            buffer.conclude(connection, entity.id, self.claim.run_id, list(map(_verdict, final)))
        found = [(item.key, item.problem) for item in final if item.problem]
        found += [(item.key, warning) for item in final if not item.problem for warning in item.warnings]
        self.tally(connection, entity.name, Counter(item.outcome or "" for item in final), found)


def _verdict(item: Item) -> Verdict:
    stays = item.outcome if item.outcome == "waiting" or item.outcome == "failed" else None
    return Verdict(item.key, item.version, stays, item.problem)
