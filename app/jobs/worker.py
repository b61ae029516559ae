"""The background of a process that executes runs: the runs themselves, automatic starts, and pruning."""

import asyncio
from collections.abc import AsyncIterator, Awaitable, Callable, Mapping
from contextlib import asynccontextmanager, suppress
from contextvars import Context
from dataclasses import dataclass, field

from app.jobs import retention, schedule
from app.jobs.readiness import Readiness
from app.jobs.schedule import AutoRun
from app.runs.executor import RunExecutor
from app.runs.recorder import Work
from app.store import Connection, Database, StoreUnavailable, entities, receipts
from app.store.runs import runs
from app.systems import System
from app.telemetry.logs import log

_POLL_SECONDS = 1
_SCHEDULE_SECONDS = 0.5
_MEASURE_SECONDS = 5
_PRUNE_SECONDS = 600
_RECEIPTS_PRUNED_AT_ONCE = 5000


class _SystemTasks:
    """Work can be asked for at any time, and a system never has two tasks at once.

    `work` takes a system's name. `crash_event` is what the log calls an error in it.
    """

    def __init__(self, work: Callable[[str], Awaitable[None]], crash_event: str) -> None:
        self._work, self._crash_event = work, crash_event
        self._tasks: dict[str, asyncio.Task[None]] = {}
        self._asked: set[str] = set()

    def ask(self, system: str) -> None:
        """Work that is under way is done again afterwards, since it may have missed the reason for asking."""
        self._asked.add(system)
        if system not in self._tasks:
            # A context of its own keeps the ID of the request that asked out of the log lines of later runs.
            self._tasks[system] = asyncio.create_task(self._work_while_asked(system), context=Context())

    async def wait(self) -> None:
        await asyncio.gather(*self._tasks.values())

    def cancel(self) -> None:
        for task in self._tasks.values():
            task.cancel()

    async def _work_while_asked(self, system: str) -> None:
        try:
            while system in self._asked:
                self._asked.remove(system)
                await self._work(system)
        except Exception as error:
            log.error(self._crash_event, system=system, exc_info=error)
        finally:
            del self._tasks[system]


@dataclass
class Worker:
    database: Database
    executor: RunExecutor
    work: Work  # It executes a run of any kind.
    systems: Mapping[str, System]
    auto_runs: Mapping[str, AutoRun | None]  # Every system has an entry.
    retention_seconds: float
    wake: asyncio.Event = field(default_factory=asyncio.Event)  # Set it when a run has been queued.
    readiness: Readiness = field(default_factory=Readiness)
    is_working: bool = False  # A command that executes only its own run starts no automatic ones.
    _stop: asyncio.Event = field(default_factory=asyncio.Event)

    def __post_init__(self) -> None:
        self._prompt_starts = _SystemTasks(self._start_promptly, "start_crashed")
        self._drains: _SystemTasks | None = None  # It is set only if this process serves SQLite's queue.

    def note_post(self, system: str, *, queued_run: bool = False) -> None:
        """A prompt run is also queued by a process that leaves the runs to others."""
        if queued_run:
            self.wake.set()
        elif (auto_run := self.auto_runs.get(system)) and auto_run.is_prompt and not self._stop.is_set():
            self._prompt_starts.ask(system)

    @asynccontextmanager
    async def working(self) -> AsyncIterator[None]:
        self.is_working = True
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
            await self._serve_own_queue()

    async def _serve_own_queue(self) -> None:
        """On SQLite the runs table is the queue, and the one process serves it."""
        self._drains = _SystemTasks(self._drain_in_process, "drain_crashed")
        while not self._stop.is_set():
            self.wake.clear()
            with suppress(StoreUnavailable):
                for system in await self.database.read(runs.open_systems):
                    self._drains.ask(system)
            with suppress(TimeoutError):
                await asyncio.wait_for(self.wake.wait(), _POLL_SECONDS)
        await self._drains.wait()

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
        """An interval under a second cannot wait for the scheduler's next round."""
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
