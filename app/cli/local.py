"""Runs on the configured database, with no server."""

import asyncio
from collections.abc import Collection, Iterable

from app.adapter.intake import Intake
from app.adapter.journal import Journal
from app.api.services import Services
from app.api.views import Accepted, RunView
from app.cli.display import CommandError, watch
from app.records.offers import Offer
from app.runs.rehearsal import rehearse
from app.store import entities, problems, runs
from app.store.problems import ProblemGroup
from app.store.runs import RunRequest

_REFRESH_SECONDS = 0.2


class Local:
    def __init__(self, bridge: Services, system: str) -> None:
        if system not in bridge.systems:
            raise CommandError(
                f"There is no system {system}. Use one of {', '.join(bridge.systems)}, or add it under Systems."
            )
        self._bridge, self._set, self._database = bridge, bridge.systems[system], bridge.database

    async def post(self, offers: Iterable[Offer], *, partial: bool) -> Accepted:
        intake = await asyncio.to_thread(Intake, self._set, offers, partial)
        await self._database.write(self._set.name, intake.store)
        return Accepted(intake.accepted, intake.rejected)

    async def rehearse(self, offers: Iterable[Offer], request: RunRequest, *, partial: bool) -> Accepted:
        return Accepted.of_rehearsal(await rehearse(self._set, offers, request, lenient=partial))

    async def run(self, request: RunRequest) -> tuple[RunView, list[ProblemGroup]]:
        claimed: asyncio.Future[str] = asyncio.Future()

        async def work(journal: Journal) -> None:
            claimed.set_result(journal.claim.run_id)
            await self._bridge.worker.work_for(journal.claim)(journal)

        async def next_view() -> RunView:
            await asyncio.wait([running], timeout=_REFRESH_SECONDS)
            return RunView.of(
                running.result() if running.done() else await self._database.read(runs.get, await claimed)
            )

        running = asyncio.ensure_future(self._set.conduct(self._set.name, request, work))
        try:
            run = await watch(next_view)
        finally:
            running.cancel()  # On Ctrl-C, this ends the run as cancelled.
            await asyncio.wait([running])
        return run, await self._database.read(problems.groups, run.id)

    async def buffered(self, names: Collection[str]) -> int:
        known = await self._database.read(entities.of_system, self._set.name)
        return sum(entity.buffered for entity in known if entity.name in names)
