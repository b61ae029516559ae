"""A dry run of records that are not buffered, on a scratch database."""

import asyncio
from contextlib import closing
from dataclasses import dataclass
from functools import partial

from app.delivery.passes import integrate
from app.ingest.batch import IngestBatch
from app.ingest.submission import Submission
from app.runs.executor import RunExecutor
from app.store.runs import problems
from app.store.runs.problems import ProblemGroup
from app.store.runs.runs import Run, RunRequest
from app.store.scratch import Scratch
from app.systems import System
from app.telemetry.meter import Meter


@dataclass(frozen=True)
class Preview:
    batch: IngestBatch
    run: Run
    problems: list[ProblemGroup]


async def preview(system: System, submission: Submission, request: RunRequest) -> Preview:
    with closing(Scratch(system.database)) as database:
        await asyncio.to_thread(database.fill)
        copy = system.on_database(database)
        batch = await submission.validated(copy)
        await database.write(copy.name, batch.store)
        request = request.model_copy(update={"entities": sorted(batch.entities), "dry_run": True})
        run = await RunExecutor(database, Meter()).run_now(copy.name, request, partial(integrate, copy))
        return Preview(batch, run, await database.read(problems.groups, run.id))
