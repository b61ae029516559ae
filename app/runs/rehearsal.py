"""A dry run of records that are not buffered, on a scratch copy of the database."""

import asyncio
from collections.abc import Iterable
from contextlib import closing
from dataclasses import dataclass, replace
from functools import partial
from tempfile import TemporaryDirectory

from app.adapter.adapter_set import AdapterSet
from app.adapter.intake import Intake
from app.adapter.integration import integrate
from app.records.offers import Offer
from app.runs.conductor import Conductor
from app.store import Database, problems, scratch
from app.store.problems import ProblemGroup
from app.store.runs import Run, RunRequest
from app.telemetry.meter import Meter


@dataclass(frozen=True)
class Rehearsal:
    intake: Intake
    run: Run
    problems: list[ProblemGroup]


async def rehearse(
    adapter_set: AdapterSet, offers: Iterable[Offer], request: RunRequest, *, lenient: bool, confined: bool = False
) -> Rehearsal:
    with TemporaryDirectory() as folder, closing(Database(f"sqlite:///{folder}/scratch.db")) as database:
        await asyncio.to_thread(scratch.copy, adapter_set.database, database)
        conductor = Conductor(database, Meter())
        systems: dict[str, AdapterSet] = {}
        for name, real in adapter_set.systems.items():
            systems[name] = replace(real, database=database, conduct=conductor.run_now, systems=systems)
        copy = systems[adapter_set.name]
        intake = await asyncio.to_thread(Intake, copy, offers, lenient, confined)
        await database.write(copy.name, intake.store)
        request = request.model_copy(update={"entities": sorted(intake.entities), "dry_run": True})
        run = await conductor.run_now(copy.name, request, partial(integrate, copy))
        return Rehearsal(intake, run, await database.read(problems.groups, run.id))
