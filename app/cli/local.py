"""Runs on the configured database, with no server."""

import asyncio
from collections.abc import Callable, Collection
from dataclasses import replace

from app.api.views import Accepted, RunView
from app.bridge import Bridge
from app.cli.client import Client
from app.cli.display import CommandError, watch
from app.delivery.preview import preview
from app.ingest.submission import Submission
from app.records.options import AdapterOptions
from app.runs.recorder import RunRecorder
from app.store import entities
from app.store.accepting_settings import differ_from
from app.store.runs import problems, runs
from app.store.runs.problems import ProblemGroup
from app.store.runs.runs import RunRequest

_REFRESH_SECONDS = 0.2


class Local:
    def __init__(self, bridge: Bridge, system: str, client: Client | None) -> None:
        """There is a `client` only if other processes may execute runs on this database."""
        if system not in bridge.systems:
            raise CommandError(
                f"There is no system {system}. Use one of {', '.join(bridge.systems)}, or add it under Systems."
            )
        self._bridge, self._system, self._database = bridge, bridge.systems[system], bridge.database
        self.client = client

    async def check_settings(self) -> None:
        """A push also delivers what `serve` has accepted for the same entities."""
        if await self._database.read(differ_from, self._system.name, self._system.settings_digest):
            raise CommandError(
                f"This configuration has other settings for {self._system.name} than `serve` last loaded, so nothing "
                "was pushed. Use --server, or give both the same configuration and reload."
            )

    async def options(self) -> Callable[[str], AdapterOptions]:
        return self._system.options_for

    async def post(self, submission: Submission) -> Accepted:
        batch = await submission.validated(self._system)
        await batch.write(batch.store)
        return Accepted.of(batch, replace(submission, file_warnings=tuple))

    async def preview(self, submission: Submission, request: RunRequest) -> Accepted:
        previewed = await preview(self._system, submission, request)
        return Accepted.of_preview(previewed, replace(submission, file_warnings=tuple))

    async def run(self, request: RunRequest) -> tuple[RunView, list[ProblemGroup]]:
        claimed: asyncio.Future[str] = asyncio.Future()

        async def work(recorder: RunRecorder) -> None:
            claimed.set_result(recorder.run_id)
            await self._bridge.worker.work(recorder)

        async def next_view() -> RunView:
            await asyncio.wait([running], timeout=_REFRESH_SECONDS)
            run = running.result() if running.done() else await self._database.read(runs.get, await claimed)
            return RunView.of(run)

        running = asyncio.ensure_future(self._bridge.worker.executor.run_now(self._system.name, request, work))
        try:
            run = await watch(next_view)
        finally:
            running.cancel()  # On Ctrl-C, this ends the run as cancelled.
            await asyncio.wait([running])
        return run, await self._database.read(problems.groups, run.id)

    async def buffered(self, names: Collection[str]) -> int:
        known = await self._database.read(entities.of_system, self._system.name)
        return sum(entity.buffered for entity in known if entity.name in names)

    async def entities_with_keys(self) -> set[str]:
        known = await self._database.read(entities.of_system, self._system.name)
        return {entity.name for entity in known if entity.mapped + entity.buffered}
