"""On PostgreSQL, Procrastinate hands each system's runs to one worker at a time."""

import asyncio
from contextlib import suppress

from procrastinate import App, PsycopgConnector
from procrastinate.exceptions import ConnectorException

from app.jobs.in_process import Drain
from app.store import Database, StoreUnavailable, jobs, runs
from app.store.claims import STALE_SECONDS
from app.telemetry.logs import log

_SYSTEMS_AT_ONCE = 4
_BEAT_SECONDS = 3


async def work(database: Database, drain: Drain, stop: asyncio.Event) -> None:
    """Procrastinate's worker ends when it loses the database, so a new one takes its place."""
    while not stop.is_set():
        try:
            await _work_until_trouble(database, drain, stop)
        except Exception as error:
            log.warning("worker_restarting", cause=type(error).__name__)
        with suppress(TimeoutError):
            await asyncio.wait_for(stop.wait(), 1)


async def _work_until_trouble(database: Database, drain: Drain, stop: asyncio.Event) -> None:
    address = database.url.set(drivername="postgresql").render_as_string(hide_password=False)
    app = App(connector=PsycopgConnector(conninfo=address, min_size=1, max_size=3, timeout=5))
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
        tasks = [worker, asyncio.create_task(_recover(app, database)), asyncio.create_task(stop.wait())]
        try:
            await asyncio.wait(tasks, return_when=asyncio.FIRST_COMPLETED)
        finally:
            for task in tasks:
                task.cancel()
            await asyncio.gather(*tasks, *draining, return_exceptions=True)


async def _recover(app: App, database: Database) -> None:
    while True:
        with suppress(ConnectorException, StoreUnavailable):  # Another worker may have been quicker, too.
            for job in await app.job_manager.get_stalled_jobs(seconds_since_heartbeat=STALE_SECONDS):
                await app.job_manager.retry_job(job)
            for system in await database.read(runs.open_systems):
                await database.write(system, jobs.ensure, system)
        await asyncio.sleep(_BEAT_SECONDS)
