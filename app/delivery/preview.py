"""A dry run of records that are not buffered, on a scratch database."""

import asyncio
from collections import Counter, defaultdict
from collections.abc import AsyncIterator, Collection, Sequence
from contextlib import asynccontextmanager, closing
from dataclasses import dataclass, replace
from functools import partial
from typing import Literal

from app.delivery.model.options import Overrides
from app.delivery.model.values import Write
from app.delivery.passes import integrate
from app.ingest.batch import IngestBatch
from app.ingest.submission import Submission
from app.records.jsonio import Record, decode
from app.runs.executor import RunExecutor
from app.store import Connection, entities
from app.store.keys import kept
from app.store.keys.history import WriteOutcome
from app.store.runs import problems
from app.store.runs.problems import ProblemGroup, RunProblem
from app.store.runs.runs import Run, RunRequest
from app.store.scratch import Scratch
from app.systems import System
from app.telemetry.meter import Meter

_CHANGES_SHOWN = 100
_LONGEST_SHOWN = 10_000
_ALL = 2**31


@dataclass(frozen=True)
class ForeseenWrite:
    """`before` has what Meadow holds now. For a delete, it is the record that was delivered."""

    entity: str
    key: str
    outcome: Literal[WriteOutcome, "restored"]
    sent: Record | None
    before: Record | None


@dataclass(frozen=True)
class Preview:
    """In detail, it has the first `writes` of each entity and outcome, and the problems of what is `not_written`."""

    batch: IngestBatch
    run: Run
    problems: list[ProblemGroup]
    writes: Sequence[ForeseenWrite] = ()
    not_written: Sequence[RunProblem] = ()
    restored: dict[str, int] | None = None  # By entity, so many of the updates bring a deleted row back.


async def preview(system: System, submission: Submission, request: RunRequest, *, in_detail: bool = False) -> Preview:
    shown, restored = defaultdict[tuple[str, str], list[ForeseenWrite]](list), Counter[str]()

    def show(entity: str, write: Write, payload: Record) -> None:
        row, sent = write.location.row, dict(list(payload.items())[1:])
        found = ForeseenWrite(entity, write.taken.key, "updated", sent, decode(write.entry.before or "null"))
        if write.taken.is_delete or write.entry.is_new:
            found = replace(found, outcome="deleted" if write.taken.is_delete else "created")
        elif row and row.deleted:
            found = replace(found, outcome="restored", before=None)
            restored[entity] += 1
        if len(shown[entity, found.outcome]) < _CHANGES_SHOWN and write.taken.size <= _LONGEST_SHOWN:
            shown[entity, found.outcome].append(found)

    async with on_scratch(system) as copy:
        batch = await submission.validated(copy)
        await copy.database.write(copy.name, batch.store)
        overrides = Overrides(on_payload=show, reads_before=True) if in_detail else None
        run, groups = await dry_run(copy, request, request.entities or batch.entities, overrides)
        if not in_detail:
            return Preview(batch, run, groups)
        writes = [write for some in shown.values() for write in some]
        return Preview(batch, run, groups, *await copy.database.read(_details, run, writes), restored)


def _details(
    connection: Connection, run: Run, writes: list[ForeseenWrite]
) -> tuple[list[ForeseenWrite], list[RunProblem]]:
    for at, write in enumerate(writes):
        if write.outcome == "deleted" and (entity := entities.find(connection, run.system, write.entity)):
            delivered = kept.by_keys(connection, entity.id, [write.key]).get(write.key)
            writes[at] = replace(write, sent=None, before=delivered.record if delivered else None)
    found = problems.page(connection, run.id, 0, _ALL)
    return writes, [it for it in found if it.outcome == "waiting" or it.severity == "error"]


@asynccontextmanager
async def on_scratch(system: System, *, for_replay: bool = False) -> AsyncIterator[System]:
    with closing(Scratch(system.database)) as database:
        await asyncio.to_thread(database.fill, for_replay=for_replay)
        yield system.on_database(database)


async def dry_run(
    copy: System, request: RunRequest, names: Collection[str], overrides: Overrides | None = None
) -> tuple[Run, list[ProblemGroup]]:
    request = request.model_copy(update={"entities": sorted(names), "dry_run": True})
    work = partial(integrate, copy, overrides=overrides)
    run = await RunExecutor(copy.database, Meter()).run_now(copy.name, request, work)
    return run, await copy.database.read(problems.groups, run.id)
