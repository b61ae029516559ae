"""The background of a process that executes runs: the runs themselves, automatic starts, and pruning."""

import asyncio
from collections.abc import AsyncIterator, Awaitable, Callable, Mapping
from contextlib import asynccontextmanager, suppress
from dataclasses import dataclass, field

from app.jobs import in_process, retention, schedule
from app.jobs.readiness import Readiness
from app.jobs.schedule import AutoRun
from app.jobs.system_tasks import SystemTasks
from app.runs.executor import RunExecutor
from app.runs.recorder import Work
from app.store import Connection, Database, StoreUnavailable, entities, receipts
from app.systems import System
from app.telemetry.logs import log

_SCHEDULE_SECONDS = 0.5
_MEASURE_SECONDS = 5
_PRUNE_SECONDS = 600
_RECEIPTS_PRUNED_AT_ONCE = 5000


@dataclass
class Worker:
    database: Database
    executor: RunExecutor
    work: Work  # Does whatever kind of run it is given.
    systems: Mapping[str, System]
    auto_runs: Mapping[str, AutoRun | None]  # For every system.
    retention_seconds: float
    wake: asyncio.Event = field(default_factory=asyncio.Event)  # Set it when a run has been queued.
    readiness: Readiness = field(default_factory=Readiness)
    _stop: asyncio.Event = field(default_factory=asyncio.Event)

    def __post_init__(self) -> None:
        self._prompt_starts = SystemTasks(self._start_promptly, "start_crashed")
        self._drains: SystemTasks | None = None  # Set where this process serves SQLite's queue.

    def note_post(self, system: str, *, queued_run: bool = False) -> None:
        """It also works in a process that leaves the runs to others."""
        if queued_run:
            self.wake.set()
        elif (auto_run := self.auto_runs.get(system)) and auto_run.is_prompt and not self._stop.is_set():
            self._prompt_starts.ask(system)

    @asynccontextmanager
    async def working(self) -> AsyncIterator[None]:
        if self.database.is_shared:
            self.readiness.await_report()
        tasks = [
            asyncio.create_task(self._execute()),
            asyncio.create_task(self._every(_SCHEDULE_SECONDS, self._start_due_runs)),
            asyncio.create_task(self._every(_MEASURE_SECONDS, self.executor.save_measurements)),
            asyncio.create_task(self._every(_PRUNE_SECONDS, self.prune)),
        ]
        try:
            yield
        finally:
            self.stop()
            await asyncio.gather(*tasks)

    def stop(self) -> None:
        self.executor.stop()
        self._prompt_starts.cancel()
        self._stop.set()
        self.wake.set()

    async def prune(self) -> None:
        for system in self.systems.values():
            known = await self.database.read(entities.of_system, system.name)
            for step in retention.steps(system, known, self.retention_seconds, self.auto_runs.get(system.name)):
                await self._repeat(system.name, step)
        await self._repeat("(receipts)", lambda connection: receipts.prune(connection, _RECEIPTS_PRUNED_AT_ONCE))

    async def _repeat(self, lock: str, step: retention.Step) -> None:
        while not self._stop.is_set() and await self.database.write(lock, step) != 0:
            pass

    async def _execute(self) -> None:
        if self.database.is_shared:
            from app.jobs import shared  # Procrastinate comes with the "postgres" extra only.

            await shared.work(self.database, self._drain_shared, self._stop, self.readiness)
        else:
            self._drains = SystemTasks(self._drain_in_process, "drain_crashed")
            await in_process.work(self.database, self._drains, self.wake, self._stop)

    async def _drain_shared(self, system: str) -> None:
        await self.executor.drain(system, self.work)
        self.note_post(system)  # Records that came during the run could not start another.

    async def _drain_in_process(self, system: str) -> None:
        """With no job to wait for, a prompt run is queued in the transaction that claims it."""

        def queue_if_due(connection: Connection) -> None:
            if (auto_run := self.auto_runs.get(system)) and auto_run.is_prompt:
                schedule.start_if_due(connection, system, auto_run)

        if await self.executor.drain(system, self.work, queue_if_due):
            self.note_post(system)  # Records that came during the run may not be due yet.
            self.wake.set()  # The end of a run can queue one for another system.

    async def _start_promptly(self, system: str) -> None:
        """For an interval that is shorter than the pause between the scheduler's rounds."""
        if (auto_run := self.auto_runs.get(system)) is None:  # A reload has removed it since the post.
            return
        await asyncio.sleep(auto_run.delay_seconds or 0)
        if self._drains:
            self._drains.ask(system)
            return
        with suppress(StoreUnavailable):  # The scheduler's next round tries again.
            await self.database.write(system, schedule.start_if_due, system, auto_run)

    async def _start_due_runs(self) -> None:
        for system, auto_run in self.auto_runs.items():
            if auto_run is None:
                continue
            if await self.database.read(schedule.due, system, auto_run):
                await self.database.write(system, schedule.start_if_due, system, auto_run)
                self.wake.set()

    async def _every(self, seconds: float, chore: Callable[[], Awaitable[None]]) -> None:
        while not self._stop.is_set():
            try:
                await chore()
            except Exception as error:
                log.warning("chore_failed", chore=chore.__name__.lstrip("_"), exc_info=error)
            with suppress(TimeoutError):
                await asyncio.wait_for(self._stop.wait(), seconds)
