"""A dry run of records that are not buffered, on a scratch database."""

import asyncio
from collections.abc import AsyncIterator, Collection
from contextlib import asynccontextmanager, closing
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
    async with on_scratch(system) as copy:
        batch = await submission.validated(copy)
        await copy.database.write(copy.name, batch.store)
        return Preview(batch, *await dry_run(copy, request, batch.entities))


@asynccontextmanager
async def on_scratch(system: System, *, for_replay: bool = False) -> AsyncIterator[System]:
    with closing(Scratch(system.database)) as database:
        await asyncio.to_thread(database.fill, for_replay=for_replay)
        yield system.on_database(database)


async def dry_run(copy: System, request: RunRequest, entities: Collection[str]) -> tuple[Run, list[ProblemGroup]]:
    request = request.model_copy(update={"entities": sorted(entities), "dry_run": True})
    run = await RunExecutor(copy.database, Meter()).run_now(copy.name, request, partial(integrate, copy))
    return run, await copy.database.read(problems.groups, run.id)
