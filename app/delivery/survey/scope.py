"""The records of one entity that a run takes, and where the doubts about them go."""

from collections import defaultdict
from collections.abc import AsyncIterator, Collection, Iterable

from app.records.codes import Code
from app.records.holds import doubts_among
from app.records.incoming import NO_ORIGIN
from app.records.problems import Problem
from app.runs.recorder import RunRecorder
from app.store.buffer import buffer, holds
from app.store.buffer.buffer import Buffered, Condition
from app.store.entities import Entity
from app.store.runs.progress import EntityProgress
from app.systems import System


class Scope:
    """`found` has what is not stored with its record: all doubts of a dry run, and what each run finds anew."""

    def __init__(
        self, system: System, recorder: RunRecorder, entity: Entity, step: EntityProgress, keys: Collection[str] | None
    ) -> None:
        self._keys = None if keys is None else set(keys)  # The run takes only these.
        self.entity, self.step, self.read = entity, step, system.database.read
        self.options, self.fields = system.options_for(entity.name), system.validator(entity.name).fields
        self.format_of = system.validator(entity.name).format_of
        self._has_deletes: bool | None = None
        self.found: defaultdict[str, list[Problem]] = defaultdict(list)
        self.settled: set[Code] = set()  # The survey has found these doubts of a post to be groundless.
        self._recorder, self._allowed = recorder, recorder.request.allowed.union(self.options.allow)

    def allows(self, code: Code, record: Buffered | None = None) -> bool:
        return code in self._allowed or bool(record and (origin := record.origin) and code in origin.allowed)

    def doubts(self, record: Buffered) -> list[Problem]:
        """List the doubts that hold the record, as far as they are known."""
        known = (*(origin.warnings if (origin := record.origin) else ()), *self.found.get(record.key, ()))
        return [doubt for doubt in doubts_among(known, self.settled) if not self.allows(doubt.code, record)]

    async def has_deletes(self, *, held_only: bool) -> bool:
        """Most runs have none, and then need to ask only once, since a later delete is not theirs."""
        if self._has_deletes is None:
            self._has_deletes = await self._recorder.database.read_few(
                holds.has_deletes, self.entity.id, held_only=False
            )
        return self._has_deletes and (
            not held_only or await self.read(holds.has_deletes, self.entity.id, held_only=True)
        )

    def takes(self, record: Buffered) -> bool:
        if self._keys is not None and record.key not in self._keys:
            return False
        request = self._recorder.request
        is_named = request.code in (None, record.problem and record.problem.code) and request.key in (None, record.key)
        is_of_cause = record.state == "pending" or is_named
        return record.state in request.states and record.sequence <= self.step.high_water_mark and is_of_cause

    async def pages(self, condition: Condition) -> AsyncIterator[list[Buffered]]:
        if self._keys is not None:
            if records := await self.read(buffer.fetch, self.entity.id, self._keys, condition):
                yield records
            return
        for state in self._recorder.request.states:
            if state != "pending" and not getattr(self.entity, state):
                continue
            after, last = 0, self.step.high_water_mark
            while page := await self.read(
                buffer.page, self.entity.id, state, after, buffer.MOST_AT_ONCE, last, None, [condition]
            ):
                after = page[-1].position
                await self._recorder.cancellation.check()
                if records := [record for record in page if not record.is_merge]:
                    yield records
                await self._recorder.let_pass()

    async def held_apart(self, code: Code, field: str | None = None) -> int:
        """Count the records that are held for this cause, and that `pages` passes over."""
        if "waiting" in self._recorder.request.states or not self.entity.waiting:
            return 0
        return await self.read(holds.count_waiting, self.entity.id, code, field)

    async def hold(self, found: Iterable[tuple[Buffered, Problem]]) -> None:
        """A real run stores the doubts before it writes, so that they outlast a kill."""
        doubts: defaultdict[str, list[Problem]] = defaultdict(list)
        for record, doubt in found:
            origin = record.origin or NO_ORIGIN
            is_known = any((known.code, known.field) == (doubt.code, doubt.field) for known in origin.warnings)
            if not (is_known or self.allows(doubt.code, record)):
                doubts[record.key].append(doubt.at(origin.place))
        if self._recorder.request.dry_run:
            for key, problems in doubts.items():
                self.found[key] += problems
        elif doubts:
            await self._recorder.write(holds.add, self.entity, doubts, self.step.high_water_mark)
