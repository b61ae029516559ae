"""On PostgreSQL, Procrastinate hands each system's runs to one worker at a time."""

import asyncio
from collections.abc import Callable, Coroutine
from contextlib import suppress

from procrastinate import App, PsycopgConnector
from procrastinate.exceptions import ConnectorException

from app.jobs.readiness import Readiness
from app.store import Database, StoreUnavailable
from app.store.runs import jobs, runs
from app.store.runs.claims import STALE_SECONDS
from app.telemetry.logs import log

Drain = Callable[[str], Coroutine[None, None, None]]

_SYSTEMS_AT_ONCE = 4
_BEAT_SECONDS = 3
_STARTING_SECONDS = 0.5  # A worker that the database turns away ends within this time, and never counts as working.


async def work(database: Database, drain: Drain, stop: asyncio.Event, readiness: Readiness) -> None:
    """Procrastinate's worker ends when it loses the database, so a new one takes its place."""
    while not stop.is_set():
        try:
            await _work_until_failure(database, drain, stop, readiness)
        except Exception as error:
            log.warning("worker_restarting", cause=type(error.__cause__ or error).__name__)
        readiness.report(is_working=False)
        with suppress(TimeoutError):
            await asyncio.wait_for(stop.wait(), 1)


async def _work_until_failure(database: Database, drain: Drain, stop: asyncio.Event, readiness: Readiness) -> None:
    app = App(connector=PsycopgConnector(kwargs=database.driver_options, min_size=1, max_size=3, timeout=5))
    draining: set[asyncio.Task[None]] = set()

    async def execute_runs(system: str) -> None:
        task = asyncio.create_task(drain(system))
        draining.add(task)
        task.add_done_callback(draining.discard)
        await asyncio.shield(task)  # A run ends by its own rules, not with the worker loop that started it.

    app.task(name=jobs.TASK, queue=jobs.QUEUE)(execute_runs)
    async with app.open_async():
        worker = asyncio.create_task(
            app.run_worker_async(
                queues=[jobs.QUEUE],
                concurrency=_SYSTEMS_AT_ONCE,
                delete_jobs="always",
                install_signal_handlers=False,
                fetch_job_polling_interval=1,
                update_heartbeat_interval=_BEAT_SECONDS,
                stalled_worker_timeout=STALE_SECONDS,
            )
        )
        tasks = [worker, asyncio.create_task(_recover(app, database, readiness)), asyncio.create_task(stop.wait())]
        try:
            ended, _ = await asyncio.wait(tasks, return_when=asyncio.FIRST_COMPLETED)
        finally:
            readiness.report(is_working=False)
            for task in tasks:
                task.cancel()
            await asyncio.gather(*tasks, *draining, return_exceptions=True)
    for task in ended:
        task.result()


async def _recover(app: App, database: Database, readiness: Readiness) -> None:
    await asyncio.sleep(_STARTING_SECONDS)
    while True:
        with suppress(ConnectorException, StoreUnavailable):  # Another worker may have been quicker, too.
            stalled = await app.job_manager.get_stalled_jobs(seconds_since_heartbeat=STALE_SECONDS)
            readiness.report(is_working=True)
            for job in stalled:
                await app.job_manager.retry_job(job)
            for system in await database.read(runs.open_systems):
                # A job ends before its run does when its worker shuts down.
                queued = await app.job_manager.list_jobs_async(lock=system)
                if not any(job.status in ("todo", "doing") for job in queued):
                    await database.write(system, jobs.defer, system)
        await asyncio.sleep(_BEAT_SECONDS)
