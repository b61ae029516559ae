"""A run of kind `clone`: chooses the tables, plans them all, then copies one at a time."""

import asyncio
from collections import Counter
from contextlib import aclosing

from app.clone import checkpoints
from app.clone.config import CloneSettings
from app.clone.destination import Destination
from app.clone.layout import Layout, served_layout
from app.clone.meadow_table import NotServed
from app.clone.schema_file import read_schema_file
from app.clone.table_copy import DONE, TableCopy
from app.errors import RunFailure
from app.meadow.schemas import fetch_schema
from app.meadow.session import MeadowSession
from app.records.codes import Code
from app.records.problems import BadRecord, Problem, warning
from app.runs.planning import earlier_steps
from app.runs.recorder import RunRecorder
from app.store import Connection, entities
from app.store.runs import progress
from app.store.runs.progress import Counts, EntityProgress
from app.systems import System


async def clone(settings: CloneSettings, system: System, recorder: RunRecorder) -> None:
    request = recorder.request
    url = await asyncio.to_thread(settings.destination_url)
    described = await asyncio.to_thread(read_schema_file, settings.schema_path) if settings.schema_path else None
    mode = "TrueUp" if request.force else settings.sync_options().default_sync_mode
    async with aclosing(Destination(url, read_only=request.dry_run)) as destination:
        cloned = await destination.transact(checkpoints.open_tables, create=not request.dry_run)
        steps = await recorder.write(earlier_steps, recorder.claim)
        if steps:
            names = [step.entity for step in steps if step.cursor != DONE]
        else:
            listed = settings.sync_options().sync_entity_list or list(described or ())
            names = await _chosen(listed, cloned, system, request.entities)
        copies, totals, absent = {}, {}, {}
        for name in names:
            session = system.session(name, recorder.cancellation)
            try:
                layout = await _layout(name, described, system, session)
                copy = TableCopy(recorder, destination, session, layout, settings.table_options(name), mode)
                totals[name], copies[name] = await copy.survey(cloned_before=name in cloned), copy
            except (BadRecord, NotServed) as error:
                if steps:
                    raise RunFailure(str(error)) from None
                # A stray name in a list is a warning, as in meadow-integration. An expected table is an error.
                expected = isinstance(error, NotServed) or name in cloned or request.entities is not None
                absent[name] = (Problem if expected else warning)(Code.UNKNOWN_ENTITY, str(error))
        if absent and not copies:
            raise RunFailure(next(iter(absent.values())).detail)
        for step in steps or await recorder.write(_plan, recorder, totals, absent):
            if step.entity in copies:
                await copies[step.entity].copy(step)


async def _chosen(listed: list[str], cloned: list[str], system: System, asked: list[str] | None) -> list[str]:
    if asked is not None:
        if listed and (outside := [name for name in asked if name not in listed]):
            raise RunFailure(f"{outside[0]} is not among the tables of SyncEntityList or SchemaPath.")
        names = [name for name in listed or asked if name in asked]
    else:
        names = listed or await _known(cloned, system)
    taken = {name.lower(): name for name in reversed(names)} | dict.fromkeys(checkpoints.RESERVED_NAMES, "")
    if clashing := [name for name in names if taken[name.lower()] != name]:
        raise RunFailure(f"The table {clashing[0]} cannot be cloned: another has that name, apart from case.")
    return list(dict.fromkeys(names))


async def _known(cloned: list[str], system: System) -> list[str]:
    """Meadow cannot list its entities, so the clone takes all that we have heard of."""
    received = await system.database.read(entities.of_system, system.name)
    delivered = [entity.name for entity in received if entity.mapped]
    if names := sorted({*cloned, *system.options.entities, *delivered}):
        return names
    raise RunFailure(
        "There are no tables to clone, and Meadow cannot list them. Set Sync.SyncEntityList or SchemaPath."
    )


async def _layout(name: str, described: dict[str, Layout] | None, system: System, session: MeadowSession) -> Layout:
    if described is None:
        return served_layout(await fetch_schema(session, name, system.options_for(name).date_fields))
    if name not in described:
        raise BadRecord(Code.UNKNOWN_ENTITY, f"SchemaPath has no table {name}. Check the name, whose case matters.")
    return described[name]


def _plan(
    connection: Connection, recorder: RunRecorder, totals: dict[str, int], absent: dict[str, Problem]
) -> list[EntityProgress]:
    failed = {name: 1 for name, problem in absent.items() if problem.severity == "error"}
    steps = [EntityProgress(name, Counts(total=total)) for name, total in (totals | failed).items()]
    progress.plan(connection, recorder.run_id, steps)
    for name, problem in absent.items():
        recorder.count(connection, name, Counter(failed=failed.get(name, 0)), [(None, problem)])
        recorder.set_cursor(connection, name, DONE)
    return steps
