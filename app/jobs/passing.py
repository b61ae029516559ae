"""Small posts are delivered between the pages of their system's long run, each time by a run of their own.

The long run has nothing in flight meanwhile, so a key still has one writer. What could end otherwise than if it had
waited for the long run, waits.
"""

import math
import time
from collections.abc import Awaitable, Callable, Mapping, Sequence
from dataclasses import dataclass, field

from app.jobs import schedule
from app.jobs.schedule import AutoRun
from app.records.fields import plain_name
from app.runs.executor import RunExecutor
from app.runs.recorder import Drain, RunRecorder
from app.store import Connection, entities
from app.store.buffer import buffer, holds, small_posts
from app.store.buffer.small_posts import SmallPost
from app.store.engine.clock import now
from app.store.entities import Entity
from app.store.keys import wakeups
from app.store.runs import claims, progress, runs
from app.store.runs.claims import Claim
from app.store.runs.runs import RunRequest
from app.store.tables import IS_MERGE
from app.systems import System

Keys = Mapping[str, Sequence[str]]  # They are by entity.

_LONG_SECONDS = 0.2
_PAUSE_SECONDS = 60  # After a failure, the long run must not wait for the same retries at each of its pages.
_MOST_RECORDS = 1000  # More are left for a run that surveys all of them together.
_REQUEST = RunRequest(retry_failed=False, retry_waiting=False)


@dataclass
class Passing:
    """`recorder` is the long run's. `deliver` does the work of a run that takes only those keys."""

    system: System
    recorder: RunRecorder
    executor: RunExecutor
    auto_run: AutoRun | None
    deliver: Callable[[Keys, RunRecorder], Awaitable[None]]
    _not_before: float = field(default_factory=lambda: time.monotonic() + _LONG_SECONDS)

    async def __call__(self, drain: Drain | None) -> bool:
        if time.monotonic() < self._not_before or not await self.system.database.read(self._is_due):
            return False
        if drain:
            await drain()
        await self.recorder.cancellation.check()
        if not (claimed := await self.recorder.write(self._claim)):
            return False
        claim, keys = claimed
        await self.executor.execute(claim, lambda recorder: self.deliver(keys, recorder))
        if (await self.system.database.read(runs.get, claim.run_id)).state in ("failed", "cancelled"):
            self._not_before = time.monotonic() + _PAUSE_SECONDS
        return True

    def _is_due(self, connection: Connection) -> bool:
        return bool(self._waking(connection) or self._chosen(connection)[0])

    def _claim(self, connection: Connection) -> tuple[Claim, Keys] | None:
        for entity in self._waking(connection):
            wakeups.wake_arrived(connection, entity.id)
        keys, actor = self._chosen(connection)
        if not keys:
            return None
        run_id = runs.record(connection, self.system.name, _REQUEST, actor, direct=False, passes=self.recorder.run_id)
        return claims.claim(connection, run_id), keys

    def _marks(self, connection: Connection) -> dict[str, int]:
        """The posts up to these sequences are the long run's own."""
        run_id = self.recorder.run_id
        steps = progress.of_runs(connection, [run_id]).get(run_id, []) if self.recorder.request.delivers else []
        return {step.entity: step.high_water_mark for step in steps}

    def _waking(self, connection: Connection) -> list[Entity]:
        """Find the entities in which a small post may have been waiting for a parent that the load has brought."""
        known = entities.of_system(connection, self.system.name)
        told = [entity for entity in known if entity.waiting and wakeups.oldest_arrival(connection, entity.id)]
        marks = self._marks(connection) if told else {}
        return [it for it in told if small_posts.after(connection, it.id, marks.get(it.name, 0), "waiting", 1)]

    def _chosen(self, connection: Connection) -> tuple[Keys, str | None]:
        """Return the keys that may go now, and who has asked for that."""
        marks, known = self._marks(connection), entities.of_system(connection, self.system.name)
        posts = {
            entity: small_posts.after(connection, entity.id, marks.get(entity.name, 0), "pending", _MOST_RECORDS + 1)
            for entity in known
            if entity.pending and entity.last_sequence > marks.get(entity.name, 0)
        }
        if not (posts := {entity: its for entity, its in posts.items() if 0 < len(its) <= _MOST_RECORDS}):
            return {}, None
        if self._is_auto_run_due(connection, min(post.received_at for its in posts.values() for post in its)):
            actor: str | None = schedule.ACTOR
        else:
            asked = [pair for pair in runs.queued(connection, self.system.name) if pair[0].delivers]
            posts = {entity: its for entity, its in posts.items() if any(it.covers(entity.name) for it, _ in asked)}
            actor = asked[0][1] if asked else None
        loading = [entity for entity in known if entity.pending > len(posts.get(entity, ()))]
        keys = {entity.name: self._harmless(connection, entity, its, loading) for entity, its in posts.items()}
        return {name: its for name, its in keys.items() if its}, actor

    def _is_auto_run_due(self, connection: Connection, since: float) -> bool:
        delay = self.auto_run.delay_seconds if self.auto_run else None
        if delay is None or now(connection) - since < delay:
            return False
        return not schedule.is_paused(runs.last_deliveries(connection, self.system.name, 1))

    def _harmless(
        self, connection: Connection, entity: Entity, posts: Sequence[SmallPost], loading: Sequence[Entity]
    ) -> list[str]:
        options = self.system.options_for(entity.name)
        for parent in (parent for parent in loading if plain_name(parent.name) in entity.parents):
            # The record would go without a parent that is about to come, or link to one that is about to go.
            if options.on_missing_reference != "wait" or holds.has_deletes(connection, parent.id, held_only=False):
                return []
        has_loading_children = any(plain_name(entity.name) in child.parents for child in loading)
        merged_at, keys = self._first_merge(connection, entity), []
        for post in (post for post in posts if post.sequence < merged_at):  # A merge changes what later posts mean.
            is_guarded = post.is_inferred or options.max_delete_fraction is not None  # The guard counts whole runs.
            if not (post.is_delete and (has_loading_children or (is_guarded and entity in loading))):
                keys.append(post.key)
        return keys

    def _first_merge(self, connection: Connection, entity: Entity) -> float:
        """Find the position of the first merge that the long run, or the next one, has yet to try."""
        states = (state for state in self.recorder.request.states if entity.has_aliases and getattr(entity, state))
        pages = (buffer.page(connection, entity.id, it, 0, 1, None, self.recorder.run_id, [IS_MERGE]) for it in states)
        return min((record.position for page in pages for record in page), default=math.inf)
